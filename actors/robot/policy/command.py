"""The command that a policy is given, and the range of commands that it can safely follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from actors.body.joints import HeadAngles
from protocols.base_models import Vector
from protocols.dead_band import DeadBand
from protocols.policy_manifest import Range, SafeRange

MODEL_API = 2
"""The newest policy interface that robotd supports: 1 is feed-forward, 2 adds recurrent state."""

ZERO: Vector = (0.0, 0.0, 0.0)
HEAD_HOME: HeadAngles = (0.0, 0.0, 0.0, 0.0)

OFFICIAL_ENVELOPES = {
    "velstand.onnx": SafeRange(
        vx=(-0.4, 0.4),
        vy=(-0.3, 0.3),
        vyaw=(-1.5, 1.5),
        dead_band=DeadBand(starts_at=0.25, stops_below=0.12, turn_starts_at=0.8),
    ),
    "roller.onnx": SafeRange(vx=(-0.5, 0.6), vy=(0.0, 0.0), vyaw=(-0.3, 0.3)),
}
"""The official manifest has no envelopes, so these stand for them, by file name. The speeds are
those that the original daemons send. `turn_starts_at` is our guess: their gamepad turns at 1."""


@dataclass(frozen=True)
class PolicyCommand:
    twist: Vector = ZERO
    head: HeadAngles = HEAD_HOME
    body: Vector = ZERO
    """The trunk's height, roll and pitch, as offsets from standing."""

    def scaled(self, k: float) -> "PolicyCommand":
        return PolicyCommand(
            (k * self.twist[0], k * self.twist[1], k * self.twist[2]),
            (k * self.head[0], k * self.head[1], k * self.head[2], k * self.head[3]),
            (k * self.body[0], k * self.body[1], k * self.body[2]),
        )


@dataclass(frozen=True)
class Envelope:
    """The range of each command that is safe for the gaits of one mode, by their manifests."""

    twist: tuple[Range, ...] = ((-inf, inf),) * 3
    head: tuple[Range, ...] = ((-inf, inf),) * 4
    head_slew: float = inf
    """The fastest that a head command may change, in rad/s."""
    poses: bool = True
    """Whether the gaits follow `PolicyCommand.body`."""
    dead_band: DeadBand | None = None

    def narrowed_to(self, safe: SafeRange) -> "Envelope":
        return Envelope(
            overlap(self.twist, (safe.vx, safe.vy, safe.vyaw)),
            overlap(self.head, (safe.neck_pitch, safe.head_pitch, safe.head_yaw, safe.head_roll)),
            min(self.head_slew, safe.head_slew or inf),
            self.poses and safe.poses,
            self.dead_band or safe.dead_band,
        )


def overlap(first: Sequence[Range], second: Sequence[Range | None]) -> tuple[Range, ...]:
    """The intersection of each pair of ranges. None stands for no limit."""
    pairs = zip(first, second, strict=True)
    return tuple((max(a[0], b[0]), min(a[1], b[1])) if b else a for a, b in pairs)
