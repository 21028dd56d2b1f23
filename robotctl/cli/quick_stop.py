"""Runs a local `robot stop` or `robot halt` before typer and pydantic are imported.

Importing those takes about a second on the board. This module handles only the case in which all
goes well. The full command handles the rest: it sends the order again, and explains any error.
"""

import getopt
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from ducklib.safe_text import safe
from protocols.services import ADDRESS_VARIABLE, ROBOTD
from robotctl import local_root

SUCCESS_TEXTS = {
    "robot.stop": "stopped",
    "robot.halt": 'halted: lift it with "robotctl robot resume"',
}
_TIMEOUT_S = 1.0


def run(arguments: list[str]) -> bool:
    """True if the arguments ask for a stop or a halt, and robotd has accepted it."""
    if sys.platform != "linux" or os.environ.get(ADDRESS_VARIABLE):
        return False
    try:
        options, words = getopt.gnu_getopt(arguments, "", ["root=", "duck=", "json"])
        method = ".".join(words)
        if len(words) != 2 or method not in SUCCESS_TEXTS:
            return False
        flags = dict(options)
        duck = int(flags["--duck"]) if "--duck" in flags else None
        if duck is not None and duck < 1:
            return False
        robot = local_root.find_robot(flags.get("--root"), duck)
        result = _call(robot.socket(ROBOTD), method)
        if not isinstance(result, dict) or result.get("accepted") is not True:
            return False
        text = safe(result.get("reason") or SUCCESS_TEXTS[method])
        print(json.dumps(result) if "--json" in flags else text, flush=True)
    except (getopt.GetoptError, OSError, ValueError):
        return False
    return True


def _call(path: Path, method: str) -> Any:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {}}
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(_TIMEOUT_S)
        connection.connect(str(path))
        connection.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(replies.readline(ROBOTD.max_line_bytes))
    return reply.get("result") if isinstance(reply, dict) else None
