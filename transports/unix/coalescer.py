"""Reduces a flood of setpoint notifications, such as `robot.move`, to the latest of each."""

from typing import Any

from actors.runtime.rpc_messages import Call

INTERVAL_S = 0.01
"""Notifications that arrive closer together than this are a burst."""
HOLD_S = 0.02
"""How long a burst is held. This is one tick, as the control loop uses one setpoint per tick."""


class Coalescer:
    """Passes an isolated notification immediately. In a burst, holds each sender's latest."""

    def __init__(self) -> None:
        self.held: dict[tuple[int, str], Call[Any]] = {}
        self._burst_until: dict[tuple[int, str], float] = {}

    def admits(self, call: Call[Any], now: float) -> bool:
        """True if the call should be sent now. Otherwise it is held until `release`."""
        key = (call.caller.connection, call.method)
        if key in self.held or now < self._burst_until.get(key, 0.0):
            self.held[key] = call
            return False
        self._burst_until[key] = now + INTERVAL_S
        return True

    def cancel(self, connection: int) -> None:
        self.held = {key: call for key, call in self.held.items() if key[0] != connection}

    def release(self, now: float) -> list[Call[Any]]:
        """Remove and return the held calls. The caller must send them before any newer call."""
        calls = list(self.held.values())
        self._burst_until = dict.fromkeys(self.held, now + INTERVAL_S)
        self.held.clear()
        return calls
