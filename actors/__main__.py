"""Runs one service, named by the first argument (`python -m actors robotd`).

If the program itself is installed under a service's name, such as `robotd`, it runs that service.
"""

import sys
from pathlib import Path

from actors.runtime.cli import run_service
from protocols.services import SERVICES


def main() -> None:
    name, *arguments = sys.argv
    if Path(name).name not in SERVICES and arguments:
        name, *arguments = arguments
    service = SERVICES.get(Path(name).name)
    if service is None:
        print(f"usage: python -m actors {{{','.join(SERVICES)}}} [options]", file=sys.stderr)
        sys.exit(2)
    run_service(service, arguments)


if __name__ == "__main__":
    main()
