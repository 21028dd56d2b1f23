import pytest

from tests.support.bluez_bonds import CLASSIC_GAMEPAD, GAMEPAD, PHONE, FakeDevice
from tests.support.socket_client import CallError
from tests.support.waiting import wait_for

PAD = "02:00:00:00:00:0A"
OTHER = "02:00:00:00:00:0B"
MOBILE = "02:00:00:00:00:0C"
TRUE = ("b", True)
BONDED = {"mac": PAD, "name": "Xbox", "paired": True, "trusted": True, "connected": True}


def test_the_one_gamepad_in_pairing_mode_is_bonded_trusted_and_connected(board, systemd):
    board.bluez.adapter = {"Powered": False, "Pairable": False}
    board.bluez.devices = [
        FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True),
        FakeDevice(MOBILE, "a neighbour's phone", PHONE, pairing=True),
    ]
    systemd.add_units(padd="active")
    assert board.call("pad.pair") == {"outcome": "paired", "pad": BONDED}
    assert board.call("pad.status") == {"pads": [BONDED], "driver": "active"}
    assert board.bluez.other_device_approved is False
    assert (board.bluez.discovery_clients, board.bluez.adapter["Pairable"]) == (set(), False)


def test_dbusmock_s_bluez_pairs_lists_and_forgets_a_gamepad(board, mock_bluez):
    mock_bluez.add_device(PAD, "Xbox", **GAMEPAD)
    mock_bluez.add_device(MOBILE, "a neighbour's phone", **PHONE)
    assert board.call("pad.pair", timeout_seconds=0) == {"outcome": "paired", "pad": BONDED}
    assert board.call("pad.status")["pads"] == [BONDED]
    assert not mock_bluez.discovering
    assert board.call("pad.forget", mac=PAD) == {"removed": True}
    assert list(mock_bluez.devices) == [MOBILE]


def test_two_gamepads_need_an_address(board, mock_bluez):
    mock_bluez.add_device(PAD, "Xbox", **GAMEPAD)
    mock_bluez.add_device(OTHER, "DualShock", **CLASSIC_GAMEPAD)
    outcome = board.call("pad.pair", timeout_seconds=0)
    assert outcome["reason"] == "ambiguous"
    assert f"{PAD} (Xbox), {OTHER} (DualShock)" in outcome["detail"]
    for _ in range(2):
        assert board.call("pad.pair", mac=PAD.lower())["pad"] == BONDED


def test_a_gamepad_that_does_not_advertise_its_type_is_paired_by_its_address(board, mock_bluez):
    mock_bluez.add_device(PAD, "Xbox")
    assert board.call("pad.pair", timeout_seconds=0)["reason"] == "not_found"
    board.call("pad.pair", mac=PAD)
    assert board.call("pad.status")["pads"] == [BONDED]
    assert board.call("system.phones") == {"phones": []}


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("AuthenticationRejected", "rejected"),
        ("AuthenticationTimeout", "timeout"),
        ("Failed", "other"),
    ],
)
def test_a_failed_pairing_names_its_cause_and_trusts_nothing(board, mock_bluez, error, reason):
    gamepad = mock_bluez.add_device(PAD, "Xbox", **GAMEPAD)
    mock_bluez.refuse(gamepad, "org.bluez.Device1.Pair", "", f"org.bluez.Error.{error}")
    assert board.call("pad.pair", mac=PAD)["reason"] == reason
    assert not mock_bluez.devices[PAD]["Trusted"]


def test_a_bonded_gamepad_that_will_not_connect_is_not_reported_as_paired(board, mock_bluez):
    gamepad = mock_bluez.add_device(PAD, "Xbox", **GAMEPAD, Paired=TRUE)
    mock_bluez.refuse(gamepad, "org.bluez.Device1.Connect", "", "org.bluez.Error.Failed")
    assert "forget it" in board.call("pad.pair", mac=PAD)["detail"]
    assert "forget it" in board.call("pad.pair", timeout_seconds=0)["detail"]


def test_phones_and_gamepads_are_removed_only_by_their_own_methods(board, mock_bluez):
    mock_bluez.add_device(PAD, "Xbox", **GAMEPAD, Paired=TRUE, Trusted=TRUE)
    mock_bluez.add_device(MOBILE, "Pixel", Paired=TRUE, Connected=TRUE)
    listed = {"mac": MOBILE, "name": "Pixel", "connected": True}
    assert board.call("system.phones") == {"phones": [listed]}
    assert board.call("pad.forget", mac=MOBILE) == {"removed": False}
    assert board.call("system.revokePhone", mac=PAD) == {"removed": False}
    assert board.call("pad.pair", mac=MOBILE)["reason"] == "rejected"
    devices = mock_bluez.devices
    assert devices[PAD]["Paired"]
    assert (devices[MOBILE]["Paired"], devices[MOBILE]["Trusted"]) == (True, False)
    assert board.call("pad.forget", mac=PAD) == {"removed": True}
    assert board.call("system.revokePhone", mac=MOBILE) == {"removed": True}
    assert mock_bluez.devices == {}


def test_a_search_delays_no_other_call(board, mock_bluez):
    with board.calling("pad.pair", mac=PAD, timeout_seconds=100) as outcome:
        wait_for(lambda: mock_bluez.discovering)
        assert board.call("pad.status")["pads"] == []
        assert board.call("net.status")["state"] == "disconnected"
        with pytest.raises(CallError, match="pairing a gamepad"):
            board.call("pad.pair")
        mock_bluez.add_device(PAD, "Xbox", **GAMEPAD)
        assert outcome()["pad"] == BONDED


def test_pairing_fails_while_bluetoothd_is_stopped_and_works_after_its_restart(board, systemd):
    gamepad = FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True, asleep=True)
    board.bluez.devices = [gamepad]
    with board.calling("pad.pair", mac=PAD) as outcome:
        wait_for(lambda: "Pair" in board.bluez.calls)
        board.bluez.stop()
        assert outcome()["detail"] == "bluetoothd is not running"
    assert board.call("pad.pair")["reason"] == "no_adapter"
    status = {"pads": [], "driver": "absent", "unavailable": "bluetoothd is not running"}
    assert board.call("pad.status") == status
    board.bluez.has_adapter = False
    board.bluez.start()
    assert board.call("pad.pair")["detail"] == "there is no Bluetooth adapter"
    board.bluez.has_adapter = True
    gamepad.asleep = False
    assert board.call("pad.pair", mac=PAD)["pad"] == BONDED
