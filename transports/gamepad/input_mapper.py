"""Which pad is in charge, and what its controls ask of the robot. No I/O, no clock.

One rule covers every dropout: a control that was already held when padd began to listen to it
counts for nothing until it has been let go.
"""

import math
from typing import Generic, TypeVar

from protocols import robot
from protocols.method import AnyMethod
from protocols.models import Params
from protocols.pad_settings import PadTables
from transports.gamepad.bindings import FIRST_MODE, HOLDS, MODE_BUTTONS, Gesture, bind
from transports.gamepad.pad_state import PadState

HANDOVER_S = 10.0
STALL_S = 1.0

STREAMS: tuple[AnyMethod, ...] = (robot.MOVE, robot.HEAD, robot.POSE, robot.MOUTH)

Errand = Gesture | robot.Do
Intent = tuple[AnyMethod, Params]
K = TypeVar("K")


class InputMapper(Generic[K]):
    """`K` tells pads apart. Call `tick` at a steady rate for as long as `busy` is true."""

    def __init__(self, tables: PadTables) -> None:
        self._skills: dict[str, str] = dict(tables.pad)
        self._modes = bind(tables)
        self._grips: dict[K, PadState] = {}
        self._streaming: set[str] = set()
        self._awake_at = self._used_at = -math.inf
        self._hand_to(None)

    @property
    def busy(self) -> bool:
        return bool(self._streaming or self._pressed_at or self._asked())

    def attach(self, pad: K, grip: PadState) -> None:
        self._grips[pad] = grip
        if self.in_charge is None:
            self._hand_to(pad)

    def detach(self, pad: K) -> None:
        del self._grips[pad]
        if pad == self.in_charge:
            self._hand_to(next(iter(self._grips), None))

    def resync(self, pad: K, grip: PadState) -> None:
        """The pad's state after a gap, in which anything may have happened."""
        self._grips[pad] = grip
        if pad == self.in_charge:
            self.distrust()

    def distrust(self) -> None:
        """Ignore whatever is held now, until it is let go."""
        self._sticks_live = not self._grip.sticks
        self._trigger_live = not self._grip.trigger
        self._pressed_at: dict[str, float] = {}

    def feel(self, pad: K, grip: PadState, now: float) -> list[Errand]:
        self._notice_time(now)
        free = not self.busy and now - self._used_at >= HANDOVER_S
        if pad != self.in_charge and free and grip and not self._grips[pad]:
            self._hand_to(pad)
        before, self._grips[pad] = self._grips[pad], grip
        if pad != self.in_charge:
            return []
        self._sticks_live |= not grip.sticks
        self._trigger_live |= not grip.trigger
        errands = [self._release(button, now) for button in sorted(before.buttons - grip.buttons)]
        errands += [self._press(button, now) for button in sorted(grip.buttons - before.buttons)]
        if self.busy or grip.buttons - before.buttons:
            self._used_at = now
        return [errand for errand in errands if errand]

    def tick(self, now: float) -> tuple[list[Intent], list[Errand]]:
        """An intent is repeated while it is asked for, then sent once at rest, then not at all."""
        self._notice_time(now)
        asked, intents = self._asked(), []
        if asked or self._pressed_at:
            self._used_at = now
        for method in STREAMS:
            members = {k: v for k, v in asked.items() if k in method.params.model_fields}
            if members:
                self._streaming.add(method.name)
                intents.append((method, method.params(**members)))
            elif method.name in self._streaming:
                self._streaming.remove(method.name)
                at_rest = robot.Pose(active=False) if method is robot.POSE else method.params()
                intents.append((method, at_rest))
        kept = [b for b, at in self._pressed_at.items() if now - at >= HOLDS[b].kept_for_s]
        for button in kept:
            del self._pressed_at[button]
        return intents, [HOLDS[button].kept for button in kept]

    @property
    def _grip(self) -> PadState:
        return PadState() if self.in_charge is None else self._grips[self.in_charge]

    def _hand_to(self, pad: K | None) -> None:
        self.in_charge, self.mode, self._used_at = pad, FIRST_MODE, -math.inf
        self.distrust()

    def _notice_time(self, now: float) -> None:
        if now - self._awake_at > STALL_S and self.busy:
            self.distrust()
        self._awake_at = now

    def _asked(self) -> dict[str, float]:
        sticks = self._grip.sticks if self._sticks_live else {}
        asked = {member: bound.value(sticks) for member, bound in self._modes[self.mode].items()}
        asked["open"] = self._grip.trigger if self._trigger_live else 0.0
        return {member: value for member, value in asked.items() if value}

    def _press(self, button: str, now: float) -> Errand | None:
        if button in HOLDS:
            self._pressed_at[button] = now
        elif MODE_BUTTONS.get(button, self.mode) != self.mode:
            # A stick that was turning the head must not set the robot walking.
            self.mode, self._sticks_live = MODE_BUTTONS[button], not self._grip.sticks
        skill = self._skills.get(button)
        return robot.Do(skill=skill) if skill else None

    def _release(self, button: str, now: float) -> Errand | None:
        if button not in self._pressed_at:
            return None
        hold = HOLDS[button]
        held_s = now - self._pressed_at.pop(button)
        if held_s >= hold.kept_for_s:
            return hold.kept
        return hold.released if held_s >= hold.released_after_s else None
