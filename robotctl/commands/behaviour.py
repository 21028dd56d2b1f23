"""`robotctl behaviour`: installs and runs an owner's own programs on the robot."""

import json
from pathlib import Path
from typing import Annotated

import typer

from protocols import behaviour
from protocols.behaviour import Behaviour, Permission
from robotctl.cli.behaviour_files import read_behaviour
from robotctl.cli.exit_codes import Exit, refuse
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.target import call

app = typer.Typer(help="Install and run your own Python programs on the robot.")

Name = Annotated[str, typer.Argument(help='As "behaviour list" shows it.')]
What = Annotated[Permission, typer.Argument(help="Use the network, or be started by the flock.")]


@app.command()
def add(
    source: Annotated[Path, typer.Argument(metavar="FILE_OR_FOLDER")],
    name: Annotated[str | None, typer.Option(help="By default, that of the file.")] = None,
    as_json: Json = False,
) -> None:
    """Install a program, or a folder with a main.py. It replaces one of the same name."""
    added = call(behaviour.ADD, read_behaviour(source, name))
    advice = f'start it with "robotctl behaviour start {added.name}"'
    _show(added, as_json, f"added: {'it has restarted' if added.state.is_active else advice}")


@app.command("list")
def list_behaviours(as_json: Json = False) -> None:
    """List the behaviours, and what each is doing."""
    found = call(behaviour.LIST)
    rows = [("NAME", "STATE", "AT BOOT", "ALLOWED", "NOTE"), *map(_row, found.behaviours)]
    nothing = 'there are no behaviours: run "robotctl behaviour add FILE"'
    show(found, as_json, columns(rows) if found.behaviours else nothing)


@app.command()
def start(name: Name, as_json: Json = False) -> None:
    """Start a behaviour, even a suspended one."""
    _show(call(behaviour.START, behaviour.Named(name=name)), as_json, "started")


@app.command()
def stop(name: Name, as_json: Json = False) -> None:
    """Stop a behaviour. If it is enabled, it starts again at the next boot."""
    _show(call(behaviour.STOP, behaviour.Named(name=name)), as_json, "stopped")


@app.command()
def enable(name: Name, as_json: Json = False) -> None:
    """Start a behaviour at each boot."""
    enabled = call(behaviour.SET_ENABLED, behaviour.SetEnabled(name=name, enabled=True))
    _show(enabled, as_json, "starts at boot")
    if enabled.state is behaviour.State.SUSPENDED:
        warn(f'it is suspended, and stays off until "robotctl behaviour start {name}"')


@app.command()
def disable(name: Name, as_json: Json = False) -> None:
    """Do not start a behaviour at boot. This does not stop it now."""
    disabled = call(behaviour.SET_ENABLED, behaviour.SetEnabled(name=name, enabled=False))
    _show(disabled, as_json, "does not start at boot")


@app.command()
def allow(name: Name, permission: What, as_json: Json = False) -> None:
    """Give a behaviour the network, or open it to the flock."""
    asked = behaviour.SetPermission(name=name, permission=permission, granted=True)
    _show(call(behaviour.SET_PERMISSION, asked), as_json, f"is allowed the {permission}")


@app.command()
def deny(name: Name, permission: What, as_json: Json = False) -> None:
    """Take a permission back."""
    asked = behaviour.SetPermission(name=name, permission=permission, granted=False)
    _show(call(behaviour.SET_PERMISSION, asked), as_json, f"is denied the {permission}")


@app.command()
def logs(
    name: Name,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many.")] = 40,
    as_json: Json = False,
) -> None:
    """Show the end of what a behaviour has printed."""
    found = call(behaviour.LOGS, behaviour.LogQuery(name=name, lines=lines))
    show(found, as_json, found.lines)
    if not found.lines and not as_json:
        note(f"{name} has printed nothing")


@app.command()
def remove(
    name: Name,
    with_state: Annotated[
        bool, typer.Option("--with-state", help="Also delete the files that it has saved.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Stop a behaviour, and delete it."""
    result = call(behaviour.REMOVE, behaviour.Remove(name=name, with_state=with_state))
    if not (result.removed or with_state):
        message = f'there is no behaviour {name}: see "robotctl behaviour list"'
        refuse(result, as_json, message, Exit.REFUSED)
    state = "its state is deleted" if with_state else "its state stays, unless --with-state"
    show(result, as_json, f"{name} is {'removed' if result.removed else 'not installed'}; {state}")


def _show(status: Behaviour, as_json: bool, text: str) -> None:
    show(status, as_json, f"{status.name} {text}")
    warn(status.warning)


def _row(status: Behaviour) -> tuple[object, ...]:
    result = None if status.result is None else json.dumps(status.result, ensure_ascii=False)
    remark = status.warning or status.reason or result
    allowed = ", ".join(status.permissions) or None
    return status.name, status.state, "yes" if status.enabled else "no", allowed, remark
