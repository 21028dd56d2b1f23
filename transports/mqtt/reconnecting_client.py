"""Keeps a client connected and subscribed to one MQTT broker, reconnecting with a back-off."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ducklib.backoff import Backoff, keep_running
from ducklib.fault_log import FaultLog
from ducklib.unused_imports import deferred, hidden
from protocols.flock_membership_record import Broker
from transports.lan_extra import require_lan
from transports.mqtt.access_check import PROBE_PREFIX, AccessCheck

if TYPE_CHECKING:
    from transports.mqtt.paho_connection import MqttSession

log = logging.getLogger(__name__)


class BrokerConnection:
    """A connection to one broker. The caller must `subscribe` first, then start `run` as a task.

    `on_change` is called when `connected` or `problem` changes. Messages are not queued while the
    broker is unreachable: a late command is worse than a lost one, and senders repeat commands.
    """

    def __init__(
        self, broker: Broker, name: str = "client", on_change: Callable[[], None] = lambda: None
    ) -> None:
        require_lan("paho", "MQTT")
        self.counts = Counter[str]()
        self._broker = broker
        self._on_change = on_change
        # The id has a random part, as robots may share a name and a broker needs unique client ids.
        self._client_id = f"ducktroupe-{name}-{secrets.token_hex(4)}"
        self._qos_by_topic: dict[str, int] = {}
        self._receivers: dict[str, Callable[[bytes], None]] = {}
        self._checked_topics: list[str] = []
        self._access = AccessCheck(())
        self._session: MqttSession | None = None
        self._connected = False
        self._backoff = Backoff(0.1, 1.5, jitter=0.5)
        self._fault = FaultLog(log, "%s; trying again")

    @property
    def connected(self) -> bool:
        """True once the broker has accepted the connection, and passes on each checked topic."""
        return self._connected

    @property
    def problem(self) -> str | None:
        return self._fault.text

    def subscribe(self, topic: str, qos: int, receive: Callable[[bytes], None]) -> None:
        """The topic must have no wildcards."""
        self._qos_by_topic[topic] = qos
        self._receivers[topic] = receive

    def check_access(self, topics: Iterable[str]) -> None:
        """Count as connected only while a probe that is sent on each of these topics comes back.

        The topics must be subscribed to. Call it before `run`.
        """
        self._checked_topics += topics

    def check_access_again(self) -> None:
        self._access.repeat()

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        """Never blocks. False if the broker is unreachable or too many messages are unsent."""
        return self._session is not None and self._session.publish(topic, payload, qos)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await keep_running(self._run_session, self._backoff)

    async def _run_session(self) -> None:
        # paho would load 5 MB for SRV records and proxies, and neither is used.
        with hidden("dns", "socks"), deferred("urllib.request"):
            from transports.mqtt.paho_connection import MqttSession, SessionError

        session = MqttSession(self._broker, self._client_id, self._qos_by_topic, self._on_message)
        self._access = AccessCheck(self._checked_topics)
        try:
            await session.open()
            self._session = session
            self._backoff.reset()
            while True:
                for topic in self._access.topics_to_probe(time.monotonic()):
                    session.publish(topic, self._access.probe, self._qos_by_topic[topic])
                self._report_access()
                await session.keep_alive()
        except SessionError as error:
            problem = str(error)
        finally:
            self._session = None
            self._connected = False
            session.close()
        self._report_problem(problem)

    def _report_access(self) -> None:
        if denied := self._access.denied:
            advice = "check that its ACL lets this user read and write them"
            self._report_problem(f"the broker drops our messages on {', '.join(denied)}: {advice}")
        elif self._session and self._access.passed and not self._connected:
            log.info("connected to %s", self._broker.url)
            self._connected = True
            self._fault.clear()
            self._on_change()

    def _report_problem(self, problem: str) -> None:
        self._connected = False
        if self._fault.set(f"{self._broker.url}: {problem}"):
            self._on_change()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:  # A retained message is stale, and would arrive again at every reconnection.
            self.counts["retained"] += 1
        elif payload.startswith(PROBE_PREFIX):
            self._access.on_probe(topic, payload)
            self._report_access()
        elif receive := self._receivers.get(topic):
            receive(payload)
