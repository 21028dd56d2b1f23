"""When recordings are saved, and which of them are kept."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from actors.robot.blackbox import retention
from actors.robot.blackbox.retention import RecordingStoreError, list_recordings
from actors.robot.motion_state_machine import MotionStateMachine
from actors.runtime.rpc_messages import Call
from protocols import recording
from protocols.errors import RpcError
from protocols.recording import Reason
from protocols.robot import Twist
from tests.support.black_box import buffered_segments, differing, recorded_duck, replayed, saved
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def duck(root):
    return recorded_duck(root).stand()


def test_a_halt_a_fault_and_a_crash_each_save_one_recording_and_nothing_else_does(duck):
    duck.inject("lost_reads", count=3)
    duck.drive(1, vx=0.1)
    duck.run(3)
    assert not saved(duck)
    duck.call("robot.halt")
    duck.run(3)
    duck.inject("hardware_error", joint="mouth")
    duck.run(4)
    duck.kill_control(boot_s=0.1)
    duck.run(3)
    assert [each.reason for each in saved(duck)] == ["halt", "fault", "crash"]
    assert not differing(replayed(saved(duck)[-1].path))
    assert duck.system.actor("writer") is None


def test_the_tick_that_crashed_the_loop_crashes_the_replay_until_it_is_mended(duck, monkeypatch):
    def step(self, sample, command, mouth, volts, real_step=MotionStateMachine.step):
        if command.twist[0] >= 0.05:
            raise ZeroDivisionError
        return real_step(self, sample, command, mouth, volts)

    with monkeypatch.context() as patch:
        patch.setattr(MotionStateMachine, "step", step)
        duck.drive(0.2, vx=0.1)
        crash = saved(duck)[0]
        steps = replayed(crash.path)
    assert not differing(steps)
    assert "ZeroDivisionError" in steps[-1].error
    assert [each.field for each in replayed(crash.path)[-1].differences] == ["crashed"]


def test_saving_takes_nobody_s_lease(duck):
    duck.call("robot.move", caller(name="driver"), vx=0.1)
    duck.call("robot.record")
    duck.run(0.1)
    assert duck.state["holder"]["name"] == "driver"


def test_a_hung_loop_can_still_be_recorded(duck):
    duck.system.freeze(duck.system.actor("control").pid)
    duck.run(1)
    assert duck.call("robot.record")["ticks"] > 50


@pytest.mark.slow
def test_a_flood_of_commands_cannot_outgrow_the_buffer(duck, monkeypatch):
    monkeypatch.setattr("actors.robot.blackbox.ring_buffer.MAX_BUFFER_BYTES", 100_000)
    for _ in range(40):
        for _ in range(70):  # Straight to the control actor: the socket would thin the flood.
            duck.system.tell(
                "control", Call("robot.move", Twist(vx=0.1), caller(), duck.system.now)
            )
        duck.run(0.02)
    assert sum(len(each.entries) for each in buffered_segments(duck)) < 200_000
    assert not differing(replayed(Path(duck.call("robot.record")["path"])))


def test_a_full_disk_costs_only_the_recording(duck, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        with pytest.raises(RpcError, match="No space left"):
            duck.call("robot.record")
        patch.setattr(retention, "MIN_FREE_BYTES", 2 * shutil.disk_usage(duck.layout.root).total)
        with pytest.raises(RpcError, match="MB is free"):
            duck.call("robot.record")
    assert not list(recording.folder(duck.layout).iterdir())
    assert duck.drive(1, vx=0.1) > 0.02
    assert duck.call("robot.record")["ticks"]


def test_record_is_refused_when_the_black_box_is_switched_off(root):
    with pytest.raises(RpcError, match=r"\[black_box\]"):
        VirtualRobot(root, black_box={"enabled": False}).call("robot.record")


def put(folder, reason, now, size=1, max_bytes=1000):
    """Store a recording at this time, and return its path, or None if it is refused."""
    try:
        path = retention.new_path(folder, reason, now)
    except RecordingStoreError:
        return None
    retention.write_and_prune(path, bytes(size), max_bytes)
    os.utime(path, (now, now))
    return path


def test_six_hours_of_crash_loop_write_little_and_evict_nothing_of_interest(root):
    fall = put(root, Reason.FALL, 0)
    first, *repeats = filter(None, (put(root, Reason.CRASH, t) for t in range(0, 6 * 3600, 30)))
    assert len(repeats) == 6 * 6 * 3
    assert [each.path for each in list_recordings(root)] == [fall, first, *repeats[-3:]]


def test_the_size_limit_deletes_repeats_then_the_oldest_and_never_an_owner_s_file(root):
    (root / "keep-me.mcap").write_bytes(bytes(5000))
    paths = [put(root, Reason(reason), 0, size=300) for reason in ("fall", "halt", "halt", "fault")]
    assert [path.exists() for path in paths] == [True, True, False, True]
    paths.append(put(root, Reason.REQUEST, 0, size=300))
    assert [path.exists() for path in paths] == [False, True, False, True, True]
    assert (root / "keep-me.mcap").exists()


def test_a_clock_that_jumps_back_neither_blocks_nor_reorders(root):
    paths = [put(root, Reason.REQUEST, 10**9 - day * 86400) for day in range(10)]
    assert [each.path for each in list_recordings(root)] == paths[-retention.KEPT_PER_REASON :]
