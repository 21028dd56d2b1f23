"""Findings on each service, from its socket and its processes as well as from configd."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ducklib.files import read_record
from protocols.errors import Code, RpcError, UnreachableError
from protocols.parsing import DocumentError
from protocols.services import Layout
from protocols.session import Identity
from protocols.system import DAEMONS, UnitState
from robotctl.diagnosis.finding import Finding, denied, fail, ok, warn
from robotctl.diagnosis.snapshot import Snapshot
from robotctl.locate import BOARD


def examine(survey: Snapshot, layout: Layout) -> Iterator[Finding]:
    units = () if isinstance(survey.units, RpcError) else survey.units
    states = {unit.unit.removesuffix(".service"): unit.state for unit in units}
    processes = _processes()
    for name in DAEMONS:
        identity = _identity(layout, name)
        tree = processes.get(identity.pid, set()) if identity else set()
        yield _service(name, states.get(name, UnitState.UNKNOWN), tree - {"Z"}, survey, layout)


def _service(
    name: str, state: UnitState, tree: set[str], survey: Snapshot, layout: Layout
) -> Finding:
    hello, work = survey.hellos.get(name), _work(survey).get(name)
    restart, see_log = _advice(name, layout)
    answers = name in survey.hellos and not isinstance(hello, RpcError)
    if isinstance(hello, RpcError) and hello.code == Code.PERMISSION_DENIED:
        return denied(name)
    if "T" in tree:
        return fail(name, "is frozen", restart)
    if state is UnitState.ABSENT and not answers:
        return warn(name, "is not installed", "install a release, or ignore this in a simulator")
    if state is UnitState.RESTARTING:
        return fail(name, "is restarting", f"if it keeps doing so, {see_log}")
    if not (answers or tree or state is UnitState.ACTIVE):
        return fail(name, "has failed" if state is UnitState.FAILED else "is not running", restart)
    if isinstance(hello, RpcError) or isinstance(work, UnreachableError):
        return fail(name, "is running, but not answering", restart)
    if isinstance(work, RpcError):
        return fail(name, f"answers with an error: {work.message}", restart)
    return ok(name, f"runs {hello.daemon_version}" if hello else "is running")


def _advice(name: str, layout: Layout) -> tuple[str, str]:
    """How to restart a service, and how to read its log."""
    if layout == BOARD:
        see_log = f'see why with "journalctl -u {name}"'
        return f'run "sudo systemctl restart {name}", and {see_log}', see_log
    see_log = f"see why in {layout.root}/log/{name}.log"
    return f"start the simulator again, and {see_log}", see_log


def _work(survey: Snapshot) -> dict[str, object]:
    """For each service, an answer that takes a worker to give, and no hardware."""
    return {
        "robotd": survey.policies,
        "configd": survey.info,
        "updaterd": survey.updates,
        "tofd": survey.depth,
        "mediad": survey.media,
        "flockd": survey.flock,
    }


def _identity(layout: Layout, name: str) -> Identity | None:
    with contextlib.suppress(DocumentError):
        return read_record(Identity, layout.identity(name))
    return None


def _processes() -> dict[int, set[str]]:
    """The kernel's state letters in each process group. A service's main process leads one."""
    groups: dict[int, set[str]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):  # It has just ended.
            state, _parent, group, *_ = stat.read_bytes().rpartition(b")")[2].decode().split()
            groups.setdefault(int(group), set()).add(state)
    return groups
