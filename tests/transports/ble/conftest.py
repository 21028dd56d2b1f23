import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.fake_bluez import RobotBluez
from tests.support.private_bus import PrivateBus
from tests.support.socket_client import ask
from tests.support.waiting import wait_for


class Board:
    """The real btd and configd, with a fake bluetoothd on a private D-Bus."""

    pin = "481516"

    def __init__(self, root, stack, bluez_class=RobotBluez):
        self.root = root
        self.bus = stack.enter_context(PrivateBus(root))
        self.bluez = bluez_class(self.bus)
        self.bus.run(self.bluez.start())
        self.configd = stack.enter_context(Daemon("configd", root, env=self.bus.env))
        assert self.configure("system.setPairingPin", pin=self.pin)
        self.btd = stack.enter_context(Daemon("btd", root, env=self.bus.env))
        self.wait_for_advert()

    def configure(self, method, **params):
        return ask(self.root / "run/configd.sock", method, **params)

    def wait_for_advert(self):
        return wait_for(lambda: self.bluez.advert, "an advertisement")

    def wait_for_log(self, text):
        wait_for(lambda: text in self.btd.log, text)

    def count_in_log(self, text):
        return self.btd.log.count(text)

    def log_in(self, phone):
        assert phone.call("system.authenticate", pin=self.pin)["authenticated"]
        return phone


@pytest.fixture(scope="module")
def board():
    with contextlib.ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp"))
        yield Board(Path(root), stack)
