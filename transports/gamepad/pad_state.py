"""Converts a gamepad's raw event codes and ranges into normalised sticks, trigger and buttons."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from protocols.pad_input import Device, Input
from transports.gamepad.backend import state_of
from transports.gamepad.event_codes import Abs, Key, Kind

TRIGGER_DEADZONE = 0.05

# The Xbox kernel drivers report the X button as BTN_NORTH and the Y button as BTN_WEST. Some report
# Select as KEY_BACK.
_BUTTONS: dict[int, str] = {
    Key.BTN_SOUTH: "a",
    Key.BTN_EAST: "b",
    Key.BTN_NORTH: "x",
    Key.BTN_WEST: "y",
    Key.BTN_TL: "lb",
    Key.BTN_TR: "rb",
    Key.BTN_SELECT: "select",
    Key.KEY_BACK: "select",
    Key.BTN_START: "start",
    Key.BTN_DPAD_UP: "up",
    Key.BTN_DPAD_DOWN: "down",
    Key.BTN_DPAD_LEFT: "left",
    Key.BTN_DPAD_RIGHT: "right",
}
_TRIGGER_KEYS = (Key.BTN_TL2, Key.BTN_TR2)
_HATS = {Abs.ABS_HAT0X: ("left", "right"), Abs.ABS_HAT0Y: ("up", "down")}
# Each layout lists the axes of the right stick's x and y, then those of the two triggers.
_USUAL_LAYOUT = (Abs.ABS_RX, Abs.ABS_RY, Abs.ABS_Z, Abs.ABS_RZ)
_XBOX_BLUETOOTH_LAYOUT = (Abs.ABS_Z, Abs.ABS_RZ, Abs.ABS_BRAKE, Abs.ABS_GAS)


@dataclass(frozen=True)
class PadState:
    """The controls that are in use. Centred sticks and released buttons are left out."""

    sticks: Mapping[str, float] = field(default_factory=dict)
    """From -1 to 1, with up and right positive."""
    trigger: float = 0.0
    buttons: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.sticks or self.trigger or self.buttons)


class Controls:
    """Accumulates one pad's events into its current state."""

    def __init__(self, device: Device, deadzone: float) -> None:
        self._device = device
        self._deadzone = deadzone
        self._ranges = {a.code: (a.min, a.max) for a in device.axes if a.max > a.min}
        layout = _USUAL_LAYOUT if Abs.ABS_RX in self._ranges else _XBOX_BLUETOOTH_LAYOUT
        right_x, right_y, *self._triggers = layout
        self._sticks = {
            "left_x": (Abs.ABS_X, 1),
            "left_y": (Abs.ABS_Y, -1),
            "right_x": (right_x, 1),
            "right_y": (right_y, -1),
        }
        self._axes: dict[int, int] = {}
        self._keys: dict[int, int] = {}
        self.update(state_of(device))

    def update(self, events: Iterable[Input]) -> None:
        for event in events:
            if event.kind == Kind.EV_ABS:
                self._axes[event.code] = event.value
            elif event.kind == Kind.EV_KEY:
                self._keys[event.code] = event.value

    @property
    def device(self) -> Device:
        axes = [a.model_copy(update={"value": self._axes[a.code]}) for a in self._device.axes]
        buttons = [
            button.model_copy(update={"pressed": bool(self._keys[button.code])})
            for button in self._device.buttons
        ]
        return self._device.model_copy(update={"axes": tuple(axes), "buttons": tuple(buttons)})

    @property
    def state(self) -> PadState:
        sticks = {name: sign * self._signed(code) for name, (code, sign) in self._sticks.items()}
        trigger = max(self._fraction(code, 0.0) for code in self._triggers)
        # Use the triggers' on/off key events only if the pad has no analogue trigger axes. A pad
        # that has both may report the key as pressed at the lightest touch.
        if self._triggers[0] not in self._ranges and any(map(self._keys.get, _TRIGGER_KEYS)):
            trigger = 1.0
        buttons = {name for code, name in _BUTTONS.items() if self._keys.get(code)}
        for code, (negative, positive) in _HATS.items():
            if abs(value := self._signed(code)) > 0.5:
                buttons.add(positive if value > 0 else negative)
        return PadState(
            {name: value for name, value in sticks.items() if abs(value) > self._deadzone},
            trigger if trigger > TRIGGER_DEADZONE else 0.0,
            frozenset(buttons),
        )

    def _signed(self, code: int) -> float:
        return 2 * self._fraction(code, 0.5) - 1

    def _fraction(self, code: int, missing: float) -> float:
        """The position of an axis in its range, from 0 to 1."""
        if code not in self._ranges:
            return missing
        low, high = self._ranges[code]
        return min(1.0, max(0.0, (self._axes[code] - low) / (high - low)))
