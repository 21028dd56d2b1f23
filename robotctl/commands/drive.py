"""`robotctl drive`: steers the robot from the keyboard."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable
from typing import Annotated

import typer

from ducklib.safe_text import safe
from protocols.robot import MOVE, Twist
from robotctl.cli import state_text
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.keyboard_drive import KeyboardDrive, KeyDecoder
from robotctl.cli.output import note
from robotctl.cli.send_command import driving_client
from robotctl.cli.terminal import keyboard, unwind_on_signals
from robotctl.client import Robot
from robotctl.client_logic import ZERO_TWIST
from robotctl.errors import RefusedError
from robotctl.verbs.walking import MOVE_REPEAT_S

_STOP = " "
_ACTIONS: dict[str, tuple[str, Callable[[Robot], None]]] = {
    _STOP: ("stop", Robot.stop),
    "r": ("enable", Robot.enable),
    "t": ("sit or rise", lambda duck: duck.do("sit_toggle")),
    "j": ("kick left", lambda duck: duck.do("kick_left")),
    "k": ("kick right", lambda duck: duck.do("kick_right")),
    "g": ("pick", lambda duck: duck.do("ground_pick")),
    "h": ("quack", Robot.sound),
}
_QUIT = {"x", "\x1b", "\x04"}


def command(
    speed: Annotated[float | None, typer.Option(min=0, metavar="M/S", help="Walking.")] = None,
    turn: Annotated[float | None, typer.Option(min=0, metavar="RAD/S", help="Turning.")] = None,
) -> None:
    """Steer from the keyboard, while a key is held. The speeds default to what suits the gait."""
    if sys.platform == "win32":
        raise CommandError("drive cannot read keys on Windows: use the browser console, or WSL")
    if not sys.stdin.isatty():
        message = 'drive needs a terminal: in a script, use "robotctl robot move"'
        raise CommandError(message, Exit.USAGE)
    unwind_on_signals()
    with (
        driving_client("robotctl drive") as duck,
        keyboard() as read,
        contextlib.suppress(EOFError),
    ):
        usual = duck.default_speeds()
        keyboard_drive = KeyboardDrive(
            Twist(
                vx=usual.vx if speed is None else speed,
                vy=usual.vy if speed is None else speed,
                vyaw=usual.vyaw if turn is None else turn,
            )
        )
        note(
            "Hold: w s or arrows walk, a d turn, q e curve, z c sidestep.",
            ", ".join(f"{key.strip() or 'space'} {what}" for key, (what, _) in _ACTIONS.items()),
            "x, Escape or Ctrl-C quits.",
        )
        try:
            _steer(duck, keyboard_drive, read)
        finally:
            _show_status("")


def _steer(duck: Robot, keyboard_drive: KeyboardDrive, read: Callable[[float], bytes]) -> None:
    keys = KeyDecoder()
    sent: Twist | None = None
    while True:
        pressed = keys.feed(read(MOVE_REPEAT_S))
        quitting = not _QUIT.isdisjoint(pressed)
        if _STOP in pressed:
            pressed = [_STOP]  # Keys that were typed while the robot was slow must not outlive it.
        elif quitting:
            return
        for key in pressed:
            keyboard_drive.press(key, time.monotonic())
        previous = sent
        sent = keyboard_drive.twist(time.monotonic())
        # When the keys are released, send one zero twist and then nothing, so that this client's
        # control of the legs expires and others can drive.
        if previous and not sent and _STOP not in pressed:
            with contextlib.suppress(RefusedError):
                duck.call(MOVE, ZERO_TWIST)
            _show_status("standing")
        try:
            for what, act in (_ACTIONS[key] for key in dict.fromkeys(pressed) if key in _ACTIONS):
                act(duck)
                _show_status(what)
            if sent:
                remark = duck.call(MOVE, sent).reason
                _show_status(remark or state_text.twist((sent.vx, sent.vy, sent.vyaw)))
        except RefusedError as refusal:
            _show_status(f"refused: {refusal.message}")
        if quitting:
            return


def _show_status(text: str) -> None:
    if sys.stderr.isatty():
        line = safe(text)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
