"""Rollbacks and checks on a filesystem that is really full, or really read-only."""

import shutil

import pytest

from protocols.errors import RpcError
from tests.support.releases import Board, NoFlushDisk, script
from tests.support.small_disk import SmallDisk
from updater import disk_space

# Like the first release's hook, it needs space even when it changes nothing.
HOOK = {
    "hooks/postinstall": script(
        'set -e; cat version.toml > "$ROBOT_ROOT/var/new"; cd "$ROBOT_ROOT/var"; mv new unit'
    )
}
TARGETS = {"rollback": "1.1.0", "golden": "1.0.0"}


@pytest.fixture
def card(root):
    with SmallDisk(root / "card", "48m") as card:
        card.hold(root / "opt", root / "var")
        yield card


@pytest.fixture
def board(root, card):
    board = Board(root, 'auto_apply = "all"')
    for version in ("1.0.0", "1.1.0", "1.2.0"):
        board.install(version, HOOK)
    return board


def fill_both(card):
    card.fill()
    card.fill_inodes()


def assert_stays(board, card, version):
    board.engine().recover(starting=True)
    card.repair()
    assert board.engine().on_schedule() is None
    board.engine().recover(starting=True)
    assert (board.live, board.log()[0]) == (version, ("1.2.0", version, "success"))
    assert not board.component.history.known_bad("daemon")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fill", [SmallDisk.fill, SmallDisk.fill_inodes, fill_both])
def test_a_rollback_works_on_a_full_disk(board, card, target, fill):
    fill(card)
    outcome = board.engine().switch(target)
    assert (outcome.to, outcome.warnings) == (TARGETS[target], None)
    assert TARGETS[target] in (board.root / "var/unit").read_text()
    assert_stays(board, card, TARGETS[target])


@pytest.mark.parametrize("target", TARGETS)
def test_a_rollback_works_on_a_disk_that_filled_before_there_was_a_reserve(board, card, target):
    disk_space.release_reserve(board.component)
    fill_both(card)
    assert board.engine().switch(target).to == TARGETS[target]
    assert_stays(board, card, TARGETS[target])


def test_a_rollback_works_while_another_program_takes_every_block_that_is_freed(board, card):
    class Refilling(NoFlushDisk):
        def step(self, action, path):
            card.fill()

    outcome = board.engine(Refilling()).switch("rollback")
    assert (outcome.to, "the disk is full" in outcome.warnings[0]) == ("1.1.0", True)
    assert_stays(board, card, "1.1.0")


def test_a_second_rollback_finds_the_reserve_again(board, card):
    for target in TARGETS:
        fill_both(card)
        assert board.engine().switch(target).warnings is None


def test_a_disk_that_fills_during_an_update_does_not_mark_the_release_bad(board, card):
    class FullAfterTheSwap(NoFlushDisk):
        filled = False

        def step(self, action, path):
            if board.live == "1.3.0" and not self.filled:
                self.filled = True
                card.fill()

    board.publish("1.3.0", HOOK)
    assert "the disk is full" in board.apply(disk=FullAfterTheSwap()).reason
    card.repair()
    board.engine().recover(starting=True)
    assert board.engine().on_schedule().to == "1.3.0"


@pytest.mark.parametrize("target", TARGETS)
def test_on_a_read_only_disk_a_rollback_says_why_it_cannot(board, card, target):
    card.make_read_only()
    with pytest.raises(RpcError, match=r"the disk is read-only.*dmesg"):
        board.engine().switch(target)
    assert board.live == "1.2.0"


@pytest.mark.parametrize("spoil", [fill_both, SmallDisk.make_read_only])
def test_a_check_that_the_disk_cannot_record_is_still_shown(board, card, spoil):
    spoil(card)
    hidden = shutil.move(board.publisher.folder, board.root / "hidden")
    for failures in (1, 2):
        with pytest.raises(RpcError, match="holds no"):
            board.engine().check()
        attempt = board.status().last_check_attempt
        assert ("holds no" in attempt.error, attempt.failures) == (True, failures)
    shutil.move(hidden, board.publisher.folder)
    board.now += 60
    board.engine().check()
    assert (board.status().last_checked, board.status().last_check_attempt.error) == (
        board.now,
        None,
    )
