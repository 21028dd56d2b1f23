"""The real updaterd, btd and configd on a small real disk, for rollbacks under faults.

robotd and systemd are stand-ins, as a real restart of robotd takes seconds. Run as a module, this
file starts updaterd with less patience for a frozen job, so that such a case is quick.
"""

import contextlib
import json
import os
import socketserver
import threading

from actors.sensors.depth import settings as tofd_settings
from protocols.file_parsing import DocumentError

MODULE = "tests.updater.rollback_rig"
MAX_SILENCE_S = 3.0
_ACCEPTED = {"accepted": True}
ROBOTD_ANSWERS = {
    "peer.declare": {},
    "robot.health": {"healthy": True},
    "robot.mode": {"mode": "walk"},
    "robot.policies": {"mode": "walk", "enabled": False, "slots": []},
    "robot.safeToRestart": {"safe": True},
    "robot.remoteSessionActive": {"active": False},
    **dict.fromkeys(("robot.move", "robot.enable", "robot.stop"), _ACCEPTED),
}


def robotd_file(layout):
    """Holds the release that robotd was last started from, or "dead", or "frozen"."""
    return layout.root / "run/robotd.state"


def set_robotd(layout, state):
    temporary = layout.root / f"run/robotd.{os.getpid()}"
    temporary.write_text(state)
    temporary.replace(robotd_file(layout))


class Units:
    """The service manager. tofd starts only if its real loader accepts its settings."""

    def __init__(self, layout):
        self._layout = layout

    def restart(self, unit):
        from updater.systemd import settings_error

        if unit == "robotd.service":
            live = self._layout.resolve("/opt/robot/daemon/current").readlink().name
            set_robotd(self._layout, live)
        elif unit == "tofd.service":
            try:
                tofd_settings.load(self._layout)
            except DocumentError as error:
                raise settings_error(f"cannot start: {error}") from None
        return True


@contextlib.contextmanager
def stand_in_robotd(layout):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                for request in map(json.loads, self.rfile):
                    state = robotd_file(layout).read_text()
                    if state == "dead":
                        return
                    if state != "frozen":
                        result = ROBOTD_ANSWERS.get(request["method"], {})
                        reply = {"jsonrpc": "2.0", "id": request.get("id"), "result": result}
                        self.wfile.write(json.dumps(reply).encode() + b"\n")

    path = layout.root / "run/robotd.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


if __name__ == "__main__":
    from actors.__main__ import main
    from actors.updates import actor

    actor.MAX_SILENCE_S = MAX_SILENCE_S
    main()
