"""`python -m ducksim.world --root DIR` runs the physics service alone, without any daemons."""

import sys

from actors.runtime.cli import run_service
from protocols.services import WORLD

if __name__ == "__main__":
    run_service(WORLD, sys.argv[1:])
