"""A running simulator, for system tests.

with Simulation(root, settings={"robotd.toml": {"safety": {"deadman_ms": 200}}}) as sim:
    with sim.connect() as robotd:
        sim.drive(robotd, 8, vx=0.15)
    sim.inject("silent", joint="left_knee")
    assert sim.truth()["upright"]
"""

import contextlib
import json
import math
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from actors.runtime.launch_context import IDLE_VARIABLE
from ducklib.files import replace_file
from ducksim.toml_defaults import to_toml
from protocols.services import ROBOTD, WORLD, Layout
from robotctl.testing.simulator_process import SimulatorProcess
from tests.support.daemon import PROJECT, is_gone, worker_pid
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for

BUNDLED_OR_SWEEP = ("bundled", pytest.param("official-shaped", marks=pytest.mark.sweep))
"""Both sets, for a test that CI has no time to run twice."""


class Simulation(SimulatorProcess):
    """Entering waits for `ready`, or with `servo_power=False` for the daemons alone.

    `services=None` runs the services that a user gets by default. `settings` maps a file of
    `etc/robot` to tables that override the simulator's, on every duck. The world waits
    `duck_timeout_s` for a silent duck, so that none falls on a busy machine; None keeps the
    product's 0.1 s. padd and tofd exit when unused for `idle_s`, and by default never, so that no
    test depends on how long it takes. Ducks are numbered from 1.
    """

    def __init__(
        self,
        root,
        *arguments,
        services=("robotd",),
        ducks=1,
        seed=0,
        rescue=False,
        servo_power=True,
        policies="bundled",
        settings=None,
        duck_timeout_s=3.0,
        idle_s=math.inf,
        program=(sys.executable, "-m", "robotctl", "sim"),
        env=(),
    ):
        self.root = root
        self._servo_power = servo_power
        self._duck_timeout_s = duck_timeout_s
        for duck in range(1, ducks + 1):
            for file, tables in (settings or {}).items():
                replace_file(self.layout(duck).config / file, to_toml(tables))
        super().__init__(
            root,
            "--servo-power" if servo_power else "--no-servo-power",
            *(() if policies == "bundled" else ("--policies", policies)),
            *arguments,
            services=services,
            ducks=ducks,
            seed=seed,
            rescue=rescue,
            program=program,
            env={IDLE_VARIABLE: str(idle_s), **dict(env)},
            cwd=PROJECT,
        )

    @classmethod
    @contextlib.contextmanager
    def running(cls, **options):
        """A simulation in a temporary folder of its own."""
        with (
            tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as root,
            cls(Path(root), **options) as sim,
        ):
            yield sim

    def __enter__(self):
        try:
            self.wait_until(lambda: "physics is ready" in self.log("world"), "the world")
            if self._duck_timeout_s is not None:
                self.wait_until(self._set_duck_timeout, "the world's socket")
            if self._servo_power:
                self.wait_until_ready()
            else:
                self.wait_for_output("is held until")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        tree = self.tree() if self.process.poll() is None else []
        self.process.kill()
        self.process.wait()
        print(self.output)
        for log in sorted(self.root.glob("**/log/*.log")):
            print(f"--- {log}\n{log.read_text(errors='replace')[-8000:]}")
        super().close()
        wait_for(lambda: all(map(is_gone, tree)), "the simulator's processes to end")

    def wait_for_output(self, text):
        self.wait_until(lambda: text in self.output, repr(text))

    def layout(self, duck=1):
        return Layout(self.root / f"duck-{duck}")

    def socket(self, service=ROBOTD, duck=1):
        return self._layout_of(service.name, duck).socket(service)

    def connect(self, service=ROBOTD, duck=1):
        return SocketClient(self.socket(service, duck))

    def world(self, method, /, **params):
        """Call `world.<method>`."""
        with self.connect(WORLD) as client:
            return client.call(f"world.{method}", **params)

    def truth(self, duck=1):
        return self.world("state")["ducks"][f"duck-{duck}"]

    def time(self):
        return self.world("state")["time"]

    def inject(self, kind, duck=1, **details):
        """Inject a fault of `protocols.bus_faults`, or "unplugged"."""
        self.world("inject", duck=f"duck-{duck}", fault={"kind": kind, **details})

    def clear(self, duck=1):
        self.world("clear", duck=f"duck-{duck}")

    def wait(self, seconds):
        """Let this much of the world's time pass."""
        until = self.time() + seconds
        time.sleep(seconds)  # The world is never faster than this, and polling it is not free.
        wait_for(lambda: self.time() >= until, "the world's clock", 60 + 10 * seconds)

    def drive(self, robotd, seconds, **twist):
        """Repeat a twist on a connection for this much of the world's time."""
        until = self.time() + seconds
        deadline = time.monotonic() + 60 + 10 * seconds
        while self.time() < until:
            assert time.monotonic() < deadline, "the world's clock has stopped"
            robotd.notify("robot.move", **twist)
            time.sleep(0.05)

    def reset(self):
        """Reset the world, for a test that shares the simulation. Resume a halted duck first."""
        self.world("reset")
        self.wait_until_released()

    def wait_until_released(self):
        def released():
            return not any(duck["held"] for duck in self.world("state")["ducks"].values())

        self.wait_until(released, "every duck's policy to drive")
        self.wait(0.5)

    def log(self, daemon="robotd", duck=1):
        path = self._layout_of(daemon, duck).log(daemon)
        return path.read_text(errors="replace") if path.exists() else ""

    def pid(self, role=None, daemon="robotd", duck=1):
        """A worker's pid or, with no role, that of the daemon's main process."""
        if role:
            return worker_pid(self.log(daemon, duck), role)
        return json.loads(self._layout_of(daemon, duck).identity(daemon).read_text())["pid"]

    def broker(self):
        """The process of the simulator's own MQTT broker. Its port is its last argument."""
        children = psutil.Process(self.process.pid).children()
        return next((each for each in children if "broker" in str(each.cmdline()[-2:])), None)

    def tree(self):
        launcher = psutil.Process(self.process.pid)
        return [launcher, *launcher.children(recursive=True)]

    def _layout_of(self, daemon, duck):
        return Layout(self.root) if daemon == "world" else self.layout(duck)

    def _set_duck_timeout(self):
        try:
            return self.world("setPatience", seconds=self._duck_timeout_s) == {}
        except (OSError, CallError):
            return False
