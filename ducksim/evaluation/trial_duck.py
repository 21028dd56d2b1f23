"""A duck on an open floor that repeats a command, and is measured by ground truth."""

import gc
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from actors.body import joints
from actors.robot.motion_state_machine import MotionState
from ducksim.evaluation import axes
from ducksim.evaluation.gait_file import COPY_NAME
from ducksim.physics import TICK_S, Physics
from ducksim.virtual.robot import VirtualRobot
from protocols.base_models import Vector
from protocols.bus_faults import Volts
from protocols.state import Limit

FRICTION = (0.7, 1.1)
FELL = "fell"
_COLLAPSED_BELOW_M = 0.06
_TICKS_PER_MOVE = 10
_START_WITHIN_S = 10.0
_FAILURES = {
    Limit.NOT_FINITE: "the network's output was not finite",
    Limit.BATTERY: "robotd found the battery empty",
    Limit.THERMAL: "a servo overheated",
    Limit.HARDWARE: "a servo reported a fault",
}


class TrialError(Exception):
    """The duck fell, or robotd stopped it."""


@dataclass(frozen=True)
class TrialConditions:
    folder: Path
    """From `GaitFile.folder_with`."""
    volts: float
    seed: str
    """It picks the floor's friction, the hardware's noise, and the trial's own choices."""


@dataclass(frozen=True)
class Measurement:
    means: dict[str, float]
    """For each of `axes.AXES`. Speeds are in the frame of the duck's heading."""
    joints_rad_s: float

    @property
    def twist(self) -> Vector:
        return self.means["vx"], self.means["vy"], self.means["vyaw"]


class TrialDuck(VirtualRobot):
    """Call `stand` first. Every method that lets time pass may raise TrialError."""

    def __init__(self, conditions: TrialConditions) -> None:
        # Each control actor calls `gc.freeze`, which would keep every earlier duck in memory.
        gc.unfreeze()
        gc.collect()
        self.random = Random(conditions.seed)
        root = Path(tempfile.mkdtemp(dir=conditions.folder))
        policy = {"folder": str(conditions.folder), "walk": COPY_NAME}
        super().__init__(root, self.random.getrandbits(32), policy=policy)
        _clear_the_floor(self.physics)
        self.physics.model.geom_friction[:, 0] = self.random.uniform(*FRICTION)
        self.robot.bus.inject(Volts(volts=conditions.volts))
        # As if the battery had run down to here: robotd would refuse to start on a low one.
        self.controller.state.battery.volts = conditions.volts
        self._socket = self.system.actor("socket")
        self._motion = self.controller.state.motion
        self._twist: dict[str, float] = {}

    def stand(self) -> None:
        self.run(0.1)
        self.call("robot.enable", on=True)
        while self._motion.current is not MotionState.POLICY:
            if self.physics.time > _START_WITHIN_S:
                raise TrialError("robotd did not start the gait")
            self.run(TICK_S)
        self.body.release()
        self.keep_going(1)

    def command(self, **values: float) -> None:
        """Set the twist, the head and the pose. Any axis that is left out is zero."""
        self._twist = {axis: values.get(axis, 0.0) for axis in axes.TWIST}
        self.notify("robot.head", **{axis: values.get(axis, 0.0) for axis in axes.HEAD})
        self.notify("robot.pose", **{axis: values.get(axis, 0.0) for axis in axes.POSE})

    def allowed(self, axis: str, value: float) -> float:
        """What robotd clips a command to."""
        command_filter = self.controller.filter
        if axis in axes.TWIST:
            low, high = command_filter.twist_ranges[list(axes.TWIST).index(axis)]
            return min(max(value, low), high)
        if axis in axes.HEAD:
            return command_filter.clip_head((value,) * 4)[list(axes.HEAD).index(axis)]
        return value if command_filter.envelope.poses else 0.0

    def keep_going(self, seconds: float) -> NDArray[np.float64]:
        """Returns the ground truth before the first tick and after each, as rows of `_observe`."""
        rows = [self._observe()]
        for tick in range(round(seconds / TICK_S)):
            if tick % _TICKS_PER_MOVE == 0:
                self.notify("robot.move", **self._twist)
            self.run(TICK_S)
            self._check()
            rows.append(self._observe())
        return np.array(rows)

    def measure(self, seconds: float) -> Measurement:
        rows = self.keep_going(seconds)
        x, y, z, yaw, gravity_x, gravity_y = rows[:, :6].T
        angles = rows[:, 6:]
        yaw = np.unwrap(yaw)
        heading = (yaw[1:] + yaw[:-1]) / 2
        world_vx, world_vy, vyaw = np.diff([x, y, yaw]) / TICK_S
        series = {
            "vx": world_vx * np.cos(heading) + world_vy * np.sin(heading),
            "vy": world_vy * np.cos(heading) - world_vx * np.sin(heading),
            "vyaw": vyaw,
            **dict(zip(axes.HEAD, angles[1:, joints.HEAD].T, strict=True)),
            "z": z[1:],
            "roll": -np.arcsin(gravity_y[1:]),
            "pitch": np.arcsin(gravity_x[1:]),
        }
        # A plain mean would depend on where in its sway the duck is at each end.
        window = np.hanning(len(heading))
        means = {axis: float(np.average(each, weights=window)) for axis, each in series.items()}
        return Measurement(means, math.sqrt(np.mean(np.diff(angles, axis=0) ** 2)) / TICK_S)

    def _observe(self) -> tuple[float, ...]:
        body = self.body
        return *body.position, body.yaw, *body.gravity[:2], *body.positions

    def _check(self) -> None:
        for limit in self._socket.last_tick.limits:
            if limit in _FAILURES:
                raise TrialError(_FAILURES[limit])
        went_limp = self._motion.current is MotionState.LIMP_FALL
        if went_limp or not self.body.upright or self.body.position[2] < _COLLAPSED_BELOW_M:
            raise TrialError(FELL)


def _clear_the_floor(physics: Physics) -> None:
    """Make the walls and the ball intangible."""
    model = physics.model
    obstacles = model.body_rootid[model.geom_bodyid] != model.body("duck-1").id
    obstacles[model.geom("floor").id] = False
    model.geom_contype[obstacles] = 0
    model.geom_conaffinity[obstacles] = 0
