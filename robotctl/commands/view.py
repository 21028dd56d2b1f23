"""`robotctl view`: shows the simulator, a robot or a recording in 3D, in the browser."""

from __future__ import annotations

import os
import socket
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ducklib.blocking_client import BlockingClient
from protocols import world
from protocols.services import ROBOTD, WORLD
from robotctl.address import LocalAddress
from robotctl.cli import target
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import note, say

if TYPE_CHECKING:
    from robotctl.view.stage import Stage

_LOOPBACK = "127.0.0.1"


def command(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="A recording to play.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="P", min=0, max=65535, help="On loopback. 0 is any free port.")
    ] = 0,
    listen_fd: Annotated[
        int | None, typer.Option(hidden=True, help="A listening socket, from robotctl sim.")
    ] = None,
) -> None:
    """See the simulator's world, a robot or a recording in 3D. Open the link that it prints."""
    if not find_spec("viser"):
        raise CommandError(
            "a robot's release has no 3D view: run this command on a laptop, "
            "with --address or --robot, or with a copy of the recording"
        )
    with _listen(port) if listen_fd is None else socket.socket(fileno=listen_fd) as listener:
        if file:
            _play(file, listener)
        elif isinstance(address := target.address(), LocalAddress) and _is_simulated(address):
            _show_world(address, listener)
        else:
            _show_robot(listener)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise CommandError(
            f"cannot use port {port} ({os.strerror(error.errno or 0)}): give another --port"
        ) from None


def _is_simulated(address: LocalAddress) -> bool:
    return ROBOTD.name not in address.sockets and address.socket(WORLD).is_socket()


def _open_stage(listener: socket.socket, title: str) -> Stage:
    from robotctl.view import server
    from robotctl.view.stage import Stage

    stage = Stage(server.start(listener), title)
    say(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
    note("Open that link in a browser. Ctrl-C ends the view.")
    return stage


def _play(file: Path, listener: socket.socket) -> None:
    from actors.robot.blackbox import mcap_file
    from robotctl.view.recording_view import RecordingView

    recording = mcap_file.read(file)
    RecordingView(_open_stage(listener, "Recording"), recording, file.name).run()


def _show_world(address: LocalAddress, listener: socket.socket) -> None:
    from robotctl.view.live import keep_showing
    from robotctl.view.world_view import WorldView

    geometry = target.call(world.GEOMETRY)
    scene = target.call(world.SCENE)
    stage = _open_stage(listener, "Simulator")
    view = WorldView(stage, geometry, scene, address.robot.root.name)

    def show(connection: BlockingClient) -> None:
        same_ducks = connection.call(world.SCENE).ducks.keys() == scene.ducks.keys()
        if not same_ducks or connection.call(world.GEOMETRY) != geometry:
            message = "the simulator now runs another world: start the view again"
            raise CommandError(message, Exit.UNREACHABLE)
        view.show(connection)

    keep_showing(stage, partial(address.dial, WORLD), show, view.forget_clicks)


def _show_robot(listener: socket.socket) -> None:
    from robotctl.view.live import keep_showing
    from robotctl.view.robot_view import RobotView

    target.connect(ROBOTD).close()  # A wrong address or token ends the command at once.
    stage = _open_stage(listener, "Robot")
    keep_showing(stage, partial(target.address().dial, ROBOTD), RobotView(stage).show)
