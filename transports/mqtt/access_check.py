"""Finds the topics that a broker's ACL denies, by sending a probe to each and expecting it back.

MQTT 3.1.1 has no way to refuse a publication, and mosquitto also accepts a subscription that its
ACL denies. It then drops the messages without a word.
"""

import math
import secrets
from collections.abc import Iterable

TIMEOUT_S = 3.0
REPEAT_TIMEOUT_S = 12.0
"""Longer than MQTT's keep-alive takes to end a session, so that a stalled link is not blamed."""
PROBE_PREFIX = b'{"probe":'


class AccessCheck:
    """The check of one session. `topics` are those that it must both write and read."""

    def __init__(self, topics: Iterable[str]) -> None:
        self.probe = b'%s"%s"}' % (PROBE_PREFIX, secrets.token_hex(8).encode())
        self._topics = frozenset(topics)
        self._unconfirmed = set(self._topics)
        self._probed_at = -math.inf
        self.passed = not self._topics
        self.denied: list[str] = []

    def repeat(self) -> None:
        """Check every topic again. `passed` stays as it is until there is a result."""
        if not self._unconfirmed:
            self._unconfirmed = set(self._topics)
            self._probed_at = -math.inf

    def topics_to_probe(self, now: float) -> list[str]:
        """The caller must publish `probe` on each."""
        timeout_s = REPEAT_TIMEOUT_S if self.passed else TIMEOUT_S
        if not self._unconfirmed or now - self._probed_at < timeout_s:
            return []
        if self._probed_at > -math.inf:
            self.passed = False
            self.denied = sorted(self._unconfirmed)
        self._probed_at = now
        return sorted(self._unconfirmed)

    def on_probe(self, topic: str, payload: bytes) -> None:
        if payload == self.probe:
            self._unconfirmed.discard(topic)
        if not self._unconfirmed:
            self.passed = True
            self.denied = []
