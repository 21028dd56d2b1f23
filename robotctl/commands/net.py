"""`robotctl net`: scans, joins and forgets wifi networks."""

import os
from typing import Annotated

import typer

from protocols import net
from protocols.file_parsing import decode
from robotctl.cli.exit_codes import CommandError, Exit, refuse
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.secret_input import read_secret
from robotctl.cli.target import call

app = typer.Typer(help="Join and forget wifi networks.")

Ssid = Annotated[str, typer.Argument(help='The name, as "net scan" shows it.')]


@app.command()
def status(as_json: Json = False) -> None:
    """Show the wifi link and its addresses."""
    link = call(net.STATUS)
    show(link, as_json, columns(row for row in link if row[1] is not None))


@app.command()
def scan(as_json: Json = False) -> None:
    """List the networks in range, strongest first."""
    found = call(net.SCAN)
    rows = [(n.signal, n.security, "yes" if n.saved else "no", n.ssid) for n in found.networks]
    table = columns([("SIGNAL", "SECURITY", "SAVED", "SSID"), *rows])
    show(found, as_json, table if rows else "no network is in range")


@app.command()
def connect(
    ssid: Ssid,
    psk: Annotated[
        str | None, typer.Option(help="The password. Other users can see it in ps.")
    ] = None,
    psk_stdin: Annotated[
        bool, typer.Option("--psk-stdin", help="Read the password from stdin's first line.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Join a network and save it. After a failure the robot returns to the one it was on."""
    if psk_stdin and psk is not None:
        raise CommandError("give --psk or --psk-stdin, not both", Exit.USAGE)
    if psk_stdin:
        psk = read_secret("password")
    elif psk:
        psk = decode(os.fsencode(psk), "password")
    request = net.Connect(ssid=_ssid_text(ssid), psk=psk)
    note(f"joining {request.ssid}, which may take {net.JOIN_TIMEOUT_S:g} s")
    outcome = call(net.CONNECT, request)
    if isinstance(outcome, net.NotJoined):
        refuse(outcome, as_json, f"not joined ({outcome.reason}): {outcome.detail}")
    show(outcome, as_json, f"joined {outcome.ssid} as {outcome.ip4 or 'an IPv6-only host'}")


@app.command()
def forget(ssid: Ssid, as_json: Json = False) -> None:
    """Delete a saved network, and disconnect if the robot is using it."""
    name = _ssid_text(ssid)
    result = call(net.FORGET, net.Forget(ssid=name))
    show(result, as_json, f"forgot {name}" if result.removed else f"{name} was not saved")
    warn(result.warning)


def _ssid_text(argument: str) -> str:
    return net.ssid_text(os.fsencode(argument))
