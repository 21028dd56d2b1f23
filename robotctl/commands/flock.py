"""`robotctl flock`: commands to join a flock, run a task with it and message its members."""

import json
import time
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ducklib.blocking_client import BlockingClient
from ducklib.files import read_text
from protocols import flock
from protocols.flock_membership_record import MAX_CA_BYTES, Broker, Membership
from protocols.services import FLOCKD
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.flock_run import POLL_S, cancel_run, follow_run
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.secret_input import read_secret
from robotctl.cli.target import call, connect

app = typer.Typer(help="Join a flock of robots, run a task with it, and talk to its members.")

CONNECT_TIMEOUT_S = 10.0
SETTLE_TIMEOUT_S = 60.0
_TASK_HELP = "kick: the duck nearest the ball kicks it. behaviour: every duck starts one at once."


class TaskName(StrEnum):
    KICK = "kick"
    BEHAVIOUR = "behaviour"
    BEHAVIOR = "behavior"


@app.command()
def join(
    flock_name: Annotated[str, typer.Argument(metavar="FLOCK", help="The flock's name.")],
    name: Annotated[str, typer.Option(help="This robot's unique name: a-z, 0-9 and -.")],
    broker: Annotated[str, typer.Option(metavar="URL", help="mqtt://host:port, or mqtts://.")],
    username: Annotated[str | None, typer.Option(help="The username for the broker.")] = None,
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
        state = next(
            (each for each in _poll_status(flockd, CONNECT_TIMEOUT_S) if each.connected), None
        )
        state = state or flockd.call(flock.STATUS)
    show(state, as_json, f"joined {flock_name} as {name}")
    if not state.connected:
        reason = state.problem or "no answer yet"
        raise CommandError(f"not connected to the broker: {reason}; flockd keeps trying")


@app.command()
def leave(as_json: Json = False) -> None:
    """Leave the flock, and forget the broker's password."""
    state = call(flock.LEAVE)
    show(state, as_json, "this robot is in no flock")
    warn(state.warning)


@app.command()
def status(as_json: Json = False) -> None:
    """Show the flock, the connection to its broker and the members that are present."""
    state = call(flock.STATUS)
    link = "connected" if state.connected else "not connected"
    rows = [
        ("flock", f"{state.flock}, as {state.name}" if state.flock else "none"),
        ("broker", state.broker and f"{state.broker}, {link}"),
        ("problem", state.problem),
        ("warning", state.warning),
        ("duty", state.duty),
        *((member.name, _describe(member)) for member in state.members),
        ("messages", ", ".join(f"{n} {what}" for what, n in state.counts.items() if n)),
        ("announced", state.announced),
        ("host name", state.host_name),
        ("discovery", state.announce_problem),
    ]
    show(state, as_json, columns(row for row in rows if row[1]))


@app.command()
def run(
    task: Annotated[TaskName, typer.Argument(help=_TASK_HELP)],
    name: Annotated[str | None, typer.Argument(help="Which behaviour.")] = None,
    member: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Use only this member. Repeatable.")
    ] = None,
    spotter: Annotated[
        bool, typer.Option("--spotter", help="A second duck judges the kick.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, max=600, help="Fail the run after this long.")
    ] = 90,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", dir_okay=False, help="Save a map of the run.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a picture that exists.")] = False,
    as_json: Json = False,
) -> None:
    """Coordinate a task from this robot. Exits with 0 only if it succeeds."""
    from robotctl.cli.terminal import unwind_on_signals

    start = flock.Start(
        members=tuple(member or ()),
        spotter=spotter,
        timeout_s=timeout,
        **_task_params(task, name),
    )
    if picture and task is not TaskName.KICK:
        raise typer.BadParameter("only a kick has a picture")
    if picture and picture.exists() and not force:
        raise typer.BadParameter(f"{picture} exists: give another name, or --force")
    if picture and not picture.parent.is_dir():
        raise typer.BadParameter(f"cannot write {picture}: there is no such folder")
    unwind_on_signals()
    with connect(FLOCKD) as flockd:
        _wait_until_settled(flockd)
        try:
            started = flockd.call(flock.RUN, start)
        except (KeyboardInterrupt, SystemExit):
            cancel_run()  # flockd may have begun it already.
            raise
    ended = follow_run(started)
    succeeded = ended.outcome is flock.Outcome.SUCCESS
    results = columns(map(_result_row, ended.results or ()))
    show(ended, as_json, [*results, f"{ended.reason}"] if succeeded else results)
    if picture:
        from robotctl.cli.flock_run_image import draw

        draw(ended).save(picture, "PNG")
        note(f"saved {picture}")
    if not succeeded:
        raise CommandError(f"{ended.outcome}: {ended.reason}")


@app.command()
def cancel(as_json: Json = False) -> None:
    """Take this robot out of the run, and end a run that it began or coordinates."""
    show(call(flock.CANCEL), as_json, "this robot is out of any run, and any that it began is off")


@app.command()
def talk(
    text: Annotated[str, typer.Argument(help="Up to 400 characters.")],
    to: Annotated[str | None, typer.Option(metavar="NAME", help="By default, everyone.")] = None,
    as_json: Json = False,
) -> None:
    """Send a text message to the flock's members."""
    message = call(flock.TALK, flock.Say(text=text, to=to))
    show(message, as_json, _format_talk(message))


@app.command()
def listen(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Continue until Ctrl-C.")] = False,
    as_json: Json = False,
) -> None:
    """Print the recent text messages to this robot or to everyone."""
    with connect(FLOCKD) as flockd:
        if follow:
            flockd.subscribe(flock.LISTEN)
        past = call(flock.TALKS).messages
        if not past and not as_json:
            note("nothing has been said yet")
        for message in past:
            show(message, as_json, _format_talk(message))
        for message in flockd.events(flock.HEARD) if follow else ():
            if message not in past:
                show(message, as_json, _format_talk(message))


def _poll_status(flockd: BlockingClient, timeout_s: float) -> Iterator[flock.Status]:
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        yield flockd.call(flock.STATUS)
        time.sleep(POLL_S)


def _wait_until_settled(flockd: BlockingClient) -> None:
    """Wait until flockd has been connected to the broker long enough to know every member."""
    connect_by = time.monotonic() + CONNECT_TIMEOUT_S
    for state in _poll_status(flockd, SETTLE_TIMEOUT_S):
        timed_out = not state.connected and time.monotonic() > connect_by
        if state.settled or timed_out or not state.flock:
            return


def _task_params(task: TaskName, name: str | None) -> dict[str, Any]:
    """A kick leaves out `behaviour`, which a robot on release 0.1.0 would refuse."""
    params = {} if task is TaskName.KICK else {"task": "behaviour"}
    return params | ({"behaviour": name} if name else {})


def _result_row(member: flock.MemberResult) -> tuple[object, ...]:
    result = None if member.result is None else json.dumps(member.result, ensure_ascii=False)
    return member.index, member.name, member.phase or "silent", member.detail or result


def _describe(member: flock.MemberStatus) -> str:
    if member.nodes > 1:
        return f"{member.nodes} robots use this name: join all but one again with another"
    return member.unfit or ("in a run" if member.in_run else "present")


def _format_talk(talk: flock.TalkMessage) -> str:
    return f"{datetime.fromtimestamp(talk.at):%X}  {talk.sender} to {talk.to or 'all'}: {talk.text}"
