"""Simulates a power cut, and a full disk, at every filesystem step of each kind of run."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from protocols.errors import RpcError
from tests.support.releases import NoFlushDisk, contents, files_of
from updater.file_operations import Disk
from updater.release_store import read_manifest

TAKES_SPACE = ("make_folder", "open", "write", "symlink", "hard_link")


class PowerCut(BaseException):
    pass


class FailingDisk(NoFlushDisk):
    """From step `at` on, the power is off or the disk is full.

    A write that is interrupted leaves half its bytes.
    """

    def __init__(self, at=None, full=False):
        self.at = at
        self.full = full
        self.steps = []

    def step(self, action, path):
        self.steps.append((action, Path(path)))
        if self.at is None or len(self.steps) <= self.at:
            return
        if not self.full:
            if action == "flush" and str(path).endswith(".new"):  # `replace` has just written it.
                os.truncate(path, Path(path).stat().st_size // 2)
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
        return lambda disk: board.engine(disk).switch("rollback")
    files = {"behaviour": "silent"} if run == "bad apply" else {}
    board.publish("1.3.0", files, reuse=run == "apply with reuse")
    return lambda disk: board.apply(disk=disk)


def assert_whole(board):
    store = board.component.store
    assert all(store.target(link) for link in ("current", "last-good", "golden"))
    for version in store.installed():
        found = contents(store.path(version))
        assert {name: found[name].decode() for name in files_of(version)} == files_of(version)
        assert read_manifest(store.path(version)).version == version
    assert [to for _, to, _ in board.log()][-3:] == ["1.2.0", "1.1.0", "1.0.0"]


RUNS = {"apply": "1.3.0", "apply with reuse": "1.3.0", "bad apply": "1.2.0", "rollback": "1.1.0"}


@pytest.mark.parametrize("full", [False, True], ids=["crash", "full disk"])
@pytest.mark.parametrize(("run", "goal"), RUNS.items())
def test_a_fault_at_any_step_leaves_a_whole_release_and_a_readable_history(
    board, run, goal, full, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # For speed.
    work = prepare(board, run)
    saved = board.root / "saved"
    for name in ("opt", "var"):
        shutil.copytree(board.root / name, saved / name, symlinks=True)
    ends = set()
    for at in itertools.count():
        for name in ("opt", "var"):
            shutil.rmtree(board.root / name)
            shutil.copytree(saved / name, board.root / name, symlinks=True)
        board.behaviour = ""
        disk = FailingDisk(at, full)
        try:
            work(disk)
        except (PowerCut, RpcError):
            assert len(disk.steps) > at
        if len(disk.steps) <= at:
            break
        assert_whole(board)
        if full:  # A bad release is rolled back at once, even though the disk is still full.
            assert (board.live in ("1.2.0", goal), board.behaviour) == (True, "")

        board.restart("robotd.service")
        board.engine().recover(starting=True)
        assert_whole(board)
        assert (board.live in ("1.2.0", goal), board.behaviour) == (True, ""), disk.steps[at]
        assert not board.component.state.trial()
        assert not list(board.component.store.releases.glob(".*"))
        successes = [to for _, to, kind in board.log() if kind == "success"]
        assert successes[0] == board.live == board.component.store.target("last-good")
        assert len(board.log()) <= 4
        ends.add(board.live)
    assert at > 40
    assert ends == {"1.2.0", goal}


@pytest.mark.parametrize("run", RUNS)
def test_nothing_is_relied_on_before_it_is_flushed(board, run):
    work = prepare(board, run)
    disk = FailingDisk()
    work(disk)
    unflushed = set()
    swaps = 0
    trial_saved = False
    for action, path in disk.steps:
        if "runs" in path.parts or "downloads" in path.parts:
            continue  # Losing either costs nothing.
        name = path.name
        if action == "rename" and name.endswith(".json"):
            assert path.with_name(f".{name}.new") not in unflushed
            trial_saved |= name == "pending.json"
        if action == "rename" and name == "1.3.0":
            assert not [each for each in unflushed if ".staging-1.3.0" in each.parts]
        if action == "rename" and name == "current":
            assert (trial_saved, unflushed) == (True, set())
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
    flushed = []
    fsync = os.fsync

    def spy(descriptor):
        flushed.append(Path(f"/proc/self/fd/{descriptor}").readlink().name)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    board.publish("1.1.0")
    assert board.apply(disk=Disk()).to == "1.1.0"
    assert {"releases", ".pending.json.new", "daemon", "update-log.jsonl"} <= set(flushed)


class PowerCutDuringTrial(NoFlushDisk):
    def __init__(self, board):
        self.board = board

    def step(self, action, path):
        if self.board.live == "1.1.0" and self.board.calls:
            raise PowerCut


def test_a_release_that_keeps_cutting_its_trial_short_is_rolled_back(board):
    board.publish("1.1.0")
    with pytest.raises(PowerCut):
        board.apply(disk=PowerCutDuringTrial(board))
    for boots in (1, 2):
        board.calls.clear()
        with pytest.raises(PowerCut):
            board.engine(PowerCutDuringTrial(board)).recover(starting=True)
        assert board.component.state.trial().boots == boots
    board.engine().recover(starting=True)
    assert board.live == "1.0.0"
    entry = board.component.history.entries()[0]
    assert (entry.outcome.reason, entry.requested_by) == (
        "its trial was cut short 3 times",
        "a test",
    )


def test_the_rescues_note_becomes_history(board):
    board.install("1.1.0")
    board.component.store.set_link("current", "1.0.0")
    note = board.layout.state / "updater/rescued"
    note.write_text("format_version=1\nat=5\nfrom=1.1.0\nto=1.0.0\nreason=robotd failed\n")
    board.engine().recover(starting=True)
    assert board.log()[0] == ("1.0.0", "1.1.0", "rolled_back")
    assert "robotd failed" in board.component.history.entries()[0].outcome.reason
    assert (note.exists(), board.component.store.target("last-good")) == (False, "1.0.0")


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
    shutil.rmtree(board.component.store.path("1.1.0"))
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
    for board.behaviour, golden in (("silent", None), ("", "1.0.0")):
        board.engine().recover(starting=True)
        assert board.component.golden() == golden


@pytest.mark.parametrize("name", ["pending.json", "checks.json", "pins.json", "update-log.jsonl"])
def test_a_damaged_state_file_never_blocks_a_rollback(board, name):
    board.install("1.1.0")
    (board.layout.state / "updater" / name).write_bytes(b"\0\xff{")
    board.engine().recover(starting=True)
    assert board.engine().switch("rollback").to == "1.0.0"
