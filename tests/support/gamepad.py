"""A simulated gamepad for tests to plug into padd."""

import socket

from ducksim.gamepad import FULL_STICK, plug_socket

FORWARD = -FULL_STICK


class Gamepad:
    """Needs a padd that uses the simulator's backend. `held` is the pad's initial state."""

    def __init__(self, layout, **held):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(plug_socket(layout)))
        self.set(**{"ABS_X": 0, **held})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def set(self, **events):
        self._socket.sendall(" ".join(f"{k}={v}" for k, v in events.items()).encode() + b"\n")

    def tap(self, button):
        self.set(**{button: 1})
        self.set(**{button: 0})

    def unplug(self):
        self._socket.close()
