"""`robotctl version`: compares the build that each service runs with the installed release."""

import contextlib
import os
from collections.abc import Iterator

from ducklib.files import read_record, read_settings
from ducklib.idle_service import is_idle
from protocols import build_info, release, system, update
from protocols.base_models import Maybe, Result
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.services import CONFIGD, ROBOTD, SERVICES, UPDATERD, Layout
from protocols.session import Identity, hello_timeout_s
from robotctl.address import LocalAddress
from robotctl.cli.on_robot import run_on_robot
from robotctl.cli.output import Json, columns, show
from robotctl.cli.target import address, call, layout
from robotctl.ssh.address import SshAddress

_ALWAYS_LISTED = (ROBOTD.name, CONFIGD.name, UPDATERD.name)
"""On the robot itself, these services are listed even if they have no `identity.json`."""
_CURRENT = f"/opt/robot/daemon/{release.CURRENT}"

_EXPLANATIONS = {
    "updaterd": "That is expected for a few seconds after an update, as updaterd restarts itself "
    "last. If it persists, the scheduled restart never came and nothing else will make it",
    "btd": "That is expected for a few seconds after an update, as btd may be carrying the answer. "
    "If it persists, the next start of updaterd mends it",
}
_UNEXPECTED = "That is not expected: an update restarts it, so the restart did not take effect"


class Build(Result):
    version: str | None = None
    revision: str | None = None
    exe: str | None = None
    error: str | None = None
    idle: Maybe[bool] = None
    """The service has no process until it is needed, and will then run the installed release."""

    def __str__(self) -> str:
        if self.idle:
            return "idle"
        return f"{self.version} (rev {self.revision or 'unknown'})" if self.version else "-"

    def differs_from(self, other: "Build") -> bool:
        """Whether both builds are known, and their versions or git revisions differ.

        Two builds can share a version. A revision may be abbreviated, so a prefix counts as equal.
        """
        ours = self.revision or ""
        theirs = other.revision or ""
        same_revision = ours.startswith(theirs) or theirs.startswith(ours)
        known = bool(self.version and other.version)
        return known and (self.version != other.version or not same_revision)


_IDLE = Build(idle=True)
_NO_RELEASE = Build(error="no release is installed")


def command(as_json: Json = False) -> None:
    """Show the build that each service is running, and the release that is installed."""
    if isinstance(robot := address(), SshAddress):
        run_on_robot(robot, "version", as_json=as_json)
    is_local = isinstance(robot, LocalAddress)
    running, installed = _local_builds(layout()) if is_local else _remote_builds()
    builds = {"robotctl": Build(version=build_info.VERSION, revision=build_info.REVISION)}
    builds["installed"] = installed
    warnings = list(_warnings(running, installed))
    rows = [(name, build, build.error or "") for name, build in (builds | running).items()]
    lines = columns(rows) + [f"warning: {warning}" for warning in warnings]
    show({**builds, "services": running, "warnings": warnings}, as_json, lines)


def _local_builds(robot: Layout) -> tuple[dict[str, Build], Build]:
    identified = sorted(path.parent.name for path in robot.root.glob("run/*/identity.json"))
    running = {
        name: _running_build(name, robot) for name in dict.fromkeys((*_ALWAYS_LISTED, *identified))
    }
    running |= {name: _IDLE for name, row in SERVICES.items() if is_idle(robot, row)}
    with contextlib.suppress(RpcError):
        if running["updaterd"].error is None and (active := _active_release()):
            return running, active
    return running, _release_on_disk(robot)


def _remote_builds() -> tuple[dict[str, Build], Build]:
    """Over the network, only mediad answers `hello`, so ask configd for each service's build."""
    running = {
        unit.unit.removesuffix(".service"): _IDLE if unit.idle else _build_of(unit.identity)
        for unit in call(system.SERVICES)
    }
    try:
        return running, _active_release() or _NO_RELEASE
    except RpcError as error:
        return running, Build(error=error.message)


def _build_of(identity: Identity | None) -> Build:
    if identity is None:
        return Build(error="not running")
    return Build(version=identity.version, revision=identity.revision, exe=identity.exe)


def _running_build(name: str, robot: Layout) -> Build:
    build = _build_of(None)
    with contextlib.suppress(DocumentError):
        identity = read_record(Identity, robot.identity(name))
        if identity and _is_alive(identity.pid):
            build = _build_of(identity)
    if not (service := SERVICES.get(name)) or not service.socket:
        return build
    try:
        with address().dial(service) as connection:
            welcome = connection.hello(hello_timeout_s(service))
    except RpcError as error:
        return build.model_copy(update={"error": error.message})
    if welcome is None:
        return build
    return Build(version=welcome.daemon_version, revision=welcome.revision, exe=build.exe)


def _active_release() -> Build | None:
    for found in call(update.LIST_INSTALLED, update.Component(component=release.DAEMON)):
        if found.active:
            return Build(version=found.version, revision=found.source_revision)
    return None


def _release_on_disk(robot: Layout) -> Build:
    """Reads the release from the default folder, for when updaterd is down or busy."""
    current = robot.resolve(_CURRENT)
    if not os.path.lexists(current):
        return _NO_RELEASE
    try:
        file = read_settings(release.VersionFile, current / release.VERSION_FILE)
    except DocumentError as error:
        return Build(error=str(error))
    return Build(version=file.version, revision=file.revision)


def _warnings(running: dict[str, Build], installed: Build) -> Iterator[str]:
    for name, build in running.items():
        if build.differs_from(installed):
            yield (
                f"{name} runs {build}, but {installed} is installed. "
                f'{_EXPLANATIONS.get(name, _UNEXPECTED)}. Run "sudo systemctl restart {name}".'
            )


def _is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except (ProcessLookupError, OverflowError):
        return False
    return pid > 0
