"""Runs robot-guard, robot-rescue and robot-boot-check on fake releases made of shell scripts."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.small_disk import SmallDisk
from tests.support.waiting import require_program

STATE = "var/lib/robot/updater"
RECOVERY = Path(__file__).parents[2] / "deploy/recovery"
# `systemctl show` reads UNIT.PROPERTY from a file. Every other call is only recorded.
SYSTEMCTL = """
if [ "$1" != show ]; then echo "$*" >> "$ROBOT_ROOT/calls"; exit; fi
cat "$ROBOT_ROOT/$4.${3#*=}" 2> /dev/null || echo running
"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Board:
    """3.0.0 is current, 2.0.0 is the last good release, and 1.0.0 is golden."""

    def __init__(self, root):
        self.root = root
        self.base = root / "opt/robot/daemon"
        self.state = root / STATE
        for folder in (self.state, root / "run", root / "etc/robot"):
            folder.mkdir(parents=True)
        script(root / "path/systemctl", SYSTEMCTL)
        script(root / "path/sleep", "")
        for link, version in (("golden", "1.0.0"), ("last-good", "2.0.0"), ("current", "3.0.0")):
            release = self.base / "releases" / version
            for daemon in ("updaterd", "robotd"):
                body = f'[ "$1" = --self-test ] || echo {version} "${{DUCK_FALLBACK:--}}" "$@"'
                script(release / "bin" / daemon, body)
                script(release / f"systemd/{daemon}.service", "")
            script(release / "hooks/postinstall", f'echo hook {version} >> "$ROBOT_ROOT/calls"')
            script(release / "boot.py", "")
            self.set_link(link, version)

    def set_link(self, link, version):
        (self.base / link).unlink(missing_ok=True)
        if version:
            (self.base / link).symlink_to(f"releases/{version}")

    def break_updaterd(self, link):
        script(self.base / link / "bin/updaterd", "exit 1")

    def set_unit(self, daemon, **properties):
        for name, value in properties.items():
            (self.root / f"{daemon}.service.{name}").write_text(f"{value}\n")

    def run(self, name, *arguments):
        environment = {
            "PATH": f"{self.root}/path:{os.environ['PATH']}",
            "BOOT_CHECK_DEADLINE_S": "15",
            "ROBOT_ROOT": str(self.root),
            "RUNTIME_DIRECTORY": str(self.root / "run"),
        }
        command = [RECOVERY / f"robot-{name}", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def start(self):
        return self.run("guard", "updaterd").stdout.strip()

    @property
    def live(self):
        return (self.base / "current").readlink().name

    @property
    def note(self):
        lines = (self.state / "rescued").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)


@pytest.fixture(params=["coreutils", "busybox"])
def board(tmp_path, request):
    board = Board(tmp_path / "a board")
    if request.param == "busybox":
        busybox = require_program("busybox")
        applets = subprocess.check_output([busybox, "--list"], text=True).split()
        for applet in set(applets) - {"sleep"}:
            (board.root / "path" / applet).symlink_to(busybox)
    return board


def test_the_guard_runs_current_with_its_arguments(board):
    assert board.run("guard", "updaterd", "--socket", "a  b").stdout == "3.0.0 - --socket a  b\n"


@pytest.mark.parametrize(
    "damage",
    [
        lambda board: board.break_updaterd("current"),
        lambda board: (board.base / "current/bin/updaterd").write_text(""),
        lambda board: (board.base / "current/boot.py").write_text(""),
        lambda board: board.set_link("current", "9.9.9"),
        lambda board: board.set_link("current", None),
    ],
    ids=["failed self-test", "empty launcher", "empty boot.py", "dangling link", "no link"],
)
def test_the_guard_falls_back_from_a_damaged_release(board, damage):
    damage(board)
    assert board.start() == "2.0.0 last-good"
    board.break_updaterd("last-good")
    assert board.start() == "1.0.0 golden"
    board.break_updaterd("golden")
    refused = board.run("guard", "updaterd")
    assert (refused.returncode, "no installed release can run" in refused.stderr) == (1, True)


def test_the_guard_passes_over_a_release_that_never_becomes_ready_then_starts_over(board):
    starts = [board.start() for _ in range(7)]
    assert starts == [*["3.0.0 -"] * 3, "2.0.0 last-good", "1.0.0 golden", "", "3.0.0 -"]


def test_edited_settings_reset_the_count_of_failed_starts(board):
    for _ in range(3):
        board.start()
    os.utime(board.root / "run/starts", (1, 1))
    (board.root / "etc/robot/updater.toml").write_text("")
    assert board.start() == "3.0.0 -"


def test_the_rescue_steps_back_to_golden_and_no_further(board):
    assert board.run("rescue", "robotd fell\nto=forged").returncode == 0
    assert (board.note["from"], board.note["to"], board.live) == ("3.0.0", "2.0.0", "2.0.0")
    assert board.note["reason"] == "robotd fell to=forged"
    assert (board.root / "calls").read_text().splitlines() == [
        "hook 2.0.0",
        "restart --no-block -- robotd.service updaterd.service",
    ]
    assert (board.run("rescue").returncode, board.live) == (0, "1.0.0")
    assert "nothing further back" in board.run("rescue").stderr
    assert board.live == "1.0.0"


def test_the_rescue_reaches_golden_when_no_release_can_even_load(board):
    for link in ("current", "last-good", "golden"):
        board.break_updaterd(link)
    board.set_link("current", "9.9.9")
    assert (board.run("rescue").returncode, board.live) == (0, "1.0.0")


def test_the_rescue_declines_with_nowhere_to_go(board):
    board.set_link("golden", None)
    board.set_link("last-good", "3.0.0")
    assert (board.run("rescue").returncode, board.live) == (1, "3.0.0")


def test_the_rescue_says_which_of_the_owners_files_the_older_release_ignores(board):
    for file in ("robotd.toml", "robotd/calibration.json"):
        script(board.state.parent / file, "")
    (board.base / "last-good/version.toml").write_text('reads = ["robotd.toml"]\n')
    board.run("rescue", "it fell")
    assert board.note["reason"] == "it fell; 2.0.0 ignores /var/lib/robot/robotd/calibration.json"


def test_the_rescue_declines_during_an_update(board):
    with (board.state / "update.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "an update is running" in board.run("rescue").stderr
        board.set_unit("robotd", SubState="failed")
        assert "no verdict" in board.run("boot-check").stdout
    assert board.live == "3.0.0"


@pytest.mark.parametrize(
    ("robotd", "live", "output"),
    [
        ({}, "3.0.0", "the release is up"),
        ({"SubState": "failed"}, "2.0.0", "robotd failed at boot"),
        ({"SubState": "auto-restart", "NRestarts": 3}, "2.0.0", "robotd restarted 3 times"),
        ({"SubState": "failed", "ExecMainStatus": 2}, "3.0.0", "robotd refuses its settings"),
        ({"SubState": "start"}, "3.0.0", "no verdict"),
    ],
)
def test_the_boot_check_blames_only_a_release_that_keeps_failing(board, robotd, live, output):
    board.set_unit("robotd", **robotd)
    assert output in board.run("boot-check").stdout
    assert board.live == live


def test_a_trial_that_two_boots_did_not_settle_is_rescued_at_the_third(board):
    (board.state / "pending.json").write_text('{"trials": {"daemon": {"version": "3.0.0"}}}')
    for live in ("3.0.0", "3.0.0", "2.0.0"):
        board.run("boot-check")
        assert board.live == live
    assert board.note["reason"] == "still on trial after 2 boots"


def test_a_trial_whose_file_was_emptied_is_rescued_too(board):
    (board.state / "pending.json").write_text("")
    for live in ("3.0.0", "3.0.0", "2.0.0"):
        board.run("boot-check")
        assert board.live == live


@pytest.fixture
def card(tmp_path):
    """A board whose releases and state files are on a small filesystem of their own."""
    with SmallDisk(tmp_path / "card", "48m") as card:
        card.hold(tmp_path / "board/opt", tmp_path / "board/var")
        card.board = Board(tmp_path / "board")
        yield card


@pytest.mark.parametrize("spare", ["opt/robot/daemon/.reserve/0", f"{STATE}/runs/1.jsonl"])
def test_the_rescue_works_with_no_block_and_no_inode_free(card, spare):
    board = card.board
    script(board.root / spare, "")
    (board.state / "update.lock").touch()
    card.fill()
    card.fill_inodes()
    assert (board.run("rescue").returncode, board.live) == (0, "2.0.0")
    assert "restart" in (board.root / "calls").read_text()


def test_the_boot_check_counts_boots_on_a_full_disk(card):
    board = card.board
    script(board.base / ".reserve/0", "")
    script(board.base / ".reserve/1", "")
    (board.state / "update.lock").touch()
    (board.state / "pending.json").write_text('{"trials": {"daemon": {"version": "3.0.0"}}}')
    card.fill()
    card.fill_inodes()
    for live in ("3.0.0", "3.0.0", "2.0.0"):
        board.run("boot-check")
        assert board.live == live


def test_on_a_read_only_disk_the_guard_still_falls_back_and_the_rescue_says_why_it_cannot(card):
    board = card.board
    board.break_updaterd("current")
    (board.state / "trial-boots").touch()
    board.set_unit("robotd", SubState="failed")
    card.make_read_only()
    assert board.start() == "2.0.0 last-good"
    assert "the disk is read-only" in board.run("boot-check").stderr
    assert board.live == "3.0.0"
