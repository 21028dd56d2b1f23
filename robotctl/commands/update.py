"""`robotctl update`: checks for, installs and rolls back releases by calling updaterd."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from protocols import update
from protocols.errors import UnreachableError
from protocols.method import Method, P
from protocols.release import DAEMON
from protocols.services import UPDATERD
from robotctl.cli import target
from robotctl.cli.exit_codes import CommandError, Exit, exit_for
from robotctl.cli.output import Json, ago, columns, say_json, show
from robotctl.ssh.address import SshAddress

app = typer.Typer(help="Check for, install and roll back releases.")

Component = Annotated[str, typer.Argument(help="Normally `daemon`.")]


def _option(name: str, summary: str, metavar: str | None = None) -> object:
    return typer.Option(name, help=summary, metavar=metavar)


@app.command()
def check(component: Component = DAEMON, as_json: Json = False) -> None:
    """Ask the source for its newest release."""
    verdict = target.call(update.CHECK, update.Component(component=component))
    match verdict:
        case update.UpToDate():
            lines = [f"{component} {verdict.installed} is up to date"]
        case update.Incompatible():
            lines = [f"{component} {verdict.candidate} cannot be installed: {verdict.reason}"]
        case update.Available():
            urgency = ", and is mandatory" if verdict.mandatory else ""
            installed = verdict.installed or "nothing"
            lines = [f"{component} {verdict.candidate} is available{urgency}; {installed} is live"]
            lines += [f"  {line}" for line in (verdict.changelog or "").splitlines()]
    show(verdict, as_json, lines)


@app.command()
def apply(
    component: Component = DAEMON,
    version: Annotated[str | None, _option("--version", "This one, even if older.", "V")] = None,
    ref: Annotated[str | None, _option("--ref", "A branch's latest build.", "BRANCH")] = None,
    staging: Annotated[bool, _option("--staging", "A release candidate.")] = False,
    folder: Annotated[Path | None, _option("--from", "A folder on the robot.", "DIR")] = None,
    dry_run: Annotated[bool, _option("--dry-run", "Fetch, verify and unpack only.")] = False,
    interrupt_sessions: Annotated[
        bool, _option("--interrupt-sessions", "Even if a remote session is open.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Install a release, by default the latest. An unhealthy one is rolled back."""
    wanted = update.target_of(None if ref else version, staging=staging)
    if ref is not None:
        if version is not None or staging:
            raise CommandError("--ref goes with neither --version nor --staging", Exit.USAGE)
        wanted = update.Ref(ref=ref)
    if folder and not folder.is_absolute() and isinstance(target.address(), SshAddress):
        raise CommandError("--from names a folder on the robot: give its whole path", Exit.USAGE)
    options = update.ApplyOptions(
        dry_run=dry_run,
        interrupt_sessions=interrupt_sessions,
        from_dir=str(folder.absolute()) if folder else None,
    )
    _run(update.APPLY, update.Apply(component=component, target=wanted, options=options), as_json)


@app.command()
def rollback(component: Component = DAEMON, as_json: Json = False) -> None:
    """Go back to the highest older release that is not known to be bad."""
    _run(update.ROLLBACK, update.Component(component=component), as_json)


@app.command()
def reset_to_golden(component: Component = DAEMON, as_json: Json = False) -> None:
    """Go back to the golden release, which is kept as a last resort."""
    _run(update.RESET_TO_GOLDEN, update.Component(component=component), as_json)


@app.command()
def select(component: Component, version: str, as_json: Json = False) -> None:
    """Switch to a release that is already installed."""
    _run(update.SELECT, update.Select(component=component, version=version), as_json)


@app.command()
def pin(
    component: Component,
    version: Annotated[str | None, typer.Argument(help="Leave it out to unpin.")] = None,
    as_json: Json = False,
) -> None:
    """Refuse every version but one."""
    done = target.call(update.PIN, update.Pin(component=component, version=version))
    show(done, as_json, f"{component} is " + (f"pinned to {version}" if version else "not pinned"))


@app.command()
def status(as_json: Json = False) -> None:
    """Show the live release, its health, and the last check and update."""
    statuses = target.call(update.STATUS)
    show(statuses, as_json, (line for each in statuses for line in _status_lines(each)))


@app.command("list")
def list_installed(component: Component = DAEMON, as_json: Json = False) -> None:
    """List the releases on disk."""
    releases = target.call(update.LIST_INSTALLED, update.Component(component=component))
    rows = []
    for each in releases:
        marks = {"live": each.active, "golden": each.golden, "rolled back": each.known_bad}
        revision = f"rev {each.source_revision or 'unknown'}"
        rows.append((each.version, revision, ", ".join(mark for mark in marks if marks[mark])))
    show(releases, as_json, columns(rows) or "no release is installed")


@app.command()
def log(
    limit: Annotated[int, typer.Option("-n", "--limit", min=0, help="How many entries.")] = 20,
    as_json: Json = False,
) -> None:
    """Show the update history, newest first."""
    entries = target.call(update.LOG, update.Log(limit=limit))
    rows = [(_format_time(e.at), f"run {e.run or '-'}", e.component, _summary(e)) for e in entries]
    show(entries, as_json, columns(rows) or "no update has run yet")


@app.command("show")
def show_run(
    run: Annotated[int | None, typer.Argument(help="By default the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Show every step of one run."""
    transcript = target.call(update.SHOW, update.Show(run=run))
    lines = [line for event in transcript.events for line in _event_lines(event)]
    show(transcript, as_json, [f"run {transcript.run}, of {transcript.component}", *lines])


@app.command()
def watch(as_json: Json = False) -> None:
    """Follow updates, whoever starts them, until interrupted."""
    from robotctl.cli.update_progress import progress_display

    with progress_display() as show_progress:
        for progress in target.stream(update.SUBSCRIBE, update.PROGRESS):
            (say_json if as_json else show_progress)(progress)


def _run(method: Method[P, update.Outcome], params: P, as_json: bool) -> None:
    from robotctl.cli.update_progress import progress_display

    with target.connect(UPDATERD) as connection, progress_display() as show_progress:
        connection.on(update.PROGRESS, show_progress)
        try:
            outcome = connection.call(method, params, timeout_s=update.PROGRESS_TIMEOUT_S)
        except UnreachableError as error:
            advice = 'a run that has begun finishes by itself: see "robotctl update status"'
            raise CommandError(f"{error.message}\n{advice}", exit_for(error)) from None
    show(outcome, as_json, update.describe(outcome))
    if isinstance(outcome, update.RolledBack | update.Stuck):
        raise typer.Exit(Exit.FAILED)


def _format_time(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def _summary(entry: update.Entry) -> str:
    summary = f"{entry.from_ or '-'} -> {entry.to or '-'} {entry.outcome.kind.replace('_', ' ')}"
    return f"{summary}: {entry.outcome.reason}" if entry.outcome.reason else summary


def _status_lines(status: update.Status) -> Iterator[str]:
    verdicts = {True: "healthy", False: "unhealthy", None: "unknown"}
    health = "degraded" if status.degraded else verdicts[status.healthy]
    attempt = status.last_check_attempt
    last = status.last_attempt
    now = time.time()
    failed = attempt and attempt.error and f"{ago(now - attempt.at)}: {attempt.error}"
    if attempt and (attempt.failures or 0) > 1:
        failed = f"{attempt.failures} times in a row, last {failed}"
    rows = {
        "phase": status.phase.replace("_", " "),
        "health": f"{health}: {status.reason}" if status.reason else health,
        "pinned to": status.pinned,
        "last good check": ago(now - status.last_checked) if status.last_checked else "never",
        "check failed": failed,
        "warning": status.check_warning,
        "last update": last and f"{ago(now - last.at)}: {_summary(last)}",
        "settings ignored": status.settings_error,
    }
    damaged = [("damaged", f"{f.path}: {f.consequence}") for f in status.damaged_files or ()]
    yield f"{status.component} {status.installed or '(no release installed)'}"
    yield from (f"  {line}" for line in columns(r for r in (*rows.items(), *damaged) if r[1]))


def _event_lines(event: update.RunEvent) -> Iterator[str]:
    members = {key: value for key, value in (event.model_extra or {}).items() if value is not None}
    members.pop("outcome", None)
    output = str(members.pop("output", "")).splitlines()
    first, *rest = str(members.pop("text", members.pop("summary", ""))).splitlines() or [""]
    words = [first, *(f"{key}={value}" for key, value in members.items())]
    yield f"{_format_time(event.at)}  {event.event:<8}  {' '.join(filter(None, words))}"
    yield from (f"    | {line}" for line in (*rest, *output))
