"""usage: declare_board.py SETTINGS_FOLDER

Prints the board that the settings declare. If they declare none, it first adds the device tree's.
"""

import sys
import tomllib
from pathlib import Path

import tomlkit

from ducklib.files import read_text, replace_file
from protocols.boards import board_in_device_tree

OWNER_SETTINGS = Path("/var/lib/robot/robotd.toml")
COMPATIBLE = Path("/sys/firmware/devicetree/base/compatible")


def declared_in(path: Path) -> object:
    try:
        return tomllib.loads(read_text(path))["board"]["version"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def main(settings: Path) -> None:
    if declared := declared_in(OWNER_SETTINGS) or declared_in(settings):
        print(declared)
    elif COMPATIBLE.exists() and (board := board_in_device_tree(COMPATIBLE.read_bytes())):
        try:
            document = tomlkit.parse(read_text(settings))
            document.setdefault("board", {})["version"] = board.name
        except (ValueError, TypeError) as error:
            sys.exit(f"install: cannot declare the board in {settings}: {error}")
        replace_file(settings, document.as_string().encode())
        print(board.name)


main(Path(sys.argv[1], "robotd.toml"))
