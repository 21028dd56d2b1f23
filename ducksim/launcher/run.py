"""Starts, supervises and stops the world (the physics service) and each duck's daemons."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from actors.runtime.exit_codes import EXIT_ALREADY_RUNNING, EXIT_FAILED, EXIT_MISCONFIGURED
from actors.sensors.camera import settings_loader as media_settings
from ducklib.file_lock import file_lock
from ducklib.files import replace_file
from ducksim import service_setup
from ducksim.board import kernel_files
from ducksim.launcher import policy_sets, view_on_demand
from ducksim.launcher.auto_enable import AutoEnable
from ducksim.launcher.power_switch import PowerSwitch, clear_runtime_files
from ducksim.launcher.service_process import STOP_TIMEOUT_S, ServiceProcess
from ducksim.service_setup import LOOPBACK, RUN_MODULE, Duck
from ducksim.updates import sample_releases
from ducksim.world.settings import WorldSettings
from protocols.boards import BOARDS, BoardName
from protocols.file_parsing import DocumentError
from protocols.scene_file import SceneFile
from protocols.services import SERVICES, WORLD, Layout, Service

MAX_CRASHES_AT_START = 3
BROKER_PORT_OFFSET = 100
"""The MQTT broker's port is `--port` plus this or, if that port is in use, any free one."""

_BROKER = Service("broker")
_POLL_S = 0.05
_SUGGESTED_COMMANDS = ("robot move --vx 0.3 --for 5", "drive", "monitor", "health")

log = logging.getLogger(__package__)


class LaunchError(Exception):
    """The simulator cannot run. `status` is the exit status to give."""

    def __init__(self, message: str, status: int = EXIT_FAILED) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Options:
    """The flags of `robotctl sim`."""

    root: Path
    ducks: int
    seed: int
    port: int
    services: str | None
    rescue: bool
    servo_power: bool
    broker: str | None
    announce: bool
    scene: SceneFile
    robotctl: str
    """The `robotctl` command line that a user types in another terminal to reach this simulator."""
    policies: str = "bundled"
    board: BoardName | None = None
    """None keeps the board that this root last had."""


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # A closed terminal or pipe must not stop the clean-up.
            os.write(1, record.getMessage().encode(errors="backslashreplace") + b"\n")


def run(options: Options) -> None:
    """Run until SIGINT, SIGTERM or SIGHUP. Raises LaunchError."""
    if options.ducks < 1:
        raise LaunchError("--ducks must be at least 1", EXIT_MISCONFIGURED)
    if options.ducks > (starts := len(options.scene.ducks)):
        message = f"--ducks is {options.ducks}, but the scene has start poses for {starts}"
        raise LaunchError(message, EXIT_MISCONFIGURED)
    names = _service_names(options)
    log.addHandler(_TerminalHandler())
    log.setLevel(logging.INFO)
    try:
        options.root.mkdir(parents=True, exist_ok=True)
        with file_lock(options.root / "sim.lock", timeout_s=0):
            asyncio.run(_Simulator(options, names).run())
    except TimeoutError:
        message = f"a simulator is already running in {options.root}: stop it, or give --root"
        raise LaunchError(message, EXIT_ALREADY_RUNNING) from None
    except DocumentError as error:
        raise LaunchError(str(error), EXIT_MISCONFIGURED) from None
    except OSError as error:
        raise LaunchError(f"cannot run in {options.root}: {error}") from None


def _service_names(options: Options) -> list[str]:
    known = sorted(SERVICES)
    if options.services is None:
        return known if options.ducks == 1 else list(service_setup.FLOCK_SERVICES)
    asked = options.services.replace(",", " ").split()
    if unknown := set(asked) - set(known):
        message = f"no service is called {min(unknown)!r}: choose from {', '.join(known)}"
        raise LaunchError(message, EXIT_MISCONFIGURED)
    return list(dict.fromkeys(asked))


class _Simulator:
    def __init__(self, options: Options, names: list[str]) -> None:
        self._options = options
        self._names = names
        command = [*RUN_MODULE, "ducksim.world", "--root", str(options.root)]
        self._world = ServiceProcess(WORLD, options.root, lambda: command)
        self._processes = [self._world]
        self._switches: list[PowerSwitch] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._starting = True
        broker_url = (options.broker or self._add_broker()) if "flockd" in names else None
        self._board = options.board or kernel_files.emulated(Layout(options.root / "duck-1")).name
        self._ducks = [
            Duck(number, options.root, options.port, broker_url, options.announce, options.scene)
            for number in range(1, options.ducks + 1)
        ]
        self._ducks = policy_sets.give(options.policies, self._ducks)

    def _add_broker(self) -> str | None:
        """Add an MQTT broker process, and return its URL. None if amqtt is not installed."""
        if not find_spec("amqtt"):
            log.info("no flock: that needs the lan extra (pip install 'ducktroupe[lan]')")
            return None
        port = service_setup.free_port(self._options.port + BROKER_PORT_OFFSET)
        command = [*RUN_MODULE, "ducksim.mqtt_broker", str(port)]
        self._processes.append(ServiceProcess(_BROKER, self._options.root, lambda: command))
        return f"mqtt://{LOOPBACK}:{port}"

    async def run(self) -> None:
        """The first signal cancels `_serve`, and a second one cancels `_stop`."""
        (this_task,) = asyncio.all_tasks()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, this_task.cancel)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await self._serve()
            with contextlib.suppress(asyncio.CancelledError, TimeoutError):
                await asyncio.wait_for(self._stop(), STOP_TIMEOUT_S)
        finally:
            for process in reversed(self._processes):
                process.kill()

    async def _serve(self) -> None:
        options = self._options
        if options.board or not kernel_files.predates_boards(self._ducks[0].layout):
            for duck in self._ducks:
                kernel_files.write(duck.layout, BOARDS[self._board])
        chosen = replace(options, board=self._board)
        WorldSettings.model_validate(chosen, from_attributes=True).save(options.root)
        # The first poll starts the world's process, which loads while the ducks are provisioned.
        self._world.poll(time.monotonic())
        tokens = [self._provision(duck) for duck in self._ducks]
        # Made before robotd starts, so that it finds tofd's socket, as it does on a robot.
        others = self._daemons(set(self._names) - {"robotd"})
        await self._poll_until(lambda: self._world.ready)
        # Start robotd first. Standing a duck up takes time but little CPU, so the other daemons
        # can load meanwhile.
        self._processes += self._daemons({"robotd"}.intersection(self._names))
        await self._poll_until(self._all_ready)
        self._processes += others
        driven = self._ducks if "robotd" in self._names else []
        enablers = {
            duck.name: AutoEnable(duck, rescue=options.rescue, servo_power=options.servo_power)
            for duck in driven
        }
        self._tasks = [asyncio.create_task(each.run()) for each in enablers.values()]
        await self._poll_until(
            lambda: self._all_ready() and all(e.has_started for e in enablers.values())
        )
        self._starting = False
        self._print_ready(tokens)
        for name, enabler in enablers.items():
            if enabler.why_not_standing:
                log.info("%s will not walk yet: %s", name, enabler.why_not_standing)
        self._switches = [PowerSwitch(duck, self._processes) for duck in self._ducks]
        await self._poll_until(lambda: False)

    def _provision(self, duck: Duck) -> str | None:
        """Prepare the duck's files. Return its console's token, or None if it has no console."""
        clear_runtime_files(duck.layout)
        left_out = "".join(f"{name}\n" for name in SERVICES if name not in self._names)
        replace_file(duck.layout.left_out, left_out.encode(), durable=False)
        sample_releases.write_launcher(duck.layout)
        for name in self._names:
            service_setup.provision(SERVICES[name], duck)
        # Create the token before configd starts, as a running configd would not see it at once.
        return service_setup.console_token(duck) if "mediad" in self._names else None

    def _daemons(self, names: Iterable[str]) -> list[ServiceProcess]:
        return [
            ServiceProcess(SERVICES[name], d.layout.root, partial(d.command, name), f"{d.name} ")
            for d in self._ducks
            for name in sorted(names)
        ]

    def _all_ready(self) -> bool:
        return all(process.ready for process in self._processes)

    def _print_ready(self, console_tokens: list[str | None]) -> None:
        options = self._options
        ducks = ", ".join(duck.name for duck in self._ducks)
        lines = [f"ready: {ducks} in {options.root}, running {', '.join(self._names) or 'nothing'}"]
        lines.append(f"The board is {self._board}: --board chooses another.")
        if "robotd" in self._names:
            commands = [*_SUGGESTED_COMMANDS]
            if options.ducks > 1:
                commands.append("--duck 2 quack")
            if options.ducks > 1 and "flockd" in self._names:
                commands.append("flock run kick")
            lines += ["In another terminal, try:", *(f"  {options.robotctl} {c}" for c in commands)]
        for duck, token in zip(self._ducks, console_tokens, strict=True):
            if token and "configd" in self._names:  # mediad asks configd to check a token.
                web = media_settings.load(duck.layout).web
                link = f"{web.scheme}://{LOOPBACK}:{web.port}/?token={token}"
                lines.append(f"See and drive {duck.name} at {link}")
        lines.append(view_on_demand.start(options.root, options.port, self._tasks))
        log.info("\n".join([*lines, "Ctrl-C stops the simulator."]))

    async def _stop(self) -> None:
        """Stop the daemons first, as they use the world and the broker while they shut down."""
        log.info("stopping; Ctrl-C again does so at once")
        self._starting = False
        self._switches.clear()
        while self._tasks:
            self._tasks.pop().cancel()
        await self._stop_all([each for each in self._processes if each.root != self._options.root])
        await self._stop_all(self._processes)

    async def _stop_all(self, processes: list[ServiceProcess]) -> None:
        for process in processes:
            process.stop()
        await self._poll_until(lambda: not any(process.running for process in processes))

    async def _poll_until(self, done: Callable[[], bool]) -> None:
        while not done():
            await asyncio.sleep(_POLL_S)
            for process in self._processes:
                process.poll(time.monotonic())
                if self._starting:
                    _raise_if_cannot_start(process)
            for switch in self._switches:
                switch.poll(time.monotonic())
            for task in self._tasks:
                if task.done():
                    task.result()  # Raises the exception that ended it.


def _raise_if_cannot_start(process: ServiceProcess) -> None:
    message = f"{process.log_path.stem} cannot start: see {process.log_path}"
    if process.exit_status == EXIT_MISCONFIGURED:
        raise LaunchError(message, EXIT_MISCONFIGURED)
    if process.restart_policy.crashes >= MAX_CRASHES_AT_START:
        raise LaunchError(message)
