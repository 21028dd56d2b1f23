"""Recognises a payload that has passed before. Flock messages have no id, but each has a time."""

import math
from collections import OrderedDict

MAX_AGE_S = 60.0
MAX_PAYLOADS = 8192


class Deduplicator:
    def __init__(self) -> None:
        self._seen_at = OrderedDict[int, float]()

    def add(self, payload: bytes, now: float) -> None:
        seen_at, key = self._seen_at, hash(payload)
        seen_at[key] = now
        seen_at.move_to_end(key)
        while len(seen_at) > MAX_PAYLOADS or now - next(iter(seen_at.values())) > MAX_AGE_S:
            seen_at.popitem(last=False)

    def holds(self, payload: bytes, now: float) -> bool:
        return now - self._seen_at.get(hash(payload), -math.inf) <= MAX_AGE_S
