"""`update status` and `doctor` tell the truth about a real updaterd's checks and state files."""

import shutil
import time

import pytest

from protocols.errors import RpcError
from robotctl.address import LocalAddress
from robotctl.diagnosis import doctor, snapshot
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.releases import Board

YEAR_S = 365 * 86400


@pytest.fixture
def board(root):
    board = Board(root, 'first_check = "1h"')
    board.now = time.time()
    board.install("1.0.0")
    with Daemon("updaterd", root):
        robotctl(root, "update", "pin", "daemon")  # It waits for the start-up's recovery.
        yield board


def reports(board):
    findings = doctor.examine(snapshot.take(LocalAddress(board.layout), 30), board.layout)
    return robotctl(board.root, "update", "status").stdout, "\n".join(doctor.report(findings))


def test_a_check_made_while_the_clock_was_in_the_future_is_not_shown_as_recent(board):
    board.now += 10 * YEAR_S
    board.engine().check()
    status, diagnosis = reports(board)
    assert "last good check  at an unknown time" in status
    assert all("in the future: the clock was or is wrong" in each for each in (status, diagnosis))
    assert "FAIL       the clock" not in diagnosis
    robotctl(board.root, "update", "check")
    assert not any("future" in each for each in reports(board))


def test_checks_that_keep_failing_are_shown_beside_a_failed_update_and_a_damaged_file(board):
    board.now -= 10 * 86400
    board.install("1.1.0", {"behaviour": "silent"})
    shutil.rmtree(board.publisher.folder)
    board.now = time.time()
    for _ in range(3):
        with pytest.raises(RpcError):
            board.engine().check()
    (board.component.state.folder / "pins.json").write_text("{")
    for report in reports(board):
        for words in ("3 times in a row", "no check has succeeded since", "pins.json"):
            assert words in report
        assert "robotd does not answer" in report
