"""When the world takes its next step."""

BEAT_S = 0.02
PATIENCE_S = 0.1


class StepScheduler:
    """One step each time that every running duck has written its goals.

    A duck runs from its first write until it has kept the world waiting for `patience_s`. With
    none running, there is a step at every beat, which is real time. The wait is counted in beats,
    not seconds, so that no duck is blamed for a pause of the world's own.
    """

    def __init__(self) -> None:
        self.patience_s = PATIENCE_S
        self._running: set[str] = set()
        self._written: set[str] = set()
        self._beats_waited = 0

    def is_ahead(self, duck: str) -> bool:
        """Whether the duck has had its turn, so that its next request must wait for the step."""
        return duck in self._written

    def wrote(self, duck: str) -> bool:
        """True if it is time for a step."""
        self._running.add(duck)
        self._written.add(duck)
        return self._step_if_due()

    def beat(self) -> bool:
        """Call it every BEAT_S. True if it is time for a step."""
        self._beats_waited += 1
        if self._beats_waited > round(self.patience_s / BEAT_S):
            self._running &= self._written
        return self._step_if_due()

    def _step_if_due(self) -> bool:
        if self._running - self._written:
            return False
        self._written.clear()
        self._beats_waited = 0
        return True
