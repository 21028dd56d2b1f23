"""`robotctl sim` runs the simulator in the foreground."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from protocols.boards import BoardName
from protocols.file_parsing import DocumentError
from robotctl import local_root
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.simulator_check import require_simulator
from robotctl.cli.target import named_root


def command(
    ducks: Annotated[int, Option(metavar="N", help="How many ducks.")] = 1,
    scene: Annotated[
        str, Option(metavar="FILE", help="A scene file, or a bundled scene: arena or flat.")
    ] = "arena",
    policies: Annotated[
        Literal["bundled", "official", "official-shaped"],
        Option(help="The set that the ducks run. The official one is downloaded from the Hub."),
    ] = "bundled",
    board: Annotated[
        BoardName | None,
        Option(help="The board to emulate. By default the root's last, or else face-board-v1."),
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="Seeds sensor noise and faults.")] = 0,
    port: Annotated[
        int, Option(metavar="P", min=1, max=65000, help="The first TCP port, on loopback.")
    ] = 8080,
    services: Annotated[
        str | None, Option(metavar="A,B", help="Run only these daemons on each duck.")
    ] = None,
    rescue: Annotated[bool, Option(help="Stand up a duck that has lain fallen for 5 s.")] = True,
    servo_power: Annotated[bool, Option(help="Whether the servos have power at boot.")] = True,
    broker: Annotated[
        str | None,
        Option(metavar="URL", help="Flock through this MQTT broker, and start none of our own."),
    ] = None,
    announce: Annotated[bool, Option(help="Announce the ducks on the LAN.")] = False,
) -> None:
    """Run simulated ducks on the real daemons, until Ctrl-C."""
    require_simulator()

    from ducksim import scenes
    from ducksim.launcher.run import LaunchError, Options, run

    try:
        loaded = scenes.load(scene)
    except DocumentError as error:
        raise CommandError(str(error), Exit.USAGE) from None

    root = named_root()
    robotctl = shlex.join([*_program(), *(["--root", str(root)] if root else [])])
    root = root or local_root.default_sim_root()
    options = Options(
        root=root,
        ducks=ducks,
        seed=seed,
        port=port,
        services=services,
        rescue=rescue,
        servo_power=servo_power,
        broker=broker,
        announce=announce,
        scene=loaded,
        robotctl=robotctl,
        policies=policies,
        board=board,
    )
    try:
        run(options)
    except LaunchError as error:
        raise CommandError(str(error), Exit(error.status)) from None


def _program() -> list[str]:
    """What the user types to run this installation of robotctl."""
    program = Path(sys.argv[0]).absolute()
    if program.name != "robotctl":
        return [sys.executable, "-m", "robotctl"]
    if program == Path(".venv/bin/robotctl").absolute() and Path("dev").is_file():
        return ["./dev", "robotctl"]
    return ["robotctl" if shutil.which("robotctl") == str(program) else str(program)]
