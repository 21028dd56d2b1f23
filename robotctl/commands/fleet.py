"""`robotctl fleet`: registers robots by name, and checks, stops or updates all of them."""

import os
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from ducklib.blocking_client import BlockingClient
from protocols import robot, system
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.fleet_file import Entry
from protocols.services import CONFIGD, ROBOTD
from robotctl.address import CA_FILE_VARIABLE, TOKEN_VARIABLE, NetworkAddress, is_ssh, parse_url
from robotctl.cli.exit_codes import CommandError, Exit, diagnose
from robotctl.cli.output import Json, columns, note, say, show, warn
from robotctl.cli.secret_input import read_secret
from robotctl.commands.health import verdict
from robotctl.errors import AddressError, RefusedError
from robotctl.fleet.fan_out import ask_all
from robotctl.fleet.registry import Registry
from robotctl.remote_address import RemoteAddress
from robotctl.ssh.address import SshAddress

app = typer.Typer(help="Register robots on the network by name, and check, stop or update them.")

Timeout = Annotated[
    int, typer.Option("--timeout", metavar="SECONDS", min=1, max=600, help="How long to wait.")
]
_SHAKE_YAWS_RAD = (0.5, -0.5, 0.5, 0.0)
_SHAKE_STEP_S = 0.4
_EMPTY = 'the fleet is empty: run "robotctl fleet add NAME ADDRESS"'


class RobotReport(NamedTuple):
    line: str
    result: object = None
    status: Exit = Exit.OK
    error: str | None = None


@app.command()
def add(
    name: str,
    address: Annotated[
        str, typer.Argument(help="ssh://USER@HOST, ws://HOST:PORT or a console's link.")
    ],
    token_stdin: Annotated[
        bool,
        typer.Option("--token-stdin", help=f"Read the token from stdin, not ${TOKEN_VARIABLE}."),
    ] = False,
    ca_file: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, envvar=CA_FILE_VARIABLE, help="For wss://, a PEM to trust."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a robot of this name.")] = False,
    check: Annotated[bool, typer.Option(help="Connect, and warn if that fails.")] = True,
) -> None:
    """Remember a robot's address and token under a name."""
    token = read_secret("token") if token_stdin else os.environ.get(TOKEN_VARIABLE)
    found = parse_url(address, token, ca_file)
    if token_stdin and not _token_of(found):
        problem = "ssh takes no token" if is_ssh(address) else "there is no token on stdin"
        raise CommandError(problem, Exit.USAGE)
    Registry().add(name, found, replace=force)
    lacks_token = isinstance(found, RemoteAddress) and not found.token
    say(f"added {name} at {found.url}" + (", with no token" if lacks_token else ""))
    if check:
        try:
            with found.dial(ROBOTD) as connection:
                connection.hello()
        except (RpcError, AddressError) as error:
            warn(str(error))


@app.command("list")
def list_robots(as_json: Json = False) -> None:
    """List the robots, without contacting them or showing their tokens."""
    registry = _open_registry()
    robots = [{"name": name, **_describe(registry, e)} for name, e in registry.read().items()]
    rows = [
        (each["name"], each["address"] or each["error"], "yes" if each["has_token"] else "no")
        for each in robots
    ]
    show(robots, as_json, columns([("NAME", "ADDRESS", "TOKEN"), *rows]) if rows else _EMPTY)


@app.command()
def remove(name: str) -> None:
    """Forget a robot. Its token stays valid until "robotctl token revoke" on the robot."""
    Registry().remove(name)
    say(f"removed {name}")


@app.command()
def status(timeout_s: Timeout = 5, as_json: Json = False) -> None:
    """Show every robot's health, faults, battery and version. Exits 0 only if all are healthy."""
    _ask_every_robot(_health, timeout_s, as_json)


@app.command()
def stop(timeout_s: Timeout = 5, as_json: Json = False) -> None:
    """Stop every robot, whoever is driving. Exits 0 only if all have stopped."""
    _ask_every_robot(_stop, timeout_s, as_json, orders_only=True)


@app.command()
def update(
    names: Annotated[
        list[str] | None, typer.Argument(help="Which robots, in this order. By default, all.")
    ] = None,
    version: Annotated[str | None, typer.Option(metavar="V", help="Not the latest.")] = None,
    staging: Annotated[bool, typer.Option("--staging", help="A release candidate.")] = False,
    soak: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long to watch the first robot.")
    ] = 60,
    interrupt_sessions: Annotated[
        bool, typer.Option("--interrupt-sessions", help="Even if a remote session is open.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Update one robot, watch it, then update the rest. It stops at the first rollback."""
    from robotctl.cli.fleet_update import update_fleet
    from robotctl.fleet.rollout import RolloutPlan

    registry = _open_registry()
    robots = {}
    for name in names or registry.read():
        address = registry.address_of(registry.entry(name))
        if not isinstance(address, SshAddress):
            advice = f'run "robotctl fleet add {name} ssh://USER@HOST --force", or name the others'
            message = f"{name} has a network port's address, which cannot change software"
            raise CommandError(f"{message}: {advice}", Exit.USAGE)
        robots[name] = address
    if not robots:
        raise CommandError(_EMPTY)
    plan = RolloutPlan(version, staging, soak, interrupt_sessions)
    raise typer.Exit(update_fleet(robots, plan, keep_order=bool(names), as_json=as_json))


@app.command()
def identify(name: str, as_json: Json = False) -> None:
    """Make one robot quack and shake its head, and show what it calls itself."""
    registry = _open_registry()
    address = registry.address_of(registry.entry(name))
    with address.dial(ROBOTD) as connection:
        connection.hello()
        _require_accepted(connection.call(robot.SOUND, robot.Sound(tag=robot.SoundTag.CHIRP)))
        with address.dial(CONFIGD) as configd:
            info = configd.call(system.INFO)
        serial = info.serial or "unknown"
        show(info, as_json, f"{name} quacked: it is {info.name}, serial {serial}")
        try:
            _shake_head(connection)
        except RpcError as error:
            warn(f"{name} did not shake its head: {error.message}")


def _shake_head(connection: BlockingClient) -> None:
    for yaw in _SHAKE_YAWS_RAD:
        _require_accepted(connection.call(robot.HEAD, robot.Head(head_yaw=yaw)))
        time.sleep(_SHAKE_STEP_S)


def _open_registry() -> Registry:
    registry = Registry()
    if registry.is_exposed():
        path = shlex.quote(str(registry.path))
        warn(f"others can open your tokens: run chmod 600 {path}")
    return registry


def _token_of(address: NetworkAddress) -> str | None:
    return address.token if isinstance(address, RemoteAddress) else None


def _describe(registry: Registry, entry: Entry) -> dict[str, object]:
    try:
        found = registry.address_of(entry)
    except AddressError as error:
        return {"address": None, "has_token": bool(entry.token), "error": str(error)}
    return {"address": found.url, "has_token": bool(_token_of(found)), "error": None}


def _ask_every_robot(
    query: Callable[[BlockingClient], RobotReport],
    timeout_s: int,
    as_json: bool,
    *,
    orders_only: bool = False,
) -> None:
    registry = _open_registry()
    robots, worst = _read_despite_mistakes(registry)
    if not robots:
        raise typer.Exit(worst) if worst else CommandError(_EMPTY)

    def ask(name: str) -> RobotReport:
        if (entry := robots[name]) is None:
            raise DocumentError(f"its entry in {registry.path} has no usable address")
        with registry.address_of(entry).dial(ROBOTD, orders_only=orders_only) as connection:
            return query(connection)

    width = max(map(len, robots))
    for name, outcome in ask_all(robots, ask, timeout_s):
        report = _failure(outcome) if isinstance(outcome, Exception) else outcome
        worst = max(worst, report.status)
        row = {"name": name, "ok": not report.status, "result": report.result}
        show(row | {"error": report.error}, as_json, f"{name:{width}}  {report.line}")
    raise typer.Exit(worst)


def _read_despite_mistakes(registry: Registry) -> tuple[dict[str, Entry | None], Exit]:
    """Every robot in the file, with None for one that has no address. Prints any mistakes."""
    try:
        return dict(registry.read()), Exit.OK
    except DocumentError as error:
        salvaged = registry.salvage()
        note(*(f"robotctl: {line}" for line in str(error).split("\n")))
    robots: dict[str, Entry | None] = {}
    for each in salvaged:
        place = f"{each.name} (line {each.line_number})"
        robots[place if each.name in robots else each.name] = each.entry
        if each.has_mistake:
            note(f"robotctl: correct the entry of {place}")
    return robots, Exit.FAILED


def _failure(error: Exception) -> RobotReport:
    message, status = diagnose(error) or (repr(error), Exit.FAILED)
    return RobotReport(f"FAILED: {message}", None, status, message)


def _health(connection: BlockingClient) -> RobotReport:
    welcome = connection.hello()
    version = welcome.daemon_version if welcome else None
    health = connection.call(robot.HEALTH)
    parts = [verdict(health)]
    parts += [str(fault) for fault in health.faults or () if str(fault) not in parts[0]]
    if health.battery:
        parts.append(f"battery {health.battery.percent:.0f}%")
    if health.motors:
        parts.append(f"hottest motor {health.motors.max_c:.0f} C")
    if health.limited_by:
        parts.append(f"limited by {' and '.join(health.limited_by)}")
    parts.append(f"version {version or 'unknown'}")
    result = health.model_dump(mode="json") | {"version": version}
    return RobotReport(", ".join(parts), result, Exit.OK if health.healthy else Exit.REFUSED)


def _stop(connection: BlockingClient) -> RobotReport:
    result = _require_accepted(connection.call(robot.STOP))
    return RobotReport(f"stopped: {result.reason}" if result.reason else "stopped", result)


def _require_accepted(result: robot.CommandResult) -> robot.CommandResult:
    if not result.accepted:
        raise RefusedError(Code.BUSY, result.reason or "no reason given", result.cause)
    return result
