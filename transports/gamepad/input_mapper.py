"""Chooses the active gamepad, and maps its controls to robot commands. No I/O, and no clock.

After any gap in the input, such as a reconnection, lost events or a stall, a control that is
already held is ignored until it is released.
"""

import math
from typing import Generic, TypeVar

from protocols import robot
from protocols.base_models import Params
from protocols.method import AnyMethod
from protocols.pad_settings import PadTables
from transports.gamepad.bindings import DEFAULT_MODE, MODE_BUTTONS, TIMED_BUTTONS, Gesture, bind
from transports.gamepad.pad_state import PadState

HANDOVER_S = 10.0
STALL_S = 1.0

NEUTRAL_SETPOINTS: dict[AnyMethod, Params] = {
    robot.MOVE: robot.Twist(),
    robot.HEAD: robot.Head(),
    robot.POSE: robot.Pose(active=False),
    robot.MOUTH: robot.Mouth(),
}

Action = Gesture | robot.Do
PadId = TypeVar("PadId")


class InputMapper(Generic[PadId]):
    """Call `tick` at a steady rate for as long as `busy` is true."""

    def __init__(self, tables: PadTables) -> None:
        self.skills: dict[str, str] = dict(tables.pad)
        self._modes = bind(tables)
        self._states: dict[PadId, PadState] = {}
        self._streaming: set[AnyMethod] = set()
        self._awake_at = -math.inf
        self._used_at = -math.inf
        self._activate(None)

    @property
    def busy(self) -> bool:
        return bool(self._streaming or self._pressed_at or self._command_fields())

    def attach(self, pad: PadId, state: PadState) -> None:
        self._states[pad] = state
        if self.active_pad is None:
            self._activate(pad)

    def detach(self, pad: PadId) -> None:
        del self._states[pad]
        if pad == self.active_pad:
            self._activate(next(iter(self._states), None))

    def resync(self, pad: PadId, state: PadState) -> None:
        """Set a pad's state after a gap in its events."""
        self._states[pad] = state
        if pad == self.active_pad:
            self.ignore_held_controls()

    def ignore_held_controls(self) -> None:
        """Ignore each control that is held now, until it is released."""
        self._sticks_enabled = not self._state.sticks
        self._trigger_enabled = not self._state.trigger
        self._pressed_at: dict[str, float] = {}

    def update(self, pad: PadId, state: PadState, now: float) -> list[Action]:
        """Set a pad's state, and return the actions that its buttons have triggered."""
        self._detect_stall(now)
        previous = self._states[pad]
        may_take_over = not self.busy and now - self._used_at >= HANDOVER_S
        if pad != self.active_pad and may_take_over and state and not previous:
            self._activate(pad)
        self._states[pad] = state
        if pad != self.active_pad:
            return []
        self._sticks_enabled |= not state.sticks
        self._trigger_enabled |= not state.trigger
        pressed = sorted(state.buttons - previous.buttons)
        actions = [self._release(name, now) for name in sorted(previous.buttons - state.buttons)]
        actions += [self._press(name, now) for name in pressed]
        if self.busy or pressed:
            self._used_at = now
        return [action for action in actions if action]

    def tick(self, now: float) -> tuple[dict[AnyMethod, Params], list[Action]]:
        """Return the setpoints to send, and the actions of any long presses.

        A setpoint is repeated while its control is in use. On release, a neutral one is sent once.
        """
        self._detect_stall(now)
        fields = self._command_fields()
        if fields or self._pressed_at:
            self._used_at = now
        setpoints = {}
        for method, neutral in NEUTRAL_SETPOINTS.items():
            if values := {k: v for k, v in fields.items() if k in method.params.model_fields}:
                self._streaming.add(method)
                setpoints[method] = method.params(**values)
            elif method in self._streaming:
                self._streaming.remove(method)
                setpoints[method] = neutral
        held = [b for b, at in self._pressed_at.items() if now - at >= TIMED_BUTTONS[b].long_s]
        for button in held:
            del self._pressed_at[button]
        return setpoints, [TIMED_BUTTONS[button].long for button in held]

    @property
    def _state(self) -> PadState:
        return PadState() if self.active_pad is None else self._states[self.active_pad]

    def _activate(self, pad: PadId | None) -> None:
        self.active_pad = pad
        self._mode = DEFAULT_MODE
        self._used_at = -math.inf
        self.ignore_held_controls()

    def _detect_stall(self, now: float) -> None:
        if now - self._awake_at > STALL_S and self.busy:
            self.ignore_held_controls()
        self._awake_at = now

    def _command_fields(self) -> dict[str, float]:
        """The non-zero values that the sticks and trigger set, such as `{"vx": 0.3}`."""
        sticks = self._state.sticks if self._sticks_enabled else {}
        fields = {name: binding.value(sticks) for name, binding in self._modes[self._mode].items()}
        fields["open"] = self._state.trigger if self._trigger_enabled else 0.0
        return {name: value for name, value in fields.items() if value}

    def _press(self, button: str, now: float) -> Action | None:
        if button in TIMED_BUTTONS:
            self._pressed_at[button] = now
        elif MODE_BUTTONS.get(button, self._mode) != self._mode:
            self._mode = MODE_BUTTONS[button]
            # A stick that was turning the head must not make the robot walk in the new mode.
            self._sticks_enabled = not self._state.sticks
        skill = self.skills.get(button)
        return robot.Do(skill=skill) if skill else None

    def _release(self, button: str, now: float) -> Action | None:
        if button not in self._pressed_at:
            return None
        timing = TIMED_BUTTONS[button]
        held_s = now - self._pressed_at.pop(button)
        if held_s >= timing.long_s:
            return timing.long
        return timing.short if held_s >= timing.short_s else None
