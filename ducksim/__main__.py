"""`python -m ducksim --root DIR` is `robotctl sim`, without robotctl or a default root."""

import argparse
import shlex
import sys
from pathlib import Path

from ducksim.launcher import LaunchError, Options
from ducksim.launcher.run import run


def main() -> int:
    parser = argparse.ArgumentParser("python -m ducksim", argument_default=argparse.SUPPRESS)
    parser.add_argument("--root", type=lambda text: Path(text).absolute(), required=True)
    for flag in ("--ducks", "--seed", "--port"):
        parser.add_argument(flag, type=int)
    parser.add_argument("--services")
    parser.add_argument("--broker")
    parser.add_argument("--announce", action="store_true")
    parser.add_argument("--no-rescue", dest="rescue", action="store_false")
    parser.add_argument("--no-servo-power", dest="servo_power", action="store_false")
    given = parser.parse_args()
    try:
        run(Options(**vars(given), robotctl=shlex.join(["robotctl", "--root", str(given.root)])))
    except LaunchError as error:
        print(error, file=sys.stderr)
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
