"""A phone talks to btd through real BlueZ, and configures wifi through real NetworkManager."""

import contextlib
import json

import pytest

from tests.vm.guest import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]

FIRST, SECOND, ROBOT, BYSTANDER = (f"00:AA:01:0{n}:00:0{n}" for n in range(4))
PIN = "481516"
INSUFFICIENT_ENCRYPTION = 0x0F


@pytest.fixture(scope="module", autouse=True)
def _pin(guest):
    assert "result" in local(guest, "system.setPairingPin", pin=PIN)


def line(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"


def local(guest, method, **params):
    return guest.ask("call", "/run/configd.sock", line(method, **params))


def call(phone, method, **params):
    assert phone.write(line(method, **params)) is None
    while (answer := json.loads(phone.read())).get("method") == "system.phoneRefused":
        pass
    return answer.get("error") or answer["result"]


def links(guest):
    return guest.sh("hcitool -i hci2 con").count("LE")


@contextlib.contextmanager
def connected(guest, address=FIRST, mtu=23):
    others = links(guest)
    with contextlib.closing(guest.make("phone", address, ROBOT, mtu)) as phone:
        yield phone
    wait_for(lambda: links(guest) <= others, "the link to drop")


@contextlib.contextmanager
def logged_in(guest, address=FIRST, mtu=185):
    with connected(guest, address, mtu) as phone:
        assert phone.encrypt()
        phone.subscribe()
        assert call(phone, "system.authenticate", pin=PIN)["authenticated"]
        yield phone


def unpair(guest, address):
    local(guest, "system.revokePhone", mac=address)
    adapter = f"/org/bluez/hci{address[-1]}"
    robot = f"{adapter}/dev_{ROBOT.replace(':', '_')}"
    guest.ask("shell", f"busctl call org.bluez {adapter} org.bluez.Adapter1 RemoveDevice o {robot}")


def bonded(guest):
    return [phone["mac"] for phone in local(guest, "system.phones")["result"]["phones"]]


def test_a_phone_cannot_write_until_it_pairs_and_its_bond_can_be_revoked(guest):
    unpair(guest, FIRST)
    with connected(guest) as phone:
        assert phone.version() == [68]
        phone.subscribe()
        login = line("system.authenticate", pin=PIN)
        assert phone.write(login) == INSUFFICIENT_ENCRYPTION
        phone.write(login, False)
        assert phone.version() == [68]  # ATT keeps order, so the write above has been handled.
        assert phone.encrypt()
        assert call(phone, "system.info")["code"] == 14
        phone.write(login, False)
        assert json.loads(phone.read())["result"]["authenticated"]
        assert call(phone, "system.info")["name"].startswith("duck-")
        assert max(phone.chunk_sizes()) == 20
    assert FIRST in bonded(guest)
    unpair(guest, FIRST)
    assert FIRST not in bonded(guest)


def test_a_bonded_phone_that_returns_finds_no_login_or_partial_line_left(guest):
    with logged_in(guest) as phone:
        phone.write('{"jsonrpc":"2.0","id":7,"met')
    with connected(guest) as phone:
        assert phone.encrypt()
        phone.subscribe()
        assert call(phone, "system.info")["code"] == 14


def test_a_wrong_password_saves_no_profile_and_a_right_one_joins(guest):
    def profiles():
        return guest.sh("nmcli -t -f NAME connection").split().count("home")

    with logged_in(guest) as phone:
        wait_for(lambda: call(phone, "net.scan").get("networks"), "a scan")
        (home,) = call(phone, "net.scan")["networks"]
        assert (home["ssid"], home["security"], home["saved"]) == ("home", "wpa_psk", False)
        assert call(phone, "net.connect", ssid="home", psk="wrong-horse")["reason"] == "bad_key"
        assert profiles() == 0
        joined = call(phone, "net.connect", ssid="home", psk="correct-horse")
        assert joined["outcome"] == "connected", joined
        assert f"inet {joined['ip4']}/24" in guest.sh("ip address show wlan0")
        assert "correct-horse" in guest.sh("cat /etc/NetworkManager/system-connections/*")

        assert call(phone, "net.connect", ssid="home", psk="wrong-horse")["reason"] == "bad_key"
        wait_for(
            lambda: call(phone, "net.status")["state"] == "connected",
            "the earlier network to reconnect",
        )
        assert profiles() == 1
        assert call(phone, "net.connect", ssid="away", psk="wrong-horse")["reason"] == "not_found"
        assert call(phone, "net.forget", ssid="home") == {"removed": True}
        assert profiles() == 0
    assert "-horse" not in guest.sh("journalctl; cat /var/lib/robot/config/*")


def test_logs_and_services_come_from_the_real_systemd(guest):
    with logged_in(guest, mtu=23) as phone:
        lines = call(phone, "system.logs", unit="NetworkManager", lines=60, boot=0)["lines"]
        assert len(lines) > 20
        states = {unit["unit"]: unit["state"] for unit in call(phone, "system.services")}
        assert (states["btd.service"], states["tofd.service"]) == ("active", "inactive")


def test_a_second_phone_is_told_why_it_is_refused_and_receives_no_answer(guest):
    # btvirt delivers data only if both ends give a connection the same handle. This is the robot's
    # second connection, so the second phone first makes a dummy connection of its own.
    with contextlib.closing(guest.make("link", SECOND, BYSTANDER)), logged_in(guest) as first:
        with connected(guest, SECOND) as second:
            assert second.encrypt()
            second.subscribe()
            second.write("{}\n")
            assert "another phone is connected" in second.read()
            assert second.read() is None
        assert "name" in call(first, "system.info")
        with connected(guest, SECOND) as silent:  # Its bond has restored its subscription.
            assert silent.encrypt()
            assert "name" in call(first, "system.info")
            assert all("system.phoneRefused" in heard for heard in iter(silent.read, None))
    run = "$(systemctl show --value -p InvocationID btd)"
    log = guest.sh(f"journalctl _SYSTEMD_INVOCATION_ID={run}")
    assert f"disconnecting {SECOND}: another phone is connected" in log
    assert "Traceback" not in log


def test_a_phone_gets_in_after_bluetoothd_restarts(guest):
    def starts():
        return guest.sh("journalctl -u btd").count("advertising on")

    before = starts()
    guest.sh("systemctl restart bluetooth")
    wait_for(lambda: starts() > before, "btd to advertise")
    with logged_in(guest) as phone:
        assert "name" in call(phone, "system.info")
    assert guest.sh("systemctl show --value -p NRestarts btd configd").split() == ["0", "0"]
