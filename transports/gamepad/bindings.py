"""What each control does."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from protocols.pad_settings import PadTables, Rebinding


class Gesture(Enum):
    WAKE = auto()
    HOME = auto()
    REST = auto()
    POWER_OFF = auto()


@dataclass(frozen=True)
class Hold:
    """A button that means one thing when it is let go, and another when it is kept down."""

    released: Gesture
    released_after_s: float
    kept: Gesture
    kept_for_s: float


HOLDS = {
    "start": Hold(Gesture.WAKE, 0.0, Gesture.HOME, 1.5),
    "select": Hold(Gesture.REST, 2.0, Gesture.POWER_OFF, 4.0),
}

FIRST_MODE = "drive"
MODE_BUTTONS = {"left": "drive", "up": "head", "right": "head_drive", "down": "body_pose"}

_LOOK = {"head_pitch": "-right_y", "head_yaw": "-right_x"}
MODES = {
    "drive": {"vx": "left_y", "vy": "-left_x", "vyaw": "-right_x"},
    "head": {
        "head_pitch": "-left_y",
        "head_yaw": "-left_x",
        "neck_pitch": "right_y",
        "head_roll": "right_x",
    },
    "head_drive": {"vx": "left_y", "vyaw": "-left_x", **_LOOK},
    "body_pose": {"z": "left_y", "roll": "left_x", **_LOOK},
}


@dataclass(frozen=True)
class Binding:
    """A stick's axis, scaled to one member of an intent."""

    source: str
    gain: float
    least: float
    most: float

    def value(self, sticks: Mapping[str, float]) -> float:
        lean = min(1.0, max(-1.0, sticks.get(self.source, 0.0) * self.gain))
        return lean * self.most if lean > 0 else -lean * self.least


def bind(tables: PadTables) -> dict[str, dict[str, Binding]]:
    """`MODES` with the owner's changes, by mode and then by member."""
    bounds = dict([*tables.pad_drive, *tables.pad_head, *tables.pad_body])

    def binding(member: str, stock: str, change: Rebinding) -> Binding:
        inverted = stock.startswith("-") if change.invert is None else change.invert
        most = bounds[f"{member}_max"]
        return Binding(
            change.source or stock.removeprefix("-"),
            -change.gain if inverted else change.gain,
            bounds.get(f"{member}_min", -most),
            most,
        )

    return {
        mode: {
            member: binding(member, stock.get(member, "none"), change)
            for member, change in getattr(tables.pad_axes, mode)
        }
        for mode, stock in MODES.items()
    }
