"""`./dev bench [NAME...]` runs each `bench_NAME.measure()` and prints one Markdown table."""

import argparse
import importlib
import os
import platform
from pathlib import Path

names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))
parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}")
chosen = parser.parse_args().names or names
if unknown := set(chosen) - set(names):
    parser.error(f"no benchmark is named {min(unknown)}: choose from {', '.join(names)}")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
print("| Measure | Result | Beside | Target |\n|---|---|---|---|")
for name in chosen:
    for figure in importlib.import_module(f"tests.bench.bench_{name}").measure():
        target = figure.target + (" **missed**" if figure.missed else "")
        result = f"{figure.value:.4g} {figure.unit}".strip()
        print(f"| {figure.name} | {result} | {figure.beside} | {target} |", flush=True)
