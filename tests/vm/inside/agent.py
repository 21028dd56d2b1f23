"""Runs in the guest, on the system's Python, and serves the tests' requests on a serial port.

A request is one line, `[name, arguments...]`. The name `x.y` calls method `y` of the object that an
earlier `make` request created as `x`.
"""

import json
import socket
import subprocess
import time
import traceback

from gamepad import Gamepad
from phone import Link, Phone

PORT = "/dev/virtio-ports/agent"

objects = {}


def shell(script):
    done = subprocess.run(
        ["bash", "-ec", script], stdin=subprocess.DEVNULL, capture_output=True, timeout=600
    )
    return done.returncode, *(out.decode(errors="replace") for out in (done.stdout, done.stderr))


def call(path, line):
    with socket.socket(socket.AF_UNIX) as service:
        service.connect(path)
        service.sendall(line.encode())
        return json.loads(service.makefile().readline())


def make(name, kind, *arguments):
    objects[name] = {"link": Link, "phone": Phone, "gamepad": Gamepad}[kind](*arguments)


ACTIONS = {"shell": shell, "call": call, "make": make}


def answer(name, *arguments):
    object_name, _, method = name.rpartition(".")
    try:
        action = getattr(objects[object_name], method) if object_name else ACTIONS[name]
        return {"result": action(*arguments)}
    except Exception:
        return {"error": traceback.format_exc()}


with open(PORT, "r+b", buffering=0) as port:  # noqa: PTH123
    unread = b""
    while True:
        if not (data := port.read(65536)):
            time.sleep(0.2)  # The host is not connected.
        *lines, unread = (unread + data).split(b"\n")
        for line in lines:
            unsent = json.dumps(answer(*json.loads(line))).encode() + b"\n"
            while unsent:
                unsent = unsent[port.write(unsent) :]
