import os
import signal

import pytest
from dbus_fast import Variant

from tests.support.configd import HOME_KEY, WORK_KEY
from tests.support.network_manager import ENTERPRISE, WPA2, WPA3, Router
from tests.support.socket_client import CallError, ask
from tests.support.waiting import wait_for

AT_HOME = [(b"home", HOME_KEY)]


def join_home(board):
    result = board.call("net.connect", ssid="home", psk=HOME_KEY)
    assert result["outcome"] == "connected", result


def test_a_join_is_saved_and_shown_in_the_status(board):
    assert board.call("net.status")["state"] == "disconnected"
    outcome = board.call("net.connect", ssid="home", psk=HOME_KEY)
    assert outcome == {"outcome": "connected", "ssid": "home", "ip4": "192.0.2.10"}
    assert board.call("net.status") == {
        "state": "connected",
        "ssid": "home",
        "signal": 80,
        "ip4": "192.0.2.10",
        "ip6": "2001:db8::10",
        "mac": "02:00:00:00:00:01",
        "iface": "wlan0",
    }
    assert [profile.volatile for profile in board.nm.profiles.values()] == [False]


def test_dbusmock_s_network_manager_joins_saves_and_forgets_a_network(board, mock_nm):
    mock_nm.add_access_point(b"home", 80)
    assert board.call("net.status")["state"] == "disconnected"
    join_home(board)
    status = board.call("net.status")
    assert (status["state"], status["ssid"], status["signal"]) == ("connected", "home", 80)
    assert (status["iface"], status["mac"]) == ("wlan0", "11:22:33:44:55:66")
    (profile,) = mock_nm.profiles
    assert ("Save",) in mock_nm.calls(profile)
    assert board.call("net.connect", ssid="home")["outcome"] == "connected"
    assert len(mock_nm.activations) == 1
    assert board.call("net.forget", ssid="home") == {"removed": True}
    assert (mock_nm.profiles, board.call("net.status")["state"]) == ([], "disconnected")


def test_a_scan_lists_each_named_network_once_strongest_first(board, mock_nm):
    mock_nm.add_access_point(b"home", 80)
    join_home(board)
    mock_nm.add_access_point(b"work", 40, WPA2)
    mock_nm.add_access_point(b"work", 90, WPA2)
    mock_nm.add_access_point(b"mixed", 35, WPA2 | WPA3)
    mock_nm.add_access_point(b"new", 30, WPA3)
    mock_nm.add_access_point(b"campus", 20, ENTERPRISE)
    mock_nm.add_access_point(b"old", 15, security=0, privacy=True)
    mock_nm.add_access_point(b"cafe", 10, security=0)
    mock_nm.add_access_point(b"", 99)
    mock_nm.add_access_point(b"\0\0\0", 99)
    assert [tuple(network.values()) for network in board.call("net.scan")["networks"]] == [
        ("work", 90, "wpa_psk", False),
        ("home", 80, "wpa_psk", True),
        ("mixed", 35, "wpa_psk", False),
        ("new", 30, "wpa3_sae", False),
        ("campus", 20, "enterprise", False),
        ("old", 15, "wep", False),
        ("cafe", 10, "open", False),
    ]


@pytest.mark.parametrize("ssid", ["work", "home"])
def test_a_wrong_password_leaves_the_robot_as_it_was(board, ssid):
    join_home(board)
    outcome = board.call("net.connect", ssid=ssid, psk="not-the-key")
    assert (outcome["outcome"], outcome["reason"]) == ("failed", "bad_key")
    assert board.nm.keys() == AT_HOME
    wait_for(lambda: board.nm.joined == b"home")


def test_a_new_password_replaces_the_old_and_keeps_a_fixed_address(board):
    join_home(board)
    (profile,) = board.nm.profiles.values()
    profile.sections["ipv4"] = {"method": Variant("s", "manual")}
    board.nm.routers[0].psk = "changed-key"
    assert board.call("net.connect", ssid="home", psk="changed-key")["outcome"] == "connected"
    assert board.nm.keys() == [(b"home", "changed-key")]
    assert [p.plain["ipv4"] for p in board.nm.profiles.values()] == [{"method": "manual"}]


def test_a_saved_network_needs_no_password_until_it_is_forgotten(board):
    join_home(board)
    board.call("net.connect", ssid="work", psk=WORK_KEY)
    for _ in range(2):
        assert board.call("net.connect", ssid="home")["outcome"] == "connected"
    assert (board.nm.joined, board.nm.calls.count("ActivateConnection")) == (b"home", 1)
    assert board.call("net.forget", ssid="home") == {"removed": True}
    assert board.call("net.forget", ssid="home") == {"removed": False}
    assert board.nm.keys() == [(b"work", WORK_KEY)]
    assert board.call("net.connect", ssid="home")["reason"] == "bad_key"


IMPOSSIBLE_JOINS = [
    ("Home", HOME_KEY, "not_found"),
    ("work", None, "bad_key"),
    ("work", "short", "bad_key"),
    ("work", "z" * 64, "bad_key"),
    ("work", "has a \0 inside", "bad_key"),
    ("cafe", "an open network has none", "bad_key"),
    ("campus", "password", "unsupported"),
]


def test_a_join_that_cannot_work_never_drops_the_link(board, mock_nm):
    mock_nm.add_access_point(b"home")
    mock_nm.add_access_point(b"work")
    mock_nm.add_access_point(b"cafe", security=0)
    mock_nm.add_access_point(b"campus", security=ENTERPRISE)
    join_home(board)
    activations = mock_nm.activations
    for ssid, psk, reason in IMPOSSIBLE_JOINS:
        assert board.call("net.connect", ssid=ssid, psk=psk)["reason"] == reason, (ssid, psk)
        assert mock_nm.activations == activations, (ssid, psk)


@pytest.mark.parametrize(
    ("router", "spelt"),
    [
        (Router(b"caf\xe9", "password"), "caf\\xe9"),
        (Router(b"\xff" * 32, "password"), "\\xff" * 32),
        (Router("鴨の家 🦆".encode(), "pässwörd"), "鴨の家 🦆"),
        (Router(b" a\0b\n", "password"), " a\0b\n"),
        (Router(b"wpa3", "short", rsn=WPA3), "wpa3"),
        (Router(b"open", rsn=0, privacy=False), "open"),
        (Router(b"hex", "0aF1" * 16), "hex"),
    ],
    ids=lambda value: ascii(value)[:12] if isinstance(value, str) else "",
)
def test_whatever_a_scan_lists_can_be_joined_and_forgotten(board, router, spelt):
    board.nm.routers = [router]
    assert [network["ssid"] for network in board.call("net.scan")["networks"]] == [spelt]
    assert board.call("net.connect", ssid=spelt, psk=router.psk or "")["outcome"] == "connected"
    assert (board.nm.joined, board.call("net.status")["ssid"]) == (router.ssid, spelt)
    assert board.call("net.forget", ssid=spelt) == {"removed": True}


def test_a_hidden_network_is_saved_as_hidden_even_at_the_second_try(board):
    board.nm.routers.append(Router(b"attic", HOME_KEY, hidden=True))
    assert board.call("net.connect", ssid="attic", psk="not-the-key")["reason"] == "bad_key"
    assert board.call("net.connect", ssid="attic", psk=HOME_KEY)["outcome"] == "connected"
    assert [p.plain["802-11-wireless"]["hidden"] for p in board.nm.profiles.values()] == [True]


@pytest.mark.parametrize(("cause", "reason"), [(5, "timeout"), (53, "not_found"), (1, "other")])
def test_other_failures_are_not_reported_as_a_wrong_password(board, cause, reason):
    board.nm.routers[0].fails_with = cause
    assert board.call("net.connect", ssid="home", psk=HOME_KEY)["reason"] == reason
    assert board.nm.keys() == []


def test_a_slow_join_delays_no_other_call_and_continues_if_its_caller_disconnects(board):
    board.nm.stalled = True
    with board.calling("net.connect", ssid="home", psk=HOME_KEY):
        wait_for(lambda: board.call("net.status")["state"] == "connecting")
        assert board.call("system.setName", name="busy") == {"name": "busy"}
        assert len(board.call("net.scan")["networks"]) == 2
        for method in ("net.connect", "net.forget"):
            with pytest.raises(CallError, match="joining a network") as refusal:
                board.call(method, ssid="work")
            assert refusal.value.code == 1
    board.nm.stalled = False
    wait_for(lambda: [p.volatile for p in list(board.nm.profiles.values())] == [False])
    wait_for(lambda: ask(board.socket, "net.forget", ssid="home"))


def test_wifi_is_unavailable_while_network_manager_is_stopped_and_works_after_its_restart(board):
    board.nm.stalled = True
    with board.calling("net.connect", ssid="home", psk=HOME_KEY) as outcome:
        wait_for(lambda: board.nm.state == 50)
        board.nm.stop()
        assert outcome()["reason"] == "other"
    status = board.call("net.status")
    assert (status["state"], status["reason"]) == ("unavailable", "NetworkManager is not running")
    with pytest.raises(CallError, match="NetworkManager is not running"):
        board.call("net.scan")
    board.nm.stalled = False
    board.nm.start()
    join_home(board)
    assert board.nm.keys() == AT_HOME


def test_an_unmanaged_wifi_device_is_reported(board, mock_nm):
    mock_nm.update(mock_nm.wifi, "org.freedesktop.NetworkManager.Device", State=("u", 10))
    assert "does not manage wlan0" in board.call("net.status")["reason"]
    with pytest.raises(CallError, match="does not manage wlan0"):
        board.call("net.scan")


@pytest.mark.slow
def test_configd_survives_a_restart_of_the_system_bus(own_board):
    board = own_board
    board.nm.stalled = True
    with board.calling("net.connect", ssid="home", psk=HOME_KEY) as outcome:
        wait_for(lambda: board.nm.state == 50)
        board.bus.stop()
        assert outcome()["reason"] == "other"
    assert "system bus is down" in board.call("net.status")["reason"]
    assert {unit["state"] for unit in board.call("system.services")} == {"unknown"}
    assert board.call("pad.pair")["reason"] == "no_adapter"
    board.nm.stop()
    board.bus.start()
    board.nm.stalled = False
    board.nm.start()
    join_home(board)
    assert board.daemon.log.count("config is ready") == 1
    assert "Traceback" not in board.daemon.log


@pytest.mark.slow
def test_a_worker_killed_mid_join_leaves_no_wrong_password_behind(own_board):
    board = own_board
    join_home(board)
    board.nm.stalled = True
    with board.calling("net.connect", ssid="home", psk="not-the-key"):
        wait_for(lambda: board.nm.state == 50)
        os.kill(board.daemon.pid("config"), signal.SIGKILL)
    board.nm.stalled = False
    wait_for(lambda: board.nm.keys() == AT_HOME)
    assert wait_for(lambda: ask(board.socket, "net.connect", ssid="home"))["ssid"] == "home"


def test_a_scan_past_the_limit_leaves_out_the_weakest(board, mock_nm):
    for strength in range(101):
        mock_nm.add_access_point(b"net%d" % strength, strength)
    assert [each["signal"] for each in board.call("net.scan")["networks"]] == [*range(100, 0, -1)]
