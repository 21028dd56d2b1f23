"""The fake NetworkManager never rejoins by itself, like the real one after a failed handshake."""

import pytest
from dbus_fast import Variant

from tests.support.configd import HOME_KEY, WORK_KEY, Board
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def _reconnecting_board():
    with Board(reconnect_s=0.02) as board:
        yield board


@pytest.fixture
def board(_reconnecting_board):
    with _reconnecting_board.fresh_state():
        joined = _reconnecting_board.call("net.connect", ssid="home", psk=HOME_KEY)
        assert joined["outcome"] == "connected"
        yield _reconnecting_board


def wait_for_more_calls(board, member, count):
    wanted = board.nm.calls.count(member) + count
    wait_for(lambda: board.nm.calls.count(member) >= wanted, member)


def test_the_robot_keeps_trying_after_failed_handshakes_and_logs_them_once(board):
    before = len(board.daemon.log)
    board.nm.routers[0].fails_with = 7
    board.nm.drop_link()
    wait_for_more_calls(board, "ActivateConnection", 3)
    board.nm.routers[0].fails_with = None
    wait_for(lambda: board.nm.joined == b"home")
    assert board.daemon.log[before:].count("'home': the network refused the password") == 1


def test_a_network_that_keeps_failing_does_not_hide_another_saved_one(board):
    board.call("net.connect", ssid="work", psk=WORK_KEY)
    for failing, working in (board.nm.routers[::-1], board.nm.routers):
        failing.fails_with = 7
        working.fails_with = None
        board.nm.drop_link()
        wait_for(lambda ssid=working.ssid: board.nm.joined == ssid)


def test_the_owner_can_join_another_network_during_a_retry(board):
    board.nm.routers[0].has_dhcp = False
    board.nm.drop_link()
    wait_for(lambda: board.nm.state == 70)
    assert board.call("net.connect", ssid="work", psk=WORK_KEY)["outcome"] == "connected"
    assert board.nm.joined == b"work"


def test_a_restart_of_network_manager_does_not_end_the_retries(board):
    board.nm.stop()
    wait_for(lambda: "cannot check the wifi link" in board.daemon.log)
    board.nm.start()
    wait_for(lambda: board.nm.joined == b"home")


@pytest.mark.parametrize("reason", ["out of range", "device disconnected", "profile is manual"])
def test_what_cannot_or_should_not_be_joined_is_left_alone(board, reason):
    if reason == "out of range":
        del board.nm.routers[0]
    elif reason == "device disconnected":
        board.nm.autoconnect = False
    else:
        (profile,) = board.nm.profiles.values()
        profile.sections["connection"]["autoconnect"] = Variant("b", False)
    board.nm.drop_link()
    wait_for_more_calls(board, "ListConnections", 2)
    assert "ActivateConnection" not in board.nm.calls
