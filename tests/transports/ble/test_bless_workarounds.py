"""One test for each workaround for bless, as BlueZ observes it."""

import contextlib

import psutil
import pytest
from dbus_fast import DBusError

from protocols import ble
from tests.support.fake_bluez import CHARACTERISTIC, Bluetoothd, Phone
from tests.support.waiting import wait_for


def test_both_kinds_of_write_need_encryption(board):
    assert set(board.bluez.flags) == {"read", "encrypt-write", "write-without-response", "notify"}


def test_the_advertisement_is_discoverable_and_has_manufacturer_data(board):
    advert = board.bluez.advert
    assert (advert["Discoverable"], advert["ServiceUUIDs"]) == (True, [ble.SERVICE_UUID])
    assert advert["ManufacturerData"][0xFFFF].value == bytes(4)
    assert (advert["MinInterval"], advert["MaxInterval"]) == (100, 150)


def test_a_write_tells_us_its_device_and_mtu(board):
    for number, mtu in enumerate((23, 64)):
        with Phone(board.bluez, 0xA0 + number, mtu=mtu) as phone:
            assert phone.do(board.bluez.read) == bytes([68])
            assert phone.call("hello", api_version=41)["api_version"] == 68
            assert len(phone.chunks[0]) == mtu - 3
            board.wait_for_log(f"session with {phone.address} began")


@pytest.mark.sweep
def test_a_new_name_is_advertised_and_cut_between_characters(board):
    original = board.bluez.advert["LocalName"]
    board.configure("system.setName", name="/ " + "🦆" * 20)
    wait_for(lambda: board.bluez.advert["LocalName"] == "/ " + "🦆" * 6, "the new name")
    board.configure("system.setName", name=original)
    wait_for(lambda: board.bluez.advert["LocalName"] == original, "the original name")


def test_a_long_answer_in_small_chunks_does_not_break_the_d_bus_connection(board):
    with Phone(board.bluez) as phone:
        call = b'{"jsonrpc":"2.0","id":"%s","method":"hello","params":{"api_version":41}}\n'
        phone.mtu = 517
        phone.write((call % (b"x" * 8000))[:-1])
        phone.mtu = 23
        phone.write(b"\n")
        assert phone.read()["id"] == "x" * 8000
        assert len(phone.chunks) > 400


def test_only_bluez_may_call_the_characteristic(board):
    other_program = Bluetoothd(board.bus)
    other_program.connection = board.bus.run(board.bus.connect())
    with pytest.raises(DBusError, match="only for BlueZ"):
        board.bus.run(
            other_program.call(*board.bluez.characteristic, CHARACTERISTIC, "StartNotify")
        )


def test_a_released_advertisement_comes_back_and_no_connection_is_left_behind(board):
    worker = psutil.Process(board.btd.pid("ble"))
    bluez = board.bluez
    files = worker.num_fds()

    def release():
        """None if btd was just replacing its advertisement, as it does when the name arrives."""
        address = bluez.advert_at
        with contextlib.suppress(DBusError):
            board.bus.run(bluez.call(*address, "org.bluez.LEAdvertisement1", "Release"))
            return address
        return None

    for _ in range(2):
        earlier = wait_for(release, "the advertisement to be released")
        wait_for(lambda: bluez.advert_at != earlier and bluez.advert)  # noqa: B023
    wait_for(lambda: worker.num_fds() <= files, "the old connections to close")
