"""The real daemon, its socket and `robotctl update`, with no robotd and no service manager."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.daemon import PROJECT, Daemon, is_gone
from tests.support.releases import Board, script
from tests.support.repository import Site
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import wait_for

NO_UNITS = (
    'on_apply.action = "none"\nhealth = { probe = "command", program = "bin/robot", timeout = 20 }'
)
BULK = {"lib/bulk": random.Random(1).randbytes(600_000)}
LATEST = {"component": "daemon", "target": "latest"}


@pytest.fixture
def board(root):
    board = Board(root)
    board.install("1.0.0")
    with Site(board.publisher.folder) as board.site:
        board.component_toml = f'source = {{ type = "http", url = "{board.site.url}" }}\n{NO_UNITS}'
        board.configure("job_nice = 0", board.component_toml)
        board.socket = root / "run/updaterd.sock"
        yield board


@contextlib.contextmanager
def updaterd(board):
    with Daemon("updaterd", board.root, env={"no_proxy": "127.0.0.1"}) as daemon:
        wait_for(lambda: ask(board.socket, "update.log", limit=1), "a first answer")
        yield daemon


def robotctl(board, *words):
    command = [sys.executable, "-m", "robotctl", "--root", board.root, "update", *words]
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=False)


def begin_a_stalled_download(board, version="1.1.0"):
    board.publish(version, BULK)
    board.site.may_finish.clear()
    with SocketClient(board.socket, timeout_s=120) as caller:
        caller.send(id=1, method="update.apply", params=LATEST)
        while caller.event("update.progress")["percent"] is None:
            pass


def status(board):
    return (ask(board.socket, "update.status") or [{}])[0]


@pytest.mark.slow
def test_a_run_outlives_its_caller_and_status_answers_throughout_with_robotd_frozen(board):
    board.configure("job_nice = 1", board.component_toml)
    with socket.socket(socket.AF_UNIX) as frozen, updaterd(board) as daemon:
        frozen.bind(str(board.root / "run/robotd.sock"))
        frozen.listen()
        begin_a_stalled_download(board)
        assert psutil.Process(daemon.pid("job")).nice() == min(19, os.nice(0) + 1)
        with SocketClient(board.socket) as client, SocketClient(board.socket) as watcher:
            (now,) = client.call("update.status")
            assert (now["phase"], now["installed"], now["healthy"]) == (
                "downloading",
                "1.0.0",
                None,
            )
            frozen.close()
            with pytest.raises(CallError) as busy:
                client.call("update.apply", **LATEST)
            assert busy.value.code == 1
            watcher.send(id=1, method="update.subscribe")
            assert watcher.read()["params"]["phase"] == "downloading"
            board.site.may_finish.set()
            while watcher.event("update.progress")["phase"] != "idle":
                pass
            (entry,) = client.call("update.log", limit=1)
        assert (entry["from"], entry["to"], entry["outcome"]) == (
            "1.0.0",
            "1.1.0",
            {"kind": "success"},
        )
        assert f"uid {os.getuid()}" in entry["requested_by"]
        assert "audit: update.apply by" in daemon.log


@pytest.mark.parametrize("victim", ["job", "updates"])
def test_a_worker_killed_during_the_trial_leaves_it_to_be_finished(board, victim):
    hook = script('touch "$ROBOT_ROOT/hooked"; until [ -e "$ROBOT_ROOT/go" ]; do sleep 0.05; done')
    board.publish("1.1.0", {"hooks/postinstall": hook})
    with updaterd(board) as daemon, SocketClient(board.socket, timeout_s=120) as client:
        client.send(id=1, method="update.apply", params=LATEST)
        try:
            wait_for((board.root / "hooked").exists)
            os.kill(daemon.pid(victim), signal.SIGKILL)
            while "id" not in (reply := client.read()):
                pass
        finally:
            (board.root / "go").touch()
        assert "died" in reply["error"]["message"]
        wait_for(lambda: board.log()[0] == ("1.0.0", "1.1.0", "success"))
        assert (
            wait_for(lambda: ask(board.socket, "update.rollback", component="daemon"))["to"]
            == "1.0.0"
        )


def test_a_rollback_is_busy_only_while_a_run_is_alive_and_a_check_never_is(board):
    hook = script('touch "$ROBOT_ROOT/hooked"; until [ -e "$ROBOT_ROOT/go" ]; do sleep 0.05; done')
    board.publish("1.1.0", {"hooks/postinstall": hook})
    with updaterd(board), SocketClient(board.socket) as client, SocketClient(board.socket) as owner:
        client.send(id=1, method="update.apply", params=LATEST)
        try:
            wait_for((board.root / "hooked").exists)
            with pytest.raises(CallError, match="an update is running"):
                owner.call("update.rollback", component="daemon")
            assert owner.call("update.check", component="daemon")["state"] == "up_to_date"
        finally:
            (board.root / "go").touch()
        wait_for(lambda: board.log()[0] == ("1.0.0", "1.1.0", "success"))


def test_checks_that_hang_delay_no_rollback_and_share_one_worker(board):
    board.install("1.1.0")
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        board.configure("job_nice = 0", f'source = {{ type = "http", url = "{url}" }}\n{NO_UNITS}')
        daemon = stack.enter_context(updaterd(board))
        owner, *viewers = (stack.enter_context(SocketClient(board.socket)) for _ in range(4))
        for viewer in viewers:
            viewer.send(id=1, method="update.check", params={"component": "daemon"})
        with silent.accept()[0]:
            assert owner.call("update.rollback", component="daemon")["to"] == "1.0.0"
        assert all("cannot fetch" in viewer.read()["error"]["message"] for viewer in viewers)
        assert daemon.log.count("check is ready") == 1


def test_a_download_resumes_after_updaterd_is_killed(board):
    with updaterd(board) as daemon:
        begin_a_stalled_download(board)
        processes = daemon.tree()
    wait_for(lambda: all(map(is_gone, processes)))
    board.site.may_finish.set()
    with updaterd(board), SocketClient(board.socket, timeout_s=120) as client:
        assert client.call("update.apply", **LATEST) == {
            "outcome": "applied",
            "from": "1.0.0",
            "to": "1.1.0",
        }
    ranges = [headers["Range"] for path, headers in board.site.requests if path.endswith(".zst")]
    assert [bool(each) for each in ranges] == [False, True], board.component.history.transcript(
        None
    )


def test_the_schedule_shows_a_failed_check_and_then_installs_a_mandatory_release(board):
    board.configure('job_nice = 0\nfirst_check = 0\ncheck_interval = "200ms"', board.component_toml)
    board.publish("1.1.0", min_supported="1.1.0")
    board.site.fixed_replies["/manifest.json"] = (503,)
    with updaterd(board):
        wait_for(lambda: "503" in status(board).get("last_check_attempt", {}).get("error", ""))
        board.site.fixed_replies.clear()
        wait_for(lambda: board.log()[0] == ("1.0.0", "1.1.0", "success"))
        assert status(board)["last_attempt"]["requested_by"] == "the schedule"


def test_with_broken_settings_it_starts_says_why_and_can_still_roll_back(board):
    board.configure()
    board.install("1.1.0", {"systemd/robotd.service": None})
    units = board.component.store.path("1.0.0") / "systemd"
    (units / "robotd.service").rename(units / "tofd.service")
    (board.layout.config / "updater.toml").write_text("hw_revv = 1")
    with updaterd(board), SocketClient(board.socket, timeout_s=120) as client:
        assert "hw_revv" in status(board)["settings_error"]
        with pytest.raises(CallError, match="hw_revv"):
            client.call("update.check", component="daemon")
        client.send(id=9, method="update.rollback", params={"component": "daemon"})
        while "id" not in (reply := client.read()):
            pass
        # It swaps, and gets as far as the service manager, which is systemd's only under /.
        assert "systemd runs no robot under" in reply["result"]["reason"]


def test_robotctl_update(board):
    board.publish("1.1.0", changelog="Waddles better\n\x1b[2J", source_revision="abc1234")
    with updaterd(board):
        assert "  Waddles better\n  \\x1b[2J" in robotctl(board, "check").stdout
        done = robotctl(board, "apply", "daemon")
        assert (done.returncode, done.stdout) == (0, "1.1.0 is live, after 1.0.0\n")
        assert "daemon: downloading" in done.stderr
        board.publish("1.2.0", {"bin/btd": script("echo no module named bless; exit 1")})
        done = robotctl(board, "apply", "daemon", "--from", board.publisher.folder, "--json")
        assert (done.returncode, json.loads(done.stdout)["outcome"]) == (1, "rolled_back")
        assert "1.1.0 -> 1.2.0 rolled back: bin/btd" in robotctl(board, "log").stdout
        assert "no module named bless" in robotctl(board, "show").stdout
        assert "1.1.0  rev abc1234  live" in robotctl(board, "list").stdout
        assert robotctl(board, "pin", "daemon", "1.1.0").returncode == 0
        assert "pinned to        1.1.0" in robotctl(board, "status").stdout
        assert robotctl(board, "select", "daemon", "1.0.0").returncode == 5
        assert robotctl(board, "apply", "--version", "1.2").returncode == 2
        assert robotctl(board, "reset-to-golden", "daemon").stdout.startswith("1.0.0 is live")


def test_only_a_job_loads_the_engine_and_nothing_loads_the_heavy_libraries():
    code = (
        "import sys; from actors.runtime import launcher; from protocols.services import SERVICES\n"
        "for load in launcher.preload, launcher.self_test:\n"
        "    load(SERVICES['updaterd']); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT, text=True)
    idle, working = (set(line.split()) for line in output.splitlines())
    assert {"minisign", "zstandard"} <= working - idle
    assert not working & {"numpy", "av", "onnxruntime"}
