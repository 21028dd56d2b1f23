"""A run's time, as a member estimates it from its coordinator's messages."""


class ClockSync:
    """A message is never early, so the one that puts the run furthest on was delayed least.

    The estimate therefore lags by the quickest delivery, and a late repeat cannot set it back.
    """

    def __init__(self, t: float, now: float) -> None:
        self._offset = t - now

    def note(self, t: float, now: float) -> None:
        self._offset = max(self._offset, t - now)

    def at(self, now: float) -> float:
        return now + self._offset
