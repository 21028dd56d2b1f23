"""Paces a simulated camera or microphone to its frame rate."""

import threading
import time


class FramePacer:
    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._due_at = time.monotonic()

    def wait(self) -> None:
        """Block this thread until the next frame is due. Missed frames are skipped."""
        now = time.monotonic()
        threading.Event().wait(self._due_at - now)
        self._due_at = max(self._due_at, now - self._period_s / 2) + self._period_s
