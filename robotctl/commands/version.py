import contextlib
import os
from collections.abc import Iterator

from ducklib.files import read_record, read_settings
from protocols import build_info, release, system, update
from protocols.errors import RpcError
from protocols.models import Result
from protocols.parsing import DocumentError
from protocols.services import SOCKETS, Layout
from protocols.session import Identity
from robotctl.address import LocalAddress
from robotctl.cli.output import Json, columns, show
from robotctl.cli.target import address, call

_ALWAYS = ("robotd", "configd", "updaterd")
_CURRENT = f"/opt/robot/daemon/{release.CURRENT}"

_DIAGNOSES = {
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

    def __str__(self) -> str:
        return f"{self.version} (rev {self.revision or 'unknown'})" if self.version else "-"

    def differs_from(self, other: "Build") -> bool:
        """Builds of a branch share a version, so revisions count too, at whatever length."""
        ours, theirs = self.revision or "", other.revision or ""
        same_revision = ours.startswith(theirs) or theirs.startswith(ours)
        known = bool(self.version and other.version)
        return known and (self.version != other.version or not same_revision)


_NO_RELEASE = Build(error="no release is installed")


def command(as_json: Json = False) -> None:
    """What each service is running, beside the release that is installed."""
    robot = address()
    running, installed = _on_board(robot.robot) if isinstance(robot, LocalAddress) else _from_afar()
    builds = {"robotctl": Build(version=build_info.VERSION, revision=build_info.REVISION)}
    builds["installed"] = installed
    warnings = list(_diagnose(running, installed))
    rows = [(name, build, build.error or "") for name, build in (builds | running).items()]
    lines = columns(rows) + [f"warning: {warning}" for warning in warnings]
    show({**builds, "services": running, "warnings": warnings}, as_json, lines)


def _on_board(robot: Layout) -> tuple[dict[str, Build], Build]:
    identified = sorted(path.parent.name for path in robot.root.glob("run/*/identity.json"))
    running = {name: _running(name, robot) for name in dict.fromkeys((*_ALWAYS, *identified))}
    with contextlib.suppress(RpcError):
        if running["updaterd"].error is None and (active := _active()):
            return running, active
    return running, _on_disk(robot)


def _from_afar() -> tuple[dict[str, Build], Build]:
    """Over the network, mediad answers `hello` for every service, so configd must tell."""
    running = {
        unit.unit.removesuffix(".service"): _of(unit.identity) for unit in call(system.SERVICES)
    }
    try:
        return running, _active() or _NO_RELEASE
    except RpcError as error:
        return running, Build(error=error.message)


def _of(identity: Identity | None) -> Build:
    if identity is None:
        return Build(error="not running")
    return Build(version=identity.version, revision=identity.revision, exe=identity.exe)


def _running(name: str, robot: Layout) -> Build:
    build = _of(None)
    with contextlib.suppress(DocumentError):
        identity = read_record(Identity, robot.identity(name))
        if identity and _is_alive(identity.pid):
            build = _of(identity)
    if name not in SOCKETS:
        return build
    try:
        with address().dial(SOCKETS[name]) as connection:
            welcome = connection.hello()
    except RpcError as error:
        return build.model_copy(update={"error": error.message})
    if welcome is None:
        return build
    return Build(version=welcome.daemon_version, revision=welcome.revision, exe=build.exe)


def _active() -> Build | None:
    for found in call(update.LIST_INSTALLED, update.Component(component=release.DAEMON)):
        if found.active:
            return Build(version=found.version, revision=found.source_revision)
    return None


def _on_disk(robot: Layout) -> Build:
    """updaterd knows where releases are kept. When it is down or busy, try the usual place."""
    current = robot.resolve(_CURRENT)
    if not os.path.lexists(current):
        return _NO_RELEASE
    try:
        file = read_settings(release.VersionFile, current / release.VERSION_FILE)
    except DocumentError as error:
        return Build(error=str(error))
    return Build(version=file.version, revision=file.revision)


def _diagnose(running: dict[str, Build], installed: Build) -> Iterator[str]:
    for name, build in running.items():
        if build.differs_from(installed):
            yield (
                f"{name} runs {build}, but {installed} is installed. "
                f'{_DIAGNOSES.get(name, _UNEXPECTED)}. Run "sudo systemctl restart {name}".'
            )


def _is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except (ProcessLookupError, OverflowError):
        return False
    return pid > 0
