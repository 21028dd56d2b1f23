"""Runs on the robot, at the far end of one ssh session, and serves one request.

The client sends this file's text to the robot's `python3`, so it works with any release, even a
broken one. It may import only the standard library.
"""

import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

REPLY_MARK = "ducktroupe-relay-reply "
"""Starts the reply's line, as a login script may print text before it."""
_CHUNK_BYTES = 64 * 1024
_INSTALL_FOLDER = "/usr/local/bin"


def connect(path: str) -> None:
    """Join the session's input and output to a unix socket, until either end closes."""
    service = socket.socket(socket.AF_UNIX)
    service.connect(path)
    _reply()
    threading.Thread(target=_copy_input_to, args=(service,), daemon=True).start()
    with contextlib.suppress(OSError):
        while data := service.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def read(path: str, limit_bytes: int) -> None:
    with Path(path).open("rb") as file:
        _reply(file=_encode(file.read(limit_bytes)))


def robotctl(arguments: list[str], given: dict[str, str], wanted: str | None) -> None:
    """Run the robot's robotctl in a new folder with the `given` files, and send one file back."""
    # The PATH of a command that ssh runs may lack the installer's folder.
    environment = {**os.environ, "PYTHONUTF8": "1"}
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), _INSTALL_FOLDER])
    with tempfile.TemporaryDirectory() as folder:
        for name, data in given.items():
            Path(folder, name).write_bytes(base64.b64decode(data))
        done = subprocess.run(
            ["robotctl", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        made = Path(folder, wanted).read_bytes() if wanted and done.returncode == 0 else b""
    _reply(status=done.returncode, stdout=done.stdout, stderr=done.stderr, file=_encode(made))


def serve(action: str, parameters: dict[str, object]) -> None:
    try:
        globals()[action](**parameters)
    except OSError as error:
        _reply(errno=error.errno, error=error.strerror or str(error))


def _copy_input_to(service: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
            service.sendall(data)
        service.shutdown(socket.SHUT_RDWR)


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _reply(**members: object) -> None:
    print(f"\n{REPLY_MARK}{json.dumps(members)}", flush=True)
