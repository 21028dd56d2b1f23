"""A damaged state file keeps no bad release live, blocks no update, and is reported."""

import pytest

from protocols.errors import RpcError
from tests.support.releases import NoFlushDisk

FILES = ["pending.json", "pins.json", "checks.json", "update-log.jsonl", "rescued"]


def make_folder(path):
    path.unlink(missing_ok=True)
    path.mkdir()


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "garbage": lambda path: path.write_bytes(b"\0\xff{"),
    "a folder": make_folder,
}


class PowerCut(BaseException):
    pass


def reported(board):
    return [file.path.rpartition("/")[2] for file in board.status().damaged_files or ()]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", FILES)
def test_damage_during_a_trial_is_reported_until_the_owner_deletes_the_file(board, name, damage):
    class PowerCutAfterTheRestart(NoFlushDisk):
        def step(self, action, path):
            if board.calls:
                raise PowerCut

    board.publish("1.1.0", {"behaviour": "silent"})
    with pytest.raises(PowerCut):
        board.apply(disk=PowerCutAfterTheRestart())
    folder = board.component.state.folder
    DAMAGE[damage](folder / name)
    assert reported(board) == [name]
    board.engine().recover(starting=True)
    assert (board.live, board.log()[0]) == ("1.0.0", ("1.0.0", "1.1.0", "rolled_back"))
    assert board.install("1.2.0").to == "1.2.0"
    assert reported(board) == [f"{name}.damaged"]
    NoFlushDisk().remove(folder / f"{name}.damaged")
    assert reported(board) == []


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_pin_outlives_damage_to_its_file(board, damage):
    board.engine().pin("1.0.0")
    for _ in range(2):
        DAMAGE[damage](board.component.state.folder / "pins.json")
        assert board.status().pinned == "1.0.0"
        with pytest.raises(RpcError, match=r"pinned to 1\.0\.0"):
            board.install("1.1.0")
    board.engine().pin(None)
    assert board.apply().to == "1.1.0"


def test_a_pin_that_an_earlier_release_wrote_gets_its_spare_at_the_next_start(board):
    pins = board.component.state.folder / "pins.json"
    pins.write_text('{"format_version": 1, "pins": {"daemon": "1.0.0"}}')
    board.engine().recover(starting=True)
    pins.write_text("")
    assert board.status().pinned == "1.0.0"


@pytest.mark.parametrize("name", ["update.lock", "pins.spare.json"])
def test_a_folder_in_the_place_of_the_lock_or_the_spare_blocks_nothing(board, name):
    make_folder(board.component.state.folder / name)
    board.engine().pin("1.1.0")
    assert board.install("1.1.0").to == "1.1.0"


def test_the_readable_entries_of_a_damaged_history_are_kept(board):
    board.install("1.1.0")
    before = board.log()
    path = board.component.state.folder / "update-log.jsonl"
    damaged = b"\0\0\0\n" + path.read_bytes()
    path.write_bytes(damaged)
    board.engine().recover(starting=True)
    assert (board.log(), reported(board)) == (before, ["update-log.jsonl.damaged"])
    assert path.with_name("update-log.jsonl.damaged").read_bytes() == damaged


def test_a_lost_history_does_not_let_the_schedule_undo_a_rollback(board):
    board.configure('auto_apply = "all"')
    board.install("1.1.0")
    board.engine().switch("rollback")
    (board.component.state.folder / "update-log.jsonl").write_text("")
    assert (board.engine().on_schedule(), board.live) == (None, "1.0.0")
