import contextlib
import time
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ducklib.files import read_text
from protocols import flock
from protocols.errors import RpcError
from protocols.flock_membership import MAX_CA_BYTES, Broker, Membership
from protocols.services import FLOCKD
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, note, show
from robotctl.cli.secret_input import read_secret
from robotctl.cli.target import call, connect
from robotctl.connection import Connection

app = typer.Typer(help="Join a flock of robots, run a task with it, and talk to its members.")

POLL_S = 0.2
CONNECT_S = 10.0
SETTLE_S = 60.0


class TaskName(StrEnum):
    KICK = "kick"


@app.command()
def join(
    flock_name: Annotated[str, typer.Argument(metavar="FLOCK", help="The same on every member.")],
    name: Annotated[str, typer.Option(help="This robot's: a-z, 0-9 and -. No two alike.")],
    broker: Annotated[str, typer.Option(metavar="URL", help="mqtt://host:port, or mqtts://.")],
    username: Annotated[str | None, typer.Option(help="On the broker.")] = None,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read the password from stdin's first line.")
    ] = False,
    ca_file: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The PEM certificates to trust for TLS.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Join a flock. From then on, whoever can publish to its broker can make this robot walk."""
    password = read_secret("password") if password_stdin else None
    ca_pem = None
    if ca_file:
        ca_pem = read_text(ca_file, MAX_CA_BYTES)
        if "-----BEGIN CERTIFICATE-----" not in ca_pem:
            raise CommandError(f"{ca_file} holds no PEM certificate", Exit.USAGE)
    server = Broker(url=broker, username=username, password=password, ca_pem=ca_pem)
    membership = Membership(flock=flock_name, name=name, broker=server)
    with connect(FLOCKD) as flockd:
        flockd.call(flock.JOIN, membership)
        found = next((each for each in _statuses(flockd, CONNECT_S) if each.connected), None)
        found = found or flockd.call(flock.STATUS)
    show(found, as_json, f"joined {flock_name} as {name}")
    if not found.connected:
        why = found.problem or "no answer yet"
        raise CommandError(f"not connected to the broker: {why}; flockd keeps trying")


@app.command()
def leave(as_json: Json = False) -> None:
    """Leave the flock, and forget the broker's password."""
    show(call(flock.LEAVE), as_json, "this robot is in no flock")


@app.command()
def status(as_json: Json = False) -> None:
    """Show the flock, the link to its broker and who is present."""
    found = call(flock.STATUS)
    link = "connected" if found.connected else "not connected"
    rows = [
        ("flock", f"{found.flock}, as {found.name}" if found.flock else "none"),
        ("broker", found.broker and f"{found.broker}, {link}"),
        ("problem", found.problem),
        ("duty", found.duty),
        *((fellow.name, _describe(fellow)) for fellow in found.members),
        ("messages", ", ".join(f"{n} {what}" for what, n in found.counts.items() if n)),
        ("announced", found.announced),
        ("discovery", found.announce_problem),
    ]
    show(found, as_json, columns(row for row in rows if row[1]))


@app.command()
def run(
    task: Annotated[TaskName, typer.Argument(help="kick: the duck nearest the ball kicks it.")],
    member: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only these. Repeat it for each.")
    ] = None,
    spotter: Annotated[bool, typer.Option("--spotter", help="A second duck judges.")] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, max=600, help="Then the run fails.")
    ] = 90,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", dir_okay=False, help="Draw it from above.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a picture that exists.")] = False,
    as_json: Json = False,
) -> None:
    """Coordinate a task from this robot. Exits with 0 only if the ball was seen to move."""
    from robotctl.cli.terminal import unwind_on_signals

    start = flock.Start(members=tuple(member or ()), spotter=spotter, timeout_s=timeout)
    if picture and picture.exists() and not force:
        raise typer.BadParameter(f"{picture} exists: give another name, or --force")
    if picture and not picture.parent.is_dir():
        raise typer.BadParameter(f"cannot write {picture}: there is no such folder")
    unwind_on_signals()
    with connect(FLOCKD) as flockd:
        _wait_until_settled(flockd)
        ended = _follow(flockd, flockd.call(flock.RUN, start))
    succeeded = ended.outcome is flock.Outcome.SUCCESS
    show(ended, as_json, f"{ended.reason}" if succeeded else ())
    if picture:
        from robotctl.cli.flock_map import draw

        draw(ended).save(picture, "PNG")
        note(f"saved {picture}")
    if not succeeded:
        raise CommandError(f"{ended.outcome}: {ended.reason}")


@app.command()
def cancel(as_json: Json = False) -> None:
    """Take this robot out of the run, and end the run if this robot coordinates it."""
    show(call(flock.CANCEL), as_json, "this robot is out of any run")


@app.command()
def talk(
    text: Annotated[str, typer.Argument(help="Up to 400 characters.")],
    to: Annotated[str | None, typer.Option(metavar="NAME", help="By default, everyone.")] = None,
    as_json: Json = False,
) -> None:
    """Say something to the flock's pilots."""
    said = call(flock.TALK, flock.Say(text=text, to=to))
    show(said, as_json, _line(said))


@app.command()
def listen(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    as_json: Json = False,
) -> None:
    """Print what has lately been said to this robot or to everyone."""
    with connect(FLOCKD) as flockd:
        if follow:
            flockd.subscribe(flock.LISTEN)
        past = call(flock.TALKS).messages
        if not past and not as_json:
            note("nothing has been said yet")
        for said in past:
            show(said, as_json, _line(said))
        for said in flockd.events(flock.HEARD) if follow else ():
            if said not in past:
                show(said, as_json, _line(said))


def _statuses(flockd: Connection, seconds: float) -> Iterator[flock.Status]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield flockd.call(flock.STATUS)
        time.sleep(POLL_S)


def _wait_until_settled(flockd: Connection) -> None:
    """Else a robot that has just connected would leave out the members it has yet to hear."""
    connect_by = time.monotonic() + CONNECT_S
    for found in _statuses(flockd, SETTLE_S):
        hopeless = not found.flock or (not found.connected and time.monotonic() > connect_by)
        if found.settled or hopeless:
            return


def _follow(flockd: Connection, run: flock.Run) -> flock.Run:
    """Print the run's steps as they come. If this command ends first, so does the run."""
    task_id, steps = run.task_id, list[flock.Step]()
    try:
        while run.task_id == task_id:
            note(*(f"{s.t:5.1f} s  {s.text}" for s in run.steps if s.kind != "flock_end"))
            steps += run.steps
            if run.outcome:
                return run.model_copy(update={"steps": tuple(steps)})
            time.sleep(POLL_S)
            run = flockd.call(flock.PROGRESS, flock.ProgressParams(skip=len(steps)))
    except BaseException:
        with contextlib.suppress(RpcError):
            call(flock.CANCEL)
        raise
    raise CommandError("another run began before this one's end was read")


def _describe(fellow: flock.MemberStatus) -> str:
    if fellow.nodes > 1:
        return f"{fellow.nodes} robots use this name: join all but one again with another"
    return fellow.unfit or ("in a run" if fellow.in_run else "present")


def _line(said: flock.TalkMessage) -> str:
    return f"{datetime.fromtimestamp(said.at):%X}  {said.sender} to {said.to or 'all'}: {said.text}"
