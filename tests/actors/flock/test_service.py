"""The real flockd and `robotctl flock`, on a real mosquitto, without robotd."""

import json
import signal
import stat

import pytest

from actors.flock import journal
from actors.flock.membership_store import MembershipStore
from protocols import flock
from protocols.flock import Step
from protocols.services import Layout
from robotctl import Robot
from tests.support.command_line import robotctl, start
from tests.support.flockd import ask, flockd
from tests.support.mosquitto import Mosquitto
from tests.support.small_disk import SmallDisk
from tests.support.socket_client import CallError
from tests.support.stallable_disk import StallableDisk
from tests.support.waiting import wait_for

PASSWORD = "pond-wëed-42"


def test_join_talk_restart_and_leave_with_the_password_kept_secret(root):
    ada = root / "ada"
    bo = root / "bo"
    secret = root / "secret"
    secret.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    record = MembershipStore(Layout(ada)).folder / "membership.json"
    with Mosquitto(users={"duck": PASSWORD}) as broker, flockd(bo):
        server = {"url": broker.url, "username": "duck", "password": PASSWORD}
        ask(bo, "join", flock="pond", name="bo", broker=server)
        with flockd(ada, env={"DUCK_LOG": "debug"}) as daemon, secret.open() as stdin:
            flags = ("--name=ada", f"--broker={broker.url}", "--username=duck", "--password-stdin")
            with start(ada, "flock", "join", "pond", *flags, stdin=stdin) as joining:
                assert "joined pond as ada" in joining.communicate()[0]
            wait_for(lambda: len(ask(ada, "status")["members"]) == 2, "bo")
            shown = robotctl(ada, "flock", "status").stdout
            assert "pond, as ada" in shown
            assert PASSWORD[:6] not in shown + daemon.log + json.dumps(ask(ada, "status"))
            assert stat.S_IMODE(record.stat().st_mode) == 0o600

            with start(bo, "flock", "listen", "--follow") as listener, Robot(bo) as robot:
                try:
                    robotctl(ada, "flock", "talk", "--to=bo", "mine! \x1b[2J 🦆")
                    assert listener.stdout.readline().endswith("ada to bo: mine! \\x1b[2J 🦆\n")
                finally:
                    listener.kill()
                robot.call(flock.TALK, flock.Say(text="yours"))
            (said,) = wait_for(lambda: ask(ada, "talks")["messages"], "an answer")
            assert (said["sender"], said["to"], said["text"]) == ("bo", None, "yours")
            daemon.process.terminate()
            daemon.process.wait()

        with flockd(ada):
            wait_for(lambda: ask(ada, "status")["connected"], "the saved flock")
            ask(bo, "join", flock="pond", name="ada", broker=server)
            wait_for(
                lambda: any(m["nodes"] > 1 for m in ask(ada, "status")["members"]),
                "a duplicate name",
            )
            with pytest.raises(CallError, match="several robots are called ada"):
                ask(ada, "run")
            assert ask(ada, "leave")["connected"] is False
            assert not record.exists()


def test_a_damaged_record_is_reported_and_kept_and_a_missing_extra_is_named(root):
    record = MembershipStore(Layout(root)).folder / "membership.json"
    record.parent.mkdir(parents=True)
    record.write_text('{"format_version": 2, "password": "hunter2"}')
    (root / "hidden").mkdir()
    hide = "import sys; sys.modules.update(paho=None, zeroconf=None, amqtt=None)"
    (root / "hidden/sitecustomize.py").write_text(hide)
    with flockd(root, env={"PYTHONPATH": str(root / "hidden")}) as daemon:
        refusal = robotctl(root, "flock", "run", "kick", status=5).stderr
        assert "format_version" in refusal
        assert "hunter2" in record.read_text()
        assert "hunter2" not in refusal + daemon.log
        ask(root, "join", flock="pond", name="ada", broker={"url": "mqtt://127.0.0.1:1"})
        wait_for(lambda: "[lan]" in ask(root, "status").get("problem", ""), "the extra's name")
        with pytest.raises(CallError, match=r"\[lan\]"):
            ask(root, "run")


def test_leaving_on_a_read_only_disk_acts_at_once_outlives_flockd_and_is_saved_later(root):
    folder = MembershipStore(Layout(root)).folder
    membership = {"flock": "pond", "name": "ada", "broker": {"url": "mqtt://127.0.0.1:1"}}
    with SmallDisk(folder) as disk:
        with flockd(root):
            ask(root, "join", **membership)
            disk.make_read_only()
            robotctl(root, "flock", "cancel")
            assert "will not survive a reboot" in robotctl(root, "flock", "leave").stderr
            with pytest.raises(CallError, match="Read-only"):
                ask(root, "join", **membership)
        with flockd(root):
            assert "flock" not in ask(root, "status")
            disk.repair()
            wait_for(lambda: "warning" not in ask(root, "status"), "the leave to be saved")
            assert not (folder / "membership.json").exists()
            ask(root, "join", **membership)
        with flockd(root):
            assert ask(root, "status")["flock"] == "pond"


@pytest.mark.rig
def test_leaving_on_a_stalled_disk_acts_at_once_and_says_that_it_is_not_saved(root):
    folder = MembershipStore(Layout(root)).folder
    membership = {"flock": "pond", "name": "ada", "broker": {"url": "mqtt://127.0.0.1:1"}}
    with StallableDisk(folder) as disk, flockd(root):
        ask(root, "join", **membership)
        disk.stall()
        try:
            left = ask(root, "leave")
            with pytest.raises(CallError, match="the disk does not answer"):
                ask(root, "join", **membership)
        finally:
            disk.repair()
        assert "flock" not in left
        assert "will not survive a reboot" in left["warning"]
        wait_for(lambda: "warning" not in ask(root, "status"), "the leave to be saved")
        assert not (folder / "membership.json").exists()


def test_the_journal_stays_bounded_and_survives_a_folder_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 1000)
    for folder in (tmp_path, tmp_path / "gone"):
        lines = journal.Journal(folder)
        for n in range(100):
            lines.add(Step(t=n, kind="miss", text="é"))
            lines.flush()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2200
    newest = [json.loads(line) for file in tmp_path.iterdir() for line in file.open()]
    assert max(line["sim_t"] for line in newest) == 99


def acl(path, *topics):
    rules = (f"topic {each}" for each in topics)
    path.write_text("\n".join(["user duck", *rules, ""]))
    return [f"acl_file {path}"]


def join_as_duck(root, broker):
    server = {"url": broker.url, "username": "duck", "password": PASSWORD}
    ask(root, "join", flock="pond", name="ada", broker=server)


def test_a_broker_whose_acl_denies_some_topics_is_a_problem_until_it_allows_them(root):
    allowed = [f"readwrite quackd/pond/{name}" for name in ("hb", "presence", "clock", "behaviour")]
    settings = acl(root / "acl", *allowed, "read quackd/pond/ctl", "write quackd/pond/fence")
    with Mosquitto(users={"duck": PASSWORD}, settings=settings) as broker, flockd(root):
        join_as_duck(root, broker)
        problem = wait_for(lambda: ask(root, "status").get("problem"), "the problem")
        assert "on quackd/pond/ctl, quackd/pond/fence: check that its ACL" in problem
        assert not ask(root, "status")["connected"]
        assert "ACL" in robotctl(root, "flock", "talk", "hello", status=1).stderr

        acl(root / "acl", "readwrite quackd/#")
        broker.process.send_signal(signal.SIGHUP)
        wait_for(lambda: ask(root, "status")["connected"], "the new ACL")
        assert "problem" not in ask(root, "status")


@pytest.mark.sweep
def test_an_acl_that_is_tightened_later_is_noticed(root):
    settings = acl(root / "acl", "readwrite quackd/#")
    with Mosquitto(users={"duck": PASSWORD}, settings=settings) as broker, flockd(root):
        join_as_duck(root, broker)
        wait_for(lambda: ask(root, "status")["connected"], "the connection")
        acl(root / "acl", "read quackd/#")
        broker.process.send_signal(signal.SIGHUP)
        assert "ACL" in wait_for(lambda: ask(root, "status").get("problem"), "the problem")
        assert not ask(root, "status")["connected"]
