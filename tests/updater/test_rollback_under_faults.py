"""Under two or three faults at once, a rollback takes effect and stays, or its caller is told why.

FAULT_CASES and FAULT_SEED give the number of cases and the first seed:

    sudo FAULT_CASES=200 FAULT_SEED=1000 ./dev test tests/updater/test_rollback_under_faults.py
"""

import contextlib
import os
import random
import shutil
import signal
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from actors.config.store import ConfigStore
from ducksim.ble_radio import advertisement_file, phone_socket
from protocols.release import is_older
from protocols.services import UPDATERD
from tests.support.daemon import Daemon, is_gone
from tests.support.releases import LOCAL_SOURCE, UNIT, Board, script
from tests.support.small_disk import SmallDisk
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import wait_for
from tests.updater import rollback_rig

FIRST_SEED = int(os.environ.get("FAULT_SEED", "0"))
CASES = int(os.environ.get("FAULT_CASES", "8"))
FAULTS = (
    *("no blocks", "no inodes", "read-only", "damaged files", "typo", "looping check"),
    *("frozen job", "killed job", "killed updaterd", "dead robotd", "frozen robotd"),
)
STATE_FILES = ("pending.json", "pins.json", "checks.json", "update-log.jsonl", "rescued")
PIN = "481516"
DAEMON = {"component": "daemon"}
SETTINGS = f"""
job_nice = 0
first_check = "1h"
auto_apply = "all"
service_manager = "{rollback_rig.MODULE}.Units"
"""
FILES = {
    "systemd/tofd.service": UNIT,
    # Like the first release's hook, it needs space even when it changes nothing.
    "hooks/postinstall": script(
        'cat version.toml > "$ROBOT_ROOT/opt/new" && rm "$ROBOT_ROOT/opt/new"'
    ),
}


@pytest.fixture(scope="module")
def rig():
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp")))
        board = Board(root, SETTINGS, LOCAL_SOURCE)
        layout = board.layout
        (root / "run").mkdir()
        ConfigStore(layout).set(pairing_pin=PIN)
        (layout.config / "btd.toml").write_text(
            'radio.backend = "ducksim.ble_radio.SimulatedRadio"'
        )
        (layout.config / "configd.toml").write_text(
            'wifi.backend = "ducksim.board.wifi.Wifi"\n'
            'bluetooth.backend = "ducksim.board.bluetooth.Bluetooth"\n'
            'host.backend = "ducksim.board.host.Host"\n'
        )
        card = stack.enter_context(SmallDisk(root / "card", "48m"))
        card.hold(root / "opt", board.component.state.folder)
        board.publish("1.3.0", FILES)
        shutil.move(board.publisher.folder, root / "sideload")
        board.publisher.folder.mkdir()
        for version in ("1.0.0", "1.1.0", "1.2.0"):
            board.install(version, FILES)
        shutil.copytree(card.folder, root / "as installed", symlinks=True)
        rollback_rig.set_robotd(layout, "1.2.0")
        stack.enter_context(rollback_rig.stand_in_robotd(layout))
        stack.enter_context(Daemon("configd", root))
        stack.enter_context(Daemon("btd", root))
        wait_for(advertisement_file(layout).exists, "btd to advertise")
        yield SimpleNamespace(board=board, card=card)


class Case:
    """1.2.0 is live, 1.1.0 came before it, and 1.0.0 is golden."""

    def __init__(self, rig, seed, stack):
        self.board = rig.board
        self.card = rig.card
        self.layout = rig.board.layout
        self.socket = self.layout.socket(UPDATERD)
        self.stack = stack
        self.random = random.Random(seed)
        self.faults = self.random.sample(FAULTS, self.random.choice((2, 3)))
        self.by_phone = seed % 2 == 1
        self.method = self.random.choice(("update.rollback", "update.resetToGolden"))
        self.damaged = []
        self._reset()
        self._start_updaterd()
        stack.callback(self.stop_updaterd)
        self.wait_until_idle()

    def _reset(self):
        self.card.repair()
        for path in self.card.folder.iterdir():
            shutil.rmtree(path)
        saved = self.board.root / "as installed"
        shutil.copytree(saved, self.card.folder, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(self.layout.runtime("updaterd"), ignore_errors=True)
        (self.layout.config / "tofd.toml").write_text("")
        rollback_rig.set_robotd(self.layout, "1.2.0")

    def _start_updaterd(self):
        self.updaterd = Daemon("updaterd", self.board.root, module=rollback_rig.MODULE).__enter__()

    def stop_updaterd(self):
        if self.updaterd.process.poll() is None:
            processes = self.updaterd.tree()
            self.updaterd.close()
            wait_for(lambda: all(map(is_gone, processes)), "updaterd to end")

    def wait_until_idle(self):
        """A call to pin is served only after every job that was queued before it."""

        def served():
            try:
                with SocketClient(self.socket) as client:
                    client.call("update.pin", **DAEMON)
            except CallError as error:
                return "the disk is" in error.message
            return True

        wait_for(served, "updaterd to be idle")

    def inject(self):
        """Set up every fault that comes before the call."""
        if "typo" in self.faults:
            (self.layout.config / "tofd.toml").write_text("rnage = 1\n")
        if "looping check" in self.faults:
            self._loop_checks()
        # A filesystem cannot be made read-only while a job has a file open for writing.
        if "frozen job" in self.faults and "read-only" not in self.faults:
            self._freeze_a_job()
        self._spoil_the_disk()
        for state in ("dead", "frozen"):
            if f"{state} robotd" in self.faults:
                rollback_rig.set_robotd(self.layout, state)

    def _spoil_the_disk(self):
        if "damaged files" in self.faults:
            self.damaged = self.random.sample(STATE_FILES, self.random.randint(1, 3))
            state = self.board.component.state
            for name in self.damaged:
                garbage = self.random.choice((b"", b"\0" * 64, b'{"trials": {"daem'))
                with state.checks_locked():  # Or a check in progress would overwrite the damage.
                    (state.folder / name).write_bytes(garbage)
        if "no blocks" in self.faults:
            self.card.fill()
        if "no inodes" in self.faults:
            self.card.fill_inodes()
        if "read-only" in self.faults:
            self.card.make_read_only()

    def _loop_checks(self):
        done = threading.Event()

        def loop():
            while not done.wait(0.01):
                with contextlib.suppress(OSError, CallError), SocketClient(self.socket) as viewer:
                    viewer.call("peer.declare", rank="network", name="a view token")
                    viewer.call("update.check", **DAEMON)

        viewer = threading.Thread(target=loop)
        viewer.start()
        self.stack.callback(viewer.join)
        self.stack.callback(done.set)

    def _freeze_a_job(self):
        client = self.stack.enter_context(SocketClient(self.socket))
        options = {"from_dir": str(self.board.root / "sideload")}
        params = {**DAEMON, "target": "latest", "options": options}
        client.send(id=1, method="update.apply", params=params)
        if _read_progress(client, self.random.randint(1, 12)) is None:
            self._signal_job(signal.SIGSTOP)
        # updaterd answers after it has read whatever progress the job had already sent.
        wait_for(lambda: ask(self.socket, "update.log", limit=1) is not None)

    def _signal_job(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.updaterd.pid("job"), number)

    def call(self, *, killing):
        """Ask for the rollback. Returns the reply, which is an error if the connection was lost."""
        path = phone_socket(self.layout) if self.by_phone else self.socket
        with SocketClient(path, timeout_s=120) as owner:
            if self.by_phone:
                assert owner.call("system.authenticate", pin=PIN)["authenticated"]
            owner.send(id=9, method=self.method, params=DAEMON)
            if killing:
                if reply := _read_progress(owner, self.random.randint(1, 5)):
                    return reply
                if "killed job" in self.faults:
                    self._signal_job(signal.SIGKILL)
                if "killed updaterd" in self.faults:
                    self.stop_updaterd()
                    self._start_updaterd()
            try:
                return _read_progress(owner, 10_000)
            except ConnectionError:
                return {"error": {"message": "updaterd is unavailable: the connection was lost"}}


def _read_progress(client, count):
    """Read this many progress events. Returns the call's reply if it comes first."""
    return next((line for line in (client.read() for _ in range(count)) if "id" in line), None)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + CASES))
def test_a_rollback_takes_effect_and_stays_or_its_caller_is_told_why_not(rig, seed):
    board = rig.board
    with contextlib.ExitStack() as stack:
        case = Case(rig, seed, stack)
        case.inject()
        before = board.live
        killing = not {"killed job", "killed updaterd"}.isdisjoint(case.faults)
        reply = case.call(killing=killing)
        print(f"CASE {case.method} by_phone={case.by_phone} {case.faults}: {reply}")

        if "read-only" in case.faults:
            assert "the disk is read-only" in reply["error"]["message"]
            assert board.live == before
            return
        if "error" in reply:
            assert killing
            assert any(word in reply["error"]["message"] for word in ("died", "is unavailable"))
            case.wait_until_idle()
            if not is_older(board.live, than=before):
                reply = case.call(killing=False)
                assert reply["result"]["outcome"] == "applied"
        if result := reply.get("result"):
            assert board.live == result.get("to", result.get("version")), result
            if "typo" in case.faults and result["outcome"] == "applied":
                assert "unknown key 'rnage'" in result["warnings"][0]

        case.wait_until_idle()
        live = board.live
        # An update that was frozen after its swap is finished first, and is then the one undone.
        one_back = {"1.2.0": "1.1.0", "1.3.0": "1.2.0"}
        if case.method == "update.resetToGolden":
            assert live == "1.0.0"
        else:
            assert live == one_back[before] or ("frozen job" in case.faults and live == "1.2.0")
        assert rollback_rig.robotd_file(board.layout).read_text() == live
        (status,) = ask(case.socket, "update.status")
        reported = " ".join(file["path"] for file in status.get("damaged_files", ()))
        assert all(name in reported for name in case.damaged)

    # The next start, with room on the disk again, and then the schedule, undo nothing.
    rig.card.repair()
    board.engine().recover(starting=True)
    board.engine().on_schedule()
    assert (board.live, board.component.store.target("last-good")) == (live, live)
    assert not board.component.history.known_bad("daemon")
