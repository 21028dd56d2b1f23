"""`robotctl pad`: pairs and forgets Bluetooth gamepads, and binds skills to their buttons."""

from typing import Annotated

import typer

from protocols import pad, policy_choice
from protocols.robot import CommandResult
from protocols.system import Device
from robotctl.cli.exit_codes import refuse
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.send_command import report, send_command
from robotctl.cli.target import call

app = typer.Typer(help="Pair and forget Bluetooth gamepads, and bind skills to their buttons.")


@app.command()
def status(as_json: Json = False) -> None:
    """List the bonded gamepads, and say whether padd is running."""
    found = call(pad.STATUS)
    pads = columns((each.mac, _link_status(each), each.name) for each in found.pads)
    nothing = found.unavailable or 'no gamepad is bonded: run "robotctl pad pair"'
    show(found, as_json, [*(pads or [nothing]), f"padd is {found.driver}"])


@app.command()
def pair(
    mac: Annotated[str | None, typer.Argument(help="Needed if several are pairing.")] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", help="How long to search: at most 120.")
    ] = pad.DEFAULT_SEARCH_S,
    as_json: Json = False,
) -> None:
    """Bond with a gamepad that is in pairing mode."""
    request = pad.Pair(mac=mac, timeout_seconds=timeout)
    note(f"searching for {request.search_s} s: hold the gamepad's pairing button")
    outcome = call(pad.PAIR, request)
    if isinstance(outcome, pad.NotPaired):
        refuse(outcome, as_json, f"not paired ({outcome.reason}): {outcome.detail}")
    bonded = outcome.pad
    show(outcome, as_json, f"paired with {bonded.name} at {bonded.mac}: {_link_status(bonded)}")


@app.command()
def forget(mac: str, as_json: Json = False) -> None:
    """Delete a gamepad's bond."""
    device = Device(mac=mac)
    result = call(pad.FORGET, device)
    absent = f"no gamepad is bonded as {device.mac}"
    show(result, as_json, f"forgot {device.mac}" if result.removed else absent)
    warn(result.warning)


@app.command()
def bindings(as_json: Json = False) -> None:
    """Show the skill that each button starts."""
    found = call(policy_choice.BINDINGS)
    rows = [
        (each.button, each.skill or None, each.error or ("changed" if each.overridden else ""))
        for each in found.bindings
    ]
    show(found, as_json, columns(rows))


@app.command()
def bind(
    button: Annotated[str, typer.Argument(help="a, b, x, y, lb or rb.")],
    skill: Annotated[str, typer.Argument(help='A skill, or "" for none.')],
    as_json: Json = False,
) -> None:
    """Make a button start a skill."""
    asked = policy_choice.Bind(button=button, skill=skill)
    send_command(policy_choice.BIND, asked, as_json, f"{button} now starts {skill or 'nothing'}")


@app.command()
def reset(
    button: Annotated[str | None, typer.Argument(help="By default, every button.")] = None,
    as_json: Json = False,
) -> None:
    """Give a button its default skill again."""
    buttons = [button] if button else [b.button for b in call(policy_choice.BINDINGS).bindings]
    result = CommandResult(accepted=True)
    for each in buttons:
        result = call(policy_choice.BIND, policy_choice.Bind(button=each))
        if not result.accepted:
            break
    report(result, as_json, f"{button or 'every button'} has its default skill")


def _link_status(gamepad: pad.Pad) -> str:
    link = "connected" if gamepad.connected else "not connected"
    return link if gamepad.trusted else f"{link}, not trusted"
