"""A crash, and a full disk, at every filesystem step of each kind of run."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from protocols.errors import RpcError
from tests.support.releases import QuickDisk, contents, files_of
from updater.disk import Disk

TAKES_SPACE = ("make_folder", "open", "write", "symlink", "hard_link")


class PowerCut(BaseException):
    pass


class FailingDisk(QuickDisk):
    """From step `at` on, it is either off or full. The write that is cut leaves half its bytes."""

    def __init__(self, at=None, full=False):
        self.at, self.full, self.steps = at, full, []

    def step(self, action, path):
        self.steps.append((action, Path(path)))
        if self.at is None or len(self.steps) <= self.at:
            return
        if not self.full:
            raise PowerCut
        if action in TAKES_SPACE:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    def _write(self, path, chunks, flag, mode):
        halves = (half for c in chunks for half in (c[: len(c) // 2], c[len(c) // 2 :]))
        super()._write(path, halves, flag, mode)


def prepare(board, run):
    """Leaves 1.0.0 (golden), 1.1.0 and 1.2.0 (live) installed, and returns the run to make."""
    board.install("1.1.0")
    board.install("1.2.0")
    if run == "rollback":
        return lambda disk: board.engine(disk).rollback()
    files = {"mood": "silent"} if run == "bad apply" else {}
    board.publish("1.3.0", files, reuse=run == "apply with reuse")
    return lambda disk: board.apply(disk=disk)


def assert_whole(board):
    store = board.ledger.store
    assert all(store.target(link) for link in ("current", "last-good", "golden"))
    for version in store.installed():
        found = contents(store.path(version))
        assert {name: found[name].decode() for name in files_of(version)} == files_of(version)
        assert store.manifest(version).version == version
    assert [to for _, to, _ in board.log()][-3:] == ["1.2.0", "1.1.0", "1.0.0"]


RUNS = {"apply": "1.3.0", "apply with reuse": "1.3.0", "bad apply": "1.2.0", "rollback": "1.1.0"}


@pytest.mark.parametrize("full", [False, True], ids=["crash", "full disk"])
@pytest.mark.parametrize(("run", "goal"), RUNS.items())
def test_a_fault_at_any_step_leaves_a_whole_release_and_a_readable_history(board, run, goal, full):
    work, saved = prepare(board, run), board.root / "saved"
    for name in ("opt", "var"):
        shutil.copytree(board.root / name, saved / name, symlinks=True)
    ends = set()
    for at in itertools.count():
        for name in ("opt", "var"):
            shutil.rmtree(board.root / name)
            shutil.copytree(saved / name, board.root / name, symlinks=True)
        board.mood, disk = "", FailingDisk(at, full)
        try:
            work(disk)
        except (PowerCut, RpcError):
            assert len(disk.steps) > at
        if len(disk.steps) <= at:
            break
        assert_whole(board)
        if full:  # With no space and no restart, a bad release is gone all the same.
            assert (board.live in ("1.2.0", goal), board.mood) == (True, "")

        board.restart("robotd.service")
        board.engine().recover(starting=True)
        assert_whole(board)
        assert (board.live in ("1.2.0", goal), board.mood) == (True, ""), disk.steps[at]
        assert not board.ledger.state.trials()
        assert not list(board.ledger.store.releases.glob(".*"))
        successes = [to for _, to, kind in board.log() if kind == "success"]
        assert successes[0] == board.live == board.ledger.store.target("last-good")
        assert len(board.log()) <= 4
        ends.add(board.live)
    assert at > 40
    assert ends == {"1.2.0", goal}


@pytest.mark.parametrize("run", RUNS)
def test_nothing_is_relied_on_before_it_is_flushed(board, run):
    work, disk = prepare(board, run), FailingDisk()
    work(disk)
    unflushed, swaps, armed = set(), 0, False
    for action, path in disk.steps:
        if "runs" in path.parts or "downloads" in path.parts:
            continue  # Losing either costs nothing.
        name = path.name
        if action == "rename" and name.endswith(".json"):
            assert path.with_name(f".{name}.new") not in unflushed
            armed |= name == "pending.json"
        if action == "rename" and name == "1.3.0":
            assert not [each for each in unflushed if ".staging-1.3.0" in each.parts]
        if action == "rename" and name == "current":
            assert (armed, unflushed) == (True, set())
            swaps += 1
        if action == "remove" and name == "pending.json":
            assert ("flush", path.with_name("update-log.jsonl")) in disk.steps
            assert unflushed == set()
        if action == "flush_all":
            unflushed = {each for each in unflushed if board.install_dir not in each.parents}
        elif action == "flush":
            unflushed.discard(path)
        elif action in ("rename", "write", "hard_link", "make_folder"):
            unflushed.add(path if action == "write" else path.parent)
    assert swaps == (2 if run == "bad apply" else 1)


def test_the_real_disk_does_flush(board, monkeypatch):
    flushed, fsync = [], os.fsync

    def spy(descriptor):
        flushed.append(Path(f"/proc/self/fd/{descriptor}").readlink().name)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    board.publish("1.1.0")
    assert board.apply(disk=Disk()).to == "1.1.0"
    assert {"releases", ".pending.json.new", "daemon", "update-log.jsonl"} <= set(flushed)


class CutOnceLive(QuickDisk):
    def __init__(self, board):
        self.board = board

    def step(self, action, path):
        if self.board.live == "1.1.0" and self.board.calls:
            raise PowerCut


def test_a_release_that_keeps_cutting_its_trial_short_is_rolled_back(board):
    board.publish("1.1.0")
    with pytest.raises(PowerCut):
        board.apply(disk=CutOnceLive(board))
    for boots in (1, 2):
        board.calls.clear()
        with pytest.raises(PowerCut):
            board.engine(CutOnceLive(board)).recover(starting=True)
        assert board.ledger.state.trials()["daemon"].boots == boots
    board.engine().recover(starting=True)
    assert board.live == "1.0.0"
    entry = board.ledger.history.entries()[0]
    assert (entry.outcome.reason, entry.requested_by) == (
        "its trial was cut short 3 times",
        "a test",
    )


def test_the_rescues_note_becomes_history(board):
    board.install("1.1.0")
    board.ledger.store.point("current", "1.0.0")
    note = board.layout.state / "updater/rescued"
    note.write_text("format_version=1\nat=5\nfrom=1.1.0\nto=1.0.0\nreason=robotd failed\n")
    board.engine().recover(starting=True)
    assert board.log()[0] == ("1.0.0", "1.1.0", "rolled_back")
    assert "robotd failed" in board.ledger.history.entries()[0].outcome.reason
    assert (note.exists(), board.ledger.store.target("last-good")) == (False, "1.0.0")


def test_a_fallback_updaterd_reports_it_and_reverts(board):
    board.install("1.1.0")
    board.runs_from("updaterd", "1.0.0")
    board.engine().recover(starting=True)
    assert (board.live, board.calls[-1][0]) == ("1.1.0", "restart")
    board.engine().recover(starting=True, fell_back=True)
    assert (board.live, board.log()[0]) == ("1.0.0", ("1.0.0", "1.1.0", "rolled_back"))


def test_goldens_updaterd_goes_back_one_release_and_hands_over_to_it(board):
    board.install("1.1.0")
    board.install("1.2.0")
    board.runs_from("updaterd", "1.0.0")
    board.engine().recover(starting=True, fell_back=True)
    assert (board.live, board.calls[-1]) == ("1.1.0", ("later", "btd.service", "updaterd.service"))
    board.engine().recover(starting=True, fell_back=True)
    assert board.live == "1.0.0"


def test_a_live_release_that_has_vanished_is_replaced_by_golden(board):
    board.install("1.1.0")
    shutil.rmtree(board.ledger.store.path("1.1.0"))
    board.engine().recover(starting=True)
    assert board.live == "1.0.0"


def test_start_up_restarts_stale_units_but_never_updaterd(board):
    board.install("1.1.0")
    board.calls.clear()
    for daemon in ("btd", "updaterd"):
        board.runs_from(daemon, "1.0.0")
    board.engine().recover(starting=True)
    assert board.calls == [("restart", "btd.service")]


def test_an_installers_release_becomes_golden_once_it_is_healthy(board):
    for link in ("golden", "last-good"):
        (board.install_dir / link).unlink()
    for board.mood, golden in (("silent", None), ("", "1.0.0")):
        board.engine().recover(starting=True)
        assert board.ledger.golden() == golden


@pytest.mark.parametrize("name", ["pending.json", "checks.json", "pins.json", "update-log.jsonl"])
def test_a_damaged_state_file_never_bars_the_way_back(board, name):
    board.install("1.1.0")
    (board.layout.state / "updater" / name).write_bytes(b"\0\xff{")
    board.engine().recover(starting=True)
    assert board.engine().rollback().to == "1.0.0"
