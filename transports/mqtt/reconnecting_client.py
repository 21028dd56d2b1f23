"""Keeps a client connected and subscribed to one MQTT broker, reconnecting with a back-off."""

import logging
import secrets
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from ducklib.backoff import Backoff, keep_running
from ducklib.fault_log import FaultLog
from protocols.flock_membership_record import Broker
from transports.lan_extra import require_lan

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
        self._session: MqttSession | None = None
        self._backoff = Backoff(0.1, 1.5, jitter=0.5)
        self._fault = FaultLog(log, "%s; trying again")

    @property
    def connected(self) -> bool:
        """True once the broker has accepted both the connection and the subscriptions."""
        return self._session is not None

    @property
    def problem(self) -> str | None:
        return self._fault.text

    def subscribe(self, topic: str, qos: int, receive: Callable[[bytes], None]) -> None:
        """The topic must have no wildcards."""
        self._qos_by_topic[topic] = qos
        self._receivers[topic] = receive

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        """Never blocks. False if the broker is unreachable or too many messages are unsent."""
        return self._session is not None and self._session.publish(topic, payload, qos)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await keep_running(self._run_session, self._backoff)

    async def _run_session(self) -> None:
        from transports.mqtt.paho_connection import MqttSession, SessionError

        session = MqttSession(self._broker, self._client_id, self._qos_by_topic, self._on_message)
        try:
            await session.open()
            log.info("connected to %s", self._broker.url)
            self._session = session
            self._fault.clear()
            self._backoff.reset()
            self._on_change()
            await session.keep_alive()
        except SessionError as error:
            problem = f"{self._broker.url}: {error}"
        finally:
            self._session = None
            session.close()
        if self._fault.set(problem):
            self._on_change()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:  # A retained message is stale, and would arrive again at every reconnection.
            self.counts["retained"] += 1
        elif receive := self._receivers.get(topic):
            receive(payload)
