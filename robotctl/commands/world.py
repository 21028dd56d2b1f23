"""`robotctl world`: reads the simulator's ground truth, and changes its world."""

import contextlib
import json
from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from protocols.base_models import Empty, Vector
from protocols.calibration import PoseName
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, show, warn
from robotctl.cli.target import address
from robotctl.client import Robot
from robotctl.remote_address import RemoteAddress
from robotctl.world_client import FAULTS, WorldClient

app = typer.Typer(help="Read and change the simulator's world.")

Metres = Annotated[float, typer.Argument(help="Metres from the middle of the floor.")]
# Without this setting, a negative number is parsed as an unknown flag.
_TAKES_NEGATIVES = {"ignore_unknown_options": True}
_RELEASE_TIMEOUT_S = 5.0


@app.command()
def state(as_json: Json = False) -> None:
    """Show where every duck and ball really is."""
    with _world() as (world, _):
        found = world.state()
    rows = []
    for name, duck in found.ducks.items():
        words = ["upright" if duck.upright else "fallen"]
        words += ["held"] if duck.held else []
        words += [] if duck.torque else ["torque off"]
        rows.append((name, _xyz(duck.position), f"yaw {duck.yaw:+.2f}  {', '.join(words)}"))
    rows += [(f"ball {n}", _xyz(ball.position), "") for n, ball in enumerate(found.balls, 1)]
    show(found, as_json, columns([("time", f"{found.time:.2f} s", ""), *rows]))


@app.command()
def reset(as_json: Json = False) -> None:
    """Put every duck and ball back at its start, and end every fault."""
    with _world() as (world, _):
        world.reset()
    show(Empty(), as_json, "everything is back at its start")


@app.command(context_settings=_TAKES_NEGATIVES)
def place(
    what: Literal["duck", "ball"],
    x: Metres,
    y: Metres,
    yaw: Annotated[
        float | None,
        typer.Option(metavar="RAD", help="The duck's heading. By default 0, along +x."),
    ] = None,
    ball: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Which ball. By default, the first.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stand the duck at a spot, or put a ball there."""
    if (ball if what == "duck" else yaw) is not None:
        raise CommandError("--yaw is for a duck, and --ball for a ball", Exit.USAGE)
    with _world() as (world, duck):
        if what == "duck":
            world.place_duck(x, y, yaw or 0.0, duck=duck)
        else:
            world.place_ball(x, y, ball=ball or 1)
    show(Empty(), as_json, f"the {what} is at ({x:g}, {y:g})")


@app.command()
def hold(pose: PoseName, as_json: Json = False) -> None:
    """Hold the limp duck in a pose of "robotctl calibrate", until its torque comes on."""
    with _world() as (world, duck):
        world.hold_pose(pose, duck=duck)
    show(Empty(), as_json, f"holding duck-{duck} in the pose for the {pose}")


@app.command()
def shove(
    vx: Annotated[float, typer.Option(metavar="M/S", help="Along the floor's x.")] = 0.0,
    vy: Annotated[float, typer.Option(metavar="M/S", help="Along the floor's y.")] = 0.0,
    as_json: Json = False,
) -> None:
    """Push the duck, by adding to its trunk's velocity."""
    if not (vx or vy):
        raise CommandError("give --vx or --vy, such as --vx 0.4", Exit.USAGE)
    with _world() as (world, duck):
        world.shove(vx, vy, duck=duck)
    show(Empty(), as_json, f"shoved duck-{duck}")


def _members(kind: str) -> list[str]:
    return [name for name in FAULTS[kind].model_fields if name != "kind"]


def _synopsis(kind: str) -> str:
    fields = FAULTS[kind].model_fields
    words = (f"{key}=" if fields[key].is_required() else f"[{key}=]" for key in _members(kind))
    return " ".join((kind, *words))


# "\b" stops the help from joining the lines into a paragraph.
@app.command(epilog="\n".join(("\b", "Faults:", *(f"  {_synopsis(kind)}" for kind in FAULTS))))
def inject(
    kind: Annotated[str, typer.Argument(help="One of the faults below.")],
    members: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="Such as joint=left_knee.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Break something in the duck, or set its battery or heat."""
    if kind not in FAULTS:
        message = f"no fault is called {kind!r}: choose from {', '.join(FAULTS)}"
        raise CommandError(message, Exit.USAGE)
    values = {}
    for member in members or ():
        key, equals, text = member.partition("=")
        if not equals or key not in _members(kind):
            raise CommandError(f"cannot use {member!r}: write {_synopsis(kind)}", Exit.USAGE)
        values[key] = _value(text)
    with _world() as (world, duck):
        world.inject(kind, duck=duck, **values)
    show(Empty(), as_json, f'injected {kind} into duck-{duck}: "robotctl world clear" ends it')


@app.command()
def clear(as_json: Json = False) -> None:
    """End the duck's faults."""
    with _world() as (world, duck):
        world.clear(duck=duck)
    show(Empty(), as_json, f"ended the faults of duck-{duck}")


@contextlib.contextmanager
def _world() -> Iterator[tuple[WorldClient, int]]:
    """The simulator's world, and the number of the duck that the global flags choose."""
    robot = address()
    if isinstance(robot, RemoteAddress):
        raise CommandError(
            "the world is not on the network: give the simulator's --root", Exit.USAGE
        )
    name, _, number = robot.robot.root.name.partition("-")
    if name != "duck" or not number.isdecimal():
        message = 'no simulator was found: start one with "robotctl sim", or give its --root'
        raise CommandError(message, Exit.UNREACHABLE)
    with Robot(robot) as client:
        try:
            yield WorldClient(client, _RELEASE_TIMEOUT_S), int(number)
        except TimeoutError as still_held:
            warn(str(still_held))


def _value(text: str) -> object:
    """A number, true or false, or else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _xyz(position: Vector) -> str:
    return "  ".join(f"{axis} {value:+z.3f}" for axis, value in zip("xyz", position, strict=True))
