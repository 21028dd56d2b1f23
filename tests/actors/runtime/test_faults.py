"""The faults that Thespian's stock bases fail, against real processes."""

import contextlib
import json
import os
import signal

import psutil
import pytest

from tests.support.daemon import Daemon, is_gone
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import wait_for


def start(root, name="toyd", **options):
    return Daemon(name, root, module="tests.support.toy_service", **options)


def stats(root):
    return ask(root / "run/toyd.sock", "toy.stats")


def replaced(daemon, role, pid):
    return wait_for(lambda: daemon.pid(role) != pid, f"a new {role}")


@pytest.fixture
def toyd(root):
    with start(root) as daemon:
        yield daemon


def test_a_stopped_peer_neither_freezes_its_sender_nor_cuts_off_a_sibling(toyd, root):
    os.kill(toyd.pid("sink"), signal.SIGSTOP)
    wait_for(lambda: "not reading: 16 dropped" in toyd.log, "counted drops")
    ticks = stats(root)["ticks"]
    wait_for(lambda: stats(root)["ticks"] > ticks + 10)


def test_a_burst_arrives_whole_and_in_order(toyd, root):
    with SocketClient(root / "run/toyd.sock") as wire:
        wire.call("toy.flood")
        wait_for(lambda: wire.call("toy.tally") == list(range(2000)))


def test_two_deaths_at_once_are_each_noticed_once(toyd):
    pids = {role: toyd.pid(role) for role in ("sink", "tally")}
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    for role, pid in pids.items():
        replaced(toyd, role, pid)
        assert toyd.log.count(f"{role} died") == 1


def test_killing_a_worker_while_it_sends_wedges_nobody(toyd, root):
    for _ in range(4):
        pid = wait_for(lambda: stats(root))["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda pid=pid: (stats(root) or {"pid": pid})["pid"] != pid)
    assert toyd.log.count("ticker died") == 4


def test_the_last_saved_state_is_restored_though_the_supervisor_had_not_read_it(toyd, root):
    pid = toyd.pid("ticker")
    toyd.process.send_signal(signal.SIGSTOP)
    with SocketClient(root / "run/toyd.sock") as wire:
        for x in range(20):
            wire.call("toy.set", x=x)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    toyd.process.send_signal(signal.SIGCONT)
    replaced(toyd, "ticker", pid)
    assert wait_for(lambda: stats(root))["restored"] == 19


def test_a_segfault_kills_with_a_traceback_and_fails_the_call(toyd, root):
    pid = toyd.pid("ticker")
    with (
        SocketClient(root / "run/toyd.sock") as wire,
        pytest.raises(CallError, match="died mid-call"),
    ):
        wire.call("toy.segfault")
    replaced(toyd, "ticker", pid)
    assert "Segmentation fault" in toyd.log


def test_a_failing_handler_runs_once_and_its_message_stays_out_of_the_log(toyd, root):
    pid = toyd.pid("ticker")
    ask(root / "run/toyd.sock", "toy.crash")
    replaced(toyd, "ticker", pid)
    assert toyd.log.count("handler ran\n") == 1
    assert "hunter2" not in toyd.log


def test_a_failing_call_is_an_error_and_the_worker_goes_on(toyd, root):
    with SocketClient(root / "run/toyd.sock") as wire:
        with pytest.raises(CallError) as failure:
            wire.call("toy.raise")
        assert failure.value.code == -32603
        assert wire.call("toy.stats")["raises"] == 1


def test_a_hung_worker_is_killed_and_replaced(root):
    with start(root, "impatient") as daemon:
        pid = daemon.pid("tally")
        os.kill(pid, signal.SIGSTOP)
        replaced(daemon, "tally", pid)
        assert f"tally (pid {pid}) is hung" in daemon.log


def test_an_on_demand_worker_ends_with_one_notice_and_is_not_restarted(toyd, root):
    for jobs in (1, 2):
        ask(root / "run/toyd.sock", "toy.spawn")
        wait_for(lambda jobs=jobs: stats(root)["jobs"] == jobs)
    assert toyd.log.count("job is ready") == 2


def test_killing_the_parent_leaves_no_orphan_even_a_stopped_one(toyd, root):
    tree = toyd.tree()
    os.kill(toyd.pid("sink"), signal.SIGSTOP)
    toyd.process.kill()
    wait_for(lambda: all(map(is_gone, tree)), "the tree to end")
    assert toyd.process.wait() != 0
    with start(root) as successor:
        assert stats(root)["pid"] == successor.pid("ticker")


def test_sigterm_stops_everything_and_tidies_up(toyd, root):
    tree = toyd.tree()
    toyd.process.terminate()
    assert toyd.process.wait(60) == 0
    wait_for(lambda: all(map(is_gone, tree)))
    assert [path.name for path in (root / "run").rglob("*") if not path.is_dir()] == ["lock"]


def test_a_second_daemon_on_the_same_root_refuses_to_start(toyd, root):
    second = start(root)
    assert second.process.wait(60) == 4
    assert "already running" in second.log
    second.close()
    assert stats(root)["pid"] == toyd.pid("ticker")


def test_it_opens_no_ip_socket_and_its_actor_sockets_are_private(toyd, root):
    assert not [each for process in toyd.tree() for each in process.net_connections("inet")]
    assert (root / "run/toyd/actors").stat().st_mode & 0o777 == 0o700


def test_it_says_who_it_is_first_even_at_the_warn_level(root):
    with start(root, env={"DUCK_LOG": "warn"}) as daemon:
        line = daemon.log.splitlines()[0]
        assert " INFO " not in daemon.log
        assert 'WARN launcher: starting service="toyd" build=0.' in line
        assert line.endswith(f"pid={daemon.process.pid}")
        identity = json.loads((root / "run/toyd/identity.json").read_text())
        assert identity["pid"] == daemon.process.pid
        assert f"exe={identity['exe']} " in line


def test_the_watchdog_is_fed_until_the_supervisor_hangs(root):
    with start(root, "impatient") as daemon:
        daemon.wait_for_notice("WATCHDOG=1")
        supervisor = psutil.Process(daemon.pid("sink")).parent()
        assert supervisor.pid == daemon.process.pid  # So no other process can feed it.
        supervisor.suspend()
        wait_for(lambda: supervisor.status() == psutil.STATUS_STOPPED)
        with contextlib.suppress(TimeoutError):
            while daemon.notify.recv(4096):
                pass
        daemon.notify.settimeout(1)
        with pytest.raises(TimeoutError):
            daemon.notify.recv(4096)


def test_a_typo_in_the_settings_is_refused_with_the_nearest_key(root):
    (root / "etc/robot").mkdir(parents=True)
    (root / "etc/robot/toy.toml").write_text("[access]\nalow_users = []\n")
    daemon = start(root)
    assert daemon.process.wait(60) == 2
    assert "toy.toml: unknown key 'access.alow_users'" in daemon.log
    assert "'access.allow_users'" in daemon.log
    daemon.close()
