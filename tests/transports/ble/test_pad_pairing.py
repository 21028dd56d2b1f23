"""The real btd and configd pair a gamepad, on a fake radio with the faults of a real one.

`tests/vm/test_pad_pairing.py` checks the part about BlueZ 5.66 against that BlueZ.
"""

import asyncio
import contextlib
import os
import signal

import pytest
from dbus_fast import DBusError, Variant

from tests.support import fake_bluez
from tests.support.fake_bluez import ADAPTER, ADAPTER_PATH, ADVERTISER, DEVICE, Phone, variants
from tests.support.waiting import wait_for
from tests.transports.ble.conftest import Board

PAD = "02:00:00:00:00:0A"
PAD_PATH = fake_bluez.device_path(PAD)
OFF = dict.fromkeys(("Paired", "Trusted", "Connected", "ServicesResolved"), False)


class FaultyBluez(fake_bluez.RobotBluez):
    """It makes no bond if it has advertised since it was switched on, like the zero3's AIC8800.

    It reads a device's services only if `Connect` made the link, like BlueZ 5.66.
    """

    is_aic8800 = True
    has_advertised = False
    pad_is_slow = False
    pairings = 0

    async def on_getmanagedobjects(self, call):
        self.objects[ADAPTER_PATH][ADVERTISER] = variants(ActiveInstances=int(bool(self.advert)))
        return await super().on_getmanagedobjects(call)

    async def on_registeradvertisement(self, call):
        self.has_advertised = True
        await super().on_registeradvertisement(call)

    async def on_set(self, call):
        if call.body == [ADAPTER, "Powered", Variant("b", False)]:
            self.has_advertised = bool(self.advert)
            self.objects.pop(PAD_PATH, None)
            for address in list(self.links):
                await self.disconnect(address)
        await super().on_set(call)

    async def on_startdiscovery(self, _):
        if PAD_PATH not in self.objects:
            found = variants(Address=PAD, Alias="Xbox", Appearance=0x03C4, RSSI=Variant("n", -50))
            self.add(PAD_PATH, {DEVICE: found | variants(**OFF)})

    async def on_stopdiscovery(self, _):
        pass

    async def on_pair(self, _):
        self.pairings += 1
        while self.pad_is_slow:
            await asyncio.sleep(0.01)
        if self.is_aic8800 and self.has_advertised:
            raise DBusError("org.bluez.Error.AuthenticationCanceled", "Authentication Canceled")
        self.change(PAD_PATH, DEVICE, Paired=True, Connected=True)

    async def on_connect(self, _):
        if not self.pad("Connected"):
            self.change(PAD_PATH, DEVICE, Connected=True, ServicesResolved=True)

    async def on_disconnect(self, call):
        if call.path == PAD_PATH:
            self.change(PAD_PATH, DEVICE, Connected=False, ServicesResolved=False)
        await super().on_disconnect(call)

    def pad(self, name):
        return self.value(PAD_PATH, DEVICE, name)


@pytest.fixture
def board(root):
    with contextlib.ExitStack() as stack:
        yield Board(root, stack, FaultyBluez)


def test_a_phone_pairs_a_gamepad_on_a_zero3_and_the_gamepad_works_after_it_wakes(board):
    bluez = board.bluez
    with Phone(bluez) as phone:
        refusal = board.log_in(phone).call("pad.pair", mac=PAD)
        assert "restarting Bluetooth to pair a gamepad" in refusal["message"]
    wait_for(lambda: "paired with 'Xbox'" in board.configd.log)
    assert bluez.pad("ServicesResolved")
    board.wait_for_advert()
    with Phone(bluez) as phone:
        (pad,) = board.log_in(phone).call("pad.status")["pads"]
        assert (pad["mac"], pad["connected"]) == (PAD, True)

    board.bus.run(bluez.set(PAD_PATH, DEVICE, Connected=False, ServicesResolved=False))
    board.bus.run(bluez.set(PAD_PATH, DEVICE, Connected=True))
    wait_for(lambda: bluez.pad("ServicesResolved"), "configd to connect again")


def test_on_another_board_the_phone_stays_connected(board):
    board.bluez.is_aic8800 = False
    board.configure("system.changeSettings", values={"board.version": "beta"})
    with Phone(board.bluez) as phone:
        assert board.log_in(phone).call("pad.pair", mac=PAD)["outcome"] == "paired"


def test_btd_advertises_again_if_configd_s_worker_dies_while_pairing(board):
    board.bluez.pad_is_slow = True
    with Phone(board.bluez) as phone:
        board.log_in(phone).send("pad.pair", mac=PAD)
        wait_for(lambda: board.bluez.pairings)
    assert board.bluez.advert is None
    os.kill(board.configd.pid("config"), signal.SIGKILL)
    board.wait_for_advert()
    board.bluez.pad_is_slow = False
