"""`python -m actors robotd` runs a service, and so does a program that bears its name."""

import sys
from pathlib import Path

from actors.runtime.cli import run_program
from actors.systems import SYSTEMS


def main() -> int:
    name, *arguments = sys.argv
    if Path(name).name not in SYSTEMS and arguments:
        name, *arguments = arguments
    system = SYSTEMS.get(Path(name).name)
    if system is None:
        print(f"usage: python -m actors {{{','.join(SYSTEMS)}}} [options]", file=sys.stderr)
        return 2
    return run_program(system, arguments)


if __name__ == "__main__":
    sys.exit(main())
