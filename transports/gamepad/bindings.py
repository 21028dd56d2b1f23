"""What the gamepad's Start, Select, D-pad and sticks do, and how settings rebind the sticks."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from protocols.pad_settings import HeadAxes, PadTables, Rebinding


class Gesture(Enum):
    """An action of the Start or Select button. `button_actions` carries it out."""

    WAKE = auto()
    HOME = auto()
    REST = auto()
    POWER_OFF = auto()


@dataclass(frozen=True)
class TimedButton:
    """A button whose gesture depends on how long it is held.

    `long` fires as soon as the button has been held for `long_s`. `short` fires if the button is
    released before then, but after at least `short_s`.
    """

    short: Gesture
    short_s: float
    long: Gesture
    long_s: float


TIMED_BUTTONS = {
    "start": TimedButton(Gesture.WAKE, 0.0, Gesture.HOME, 1.5),
    "select": TimedButton(Gesture.REST, 2.0, Gesture.POWER_OFF, 4.0),
}

DEFAULT_MODE = "drive"
MODE_BUTTONS = {"left": "drive", "up": "head", "right": "head_drive", "down": "body_pose"}

_LOOK = {"head_pitch": "-right_y", "head_yaw": "-right_x"}
# For each mode, the stick axis that sets each command field. A minus sign inverts the axis.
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
    """Scales one stick axis to the range of one command field, such as `vx`."""

    source: str
    gain: float
    minimum: float
    maximum: float
    expo: float = 0.0

    def value(self, sticks: Mapping[str, float]) -> float:
        deflection = min(1.0, max(-1.0, sticks.get(self.source, 0.0) * self.gain))
        deflection += self.expo * (deflection**3 - deflection)
        return deflection * self.maximum if deflection > 0 else -deflection * self.minimum


def bind(tables: PadTables) -> dict[str, dict[str, Binding]]:
    """Apply the settings to `MODES`. The result is keyed by mode and then by command field."""
    bounds = dict([*tables.pad_drive, *tables.pad_head, *tables.pad_body])

    def binding(field: str, default: str, change: Rebinding) -> Binding:
        inverted = default.startswith("-") if change.invert is None else change.invert
        maximum = bounds[f"{field}_max"]
        return Binding(
            change.source or default.removeprefix("-"),
            -change.gain if inverted else change.gain,
            bounds.get(f"{field}_min", -maximum),
            maximum,
            tables.pad_head.expo if field in HeadAxes.model_fields else 0.0,
        )

    return {
        mode: {
            field: binding(field, default.get(field, "none"), change)
            for field, change in getattr(tables.pad_axes, mode)
        }
        for mode, default in MODES.items()
    }
