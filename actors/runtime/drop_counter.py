"""Counts dropped messages, and logs the count."""

import logging
from collections import Counter

log = logging.getLogger(__name__)


class DropCounter:
    """Counts by cause, and logs at each power of two so that a flood cannot fill the journal."""

    def __init__(self) -> None:
        self.counts = Counter[str]()

    def count(self, cause: str) -> None:
        self.counts[cause] += 1
        if self.counts[cause].bit_count() == 1:
            log.warning("%s: %d dropped so far", cause, self.counts[cause])
