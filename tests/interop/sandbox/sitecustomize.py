"""Loaded into a third-party client. It blocks and logs all network use but one socket's."""

import os
import sys

_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOKUP_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SPAWN_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


def _audit(event, arguments):
    if event not in (*_SOCKET_EVENTS, *_LOOKUP_EVENTS, *_SPAWN_EVENTS):
        return
    target = arguments[1] if event in _SOCKET_EVENTS else arguments[0]
    with open(os.environ["SANDBOX_LOG"], "a") as log:  # noqa: PTH123
        print(event, target, file=log)
    if event != "socket.connect" or str(target) != os.environ["SANDBOX_SOCKET"]:
        raise PermissionError(f"blocked by the sandbox: {event} {target}")


sys.addaudithook(_audit)
