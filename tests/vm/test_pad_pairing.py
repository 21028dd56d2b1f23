"""configd pairs a Bluetooth LE device as a gamepad through real BlueZ, with btd running."""

import json

import pytest

from tests.vm.guest import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]

PAD = "00:AA:01:03:00:03"
DISCOVERABLE_GAMEPAD = "0201060319c403"
PYTHON = "/opt/robot/daemon/current/bin/robot-python"
DEVICE = f"org.bluez /org/bluez/hci2/dev_{PAD.replace(':', '_')} org.bluez.Device1"


def btmgmt(guest, index, words):
    """The sleep keeps btmgmt's stdin open, or it quits."""
    guest.sh(f"sleep 2 | btmgmt --index {index} {words}")


def is_true(guest, name):
    return "true" in guest.sh(f"busctl get-property {DEVICE} {name}")


def advertises(guest):
    manager = "org.bluez /org/bluez/hci2 org.bluez.LEAdvertisingManager1"
    return guest.sh(f"busctl get-property {manager} ActiveInstances").strip() == "y 1"


@pytest.fixture
def gamepad(guest):
    """The fourth controller, which the robot's own bluetoothd runs too."""
    wait_for(lambda: advertises(guest), "btd to advertise")
    btmgmt(guest, 3, f"add-adv -c -d {DISCOVERABLE_GAMEPAD} 1")
    guest.sh(f"systemd-run --quiet --unit pad-agent {PYTHON} /rig/pad_agent.py")
    wait_for(lambda: "is ready" in guest.sh("journalctl -u pad-agent"), "the gamepad's agent")
    yield
    btmgmt(guest, 2, f"del-device -t 1 {PAD}")
    guest.sh(f"systemctl stop pad-agent; robotctl pad forget {PAD}")


def test_bluez_reads_a_gamepad_s_services_after_pairing_and_after_it_wakes(guest, gamepad):
    """BlueZ makes an input device only from services that it has read."""
    outcome = json.loads(guest.sh("robotctl pad pair --json || true"))
    assert outcome.get("pad", {}).get("connected"), outcome
    assert is_true(guest, "ServicesResolved")
    assert "configd is pairing a gamepad" in guest.sh("journalctl -u btd")
    assert "still advertises" not in guest.sh("journalctl -u configd")
    wait_for(lambda: advertises(guest), "btd to advertise again")

    guest.sh(f"busctl call {DEVICE} Disconnect")
    wait_for(lambda: not is_true(guest, "ServicesResolved"), "the link to drop")
    btmgmt(guest, 2, f"add-device -a 2 -t 1 {PAD}")  # As BlueZ does for an input device.
    wait_for(lambda: is_true(guest, "ServicesResolved"), "the services to be read again")
    assert "connecting again" in guest.sh("journalctl -u configd")
