"""Turns the latest commands into a policy's input: applies the deadman, limits, then smoothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from actors.body.joints import HEAD, JOINTS, MOUTH, HeadAngles
from actors.robot.policy.command import HEAD_HOME, ZERO, Envelope, PolicyCommand, overlap
from actors.runtime.rpc_messages import Caller
from protocols.base_models import Vector
from protocols.policy_manifest import Range
from protocols.robot_settings import RobotSettings
from protocols.state import Limit

V = TypeVar("V", Vector, HeadAngles)

POSE_RANGES = ((-0.025, 0.010), (-0.26, 0.26), (-0.26, 0.26))
"""The allowed offsets from standing: the trunk's height in metres, roll and pitch in radians."""
HOT_SPEED_FACTOR = 0.5
ROLLER_ACCEL_VX = 1.0
_DEFAULT_SPEED_SHARE = 0.75
_DEAD_BAND_MARGIN = 1.2
_SETTLED = 1e-4
"""A smoothed value that is this close to its goal jumps to it."""


@dataclass(frozen=True)
class Setpoint:
    twist: Vector = ZERO
    sender: Caller | None = None
    at: float = 0.0
    source: str | None = None
    """The name that the sender gave in `hello`."""


@dataclass
class FilterState:
    setpoint: Setpoint = Setpoint()
    head: HeadAngles = HEAD_HOME
    pose: Vector = ZERO
    mouth: float = JOINTS[MOUTH].home
    rate_limited_head: HeadAngles = HEAD_HOME
    output: PolicyCommand = field(default_factory=PolicyCommand)
    head_alpha: float | None = None
    """The smoothing that came with `head`, in place of the setting."""
    walking: bool = False
    """Whether the gait has started, as far as its dead band tells."""


class CommandFilter:
    """`state` holds the latest requested values. Call `update` once a tick to filter them."""

    def __init__(
        self, settings: RobotSettings, envelope: Envelope, state: FilterState, mode: str = "walk"
    ) -> None:
        self.state = state
        self.envelope = envelope
        self._control = settings.control
        safety = settings.safety
        self.deadman_s = safety.deadman_ms / 1000
        speeds = [(-top, top) for top in (safety.max_vx, safety.max_vy, safety.max_vyaw)]
        self.twist_ranges = overlap(speeds, envelope.twist)
        travels = [(j.travel[0] - j.home, j.travel[1] - j.home) for j in JOINTS[HEAD]]
        self._head_ranges = overlap(travels, envelope.head)
        self._head_step = envelope.head_slew / settings.control.hz
        policy = settings.policy
        usual_vx = ROLLER_ACCEL_VX if mode == "roller" else 0.0
        accels = (
            usual_vx if policy.accel_vx is None else policy.accel_vx,
            policy.accel_vy,
            policy.accel_vyaw,
        )
        self._twist_steps = [(accel or math.inf) / settings.control.hz for accel in accels]

    @property
    def default_speeds(self) -> Vector:
        """A comfortable speed on each axis: above the dead band, unless a cap is below that."""
        band = self.envelope.dead_band
        slowest = (band.starts_at, band.starts_at, band.turn_starts_at) if band else ZERO
        vx, vy, vyaw = (
            round(min(top, max(_DEFAULT_SPEED_SHARE * top, _DEAD_BAND_MARGIN * start)), 3)
            for (_, top), start in zip(self.twist_ranges, slowest, strict=True)
        )
        return vx, vy, vyaw

    def reset(self) -> None:
        self.state.setpoint = Setpoint()
        self.aim_head(HEAD_HOME)
        self.state.pose = ZERO
        self.state.mouth = JOINTS[MOUTH].home
        self.state.rate_limited_head = HEAD_HOME
        self.state.output = PolicyCommand()

    def stop(self) -> None:
        self.state.setpoint = Setpoint()
        self.state.output = PolicyCommand(ZERO, self.state.output.head, self.state.output.body)

    def aim_head(self, angles: HeadAngles, alpha: float | None = None) -> None:
        self.state.head = angles
        self.state.head_alpha = None if alpha is None else min(max(alpha, 0.0), 1.0)

    def open_mouth(self, fraction: float) -> None:
        shut, wide = JOINTS[MOUTH].travel
        self.state.mouth = shut + min(max(fraction, 0.0), 1.0) * (wide - shut)

    def clip_head(self, head: HeadAngles) -> HeadAngles:
        return _clip(head, self._head_ranges)

    def ranges_in_force(self, *, hot: bool) -> tuple[Range, ...]:
        if not hot:
            return self.twist_ranges
        return tuple((a * HOT_SPEED_FACTOR, b * HOT_SPEED_FACTOR) for a, b in self.twist_ranges)

    def limit(self, twist: Vector, *, hot: bool, max_vx: float) -> tuple[Vector, set[Limit]]:
        """What the speed limits and the depth guard leave of `twist`, and which of them cut it."""
        vx, vy, vyaw = clipped = _clip(twist, self.ranges_in_force(hot=hot))
        in_force = {
            Limit.DEPTH: min(twist[0], self.twist_ranges[0][1]) > max_vx,
            Limit.SPEED: clipped != twist,
            Limit.THERMAL: clipped != twist and hot,
        }
        return (min(vx, max_vx), vy, vyaw), {limit for limit, cuts in in_force.items() if cuts}

    def is_too_slow(self, twist: Vector, *, hot: bool, max_vx: float) -> bool:
        """Whether the gait will ignore what the limits leave of `twist`."""
        if (band := self.envelope.dead_band) is None:
            return False
        allowed, _ = self.limit(twist, hot=hot, max_vx=max_vx)
        return any(allowed) and not band.acts_on(allowed, walking=self.state.walking)

    def update(
        self, now: float, holder: Caller | None, *, frozen: bool, hot: bool, max_vx: float
    ) -> set[Limit]:
        """Compute `state.output`, and return the limits that reduced what was requested.

        `holder` is the driver that has the lease on the legs. `frozen` forbids any twist, `hot`
        halves the top speed, and `max_vx` is the forward speed that the depth guard allows.
        """
        state = self.state
        twist, limits = self._filter_twist(now, holder, frozen=frozen, hot=hot)
        top_vx = self.twist_ranges[0][1]
        wanted_vx = max(twist[0], min(state.setpoint.twist[0], top_vx))
        if wanted_vx > max_vx and Limit.DEADMAN not in limits:
            twist = (min(twist[0], max_vx), twist[1], twist[2])
            limits.add(Limit.DEPTH)
        if band := self.envelope.dead_band:
            state.walking = band.acts_on(twist, walking=state.walking)
            if any(twist) and self.is_too_slow(state.setpoint.twist, hot=hot, max_vx=max_vx):
                limits.add(Limit.DEAD_BAND)
        head_alpha = self._control.head_alpha if state.head_alpha is None else state.head_alpha
        head = self.clip_head(state.head)
        pose = _clip(state.pose, POSE_RANGES)
        if head != state.head or pose != state.pose:
            limits.add(Limit.JOINT_RANGE)
        if head != state.rate_limited_head:
            reach = [(a - self._head_step, a + self._head_step) for a in state.rate_limited_head]
            state.rate_limited_head = _clip(head, reach)
        state.output = PolicyCommand(
            twist,
            _smooth(state.output.head, state.rate_limited_head, head_alpha),
            _smooth(state.output.body, pose, self._control.cmd_alpha),
        )
        return limits

    def _filter_twist(
        self, now: float, holder: Caller | None, *, frozen: bool, hot: bool
    ) -> tuple[Vector, set[Limit]]:
        asked = self.state.setpoint
        # The next two checks zero the twist without smoothing, as a smoothed stop takes 50% longer.
        if any(asked.twist) and (now - asked.at > self.deadman_s or asked.sender != holder):
            return ZERO, {Limit.DEADMAN}
        if frozen or holder is None:
            return ZERO, set()
        # Clip before smoothing. Smoothing towards an oversized twist would cross the allowed range
        # almost at once, and a reversal that sudden could topple the robot.
        clipped = _clip(asked.twist, self.ranges_in_force(hot=hot))
        limits = set() if clipped == asked.twist else {Limit.SPEED}
        last = self.state.output.twist
        reach = [(a - step, a + step) for a, step in zip(last, self._twist_steps, strict=True)]
        return _clip(_smooth(last, clipped, self._control.cmd_alpha), reach), limits


def _clip(values: V, ranges: Sequence[Range]) -> V:
    pairs = zip(values, ranges, strict=True)
    return cast(V, tuple([low if v < low else high if v > high else v for v, (low, high) in pairs]))


def _smooth(old: V, new: V, alpha: float) -> V:
    if old == new:
        return new
    pairs = zip(old, new, strict=True)
    return cast(V, tuple(b if abs(b - a) < _SETTLED else a + alpha * (b - a) for a, b in pairs))
