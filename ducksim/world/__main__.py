"""`python -m ducksim.world --root DIR` runs the physics service alone, without any daemons."""

import sys

from actors.runtime.cli import run_program
from protocols.services import WORLD

if __name__ == "__main__":
    sys.exit(run_program(WORLD, sys.argv[1:]))
