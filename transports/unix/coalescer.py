"""Thins a flood of intents to a rate that costs the control loop little."""

from collections.abc import Iterator
from typing import Any

from actors.runtime.rpc_messages import Call

INTERVAL_S = 0.01
"""Notifications that come closer together than this are a burst."""
HOLD_S = 0.02
"""One tick: the loop would use no more of a burst than its last."""


class Coalescer:
    """Passes a lone notification at once. Of a burst, it keeps each sender's last for later."""

    def __init__(self) -> None:
        self._quiet_until: dict[tuple[int, str], float] = {}
        self._held: dict[tuple[int, str], Call[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    def admits(self, call: Call[Any], now: float) -> bool:
        """True if the call should go on now. Otherwise it is held until `release`."""
        key = (call.caller.connection, call.method)
        if key in self._held or now < self._quiet_until.get(key, 0.0):
            self._held[key] = call
            return False
        self._quiet_until[key] = now + INTERVAL_S
        return True

    def release(self, now: float) -> Iterator[Call[Any]]:
        """Everything held, which must go on before any later call of another kind."""
        held, self._held = self._held, {}
        self._quiet_until = dict.fromkeys(held, now + INTERVAL_S)
        return iter(held.values())
