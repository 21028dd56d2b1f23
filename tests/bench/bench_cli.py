"""How long a `robotctl` command takes, from starting the process to its exit.

Each run is a new interpreter that calls the simulator's daemons, with bytecode cached as it is in
a release. The commands take turns with the programs that they are compared with. Each figure is
the median of 21.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.bench.figure import Figure
from tests.support.simulation import Simulation

RUNS = 21


def measure():
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as folder, redirect_stdout(None):
        root = Path(folder)
        env = {**os.environ, "PYTHONPYCACHEPREFIX": str(root / "bytecode")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        robotctl = (Path(sys.executable).with_name("robotctl"), "--root", root)
        python = (sys.executable, "-c")
        commands = {
            "health": (*robotctl, "health"),
            "stop": (*robotctl, "robot", "stop"),
            "halt": (*robotctl, "robot", "halt"),
            "resume": (*robotctl, "robot", "resume"),
            "libraries": (*python, "import typer; from pydantic import BaseModel, TypeAdapter"),
            "bare": (*python, "import socket, json"),
        }
        with Simulation(root, services=("robotd", "updaterd")):
            rounds = [[_time_ms(each, env) for each in commands.values()] for _ in range(RUNS + 1)]
    ms = dict(zip(commands, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
    for order in ("stop", "halt"):
        beside = f"{ms[order]:.0f} ms; importing socket and json: {ms['bare']:.0f} ms"
        name = f"`robotctl robot {order}`, cold start"
        yield Figure(name, ms[order] / ms["bare"], "times", at_most=3, beside=beside)
    beside = f"importing typer and pydantic: {ms['libraries']:.0f} ms"
    yield Figure("`robotctl health`, cold start", ms["health"], "ms", at_most=250, beside=beside)


def _time_ms(command, env):
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)
