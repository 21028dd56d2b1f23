"""From one driver's codes and ranges to the controls that every pad has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from protocols.pad_input import Device, Input
from transports.gamepad.backend import state_of
from transports.gamepad.event_codes import Abs, Key, Kind

TRIGGER_SLACK = 0.05

# The Xbox drivers report X as north and Y as west, and some report Select as the Back key.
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
_HATS = {Abs.ABS_HAT0X: ("left", "right"), Abs.ABS_HAT0Y: ("up", "down")}
# The right stick's x and y, then the triggers. The second is an Xbox pad's, over Bluetooth.
_USUAL = (Abs.ABS_RX, Abs.ABS_RY, Abs.ABS_Z, Abs.ABS_RZ)
_WITHOUT_RX = (Abs.ABS_Z, Abs.ABS_RZ, Abs.ABS_BRAKE, Abs.ABS_GAS)


@dataclass(frozen=True)
class PadState:
    """What the hands are doing. Whatever is at rest is left out."""

    sticks: Mapping[str, float] = field(default_factory=dict)
    """From -1 to 1, with up and right positive."""
    trigger: float = 0.0
    buttons: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.sticks or self.trigger or self.buttons)


class Controls:
    """One pad's present state."""

    def __init__(self, device: Device, deadzone: float) -> None:
        self._device, self._deadzone = device, deadzone
        self._ranges = {a.code: (a.min, a.max) for a in device.axes if a.max > a.min}
        right_x, right_y, *self._triggers = _USUAL if Abs.ABS_RX in self._ranges else _WITHOUT_RX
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
    def grip(self) -> PadState:
        leans = {name: sign * self._lean(code) for name, (code, sign) in self._sticks.items()}
        pulls = [self._share(code, 0.0) for code in self._triggers]
        pull = max(pulls + [1.0 for key in self._trigger_keys() if self._keys.get(key)])
        buttons = {name for code, name in _BUTTONS.items() if self._keys.get(code)}
        for code, (back, forth) in _HATS.items():
            if abs(lean := self._lean(code)) > 0.5:
                buttons.add(forth if lean > 0 else back)
        return PadState(
            {name: lean for name, lean in leans.items() if abs(lean) > self._deadzone},
            pull if pull > TRIGGER_SLACK else 0.0,
            frozenset(buttons),
        )

    def _trigger_keys(self) -> tuple[Key, ...]:
        """A pad with analogue triggers may report them as keys too, from the lightest pull."""
        return () if self._triggers[0] in self._ranges else (Key.BTN_TL2, Key.BTN_TR2)

    def _lean(self, code: int) -> float:
        return 2 * self._share(code, 0.5) - 1

    def _share(self, code: int, missing: float) -> float:
        if code not in self._ranges:
            return missing
        low, high = self._ranges[code]
        return min(1.0, max(0.0, (self._axes[code] - low) / (high - low)))
