"""Stays connected and subscribed to one broker, through whatever becomes of it."""

import asyncio
import logging
import random
import secrets
from collections import Counter
from collections.abc import Callable

from protocols.flock_membership import Broker
from transports.lan_extra import require_lan

FIRST_RETRY_S = 0.1
LONGEST_RETRY_S = 1.5

log = logging.getLogger(__name__)


class BrokerConnection:
    """Subscribe, then keep `run` going as a task. `on_change` follows `connected` and `problem`.

    Nothing is kept for a broker that is away: an order that came late would do more harm than one
    that was lost, and a flock repeats what matters.
    """

    def __init__(
        self, broker: Broker, name: str = "client", on_change: Callable[[], None] = lambda: None
    ) -> None:
        require_lan("paho", "MQTT")
        self.problem: str | None = None
        self.counts = Counter[str]()
        self._broker, self._on_change = broker, on_change
        # Two robots may have one name, and a broker would let each throw the other out.
        self._client_id = f"ducktroupe-{name}-{secrets.token_hex(4)}"
        self._qos: dict[str, int] = {}
        self._receivers: dict[str, Callable[[bytes], None]] = {}
        self._publish: Callable[[str, bytes, int], bool] | None = None
        self._retry_s = FIRST_RETRY_S

    @property
    def connected(self) -> bool:
        """And subscribed."""
        return self._publish is not None

    def subscribe(self, topic: str, qos: int, receive: Callable[[bytes], None]) -> None:
        """One exact topic. Call it before `run`."""
        self._qos[topic], self._receivers[topic] = qos, receive

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        """Returns at once: False if the broker is away, or too far behind."""
        return self._publish is not None and self._publish(topic, payload, qos)

    async def run(self) -> None:
        """Until it is cancelled."""
        from transports.mqtt.session import MqttSession, SessionError

        while True:
            try:
                async with MqttSession(self._broker, self._client_id, self._receive) as session:
                    await session.open(self._qos)
                    self._on_subscribed(session.publish)
                    await session.keep_alive()
            except SessionError as error:
                self._on_lost(f"{self._broker.url}: {error}")
            finally:
                self._publish = None
            # At random, so that a whole flock does not call at once on a broker that has restarted.
            await asyncio.sleep(self._retry_s * random.uniform(0.5, 1))
            self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    def _on_subscribed(self, publish: Callable[[str, bytes, int], bool]) -> None:
        log.info("connected to %s", self._broker.url)
        self._publish, self.problem, self._retry_s = publish, None, FIRST_RETRY_S
        self._on_change()

    def _on_lost(self, problem: str) -> None:
        self._publish = None
        if problem != self.problem:
            log.warning("%s; trying again", problem)
            self.problem = problem
            self._on_change()

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:  # It was said at some time in the past, and would be again at every connect.
            self.counts["retained"] += 1
        elif receive := self._receivers.get(topic):
            receive(payload)
