"""Runs mediad with its web worker replaced by a relay, so that a test can act as that worker."""

import dataclasses
import os
import sys
import time
from multiprocessing.connection import Client, Listener

from actors.runtime.actor import Actor
from actors.runtime.cli import run_service
from actors.runtime.frame_ring import read_frame
from ducklib.files import replace_file
from ducksim.toml_defaults import to_toml
from protocols import media_worker_messages
from protocols.media_worker_messages import MediaDemand
from protocols.services import MEDIAD, SERVICES, SOCKET_ROLE, Layout, Worker
from tests.support.daemon import Daemon
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_for

TAP = "tap"


def _tap_socket(layout):
    return layout.runtime("mediad") / "actors/tap"


class TapActor(Actor):
    """Relays media messages between mediad's workers and the test, over a unix socket."""

    def on_start(self):
        self._test = None
        path = _tap_socket(self.launch.layout)
        path.unlink(missing_ok=True)
        self._listener = Listener(str(path))
        self.watch(self._listener._listener._socket.fileno(), self._accept)

    def dispatch(self, message):
        if type(message).__module__ != media_worker_messages.__name__:
            return super().dispatch(message)
        slot = getattr(message, "slot", None)
        self._test.send((message, slot and read_frame(slot)))
        return True

    def _accept(self):
        self._test = self._listener.accept()
        self.watch(self._test.fileno(), self._relay)

    def _relay(self):
        message = self._test.recv()
        if isinstance(message, media_worker_messages.TakeStill):
            self.request_worker(SOCKET_ROLE, message, self.dispatch, 60)
        elif isinstance(message, media_worker_messages.WebStatus | MediaDemand):
            self.tell(SOCKET_ROLE, message)
        else:
            self.tell(media_worker_messages.CAMERA_ROLE, message)


class Mediad(Daemon):
    """`tables` become `[media]`. With none, the file is left as it is."""

    def __init__(self, root, env=(), **tables):
        self.layout = Layout(root)
        if tables:
            replace_file(self.layout.config / "robotd.toml", to_toml({"media": tables}))
        self._tap = None
        super().__init__("mediad", root, module=__name__, env=env)

    def close(self):
        super().close()
        if self._tap:
            self._tap.close()

    def connect(self):
        return SocketClient(self.layout.socket(MEDIAD))

    def call(self, method, /, **params):
        with self.connect() as client:
            return client.call(method, **params)

    def wait_until(self, device, state):
        def reached():
            found = self.call("media.status")[device]
            return found["state"] == state and found

        return wait_for(reached, f"the {device} to be {state}")

    def tell(self, message):
        self._tap = self._tap or Client(os.fspath(_tap_socket(self.layout)))
        self._tap.send(message)

    def want(self, **wants):
        self.tell(MediaDemand(TAP, **wants))

    def receive(self, *kinds):
        """The next message of one of these kinds, and the bytes that its slot held."""
        deadline = time.monotonic() + 60
        while self._tap.poll(deadline - time.monotonic()):
            message, data = self._tap.recv()
            if isinstance(message, kinds):
                return message, data
        raise AssertionError(f"no {kinds} came")


if __name__ == "__main__":
    system = SERVICES[sys.argv[1]]
    workers = (*system.workers[:2], Worker(TAP, "tests.support.media.TapActor"))
    run_service(dataclasses.replace(system, workers=workers), sys.argv[2:])
