"""The real btd, as a phone sees it through a fake BlueZ."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from dbus_fast import DBusError

from tests.support.daemon import PROJECT, Daemon
from tests.support.fake_bluez import ADAPTER, ADAPTER_PATH, Phone, device_path
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for


def test_the_pin_opens_the_bluetooth_subset_and_no_more(board):
    with Phone(board.bluez) as phone:
        assert phone.call("system.info")["code"] == 14
        assert phone.call("no.such")["code"] == 14
        board.log_in(phone)
        assert phone.call("system.info")["name"] == board.bluez.advert["LocalName"]
        assert phone.call("system.pairingPin")["code"] == 14
        assert phone.call("robot.move", vx=0.1)["code"] == 14
        assert "robotd is unavailable" in phone.call("robot.health")["message"]
        phone.call("net.connect", ssid="home", psk="correct-horse")
    assert f"net.connect by phone {phone.address} [app" in board.configd.log
    assert board.pin not in board.btd.log
    assert "correct-horse" not in board.btd.log


def test_a_socket_refuses_to_authenticate(board):
    with (
        SocketClient(board.root / "run/configd.sock") as client,
        pytest.raises(CallError) as refusal,
    ):
        client.call("system.authenticate", pin=board.pin)
    assert refusal.value.code == -32601


def test_a_changed_pin_applies_from_the_next_attempt(board):
    with Phone(board.bluez) as phone:
        board.configure("system.setPairingPin", pin="234200")
        assert not phone.call("system.authenticate", pin=board.pin)["authenticated"]
        board.configure("system.setPairingPin", pin=board.pin)
        board.log_in(phone)


def test_the_agent_agrees_to_just_works_and_to_nothing_else(board):
    assert board.bluez.capability == "NoInputNoOutput"
    device = device_path("02:00:00:00:00:09")
    board.bus.run(board.bluez.ask_agent("RequestAuthorization", "o", device))
    with pytest.raises(DBusError, match="Just Works only"):
        board.bus.run(board.bluez.ask_agent("AuthorizeService", "os", device, "hid"))


@pytest.mark.parametrize("next_phone", [1, 2])
def test_a_phone_that_vanishes_leaves_no_login_or_partial_line_behind(board, next_phone):
    with Phone(board.bluez, 1) as phone:
        board.log_in(phone)
        phone.write(b'{"jsonrpc":"2.0","id":7,"method":"system.')
        adverts = board.bluez.adverts_registered
    wait_for(lambda: board.bluez.adverts_registered > adverts, "advertising to resume")
    with Phone(board.bluez, next_phone) as phone:
        assert phone.call("system.info")["code"] == 14


def test_a_radio_that_cannot_advertise_during_a_link_keeps_the_session(board, monkeypatch):
    bluez = board.bluez
    failures = board.count_in_log("Bluetooth is unavailable")
    monkeypatch.setattr(bluez, "advertises_while_linked", False)
    with Phone(bluez) as phone:
        wait_for(lambda: bluez.adverts_refused, "btd to try to stay visible")
        assert "name" in board.log_in(phone).call("system.info")
        adverts = bluez.adverts_registered
    wait_for(lambda: bluez.adverts_registered > adverts, "advertising to resume")
    assert board.count_in_log("Bluetooth is unavailable") == failures


def test_a_second_phone_is_told_why_it_is_refused_and_the_first_goes_on(board):
    with Phone(board.bluez, 1) as first:
        board.log_in(first)
        second = Phone(board.bluez, 3)
        second.write(b"{")
        assert "another phone is connected" in second.read()["params"]["reason"]
        assert second.read() is None
        assert "name" in first.call("system.info")
    assert "Traceback" not in board.btd.log


def test_a_second_subscriber_receives_no_answer_even_if_its_bond_restored_the_subscription(board):
    with (
        Phone(board.bluez, 1) as first,
        Phone(board.bluez, 5, subscribe=False, trusted=True) as pad,
    ):
        board.log_in(first)
        for subscribe in (True, False):
            spy = Phone(board.bluez, 4, subscribe=subscribe)
            assert "name" in first.call("system.info")
            assert (spy.read()["method"], spy.read()) == ("system.phoneRefused", None)
        assert pad.address in board.bluez.links


def test_an_endless_line_ends_the_session_with_the_reason(board):
    with Phone(board.bluez, mtu=515) as phone:
        phone.write(b"x" * 8193)
        assert "longer than 8192" in phone.read()["error"]["message"]
        assert phone.read() is None


@pytest.mark.slow
def test_btd_recovers_from_losing_bluetoothd_the_adapter_and_the_bus(board):
    bus = board.bus
    bluez = board.bluez
    pid = board.btd.pid("ble")
    starts = board.count_in_log("advertising on hci0")
    bus.run(bluez.stop())
    board.wait_for_log("bluetoothd stopped")
    bus.run(bluez.start(adapter=False))
    board.wait_for_log("No adapter named hci0")
    bus.run(bluez.plug_in())
    wait_for(lambda: board.count_in_log("advertising on hci0") == starts + 1)
    bus.run(bluez.set(ADAPTER_PATH, ADAPTER, Powered=False))
    wait_for(lambda: board.count_in_log("advertising on hci0") == starts + 2)
    bus.stop()
    board.wait_for_log("the system bus went away")
    bus.start()
    bus.run(bluez.start())
    board.wait_for_advert()
    with Phone(bluez) as phone:
        board.log_in(phone)
    assert board.btd.pid("ble") == pid


def test_btd_loads_nothing_heavy(board):
    maps = Path(f"/proc/{board.btd.pid('ble')}/maps").read_text()
    assert "pydantic_core" in maps
    assert not any(name in maps for name in ("/numpy/", "/av/", "/onnxruntime/", "/mujoco/"))


def test_neither_a_new_address_nor_a_crash_lifts_the_lockout(board):
    root = board.root / "other"
    (root / "run").mkdir(parents=True)
    (root / "run/configd.sock").symlink_to(board.root / "run/configd.sock")
    (root / "etc/robot").mkdir(parents=True)
    (root / "etc/robot/btd.toml").write_text('radio.backend = "ducksim.ble_radio.SimulatedRadio"')

    def attempt(pin):
        with SocketClient(root / "run/btd/phone.sock") as phone:
            answer = phone.call("system.authenticate", pin=pin)
        wait_for(lambda: btd.log.count("began") == btd.log.count("ended"))
        return answer["attempts_remaining"]

    with Daemon("btd", root, env=board.bus.env) as btd:
        wait_for(lambda: "advertising" in btd.log)
        assert [attempt("000000"), attempt("111111")] == [2, 1]
        os.kill(btd.pid("ble"), signal.SIGKILL)
        wait_for(lambda: btd.log.count("advertising") == 2)
        assert attempt("222222") == 0
        with pytest.raises(CallError, match="too many wrong PINs: try again in"):
            attempt(board.pin)


def test_a_backend_that_does_not_exist_is_named(root):
    (root / "etc/robot").mkdir(parents=True)
    (root / "etc/robot/btd.toml").write_text('[radio]\nbackend = "transports.ble.bluez.Nope"')
    command = [sys.executable, "-m", "actors", "btd", "--root", root]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "btd.toml: radio.backend" in done.stderr
