"""The flock's bus: `publish` and `subscribe`, and nobody ever awaits either."""

import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Protocol

from actors.runtime.drop_counter import DropCounter
from protocols import flock_messages
from protocols.flock_messages import MAX_MESSAGE_BYTES, FlockMessage, MalformedError, Topic
from transports.mqtt.dedup import Deduplicator

MAX_UNDRAINED = 10_000

Tap = Callable[[FlockMessage], None]


class Subscription:
    """What one participant has yet to read. Past the limit, the oldest message is lost."""

    def __init__(self, name: str, on_close: Callable[["Subscription"], None]) -> None:
        self.name = name
        self.lost = 0
        self._on_close = on_close
        self._waiting = deque[FlockMessage](maxlen=MAX_UNDRAINED)

    def push(self, message: FlockMessage) -> None:
        self.lost += len(self._waiting) == MAX_UNDRAINED
        self._waiting.append(message)

    def drain(self) -> list[FlockMessage]:
        """All that has arrived, oldest first. Returns at once."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def close(self) -> None:
        self._on_close(self)
        self._waiting.clear()


class Bus:
    """In one process. `tap` sees each message once, and no sender hears itself."""

    def __init__(self, *, tap: Tap | None = None) -> None:
        self._tap = tap
        self._subscriptions: list[Subscription] = []

    def publish(self, message: FlockMessage) -> None:
        self._hand_out(message)

    def subscribe(self, name: str) -> Subscription:
        self._subscriptions.append(Subscription(name, self._forget))
        return self._subscriptions[-1]

    def _forget(self, closed: Subscription) -> None:
        self._subscriptions = [each for each in self._subscriptions if each is not closed]

    def _hand_out(self, message: FlockMessage) -> None:
        if self._tap:
            self._tap(message)
        for subscription in self._subscriptions:
            if subscription.name != message.src:
                subscription.push(message)


class Client(Protocol):
    """What a bus needs of a `Connection`, or of a fake."""

    def subscribe(self, topic: str, qos: int, receive: Callable[[bytes], None]) -> None: ...

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        """False if it was dropped."""


class MqttBus(Bus):
    """The same, joined to every other node of `flock`. Use it on its client's thread only.

    `on_remote` is given each message from another node as it arrives.
    """

    def __init__(
        self,
        flock: str,
        client: Client,
        *,
        prefix: str = "quackd",
        tap: Tap | None = None,
        on_remote: Tap | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(tap=tap)
        self._client, self._on_remote, self._clock = client, on_remote, clock
        self._paths = {topic: f"{prefix}/{flock}/{topic}" for topic in Topic}
        self._sent, self._heard = Deduplicator(), Deduplicator()
        self._routine, self._drops = Counter[str](), DropCounter()
        for topic, path in self._paths.items():
            client.subscribe(path, topic.qos, self._receiver(topic))

    @property
    def counts(self) -> Counter[str]:
        """Messages by what became of them."""
        return self._routine + self._drops.counts

    def publish(self, message: FlockMessage) -> None:
        payload, topic = flock_messages.encode(message), message.topic
        if len(payload) > MAX_MESSAGE_BYTES:
            self._drops.count("oversized")
            return
        self._hand_out(message)
        self._sent.add(payload, self._clock())
        sent = self._client.publish(self._paths[topic], payload, topic.qos)
        self._routine["sent" if sent else "unsent"] += 1

    def _receiver(self, topic: Topic) -> Callable[[bytes], None]:
        def receive(payload: bytes) -> None:
            if message := self._admit(topic, payload):
                self._routine["received"] += 1
                self._hand_out(message)
                if self._on_remote:
                    self._on_remote(message)

        return receive

    def _admit(self, topic: Topic, payload: bytes) -> FlockMessage | None:
        now = self._clock()
        if len(payload) > MAX_MESSAGE_BYTES:
            self._drops.count("oversized")
        elif self._sent.holds(payload, now):
            self._routine["echo"] += 1
        elif topic.qos and self._heard.holds(payload, now):
            self._routine["duplicate"] += 1
        elif (message := _read(payload)) is None:
            self._drops.count("malformed")
        elif message.topic is not topic:
            self._drops.count("wrong topic")
        elif any(each.name == message.src for each in self._subscriptions):
            self._routine["echo"] += 1
        else:
            if topic.qos:  # Only "at least once" can mean twice.
                self._heard.add(payload, now)
            return message
        return None


def _read(payload: bytes) -> FlockMessage | None:
    try:
        return flock_messages.decode(payload)
    except MalformedError:
        return None
