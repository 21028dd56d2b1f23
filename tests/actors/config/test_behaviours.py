"""How the real configd stores behaviours, across restarts, reboots and a bad disk."""

import asyncio
import os
import threading
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from actors.config.behaviours.lifecycle import Lifecycle
from actors.config.behaviours.record_editor import RecordEditor
from actors.config.behaviours.service import BehaviourService
from actors.config.behaviours.store import BehaviourStore, folder_of
from ducksim.launcher.power_switch import clear_runtime_files
from protocols.behaviour import ADD, MAX_PROGRAM_BYTES, Ending, Fail, Permission, SetPermission
from protocols.behaviour_records import InstalledRecord
from protocols.errors import RpcError
from protocols.services import CONFIGD, Layout
from robotctl.cli.behaviour_files import read_behaviour
from robotctl.cli.exit_codes import CommandError
from tests.support.behaviours import add_behaviour, ask_configd, status_of, wait_for_state
from tests.support.daemon import Daemon
from tests.support.small_disk import SmallDisk
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for

SLEEPS = "import time; time.sleep(600)"
SETTINGS = '[host]\nbackend = "ducksim.board.host.Host"\n'


class Board:
    def __init__(self, root):
        self.layout = Layout(root)
        self.layout.config.mkdir(parents=True)
        (self.layout.config / "configd.toml").write_text(SETTINGS)

    def configd(self):
        return Daemon("configd", self.layout.root)

    def connect(self, service=CONFIGD, duck=1):
        return SocketClient(self.layout.socket(service))

    def states(self):
        return {each["name"]: each["state"] for each in ask_configd(self, "list")["behaviours"]}


def test_a_restart_resumes_what_ran_and_a_boot_starts_what_is_enabled(root):
    board = Board(root)
    with board.configd():
        for name in ("by_hand", "at_boot", "damaged"):
            add_behaviour(board, name, SLEEPS)
        ask_configd(board, "setEnabled", name="at_boot", enabled=True)
        ask_configd(board, "start", name="by_hand")
    (folder_of(board.layout, "damaged") / "behaviour.json").write_text("{")
    with board.configd():
        wait_for_state(board, "by_hand", "running")
        assert board.states() == {"by_hand": "running", "at_boot": "stopped", "damaged": "failed"}
        assert add_behaviour(board, "damaged", SLEEPS)["state"] == "stopped"
    clear_runtime_files(board.layout)
    with board.configd():
        wait_for_state(board, "at_boot", "running")
        assert status_of(board, "by_hand")["state"] == "stopped"


def test_a_flock_starts_only_what_is_open_to_it_and_only_once_for_a_run(root):
    board = Board(root)
    run = {"name": "dance", "run_id": "r", "index": 1, "count": 2, "began_ns": 0}
    with board.configd():
        add_behaviour(board, "dance", "from robotctl import behaviour as b; b.set_result(b.index)")
        with pytest.raises(CallError, match="not open to the flock"):
            ask_configd(board, "runInFlock", **run)
        ask_configd(board, "setPermission", name="dance", permission="flock", granted=True)
        ask_configd(board, "runInFlock", **run)
        assert "result" not in wait_for_state(board, "dance", "ready")
        ask_configd(board, "runInFlock", **run, at_ns=0)
        assert wait_for_state(board, "dance", "finished")["result"] == 1
        assert ask_configd(board, "runInFlock", **run, at_ns=0)["state"] == "finished"


def test_a_read_only_disk_keeps_the_old_program_and_still_lets_a_permission_go(root):
    board = Board(root)
    permission = {"name": "kept", "permission": "network"}
    with SmallDisk(board.layout.state) as disk:
        with board.configd():
            add_behaviour(board, "kept", SLEEPS)
            ask_configd(board, "setPermission", **permission, granted=True)
            ask_configd(board, "start", name="kept")
            wait_for_state(board, "kept", "running")
            disk.make_read_only()
            with pytest.raises(CallError, match="Read-only"):
                add_behaviour(board, "kept", "raise SystemExit(1)")
            denied = ask_configd(board, "setPermission", **permission, granted=False)
            assert "reboot" in denied["warning"]
        with board.configd():
            assert wait_for_state(board, "kept", "running")["permissions"] == []
            disk.repair()
            wait_for(lambda: "warning" not in status_of(board, "kept"), "the denial to be saved")
        assert "network" not in (folder_of(board.layout, "kept") / "behaviour.json").read_text()


def test_a_grant_that_a_stalled_disk_refused_is_not_there_after_a_reboot(root, monkeypatch):
    store = BehaviourStore(Layout(root))
    record = InstalledRecord(program="1/main.py")
    store.save("patrol", record)
    stalled = threading.Event()
    recovered = threading.Event()

    def stall(_descriptor):
        stalled.set()
        recovered.wait(60)

    async def give_up_once_stalled(write, _timeout_s):
        await asyncio.to_thread(stalled.wait, 60)
        write.cancel()
        raise TimeoutError

    async def script():
        editor = RecordEditor(SimpleNamespace(loop=asyncio.get_running_loop()), store)
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "wait_for", give_up_once_stalled)
            with pytest.raises(RpcError, match="does not answer"):
                await editor.edit(Lifecycle("patrol", record), permissions=("network",))
        recovered.set()
        await editor.delete(Lifecycle("other", None))  # It waits for every earlier write.

    monkeypatch.setattr(os, "fsync", stall)
    asyncio.run(script())
    assert store.load() == {"patrol": record}


@pytest.mark.parametrize("being_granted", [Permission.NETWORK, Permission.FLOCK])
def test_a_denial_does_not_wait_for_a_grant_on_a_stalled_disk(root, monkeypatch, being_granted):
    layout = Layout(root)
    layout.runtime("configd").mkdir(parents=True)
    store = BehaviourStore(layout)
    held = () if being_granted is Permission.NETWORK else ("network",)
    store.save("patrol", InstalledRecord(program="1/main.py", permissions=held))
    recovered = threading.Event()

    async def script():
        loop = asyncio.get_running_loop()
        actor = Mock(launch=Mock(layout=layout), loop=loop, spawn=loop.create_task, now=loop.time)
        service = BehaviourService(actor, AsyncMock())
        grant = SetPermission(name="patrol", permission=being_granted, granted=True)
        denial = SetPermission(name="patrol", permission=Permission.NETWORK, granted=False)
        calls = asyncio.gather(service.set_permission(grant), service.set_permission(denial))
        await asyncio.sleep(0)
        while_stalled = service.statuses().behaviours[0].permissions
        recovered.set()
        granted, _ = await calls
        assert Permission.NETWORK not in granted.permissions, "not even for a moment"
        return while_stalled

    monkeypatch.setattr(os, "fsync", lambda _descriptor: recovered.wait(60))
    assert asyncio.run(script()) == ()
    assert store.load()["patrol"].permissions == (("flock",) if held else ())


@pytest.mark.parametrize("path", ["../x.py", "/etc/x.py", "a//b.py", ".hidden", "a\nb.py"])
def test_a_file_cannot_be_put_outside_the_behaviour_s_folder(path):
    files = [{"path": "main.py", "data": ""}, {"path": path, "data": ""}]
    with pytest.raises(RpcError, match="a path is"):
        ADD.decode_params({"name": "x", "files": files})


def test_a_folder_that_is_too_large_or_holds_a_link_or_has_a_bad_name_is_refused(tmp_path):
    (tmp_path / "main.py").write_bytes(b"#" * (MAX_PROGRAM_BYTES + 1))
    with pytest.raises(CommandError, match="700 KiB"):
        read_behaviour(tmp_path, "big")
    (tmp_path / "a_link").symlink_to("/")
    with pytest.raises(CommandError, match="is a link"):
        read_behaviour(tmp_path, "linked")
    with pytest.raises(CommandError, match="give --name"):
        read_behaviour(tmp_path, "two words")


def test_an_interruption_is_no_crash_and_one_that_repeats_at_once_is_retried_more_slowly():
    behaviour = Lifecycle("patrol", None)
    waits = []
    for ran_s in (1, 1, 1, 1, 1, 1, 30):
        behaviour.on_launch()
        behaviour.on_exit(Fail(cause=Ending.INTERRUPTED, reason="too hot"), ran_s)
        assert not behaviour.may_restart(waited_s=3600, robot_free_s=0)
        waits.append(next(s for s in range(100) if behaviour.may_restart(s, s)))
    assert waits == [3, 6, 12, 24, 48, 60, 3]
    assert (behaviour.state, behaviour.crashes) == ("waiting", 0)
