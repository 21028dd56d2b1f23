"""`robotctl system`: manages the robot's name, PIN, services, logs and phones."""

from datetime import timedelta
from typing import Annotated

import typer

from protocols import system
from robotctl.cli.exit_codes import CommandError, Exit, refuse
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.target import call

app = typer.Typer(help="The robot's name, PIN, services, logs and phones.")


@app.command()
def info(as_json: Json = False) -> None:
    """Show the name, the serial number and the uptime."""
    robot = call(system.INFO)
    rows = [
        ("name", robot.name),
        ("serial", robot.serial),
        ("uptime", timedelta(seconds=robot.uptime_seconds)),
        *([("simulated", "yes")] if robot.simulated else []),
    ]
    show(robot, as_json, columns(rows))
    for warning in robot.warnings or ():
        warn(warning)


@app.command()
def set_name(name: str, as_json: Json = False) -> None:
    """Rename the robot. A name is cut to 24 characters."""
    named = call(system.SET_NAME, system.SetName(name=name))
    show(named, as_json, f"the robot is now {named.name}")


@app.command()
def pin(as_json: Json = False) -> None:
    """Show the PIN that a phone must give."""
    _show_pin(call(system.PAIRING_PIN), as_json)


@app.command()
def set_pin(pin: Annotated[str, typer.Argument(help="Six digits.")], as_json: Json = False) -> None:
    """Change the PIN."""
    _show_pin(call(system.SET_PAIRING_PIN, system.SetPin(pin=pin)), as_json)


@app.command()
def reboot(
    yes: Annotated[bool, typer.Option("--yes", help="Confirm.")] = False, as_json: Json = False
) -> None:
    """Reboot the board."""
    if not yes:
        raise CommandError("every service will stop for a while: add --yes", Exit.USAGE)
    countdown = call(system.REBOOT)
    show(countdown, as_json, f"rebooting in {countdown.in_seconds} s")


@app.command()
def services(as_json: Json = False) -> None:
    """Show each daemon's state, and the build that it is running."""
    units = call(system.SERVICES)
    rows = [
        (
            u.unit,
            "idle" if u.idle else u.state,
            u.identity and u.identity.version,
            u.identity and u.identity.pid,
        )
        for u in units
    ]
    show(units, as_json, columns([("UNIT", "STATE", "VERSION", "PID"), *rows]))


@app.command()
def logs(
    unit: Annotated[str, typer.Argument(help="A daemon, bluetooth or NetworkManager.")],
    lines: Annotated[int, typer.Option("--lines", "-n", help="At most 500.")] = 40,
    boot: Annotated[int, typer.Option(help="0 is this boot, -1 the one before.")] = 0,
    as_json: Json = False,
) -> None:
    """Show the end of a service's log."""
    log = call(system.LOGS, system.LogQuery(unit=unit, lines=lines, boot=boot))
    show(log, as_json, log.lines)
    if log.truncated:
        note(f'cut to fit: "journalctl -u {log.unit}" has all of it')


@app.command()
def phones(as_json: Json = False) -> None:
    """List the bonded phones."""
    found = call(system.PHONES)
    rows = [(p.mac, "connected" if p.connected else "away", p.name) for p in found.phones]
    show(found, as_json, columns(rows) or "no phone is bonded")


@app.command()
def revoke_phone(mac: str, as_json: Json = False) -> None:
    """Delete a phone's bond. Change the PIN too, or the phone can pair again."""
    phone = system.Device(mac=mac)
    result = call(system.REVOKE_PHONE, phone)
    if not result.removed:
        message = f'no phone is bonded as {phone.mac}: see "robotctl system phones"'
        refuse(result, as_json, message, Exit.FAILED)
    show(result, as_json, f'revoked {phone.mac}: "robotctl system set-pin" keeps it out')
    warn(result.warning)


def _show_pin(pairing: system.PairingPin, as_json: bool) -> None:
    show(pairing, as_json, pairing.pin)
    if pairing.is_default:
        warn('everyone knows this PIN: choose another with "robotctl system set-pin"')
