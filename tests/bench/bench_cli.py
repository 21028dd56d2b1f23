"""How long `robotctl health` takes, from starting the process to its exit.

Each run is a new interpreter that asks the simulator's robotd and updaterd, with bytecode cached
as it is in a release. Runs alternate with a program that only imports typer and pydantic, and
with a bare interpreter. The figure is the median of 21.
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
        commands = (
            (Path(sys.executable).with_name("robotctl"), "--root", root, "health"),
            (sys.executable, "-c", "import typer; from pydantic import BaseModel, TypeAdapter"),
            (sys.executable, "-c", "pass"),
        )
        with Simulation(root, services=("robotd", "updaterd")):
            rounds = [[_time_ms(command, env) for command in commands] for _ in range(RUNS + 1)]
    health, imports, bare = map(statistics.median, zip(*rounds[1:], strict=True))
    beside = f"importing typer and pydantic: {imports:.0f} ms; bare Python: {bare:.0f} ms"
    yield Figure("`robotctl health`, cold start", health, "ms", at_most=250, beside=beside)


def _time_ms(command, env):
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)
