"""Runs the real configd against a private D-Bus, on which fake system services answer."""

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

HOME_KEY = "correct-horse"
WORK_KEY = "battery staple"


class Board:
    def __init__(self, reconnect_s=0):
        """By default configd rejoins nothing by itself, which would disturb a shared board."""
        self._settings = f"wifi.reconnect_s = {reconnect_s}\n"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.root = Path(stack.enter_context(tempfile.TemporaryDirectory("", "dt-", "/tmp")))
            self.socket = self.root / "run/configd.sock"
            self.store = self.root / "var/lib/robot/config/config.json"
            self.programs = self.root / "bin"
            """This folder is first on configd's PATH."""
            self.programs.mkdir()
            (self.root / "etc/robot").mkdir(parents=True)
            (self.root / "etc/robot/configd.toml").write_text(self._settings)
            self.bus = stack.enter_context(PrivateBus(self.root))
            self._start()
            stack.callback(lambda: self.daemon.close())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextlib.contextmanager
    def fresh_state(self):
        """Delete the store, and run a new fake NetworkManager and BlueZ."""
        shutil.rmtree(self.store.parent, ignore_errors=True)
        routers = [Router(b"home", HOME_KEY, 80), Router(b"work", WORK_KEY, 40)]
        self.nm = NetworkManager(self.bus, routers)
        self.bluez = BlueZ(self.bus)
        with contextlib.ExitStack() as stack:
            for service in (self.nm, self.bluez):
                stack.callback(service.start().stop)
            yield

    def restart(self, **env):
        self.daemon.process.terminate()
        self.daemon.process.wait()
        self.daemon.close()
        self._start(**env)

    def call(self, method, /, **params):
        with SocketClient(self.socket, timeout_s=90) as client:
            return client.call(method, **params)

    @contextlib.contextmanager
    def calling(self, method, /, **params):
        """Start a call, and yield a function that waits for its result."""
        with SocketClient(self.socket, timeout_s=90) as client:
            client.send(id=1, method=method, params=params)
            yield lambda: client.read()["result"]

    def _start(self, **extra_env):
        env = {**self.bus.env, "DUCK_LOG": "debug", "PATH": f"{self.programs}:{os.environ['PATH']}"}
        self.daemon = Daemon("configd", self.root, env=env | extra_env).__enter__()
