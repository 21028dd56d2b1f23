"""`robotctl monitor`: shows the robot's state as it changes."""

import sys
import time
from typing import Annotated

import typer

from ducklib.blocking_client import BlockingClient
from protocols.robot import HEALTH
from protocols.services import ROBOTD
from protocols.state import STATE, SUBSCRIBE, Subscribe
from robotctl.cli import state_text
from robotctl.cli.output import Json, note, show
from robotctl.cli.target import connect
from robotctl.cli.terminal import unwind_on_signals

_STATE_TIMEOUT_S = 2.0
_HEALTH_EVERY_S = 1.0
_REDRAW_EVERY_S = 0.08


def command(
    hz: Annotated[int, typer.Option(min=0, help="Frames a second. 0 is every tick.")] = 10,
    as_json: Json = False,
) -> None:
    """Watch the robot's state and path live. When piped, print one line for each state."""
    with connect(ROBOTD) as robotd:
        robotd.subscribe(SUBSCRIBE, Subscribe(hz=hz))
        if as_json or not sys.stdout.isatty():
            _print_lines(robotd, as_json)
        else:
            _show_live(robotd)


def _print_lines(robotd: BlockingClient, as_json: bool) -> None:
    while True:
        state = robotd.next_event(STATE, _STATE_TIMEOUT_S)
        if state is None:
            note(f"no frames: {robotd.call(HEALTH).reason or 'waiting for the control loop'}")
            state = next(robotd.events(STATE))
        show(state, as_json, state_text.one_line(state))


def _show_live(robotd: BlockingClient) -> None:
    from rich.live import Live

    from robotctl.cli.dashboard import Dashboard

    unwind_on_signals()
    dashboard = Dashboard()
    health_at = 0.0
    drawn_at = 0.0
    with Live(dashboard, screen=True, auto_refresh=False) as live:
        while True:
            if time.monotonic() - health_at > _HEALTH_EVERY_S:
                dashboard.health = robotd.call(HEALTH)
                health_at = time.monotonic()
            dashboard.update(robotd.next_event(STATE, _STATE_TIMEOUT_S))
            if time.monotonic() - drawn_at > _REDRAW_EVERY_S:
                live.refresh()
                drawn_at = time.monotonic()
