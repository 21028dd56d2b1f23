"""`python -m ducksim.world --root DIR` runs the world alone, with no robot's software."""

import sys

from actors.runtime.cli import run_program
from actors.runtime.system import System, Worker
from actors.systems import SOCKET
from protocols import services

WORLD = System(
    "world",
    "Simulates the ducks' bodies, and the room that they are in.",
    settings="ducksim.world.settings.load",
    workers=(SOCKET, Worker("physics", "ducksim.world.actor.PhysicsActor")),
    service=services.WORLD,
)

if __name__ == "__main__":
    sys.exit(run_program(WORLD, sys.argv[1:]))
