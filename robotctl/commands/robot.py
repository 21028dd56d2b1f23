from typing import Annotated

import typer

from protocols import robot
from robotctl.cli.exits import CommandError, Exit
from robotctl.cli.intents import intend
from robotctl.cli.output import Json, columns, show
from robotctl.cli.target import call

app = typer.Typer(help="Move the robot, and switch its motors and policy.")


@app.command()
def stop(as_json: Json = False) -> None:
    """Stop walking, whoever is driving."""
    intend(robot.STOP, None, as_json, "stopped")


@app.command()
def do(skill: str, as_json: Json = False) -> None:
    """Start a skill. "robot policies" lists them."""
    intend(robot.DO, robot.Do(skill=skill), as_json, f"started {skill}")


@app.command()
def relax(
    yes: Annotated[bool, typer.Option("--yes", help="Go ahead.")] = False, as_json: Json = False
) -> None:
    """Cut the torque. A standing robot drops."""
    if not yes:
        raise CommandError("a standing robot will drop: hold it, then add --yes", Exit.USAGE)
    intend(robot.RELAX, None, as_json, "torque is off")


@app.command()
def policies(as_json: Json = False) -> None:
    """Show what each policy slot holds."""
    found = call(robot.POLICIES)
    show(found, as_json, columns((slot.slot, slot.error or slot.path) for slot in found.slots))
