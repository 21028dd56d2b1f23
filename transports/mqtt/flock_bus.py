"""The non-blocking publish/subscribe bus of a flock (a robot group), in-process or over MQTT."""

import math
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from functools import partial

from actors.runtime.drop_counter import DropCounter
from protocols import flock_messages
from protocols.flock_messages import MAX_MESSAGE_BYTES, FlockMessage, MalformedError, Topic
from transports.mqtt.reconnecting_client import BrokerConnection

MAX_UNREAD = 10_000
DUPLICATE_WINDOW_S = 60.0
MAX_RECENT_PAYLOADS = 8192

OnMessage = Callable[[FlockMessage], None]


class Subscription:
    """One subscriber's queue of unread messages. When it is full, the oldest is lost."""

    def __init__(self, name: str, on_close: Callable[["Subscription"], None]) -> None:
        self.name = name
        self.lost = 0
        self._on_close = on_close
        self._unread = deque[FlockMessage](maxlen=MAX_UNREAD)

    def push(self, message: FlockMessage) -> None:
        if len(self._unread) == MAX_UNREAD:
            self.lost += 1
        self._unread.append(message)

    def drain(self) -> list[FlockMessage]:
        """Remove and return the unread messages, oldest first."""
        return [self._unread.popleft() for _ in range(len(self._unread))]

    def close(self) -> None:
        self._on_close(self)
        self._unread.clear()


class Bus:
    """A bus in one process. `tap` gets every message, and a subscriber gets all but its own."""

    def __init__(self, *, tap: OnMessage | None = None) -> None:
        self._tap = tap
        self._subscriptions: list[Subscription] = []

    def publish(self, message: FlockMessage) -> None:
        if self._tap:
            self._tap(message)
        for subscription in self._subscriptions:
            if subscription.name != message.src:
                subscription.push(message)

    def subscribe(self, name: str) -> Subscription:
        self._subscriptions.append(Subscription(name, self._unsubscribe))
        return self._subscriptions[-1]

    def _unsubscribe(self, closed: Subscription) -> None:
        self._subscriptions = [each for each in self._subscriptions if each is not closed]


class RecentPayloads:
    """Detects duplicates. Flock messages have no id, but their timestamps make each unique."""

    def __init__(self) -> None:
        self._seen_at = OrderedDict[int, float]()

    def add(self, payload: bytes, now: float) -> None:
        seen_at = self._seen_at
        seen_at[hash(payload)] = now
        seen_at.move_to_end(hash(payload))
        expired_before = now - DUPLICATE_WINDOW_S
        while len(seen_at) > MAX_RECENT_PAYLOADS or next(iter(seen_at.values())) < expired_before:
            seen_at.popitem(last=False)

    def contains(self, payload: bytes, now: float) -> bool:
        return now - self._seen_at.get(hash(payload), -math.inf) <= DUPLICATE_WINDOW_S


class MqttBus(Bus):
    """A Bus that also reaches the other members of `flock`, through an MQTT broker.

    Use it only on the thread that runs `client`. `on_remote` gets each message that arrives from
    another process.
    """

    def __init__(
        self,
        flock: str,
        client: BrokerConnection,
        *,
        prefix: str = "quackd",
        tap: OnMessage | None = None,
        on_remote: OnMessage | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(tap=tap)
        self._client = client
        self._on_remote = on_remote
        self._clock = clock
        self._paths = {topic: f"{prefix}/{flock}/{topic}" for topic in Topic}
        self._sent = RecentPayloads()
        self._received = RecentPayloads()
        self._counts = Counter[str]()
        self._drops = DropCounter()  # Unlike `_counts`, these are also logged.
        for topic, path in self._paths.items():
            client.subscribe(path, topic.qos, partial(self._on_payload, topic))

    @property
    def topics(self) -> list[str]:
        return list(self._paths.values())

    @property
    def counts(self) -> Counter[str]:
        """How many messages were sent, received, and dropped for each reason."""
        return self._counts + self._drops.counts

    def publish(self, message: FlockMessage) -> None:
        payload = flock_messages.encode(message)
        if len(payload) > MAX_MESSAGE_BYTES:
            self._drops.count("oversized")
            return
        super().publish(message)
        self._sent.add(payload, self._clock())
        sent = self._client.publish(self._paths[message.topic], payload, message.topic.qos)
        self._counts["sent" if sent else "unsent"] += 1

    def _on_payload(self, topic: Topic, payload: bytes) -> None:
        now = self._clock()
        may_repeat = topic.qos > 0  # A broker never delivers a QoS 0 message twice.
        if len(payload) > MAX_MESSAGE_BYTES:
            self._drops.count("oversized")
        elif self._sent.contains(payload, now):
            self._counts["echo"] += 1
        elif may_repeat and self._received.contains(payload, now):
            self._counts["duplicate"] += 1
        elif (message := _decode_or_none(payload)) is None:
            self._drops.count("malformed")
        elif message.topic is not topic:
            self._drops.count("wrong topic")
        elif any(each.name == message.src for each in self._subscriptions):
            self._counts["echo"] += 1
        else:
            if may_repeat:
                self._received.add(payload, now)
            self._counts["received"] += 1
            super().publish(message)
            if self._on_remote:
                self._on_remote(message)


def _decode_or_none(payload: bytes) -> FlockMessage | None:
    try:
        return flock_messages.decode(payload)
    except MalformedError:
        return None
