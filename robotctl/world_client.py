"""`WorldClient` reads a simulator's ground truth, and changes its world."""

import time
from collections.abc import Callable
from typing import Any, get_args

from protocols import world
from protocols.base_models import Params
from protocols.bus_faults import BusFault
from protocols.calibration import PoseName
from robotctl.client import Robot

FAULTS: dict[str, type[Params]] = {
    fault.model_fields["kind"].default: fault for fault in (*get_args(BusFault), world.Unplugged)
}
"""Every fault that can be injected, by its kind."""

RELEASE_TIMEOUT_S = 30.0

_POLL_S = 0.02


class WorldClient:
    """Reaches the world that `robot` is in. Ducks and balls are counted from 1.

    The world holds a duck that it has moved until the duck's policy drives it. `reset` and
    `place_duck` wait for that, and raise TimeoutError if it does not happen, as during a halt.
    """

    def __init__(self, robot: Robot, release_timeout_s: float = RELEASE_TIMEOUT_S) -> None:
        self._call = robot.call
        self._release_timeout_s = release_timeout_s

    def state(self) -> world.WorldState:
        return self._call(world.STATE)

    def duck(self, number: int = 1) -> world.DuckState:
        ducks = self.state().ducks
        if _name(number) not in ducks:
            raise ValueError(f"there is no duck {number}: the simulator has {len(ducks)}")
        return ducks[_name(number)]

    def geometry(self) -> world.Geometry:
        return self._call(world.GEOMETRY)

    def reset(self, *, wait: bool = True) -> None:
        self._call(world.RESET)
        if wait:
            self._wait_for_release(self._all_released)

    def place_duck(
        self, x: float, y: float, yaw: float = 0.0, *, duck: int = 1, wait: bool = True
    ) -> None:
        self._call(world.PLACE_DUCK, world.Placement(duck=_name(duck), x=x, y=y, yaw=yaw))
        if wait:
            self._wait_for_release(lambda: not self.duck(duck).held)

    def hold_pose(self, pose: PoseName, *, duck: int = 1) -> None:
        """Hold a limp duck in a pose of `robotctl calibrate`, until its torque comes on."""
        self._call(world.HOLD_POSE, world.HeldPose(duck=_name(duck), pose=pose))

    def place_ball(self, x: float, y: float, *, ball: int = 1) -> None:
        self._call(world.PLACE_BALL, world.BallPlacement(x=x, y=y, ball=ball))

    def shove(self, vx: float = 0.0, vy: float = 0.0, *, duck: int = 1) -> None:
        """Add to the trunk's velocity, in m/s in the world's frame."""
        self._call(world.SHOVE, world.Shove(duck=_name(duck), vx=vx, vy=vy))

    def inject(self, kind: str, *, duck: int = 1, **members: Any) -> None:
        """Raises ValueError for an unknown kind, or for members that do not suit it."""
        if kind not in FAULTS:
            raise ValueError(f"no fault is called {kind!r}: choose from {', '.join(FAULTS)}")
        fault: Any = FAULTS[kind](**members)
        self._call(world.INJECT, world.Injection(duck=_name(duck), fault=fault))

    def clear(self, *, duck: int = 1) -> None:
        self._call(world.CLEAR, world.Which(duck=_name(duck)))

    def wait(self, seconds: float) -> None:
        """Let this much simulated time pass, which takes longer on a busy machine."""
        until = self.state().time + seconds
        while self.state().time < until:
            time.sleep(_POLL_S)

    def _all_released(self) -> bool:
        return not any(each.held for each in self.state().ducks.values())

    def _wait_for_release(self, is_released: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._release_timeout_s
        while not is_released():
            if time.monotonic() > deadline:
                raise TimeoutError("a duck is still held: the simulator's output says why")
            time.sleep(_POLL_S)


def _name(duck: int) -> str:
    return f"duck-{duck}"
