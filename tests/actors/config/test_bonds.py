import pytest

from tests.support.bluez_bonds import CLASSIC_GAMEPAD, GAMEPAD, PHONE, FakeDevice
from tests.support.socket_client import CallError
from tests.support.waiting import wait_for

PAD, OTHER, MOBILE = "02:00:00:00:00:0A", "02:00:00:00:00:0B", "02:00:00:00:00:0C"
BONDED = {"mac": PAD, "name": "Xbox", "paired": True, "trusted": True, "connected": True}


def test_the_one_gamepad_in_pairing_mode_is_bonded_trusted_and_connected(board):
    board.bluez.adapter = {"Powered": False, "Pairable": False}
    board.bluez.gadgets = [
        FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True),
        FakeDevice(MOBILE, "a neighbour's phone", PHONE, pairing=True),
    ]
    board.systemd.units["padd.service"] = ("active", "running")
    assert board.call("pad.pair") == {"outcome": "paired", "pad": BONDED}
    assert board.call("pad.status") == {"pads": [BONDED], "driver": "active"}
    assert board.bluez.stranger_admitted is False
    assert (board.bluez.searchers, board.bluez.adapter["Pairable"]) == (set(), False)


def test_two_gamepads_need_an_address(board):
    board.bluez.gadgets = [
        FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True),
        FakeDevice(OTHER, "DualShock", CLASSIC_GAMEPAD, pairing=True),
    ]
    outcome = board.call("pad.pair", timeout_seconds=0)
    assert outcome["reason"] == "ambiguous"
    assert f"{PAD} (Xbox), {OTHER} (DualShock)" in outcome["detail"]
    for _ in range(2):
        assert board.call("pad.pair", mac=PAD.lower())["pad"] == BONDED


def test_a_gamepad_that_does_not_say_so_is_paired_by_its_address(board):
    board.bluez.gadgets = [FakeDevice(PAD, "Xbox", pairing=True)]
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
def test_a_failed_pairing_names_its_cause_and_trusts_nothing(board, error, reason):
    gadget = FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True, refuses_with=error)
    board.bluez.gadgets = [gadget]
    assert board.call("pad.pair", mac=PAD)["reason"] == reason
    assert not gadget.trusted


def test_a_bonded_gamepad_that_will_not_connect_is_not_reported_as_paired(board):
    board.bluez.gadgets = [FakeDevice(PAD, "Xbox", GAMEPAD, paired=True, asleep=True)]
    assert "forget it" in board.call("pad.pair", mac=PAD)["detail"]
    assert "forget it" in board.call("pad.pair", timeout_seconds=0)["detail"]


def test_phones_and_gamepads_are_dropped_only_by_their_own_methods(board):
    pad = FakeDevice(PAD, "Xbox", GAMEPAD, paired=True, trusted=True)
    phone = FakeDevice(MOBILE, "Pixel", paired=True, connected=True)
    board.bluez.gadgets = [pad, phone]
    listed = {"mac": MOBILE, "name": "Pixel", "connected": True}
    assert board.call("system.phones") == {"phones": [listed]}
    assert board.call("pad.forget", mac=MOBILE) == {"removed": False}
    assert board.call("system.revokePhone", mac=PAD) == {"removed": False}
    assert board.call("pad.pair", mac=MOBILE)["reason"] == "rejected"
    assert (pad.paired, phone.paired, phone.trusted) == (True, True, False)
    assert board.call("pad.forget", mac=PAD) == {"removed": True}
    assert board.call("system.revokePhone", mac=MOBILE) == {"removed": True}
    assert (pad.paired, phone.paired, phone.connected) == (False, False, False)


def test_a_search_delays_no_other_call(board):
    with board.calling("pad.pair", mac=PAD, timeout_seconds=100) as outcome:
        wait_for(lambda: board.bluez.searchers)
        assert board.call("pad.status")["pads"] == []
        assert board.call("net.status")["state"] == "disconnected"
        with pytest.raises(CallError, match="pairing a gamepad"):
            board.call("pad.pair")
        board.bluez.gadgets = [FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True)]
        assert outcome()["pad"] == BONDED


def test_pairing_fails_while_bluetoothd_is_away_and_works_once_it_is_back(board):
    gadget = FakeDevice(PAD, "Xbox", GAMEPAD, pairing=True, asleep=True)
    board.bluez.gadgets = [gadget]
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
    board.bluez.has_adapter, gadget.asleep = True, False
    assert board.call("pad.pair", mac=PAD)["pad"] == BONDED
