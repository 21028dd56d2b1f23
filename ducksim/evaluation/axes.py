"""The commands that an evaluation tries, one axis at a time, and what counts as following them."""

from dataclasses import dataclass

from protocols.policy_manifest import Range


@dataclass(frozen=True)
class Axis:
    unit: str
    commands: tuple[float, ...]
    target: Range = (0.0, 0.0)
    """The range that a good gait follows. It is tried even if the envelope is narrower."""
    tolerance: float = 0.0
    """An error this small passes, whatever share of the command it is."""
    step: float = 0.0
    """The resolution of the search for a dead band."""


def _both_ways(*commands: float) -> tuple[float, ...]:
    return tuple(sorted(sign * command for command in commands for sign in (-1, 1)))


_VX = (-0.3, -0.2, -0.15, -0.1, -0.05, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
TWIST = {
    "vx": Axis("m/s", _VX, (-0.15, 0.35), tolerance=0.01, step=0.01),
    "vy": Axis("m/s", _both_ways(0.05, 0.1, 0.2, 0.3), (-0.1, 0.1), tolerance=0.01, step=0.01),
    "vyaw": Axis("rad/s", _both_ways(0.3, 0.6, 0.9, 1.2, 1.5), (-1.2, 1.2), step=0.05),
}
HEAD = {
    "neck_pitch": Axis("rad", _both_ways(0.3, 0.6)),
    "head_pitch": Axis("rad", _both_ways(0.3, 0.6, 1.0), (-0.3, 1.0)),
    "head_yaw": Axis("rad", _both_ways(0.5, 1.0, 1.5), (-0.5, 0.5)),
    "head_roll": Axis("rad", _both_ways(0.15, 0.3), (-0.3, 0.3)),
}
POSE = {
    "z": Axis("m", (-0.025, -0.012, 0.003, 0.01), (-0.012, 0.003), tolerance=0.0025),
    "roll": Axis("rad", _both_ways(0.07, 0.26), (-0.07, 0.07)),
    "pitch": Axis("rad", _both_ways(0.07, 0.26), (-0.07, 0.07)),
}
AXES = TWIST | HEAD | POSE

SPEED_TOLERANCE = 0.15
POSTURE_TOLERANCE = 0.5
"""Each tolerance is a share of the command. A posture is a head or pose command."""

SHOVE_TARGETS = {0.4: 0.95, 0.6: 0.75}
"""Each shove's speed in m/s, and the share of them that a good gait survives."""
SHOVE_SIDES = 8
