"""From the latest intents to the command that a policy sees: deadman, limits, then smoothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from actors.body.joints import HEAD, JOINTS, MOUTH
from actors.robot.policy.command import Envelope, HeadAngles, PolicyCommand
from actors.runtime.rpc_messages import Caller
from protocols.models import Vector
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

V = TypeVar("V", Vector, HeadAngles)

STILL: Vector = (0.0, 0.0, 0.0)
AHEAD: HeadAngles = (0.0, 0.0, 0.0, 0.0)
POSE_LOW, POSE_HIGH = (-0.025, -0.26, -0.26), (0.010, 0.26, 0.26)
HOT_SPEED_SHARE = 0.5

_SETTLED = 1e-4


@dataclass(frozen=True)
class Setpoint:
    twist: Vector
    sender: Caller | None
    at: float


class CommandFilter:
    """Intents only overwrite a slot here; `advance` reads the slots once a tick."""

    def __init__(self, settings: RobotSettings, envelope: Envelope) -> None:
        self._control, safety = settings.control, settings.safety
        self._deadman_s = safety.deadman_ms / 1000
        top = (safety.max_vx, safety.max_vy, safety.max_vyaw)
        self._twist_low = [max(-a, b) for a, b in zip(top, envelope.twist_low, strict=True)]
        self._twist_high = [min(a, b) for a, b in zip(top, envelope.twist_high, strict=True)]
        head = list(zip(JOINTS[HEAD], envelope.head_low, envelope.head_high, strict=True))
        self._head_low = [max(joint.travel[0] - joint.home, low) for joint, low, _ in head]
        self._head_high = [min(joint.travel[1] - joint.home, high) for joint, _, high in head]
        self._head_step = (envelope.head_slew or math.inf) / settings.control.hz
        self.reset()

    @property
    def requested(self) -> Vector:
        return self._asked.twist

    def reset(self) -> None:
        self._asked = Setpoint(STILL, None, 0.0)
        self._slewed_head = self.head = AHEAD
        self.pose = STILL
        self.mouth = JOINTS[MOUTH].home
        self.command = PolicyCommand(STILL, AHEAD, STILL)

    def move(self, twist: Vector, sender: Caller, at: float) -> None:
        self._asked = Setpoint(twist, sender, at)

    def stop(self) -> None:
        self._asked = Setpoint(STILL, None, 0.0)
        self.command = PolicyCommand(STILL, self.command.head, self.command.body)

    def open_mouth(self, share: float) -> None:
        shut, wide = JOINTS[MOUTH].travel
        self.mouth = shut + min(max(share, 0.0), 1.0) * (wide - shut)

    def reachable(self, head: HeadAngles) -> HeadAngles:
        return _clip(head, self._head_low, self._head_high)

    def advance(
        self, now: float, holder: Caller | None, *, frozen: bool, hot: bool, max_vx: float
    ) -> set[Limit]:
        """Update `command`, and return the limits that cut into what was asked.

        `frozen` forbids any twist, `hot` halves the top speed and `max_vx` is the depth guard's.
        """
        twist, limits = self._twist(now, holder, frozen=frozen, hot=hot)
        wanted_vx = max(twist[0], min(self.requested[0], self._twist_high[0]))
        if wanted_vx > max_vx and Limit.DEADMAN not in limits:
            twist = (min(twist[0], max_vx), twist[1], twist[2])
            limits.add(Limit.DEPTH)
        head, pose = self.reachable(self.head), _clip(self.pose, POSE_LOW, POSE_HIGH)
        if head != self.head or pose != self.pose:
            limits.add(Limit.JOINT_RANGE)
        low = [angle - self._head_step for angle in self._slewed_head]
        high = [angle + self._head_step for angle in self._slewed_head]
        self._slewed_head = _clip(head, low, high)
        self.command = PolicyCommand(
            twist,
            _smooth(self.command.head, self._slewed_head, self._control.head_alpha),
            _smooth(self.command.body, pose, self._control.cmd_alpha),
        )
        return limits

    def _twist(
        self, now: float, holder: Caller | None, *, frozen: bool, hot: bool
    ) -> tuple[Vector, set[Limit]]:
        asked = self._asked
        # A stop that is smoothed takes half as long again, so these bypass the filter.
        if any(asked.twist) and (now - asked.at > self._deadman_s or asked.sender != holder):
            return STILL, {Limit.DEADMAN}
        if frozen or holder is None:
            return STILL, set()
        share = HOT_SPEED_SHARE if hot else 1.0
        low, high = [v * share for v in self._twist_low], [v * share for v in self._twist_high]
        # Clipping after the filter would make a full-stick reversal abrupt enough to topple.
        clipped = _clip(asked.twist, low, high)
        limits = set() if clipped == asked.twist else {Limit.SPEED}
        return _smooth(self.command.twist, clipped, self._control.cmd_alpha), limits


def _clip(values: V, low: Sequence[float], high: Sequence[float]) -> V:
    return cast(V, tuple(min(max(v, a), b) for v, a, b in zip(values, low, high, strict=True)))


def _smooth(old: V, new: V, alpha: float) -> V:
    pairs = zip(old, new, strict=True)
    return cast(V, tuple(b if abs(b - a) < _SETTLED else a + alpha * (b - a) for a, b in pairs))
