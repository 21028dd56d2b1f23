"""Checks each service, using its socket, its processes and the unit state from configd."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ducklib.files import read_record, read_text
from protocols.errors import Code, RpcError, UnreachableError
from protocols.file_parsing import DocumentError
from protocols.services import SERVICES, Layout
from protocols.session import Identity
from protocols.system import UnitState
from robotctl.diagnosis.finding import Finding, Level, denied, fail, ok, warn
from robotctl.diagnosis.snapshot import Snapshot
from robotctl.local_root import BOARD


def examine(snapshot: Snapshot, layout: Layout) -> Iterator[Finding]:
    units = () if isinstance(snapshot.units, RpcError) else snapshot.units
    states = {unit.unit.removesuffix(".service"): unit.state for unit in units}
    processes = _process_states_by_group()
    not_simulated = left_out(layout)
    for name in SERVICES:
        identity = _identity(layout, name)
        process_states = processes.get(identity.pid, set()) if identity else set()
        state = states.get(name, UnitState.UNKNOWN)
        if name in not_simulated and not process_states:
            yield Finding(Level.UNCHECKED, name, "was left out of this simulation", None)
        else:
            yield _service(name, state, process_states, snapshot, layout)


def left_out(layout: Layout) -> list[str]:
    """The services that a simulated duck does not run."""
    return read_text(layout.left_out).split() if layout.left_out.exists() else []


def _service(
    name: str, state: UnitState, process_states: set[str], snapshot: Snapshot, layout: Layout
) -> Finding:
    hello = snapshot.hellos.get(name)
    worker_reply = _worker_replies(snapshot).get(name)
    restart, see_log = _advice(name, layout)
    answers = name in snapshot.hellos and not isinstance(hello, RpcError)
    if isinstance(hello, RpcError) and hello.code == Code.PERMISSION_DENIED:
        return denied(name)
    if "T" in process_states:  # Stopped by a signal.
        return fail(name, "is frozen", restart)
    if name in snapshot.idle and _starts(state, worker_reply):
        return ok(name, "starts when it is needed")
    if state is UnitState.ABSENT and not answers:
        return warn(name, "is not installed", "install a release")
    if state is UnitState.RESTARTING:
        return fail(name, "is restarting", f"if it keeps doing so, {see_log}")
    if not (answers or process_states or state is UnitState.ACTIVE):
        return fail(name, "has failed" if state is UnitState.FAILED else "is not running", restart)
    if isinstance(hello, RpcError) or isinstance(worker_reply, UnreachableError):
        return fail(name, "is running, but not answering", restart)
    if isinstance(worker_reply, RpcError):
        return fail(name, f"answers with an error: {worker_reply.message}", restart)
    return ok(name, f"runs {hello.daemon_version}" if hello else "is running")


def _starts(state: UnitState, worker_reply: object) -> bool:
    """A reply outweighs the state, which may have been read while that call was starting it."""
    if worker_reply is None:
        return state not in (UnitState.RESTARTING, UnitState.FAILED)
    return not isinstance(worker_reply, RpcError)


def _advice(name: str, layout: Layout) -> tuple[str, str]:
    """How to restart a service, and how to read its log."""
    if layout == BOARD:
        see_log = f'see why with "journalctl -u {name}"'
        return f'run "sudo systemctl restart {name}", and {see_log}', see_log
    see_log = f"see why in {layout.log(name)}"
    return f"start the simulator again, and {see_log}", see_log


def _worker_replies(snapshot: Snapshot) -> dict[str, object]:
    """By service name, the outcome of a call that shows whether the service's worker is running.

    These calls are used because a running worker answers them even when the hardware has failed.
    """
    return {
        "robotd": snapshot.policies,
        "configd": snapshot.info,
        "updaterd": snapshot.updates,
        "tofd": snapshot.depth,
        "mediad": snapshot.media,
        "flockd": snapshot.flock,
    }


def _identity(layout: Layout, name: str) -> Identity | None:
    with contextlib.suppress(DocumentError):
        return read_record(Identity, layout.identity(name))
    return None


def _process_states_by_group() -> dict[int, set[str]]:
    """The state letters from /proc, by process group. A service's group id is its main pid."""
    groups: dict[int, set[str]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):  # The process has just exited.
            state, _parent, group, *_ = stat.read_bytes().rpartition(b")")[2].decode().split()
            if state != "Z":  # A zombie is not running.
                groups.setdefault(int(group), set()).add(state)
    return groups
