"""`./dev chaos` injects random faults into a simulated robot as it is driven, and checks it."""

import argparse
import collections
import contextlib
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from tests.chaos.faults import FAULTS
from tests.chaos.runner import ChaosRunner

parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
parser.add_argument("--faults", type=int, default=50, help="how many (default: 50)")
parser.add_argument("--seed", type=int, default=0, help="decides the faults and their order")
parser.add_argument("--only", choices=FAULTS, action="append", help="may be repeated")
options = parser.parse_args()

kinds = options.only or list(FAULTS)
if "break_disk" in kinds and os.geteuid() != 0:
    print("Leaving out the disk faults, which need root.")
    kinds.remove("break_disk")

root = Path(tempfile.mkdtemp(prefix="chaos-", dir="/tmp"))
terminal = sys.stdout
runner = ChaosRunner(options.seed, report=lambda line: print(line, file=terminal, flush=True))
try:
    with contextlib.redirect_stdout(None):
        runner.run(root, options.faults, kinds)
except AssertionError as broken:
    traceback.print_exception(broken, limit=-1)
    sys.exit(f"An invariant broke after {len(runner.injected)} faults. The logs are under {root}.")
shutil.rmtree(root)
counts = ", ".join(f"{n} {kind}" for kind, n in collections.Counter(runner.injected).most_common())
print(f"No invariant broke in {len(runner.injected)} faults: {counts}.\n{runner.summary}")
