"""A service's main process: it starts the actor system and speaks for it to systemd."""

import gc
import importlib
import logging
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from thespian.actors import ActorSystem

from actors.runtime import lifecycle_messages, thespian_transport
from actors.runtime.processes import lock_within
from actors.runtime.sd_notify import Notifier
from actors.runtime.supervisor import Supervisor
from actors.runtime.system import Launch, System, Worker, resolve
from ducklib.files import replace_file
from protocols import build_info, session, table
from protocols.parsing import DocumentError
from protocols.services import MAX_SOCKET_PATH_BYTES, Layout

EXIT_FAILED = 1
EXIT_MISCONFIGURED = 2
EXIT_ALREADY_RUNNING = 4

_POLL_S = 0.5
_LOCK_WAIT_S = 0.5

log = logging.getLogger(__name__)


class _LaunchError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def run(system: System, layout: Layout, socket_override: Path | None = None) -> int:
    """Run a service until it is told to stop or gives up, and return its exit status."""
    identity = _identify(system)
    log.warning(
        'starting service="%s" build=%s exe=%s pid=%d',
        *(system.name, build_info.describe(), identity.exe, identity.pid),
    )
    try:
        settings = _load_settings(system, layout)
        launch = Launch(system, layout, settings, socket_override, time.monotonic())
        folder = _claim(launch)
        replace_file(layout.identity(system.name), identity.model_dump_json().encode() + b"\n")
    except (_LaunchError, OSError) as error:
        for line in str(error).splitlines():
            log.critical("cannot start: %s", line)
        return error.status if isinstance(error, _LaunchError) else EXIT_FAILED
    preload(system)
    gc.freeze()  # Else each child's collector would write to, and so copy, every shared page.
    notifier = Notifier()
    status = _follow(thespian_transport.start_system(folder), launch, notifier)
    shutil.rmtree(folder, ignore_errors=True)
    layout.identity(system.name).unlink(missing_ok=True)
    if system.service:
        launch.socket(system.service).unlink(missing_ok=True)
    return status


def preload(system: System) -> None:
    """Import and build what the workers share, so that they share its memory and restart fast."""
    served = {session.HELLO.name, session.DECLARE.name}
    for name in (*(worker.actor for worker in system.workers), system.desk):
        if name:
            served |= resolve(name).methods()
    for name in served:
        table.METHODS[name].prepare()
    for worker in system.workers:
        if worker.warm:
            _import_late(worker)


def self_test(system: System) -> None:
    """Import all that the service would, touching no file or device. Raises if it is broken."""
    preload(system)
    resolve(system.settings)
    for namespace in table.NAMESPACES:
        importlib.import_module(f"protocols.{namespace}")
    for worker in system.workers:
        _import_late(worker)


def _import_late(worker: Worker) -> None:
    for module in resolve(worker.actor).late_imports:
        importlib.import_module(module)


def _identify(system: System) -> session.Identity:
    return session.Identity(
        service=system.name,
        version=build_info.VERSION,
        revision=build_info.REVISION,
        built_at=build_info.BUILT_AT,
        exe=os.path.realpath(sys.argv[0]),
        pid=os.getpid(),
    )


def _load_settings(system: System, layout: Layout) -> object:
    try:
        return resolve(system.settings)(layout)
    except DocumentError as error:
        raise _LaunchError(EXIT_MISCONFIGURED, str(error)) from None


def _claim(launch: Launch) -> Path:
    """Become the one daemon of this name under this root, and make its private socket folder."""
    system = launch.system
    folder = launch.layout.runtime(system.name) / "actors"
    sockets = [folder / ("x" * thespian_transport.NAME_LENGTH)]
    if system.service:
        sockets.append(launch.socket(system.service))
    for path in sockets:
        if len(os.fsencode(path)) > MAX_SOCKET_PATH_BYTES:
            message = f"{path} is over a socket's {MAX_SOCKET_PATH_BYTES} bytes: use a shorter root"
            raise _LaunchError(EXIT_MISCONFIGURED, message)
        path.parent.mkdir(parents=True, exist_ok=True)
    # Never closed: the children inherit the lock, so it lasts until the whole tree is gone.
    lock = os.open(folder.with_name("lock"), os.O_CREAT | os.O_RDWR, 0o600)
    if not lock_within(lock, _LOCK_WAIT_S):  # A killed predecessor's children take a moment to go.
        message = f"{system.name} is already running under {launch.layout.root}"
        raise _LaunchError(EXIT_ALREADY_RUNNING, message)
    shutil.rmtree(folder)
    folder.mkdir(mode=0o700)
    return folder


def _follow(actors: ActorSystem, launch: Launch, notifier: Notifier) -> int:
    """Relay the supervisor's heartbeat, and a stop signal, until the supervisor ends."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    supervisor = actors.createActor(Supervisor)
    actors.tell(supervisor, lifecycle_messages.Start(launch, "supervisor"))
    patience_polls = launch.system.ping_s * launch.system.max_missed_pings / _POLL_S
    supervisor_pid, silent_polls, announced = os.getpid(), 0, False
    while silent_polls <= patience_polls and Path(f"/proc/{supervisor_pid}").exists():
        if signals:
            signals.clear()
            notifier.send("STOPPING=1")
            actors.tell(supervisor, lifecycle_messages.Stop())
        match actors.listen(_POLL_S):
            case lifecycle_messages.Heartbeat(pid, ready):
                supervisor_pid, silent_polls = pid, 0
                notifier.send("READY=1" if ready and not announced else "WATCHDOG=1")
                announced |= ready
            case lifecycle_messages.Ended(failure):
                actors.shutdown()
                log.log(logging.CRITICAL if failure else logging.INFO, "%s", failure or "stopped")
                return EXIT_FAILED if failure else 0
            case _:
                silent_polls += 1
    log.critical("the supervisor is gone or hung: exiting, which ends every worker")
    return EXIT_FAILED
