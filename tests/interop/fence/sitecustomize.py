"""Loaded into an outside client: it may reach one socket, and any other attempt is recorded."""

import os
import sys

_REACHES = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOKS_UP = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SPAWNS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


def _fence(event, arguments):
    if event not in (*_REACHES, *_LOOKS_UP, *_SPAWNS):
        return
    target = arguments[1] if event in _REACHES else arguments[0]
    with open(os.environ["FENCE_LOG"], "a") as log:  # noqa: PTH123
        print(event, target, file=log)
    if event != "socket.connect" or str(target) != os.environ["FENCE_SOCKET"]:
        raise PermissionError(f"fenced in: {event} {target}")


sys.addaudithook(_fence)
