"""The real configd, with stand-ins on a private bus for everything that it controls."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from tests.support.bluez_bonds import BlueZ
from tests.support.daemon import Daemon
from tests.support.network_manager import NetworkManager, Router
from tests.support.private_bus import PrivateBus
from tests.support.socket_client import SocketClient
from tests.support.systemd_bus import Logind, Systemd

HOME_KEY, WORK_KEY = "correct-horse", "battery staple"


class Board:
    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.root = Path(stack.enter_context(tempfile.TemporaryDirectory("", "dt-", "/tmp")))
            self.socket = self.root / "run/configd.sock"
            self.store = self.root / "var/lib/robot/config/config.json"
            self.programs = self.root / "bin"
            """First on configd's PATH."""
            self.programs.mkdir()
            self.bus = stack.enter_context(PrivateBus(self.root))
            self._start()
            stack.callback(lambda: self.daemon.close())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextlib.contextmanager
    def afresh(self):
        shutil.rmtree(self.store.parent, ignore_errors=True)
        routers = [Router(b"home", HOME_KEY, 80), Router(b"work", WORK_KEY, 40)]
        self.nm = NetworkManager(self.bus, routers)
        self.bluez, self.systemd, self.logind = BlueZ(self.bus), Systemd(self.bus), Logind(self.bus)
        with contextlib.ExitStack() as stack:
            for service in self.services:
                stack.callback(service.start().stop)
            yield

    @property
    def services(self):
        return (self.nm, self.bluez, self.systemd, self.logind)

    def restart(self):
        self.daemon.process.terminate()
        self.daemon.process.wait()
        self.daemon.close()
        self._start()

    def call(self, method, /, **params):
        with SocketClient(self.socket, timeout_s=90) as wire:
            return wire.call(method, **params)

    @contextlib.contextmanager
    def calling(self, method, /, **params):
        """Start a call, and give a function that waits for its result."""
        with SocketClient(self.socket, timeout_s=90) as wire:
            wire.send(id=1, method=method, params=params)
            yield lambda: wire.read()["result"]

    def _start(self):
        env = {**self.bus.env, "DUCK_LOG": "debug", "PATH": f"{self.programs}:{os.environ['PATH']}"}
        self.daemon = Daemon("configd", self.root, env=env).__enter__()
