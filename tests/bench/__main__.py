"""Runs each `bench_NAME.measure()`, whose docstring gives its method, and prints one table."""

import argparse
import contextlib
import importlib
import os
import platform
import sys
from pathlib import Path

ON_REQUEST = ("board", "console_soak", "reachy", "soak")
"""Run only when named: they need 10 minutes, 11 minutes, a compiler and half an hour."""

names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))
parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
choices = f"any of: {', '.join(names)} (default: all but {', '.join(ON_REQUEST)})"
parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
chosen = parser.parse_args().names or [name for name in names if name not in ON_REQUEST]
if unknown := set(chosen) - set(names):
    parser.error(f"no benchmark is named {min(unknown)}: choose from {', '.join(names)}")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
table = sys.stdout
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
print("| Bench | Measure | Result | Beside | Target |\n|---|---|---|---|---|", flush=True)
with contextlib.redirect_stdout(None):  # The fixtures print their daemons' logs.
    for name in chosen:
        for figure in importlib.import_module(f"tests.bench.bench_{name}").measure():
            target = figure.target + (" **missed**" if figure.missed else "")
            result = f"{figure.value:.4g} {figure.unit}".strip()
            row = (name, figure.name, result, figure.beside, target)
            print(f"| {' | '.join(row)} |", file=table, flush=True)
