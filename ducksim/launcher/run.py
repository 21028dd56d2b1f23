"""Starts the world and every duck's daemons, keeps them going, and stops them in order."""

import asyncio
import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType

from actors.runtime.launcher import EXIT_ALREADY_RUNNING, EXIT_FAILED, EXIT_MISCONFIGURED
from ducksim import mqtt_broker, services, tcp_ports
from ducksim.board.host import power_request
from ducksim.launcher import LaunchError, Options
from ducksim.launcher.auto_enable import AutoEnable
from ducksim.launcher.power_switch import PowerSwitch
from ducksim.launcher.service_process import STOP_S, ServiceProcess
from ducksim.mujoco_model import MAX_DUCKS
from ducksim.services import PYTHON, Duck
from ducksim.world import settings
from protocols.parsing import DocumentError
from protocols.services import Layout

FAILURES_AT_START = 3
BROKER_PORT_OFFSET = 100
"""From the first TCP port, so that two simulators do not share a flock."""

_POLL_S = 0.05
_TO_TRY = ("robot move --vx 0.15 --for 5", "drive", "monitor", "health")


def run(options: Options) -> None:
    """Run until SIGINT, SIGTERM or SIGHUP. Raises LaunchError."""
    if not 1 <= options.ducks <= MAX_DUCKS:
        raise LaunchError(f"the arena has room for 1 to {MAX_DUCKS} ducks", EXIT_MISCONFIGURED)
    modules = _choose(options)
    try:
        options.root.mkdir(parents=True, exist_ok=True)
        with (options.root / "sim.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            asyncio.run(_Simulator(options, modules).run())
    except BlockingIOError:
        message = f"a simulator is already running in {options.root}: stop it, or give --root"
        raise LaunchError(message, EXIT_ALREADY_RUNNING) from None
    except DocumentError as error:
        raise LaunchError(str(error), EXIT_MISCONFIGURED) from None
    except OSError as error:
        raise LaunchError(f"cannot run in {options.root}: {error}") from None


def _choose(options: Options) -> dict[str, ModuleType]:
    known = services.names()
    asked = known if options.services is None else options.services.replace(",", " ").split()
    if unknown := set(asked) - set(known):
        message = f"no service is called {min(unknown)!r}: choose from {', '.join(known)}"
        raise LaunchError(message, EXIT_MISCONFIGURED)
    modules = {name: import_module(f"{services.__name__}.{name}") for name in asked}
    if options.services is None and options.ducks > 1:
        return {name: module for name, module in modules.items() if module.FLOCK}
    return modules


def _say(*words: str) -> None:
    with contextlib.suppress(OSError):  # A closed terminal or pipe must not stop the clean-up.
        os.write(1, " ".join(words).encode(errors="backslashreplace") + b"\n")


class _Simulator:
    def __init__(self, options: Options, modules: dict[str, ModuleType]) -> None:
        self._options, self._modules = options, modules
        self._signals = 0
        root = options.root
        command = [*PYTHON, "ducksim.world", "--root", str(root)]
        self._world = ServiceProcess("world", root, lambda: command, partial(_say, "world:"))
        self._daemons: list[ServiceProcess] = []
        address = (options.broker or self._add_broker()) if "flockd" in modules else None
        self._ducks = [
            Duck(n + 1, root, options.seed, options.port, address, options.announce)
            for n in range(options.ducks)
        ]

    def _add_broker(self) -> str | None:
        """Returns its address."""
        if not mqtt_broker.installed():
            _say("no flock: that needs the lan extra (pip install 'ducktroupe[lan]')")
            return None
        port = tcp_ports.free(self._options.port + BROKER_PORT_OFFSET)
        command = [*PYTHON, mqtt_broker.__name__, str(port)]
        say = partial(_say, "broker:")
        self._daemons.append(ServiceProcess("broker", self._options.root, lambda: command, say))
        return f"mqtt://{tcp_ports.LOOPBACK}:{port}"

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        try:
            if await self._start():
                await self._serve()
            await self._stop()
        finally:
            for unit in (*self._daemons, self._world):
                unit.kill()

    def _on_signal(self) -> None:
        self._signals += 1

    async def _start(self) -> bool:
        """Bring up the world, then the daemons. False if interrupted."""
        options = self._options
        world = settings.WorldSettings(
            ducks=options.ducks, seed=options.seed, servo_power=options.servo_power
        )
        settings.save(Layout(options.root), world)
        self._world.tend(time.monotonic())
        for duck in self._ducks:
            power_request(duck.layout).unlink(missing_ok=True)
            for module in self._modules.values():
                module.provision(duck)
        if not await self._wait_to_start(lambda: self._world.ready):
            return False
        # The other daemons load during robotd's ramp, which takes seconds but little CPU.
        self._add_daemons(self._modules.keys() & {"robotd"})
        if not await self._wait_to_start(lambda: all(unit.ready for unit in self._daemons)):
            return False
        self._add_daemons(self._modules.keys() - {"robotd"})
        return True

    def _add_daemons(self, names: set[str]) -> None:
        for duck in self._ducks:
            for name in sorted(names):
                own = getattr(self._modules[name], "command", None)
                command = partial(own, duck) if own else partial(duck.command, name)
                say = partial(_say, f"{duck.name} {name}:")
                self._daemons.append(ServiceProcess(name, duck.layout.root, command, say))

    async def _serve(self) -> None:
        driven = self._ducks if "robotd" in self._modules else []
        owners = [AutoEnable(d, partial(_say, d.name), rescue=self._options.rescue) for d in driven]
        tasks = [asyncio.create_task(owner.attend()) for owner in owners]

        def crashed() -> bool:
            return any(task.done() for task in tasks)

        def ready() -> bool:
            return all(u.ready for u in self._daemons) and all(o.has_stood for o in owners)

        if await self._wait_to_start(lambda: ready() or crashed()) and not crashed():
            self._announce()
            switches = [self._switch_of(duck) for duck in self._ducks]
            await self._tend_until(lambda: self._signals > 0 or crashed(), switches)
        for task in tasks:
            if not task.cancel():
                task.result()

    def _switch_of(self, duck: Duck) -> PowerSwitch:
        units = [unit for unit in self._daemons if unit.root == duck.layout.root]
        return PowerSwitch(duck.layout, units, partial(_say, duck.name))

    def _announce(self) -> None:
        options = self._options
        names = ", ".join(duck.name for duck in self._ducks)
        lines = [
            f"ready: {names} in {options.root}, running {', '.join(self._modules) or 'nothing'}"
        ]
        if "robotd" in self._modules:
            lines += ["In another terminal, try:", *(f"  {options.robotctl} {c}" for c in _TO_TRY)]
            if options.ducks > 1:
                lines.append(f"  {options.robotctl} --duck 2 quack")
            if options.ducks > 1 and "flockd" in self._modules:
                lines.append(f"  {options.robotctl} flock run kick")
        for module in self._modules.values():
            lines += getattr(module, "hints", lambda _: [])(self._ducks[0])
        _say("\n".join([*lines, "Ctrl-C stops the simulator."]))

    async def _stop(self) -> None:
        """The daemons first: a duck needs the world to sit in, and the broker to take leave."""
        _say("stopping; Ctrl-C again does so at once")
        deadline = time.monotonic() + STOP_S

        def over(units: list[ServiceProcess]) -> bool:
            hurried = self._signals > 1 or time.monotonic() > deadline
            return hurried or not any(unit.running for unit in units)

        ducks = [unit for unit in self._daemons if unit.root != self._options.root]
        for units in (ducks, [*self._daemons, self._world]):
            for unit in units:
                unit.stop()
            await self._tend_until(partial(over, units))

    async def _wait_to_start(self, started: Callable[[], bool]) -> bool:
        """False if interrupted. Until all is up, a service that cannot start ends the run."""

        def hopeless() -> ServiceProcess | None:
            for unit in (self._world, *self._daemons):
                if unit.failures >= FAILURES_AT_START or unit.status == EXIT_MISCONFIGURED:
                    return unit
            return None

        await self._tend_until(lambda: bool(started() or self._signals or hopeless()))
        if unit := hopeless():
            status = EXIT_MISCONFIGURED if unit.status == EXIT_MISCONFIGURED else EXIT_FAILED
            raise LaunchError(f"{unit.log.stem} cannot start: see {unit.log}", status)
        return not self._signals

    async def _tend_until(
        self, done: Callable[[], bool], switches: Sequence[PowerSwitch] = ()
    ) -> None:
        while not done():
            await asyncio.sleep(_POLL_S)
            for unit in (self._world, *self._daemons):
                unit.tend(time.monotonic())
            for switch in switches:
                switch.tend(time.monotonic())
