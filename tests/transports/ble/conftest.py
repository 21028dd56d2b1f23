import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.fake_bluez import RobotBluez
from tests.support.private_bus import PrivateBus
from tests.support.socket_client import ask
from tests.support.waiting import wait_for


class Board:
    """The real btd, on real bless, and the real configd, with a stand-in for bluetoothd."""

    pin = "481516"

    def __init__(self, root, stack):
        self.root = root
        self.bus = stack.enter_context(PrivateBus(root))
        self.bluez = RobotBluez(self.bus)
        self.bus.run(self.bluez.start())
        self.configd = stack.enter_context(Daemon("configd", root, env=self.bus.env))
        assert self.configure("system.setPairingPin", pin=self.pin)
        self.btd = stack.enter_context(Daemon("btd", root, env=self.bus.env))
        self.await_advert()

    def configure(self, method, **params):
        return ask(self.root / "run/configd.sock", method, **params)

    def await_advert(self):
        return wait_for(lambda: self.bluez.advert, "an advertisement")

    def await_log(self, text):
        wait_for(lambda: text in self.btd.log, text)

    def log_in(self, phone):
        assert phone.call("system.authenticate", pin=self.pin)["authenticated"]
        return phone


@pytest.fixture(scope="module")
def board():
    root = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        yield Board(root, stack)
