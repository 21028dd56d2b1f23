"""The `robotctl policy` commands that choose what robotd runs. The robot saves each choice."""

from pathlib import Path
from typing import Annotated

import typer

from protocols import policy_choice
from protocols.base_models import Vector
from protocols.policy_channel import Fetched
from protocols.robot_settings import NO_FILE
from robotctl.address import LocalAddress
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, show
from robotctl.cli.policy_hub_commands import download
from robotctl.cli.send_command import send_command
from robotctl.cli.target import address, call

app = typer.Typer()

_STILL = (0.0, 0.0, 0.0)
_SOURCE_HELP = "An ONNX file on the robot, or ORG/NAME[@REVISION][:FILE] on the Hub."


@app.command()
def load(
    slot: Annotated[str, typer.Argument(help='A slot from "robotctl policy list".')],
    source: Annotated[str, typer.Argument(help=f'{_SOURCE_HELP} "none" empties the slot.')],
    as_json: Json = False,
) -> None:
    """Put a policy in a slot. A file that does not load changes nothing."""
    path, _ = _locate(source)
    asked = policy_choice.LoadPolicy(slot=slot, path=path)
    send_command(policy_choice.LOAD, asked, as_json, f"{slot} is now {path}")


@app.command()
def reset(
    slot: Annotated[str | None, typer.Argument(help="By default, every slot.")] = None,
    as_json: Json = False,
) -> None:
    """Give a slot its file from the installed set again."""
    done = f"{slot or 'every slot'} is as the installed set has it"
    send_command(policy_choice.LOAD, policy_choice.LoadPolicy(slot=slot), as_json, done)


@app.command()
def reload(as_json: Json = False) -> None:
    """Read the [policy] settings and every policy file again."""
    send_command(policy_choice.RELOAD, None, as_json, "reloaded")


@app.command()
def skills(as_json: Json = False) -> None:
    """List the skills, with their files and durations."""
    found = call(policy_choice.SKILLS)
    rows: list[tuple[object, ...]] = [(name, "built in", "", "") for name in found.built_in]
    for skill in found.skills:
        duration = skill.duration and f"{skill.duration:g} s"
        rows.append((skill.name, "yours" if skill.overridden else "stock", duration, skill.path))
    show(found, as_json, columns(rows) or "this robot has no skills")


@app.command()
def add(
    name: Annotated[str, typer.Argument(help='The name for "robotctl robot do".')],
    source: Annotated[str, typer.Argument(help=_SOURCE_HELP)],
    hold: Annotated[
        float | None,
        typer.Option(metavar="S", help="How long it runs. Else, as its manifest says."),
    ] = None,
    command: Annotated[
        str | None, typer.Option(metavar="VX,VY,VYAW", help="The twist that it gets meanwhile.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a policy a skill, or change the skill of that name."""
    twist = None if command is None else _parse_twist(command)
    path, fetched = _locate(source)
    skill = policy_choice.Skill(name=name, path=path, duration=hold, command=twist)
    if fetched:
        if hold is None and not fetched.duration_s:
            message = f"{fetched.repo} does not say how long it runs: give --hold SECONDS"
            raise CommandError(message, Exit.USAGE)
        from_manifest = {
            "duration": fetched.duration_s if hold is None else hold,
            "command": twist or _STILL,
            "unwind": fetched.idle or _STILL,
            "unwind_s": fetched.unwind_s or 0.0,
            "chain": fetched.chain,
            "action_scale": fetched.action_scale,
        }
        skill = skill.model_copy(update=from_manifest)
    send_command(policy_choice.SET_SKILL, skill, as_json, f"{name} is now a skill")


@app.command()
def remove(name: str, as_json: Json = False) -> None:
    """Remove a skill that you added. One that the installed set has comes back."""
    asked = policy_choice.SkillName(name=name)
    send_command(policy_choice.REMOVE_SKILL, asked, as_json, f"removed your {name}")


def _locate(source: str) -> tuple[str, Fetched | None]:
    """The path on the robot. A policy from the Hub is downloaded first."""
    if source.lower() == NO_FILE or source.startswith("/"):
        return source, None
    if ":" in source or not source.endswith(".onnx"):
        fetched = download(source)
        return fetched.path, fetched
    if not isinstance(address(), LocalAddress):
        raise CommandError(f"{source} must be on the robot: give its whole path", Exit.USAGE)
    return str(Path(source).resolve()), None


def _parse_twist(text: str) -> Vector:
    try:
        vx, vy, vyaw = map(float, text.split(","))
    except ValueError:
        raise typer.BadParameter("give three numbers, as 0.2,0,0", param_hint="--command") from None
    return vx, vy, vyaw
