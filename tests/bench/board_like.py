"""A simulated duck with about as little time to spare as a robot's board has.

    with board_like(policies=folder) as duck:  # A RemoteDuck, with all eight services.
        ...

- Every daemon, and whatever it starts, runs on one core: four Cortex-A55 cores are about 1.3 of a
  desktop's. The world, the launcher, the caller and the caller's children run on the other cores.
- Each daemon has the `Nice` of its systemd unit. Only root may raise a priority.
- The bus's time-out and the health gate are the robot's own, not the simulator's loose ones.
- The world keeps real time, waits for no duck, and gives each byte its time on the bus.

The simulator's camera and depth sensor draw their pictures inside the daemons, so on that core too.
"""

import contextlib
import os
import re
import runpy
import sys

from ducksim.service_setup import Duck
from protocols.robot_settings import BusSettings, GateSettings
from tests.support.daemon import PROJECT
from tests.support.remote import RemoteDuck

_CORE_VARIABLE = "BOARD_LIKE_CORE"
# Each daemon is a session, and Linux may share a core among sessions by their own nice values.
_NICE_THE_SESSION = 'nice > /proc/self/autogroup; exec "$@"'


@contextlib.contextmanager
def board_like(policies="bundled", **options):
    """`policies` is a name that `robotctl sim --policies` takes, or a folder's Path."""
    robotd = {
        "bus": BusSettings().model_dump(include={"timeout_ms"}),
        "update_gate": GateSettings().model_dump(),
    }
    if not isinstance(policies, str):
        robotd["policy"] = {"folder": str(policies)}
        policies = "bundled"
    usual = {"services": None, "duck_timeout_s": None, "policies": policies}
    with (
        _one_core_set_aside() as core,
        RemoteDuck.running(
            program=(sys.executable, "-m", __name__, "sim"),
            env={_CORE_VARIABLE: str(core)},
            settings={"robotd.toml": robotd},
            **usual | options,
        ) as duck,
    ):
        # Real servos answer on time, however busy the caller is.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(duck.pid("physics", "world"), os.SCHED_FIFO, os.sched_param(1))
        duck.world("keepRealTime")
        yield duck


@contextlib.contextmanager
def _one_core_set_aside():
    cores = os.sched_getaffinity(0)
    assert len(cores) > 1, "a board-like simulator needs two cores"
    os.sched_setaffinity(0, cores - {max(cores)})
    try:
        yield max(cores)
    finally:
        os.sched_setaffinity(0, cores)


def _on_the_board(duck, daemon, usual_command=Duck.command):
    """The launcher's command for each start of a daemon, restarts included."""
    unit = (PROJECT / "deploy/units" / f"{daemon}.service").read_text()
    nice = re.search(r"^Nice=(.*)", unit, re.MULTILINE)
    return [
        *("taskset", "--cpu-list", os.environ[_CORE_VARIABLE]),
        *("nice", "-n", nice[1] if nice else "0"),
        *("sh", "-c", _NICE_THE_SESSION, "sh"),
        *usual_command(duck, daemon),
    ]


if __name__ == "__main__":
    Duck.command = _on_the_board
    runpy.run_module("robotctl", run_name="__main__")
