"""Decides when the world (the physics service) steps, in lockstep with the ducks' controllers."""

TIMER_PERIOD_S = 0.02


class LockstepScheduler:
    """Steps as soon as every active duck has written its servo goals.

    A duck is active from its first write until it has kept the world waiting for `timeout_s`. With
    no active duck, every timer tick is a step, so the world runs in real time. The wait is counted
    in timer ticks and not in seconds, so that no duck times out when the world's process stalls.
    """

    def __init__(self) -> None:
        self.timeout_s = 0.1
        self.written: set[str] = set()
        """The ducks that have written since the last step. Their next requests wait for a step."""
        self._active: set[str] = set()
        self._ticks_waited = 0

    def on_write(self, duck: str) -> bool:
        """True if it is time for a step."""
        self._active.add(duck)
        self.written.add(duck)
        return self._step_if_due()

    def on_timer(self) -> bool:
        """Call it every TIMER_PERIOD_S. True if it is time for a step."""
        self._ticks_waited += 1
        if self._ticks_waited > round(self.timeout_s / TIMER_PERIOD_S):
            self._active &= self.written
        return self._step_if_due()

    def _step_if_due(self) -> bool:
        if self._active - self.written:
            return False
        self.written.clear()
        self._ticks_waited = 0
        return True
