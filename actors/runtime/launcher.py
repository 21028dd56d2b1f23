"""Starts a service: loads its settings, takes its lock, and runs its root actor in this process."""

import contextlib
import fcntl
import gc
import importlib
import logging
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from actors.runtime import thespian_transport
from actors.runtime.class_loader import resolve
from actors.runtime.exit_codes import (
    EXIT_ALREADY_RUNNING,
    EXIT_FAILED,
    EXIT_MISCONFIGURED,
    EXIT_UNUSED,
)
from actors.runtime.launch_context import DEFAULT_IDLE_S, IDLE_VARIABLE, Launch
from actors.runtime.lifecycle_messages import Start, Stop
from actors.runtime.sd_notify import Notifier
from actors.runtime.sole_worker import SoleWorker
from actors.runtime.supervisor import Supervisor
from ducklib.files import replace_file
from protocols import build_info, session, table
from protocols.file_parsing import DocumentError
from protocols.services import MAX_SOCKET_PATH_BYTES, ROBOTD, Layout, Service, Worker

_LOCK_TIMEOUT_S = 0.5
"""How long to wait for the service's lock, which a killed instance's workers may still hold."""
_LOCK_POLL_S = 0.01

log = logging.getLogger(__name__)


class _LaunchError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def run(service: Service, layout: Layout, socket_override: Path | None = None) -> int:
    """Run a service until it is told to stop or gives up, and return its exit status."""
    identity = _identify(service)
    log.warning(
        'starting service="%s" build=%s exe=%s pid=%d',
        *(service.name, build_info.describe(), identity.exe, identity.pid),
    )
    try:
        settings = _load_settings(service, layout)
        launch = Launch(service, layout, settings, socket_override, time.monotonic(), _idle_s())
        _prepare_folders(launch)
        replace_file(layout.identity(service.name), identity.model_dump_json().encode() + b"\n")
    except (_LaunchError, OSError) as error:
        for line in str(error).splitlines():
            log.critical("cannot start: %s", line)
        return error.status if isinstance(error, _LaunchError) else EXIT_FAILED
    finally:
        with contextlib.suppress(OSError):
            layout.idle_marker(service.name).unlink()
    preload(service)
    # Forked workers share these objects' memory until they write to it. Freezing the objects stops
    # each worker's garbage collector from writing to them, which would copy every page.
    gc.freeze()
    role, root = _root_actor(service)
    thespian_transport.run_root_actor(root, launch.private_folder, Start(launch, role), Stop())
    shutil.rmtree(launch.private_folder, ignore_errors=True)
    unused = isinstance(root, SoleWorker) and root.unused
    if unused:
        layout.idle_marker(service.name).touch()
    layout.identity(service.name).unlink(missing_ok=True)
    if service.socket and not launch.is_socket_activated:
        launch.socket(service).unlink(missing_ok=True)
    if root.failure:
        log.critical("%s", root.failure)
        return EXIT_FAILED
    if unused:
        log.info("stopped, until it is needed")
        return EXIT_UNUSED
    log.info("stopped")
    return 0


def _root_actor(service: Service) -> tuple[str, Supervisor | SoleWorker[Any]]:
    """The role and the actor of this process."""
    if service.on_demand:
        (worker,) = service.workers
        return worker.role, resolve(worker.actor)(Notifier().send)
    return "supervisor", Supervisor(Notifier().send)


def preload(service: Service) -> None:
    """Import what the workers need before forking, so that they share memory and restart fast."""
    served = {session.HELLO.name, session.DECLARE.name}
    for name in (*(worker.actor for worker in service.workers), service.inline_handlers):
        if name:
            served |= resolve(name).methods()
    if service.gateway_for:  # It must read no module from the disk to forward a first stop.
        served |= {"robot.stop", "robot.halt"}
    for name in served:
        method = table.METHODS[name]
        # Any other method builds its validators at its first call, and most are never called.
        if method.service in (None, ROBOTD):
            method.prepare()
    for worker in service.workers:
        if worker.preloaded:
            _import_late(worker)
            resolve(worker.actor).prepare()


def self_test(service: Service) -> None:
    """Import the service's actors and their `late_imports`, or raise. No device is opened."""
    preload(service)
    resolve(service.settings)
    for namespace in table.NAMESPACES:
        importlib.import_module(f"protocols.{namespace}")
    for worker in service.workers:
        _import_late(worker)


def _import_late(worker: Worker) -> None:
    for module in resolve(worker.actor).late_imports:
        importlib.import_module(module)


def _identify(service: Service) -> session.Identity:
    return session.Identity(
        service=service.name,
        version=build_info.VERSION,
        revision=build_info.REVISION,
        built_at=build_info.BUILT_AT,
        exe=os.path.realpath(sys.argv[0]),
        pid=os.getpid(),
    )


def _load_settings(service: Service, layout: Layout) -> object:
    try:
        return resolve(service.settings)(layout)
    except DocumentError as error:
        raise _LaunchError(EXIT_MISCONFIGURED, str(error)) from None


def _idle_s() -> float:
    text = os.environ.get(IDLE_VARIABLE) or DEFAULT_IDLE_S
    with contextlib.suppress(ValueError):
        if (seconds := float(text)) >= 1:
            return seconds
    message = f'{IDLE_VARIABLE}={text} is not a time: give 1 or more seconds, or "inf" for ever'
    raise _LaunchError(EXIT_MISCONFIGURED, message)


def _prepare_folders(launch: Launch) -> None:
    service = launch.service
    sockets = [launch.private_folder / ("x" * thespian_transport.NAME_LENGTH)]
    if service.socket:
        sockets.append(launch.socket(service))
    for path in sockets:
        if len(os.fsencode(path)) > MAX_SOCKET_PATH_BYTES:
            message = f"{path} is over a socket's {MAX_SOCKET_PATH_BYTES} bytes: use a shorter root"
            raise _LaunchError(EXIT_MISCONFIGURED, message)
        path.parent.mkdir(parents=True, exist_ok=True)
    if not _lock_for_process_tree(launch.private_folder.with_name("lock")):
        message = f"{service.name} is already running under {launch.layout.root}"
        raise _LaunchError(EXIT_ALREADY_RUNNING, message)
    shutil.rmtree(launch.private_folder)
    launch.private_folder.mkdir(mode=0o700)


def _lock_for_process_tree(path: Path) -> bool:
    """Take a lock that forked workers inherit, so that it is held until the last of them exits."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            time.sleep(_LOCK_POLL_S)
