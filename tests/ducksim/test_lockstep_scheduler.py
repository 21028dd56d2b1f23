"""The world steps once for each round of the ducks' bus writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.body.joints import JOINTS
from ducksim.bus.packets import packet
from ducksim.bus.wire import Wire
from ducksim.world.lockstep_scheduler import LockstepScheduler
from ducksim.world.settings import WorldSettings
from ducksim.world.world import World
from protocols import dynamixel as dxl

IDS = bytes(joint.servo_id for joint in JOINTS)
READ = packet(dxl.BROADCAST_ID, dxl.Instruction.FAST_SYNC_READ, bytes([124, 0, 12, 0]) + IDS)
WRITE = packet(dxl.BROADCAST_ID, dxl.Instruction.SYNC_WRITE, bytes([116, 0, 4, 0, 20, 0, 8, 0, 0]))


def timer_ticks(scheduler, count):
    return [scheduler.on_timer() for _ in range(count)]


def test_with_no_duck_running_every_timer_tick_is_a_step():
    assert timer_ticks(LockstepScheduler(), 3) == [True] * 3


def test_a_lone_duck_sets_the_pace_until_it_is_silent_for_a_tenth_of_a_second():
    scheduler = LockstepScheduler()
    for _ in range(3):
        assert scheduler.on_write("a")
        assert timer_ticks(scheduler, 5) == [False] * 5
    assert timer_ticks(scheduler, 3) == [True] * 3
    assert scheduler.on_write("a")
    assert not scheduler.on_timer()


def test_the_others_run_on_without_a_silent_duck_and_wait_for_it_once_it_is_back():
    scheduler = LockstepScheduler()
    scheduler.on_write("a")
    assert not scheduler.on_write("b")
    assert "b" in scheduler.written
    assert timer_ticks(scheduler, 6) == [False] * 5 + [True]
    assert scheduler.on_write("b")
    assert not scheduler.on_write("a")
    assert scheduler.on_write("b")
    assert not scheduler.on_write("b")


@given(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=200))
def test_no_mix_of_ducks_stops_the_world_for_longer_than_its_timeout(events):
    scheduler = LockstepScheduler()
    waited = 0
    for duck in events:
        stepped = scheduler.on_write(duck) if duck else scheduler.on_timer()
        if stepped:
            waited = 0
        elif duck is None:
            waited += 1
        assert waited <= 5


def serve(world, name, data):
    world.receive(name, data)
    return [name for name, _ in world.replies(0.0)]


def test_a_reply_is_held_until_every_duck_has_written():
    world = World(WorldSettings(ducks=2))
    assert serve(world, "duck-1", WRITE) == []
    before = world.physics.time
    assert serve(world, "duck-2", WRITE + READ) == []
    assert serve(world, "duck-1", READ) == ["duck-1"]
    assert world.physics.time == before
    assert serve(world, "duck-1", WRITE) == ["duck-2"]
    assert round(world.physics.time - before, 6) == 0.02


@given(st.sampled_from([1, 2, 3, 5, 31, 47, 4096]))
def test_every_write_is_one_tick_however_the_bytes_arrive(size):
    world = World(WorldSettings())
    stream = (READ + WRITE) * 5
    chunks = [stream[at : at + size] for at in range(0, len(stream), size)]
    assert sum(len(serve(world, "duck-1", chunk)) for chunk in chunks) == 5
    assert round(world.physics.time, 6) == 0.1


def test_in_real_time_the_physics_follows_the_clock_whatever_the_ducks_do():
    world = World(WorldSettings(ducks=2))
    serve(world, "duck-1", WRITE)
    serve(world, "duck-2", WRITE)
    started_s = world.physics.time
    world.keep_real_time(0.0)
    assert serve(world, "duck-2", (WRITE + READ) * 3) == ["duck-2"] * 3
    world.on_timer()
    assert world.physics.time == started_s
    assert list(world.replies(0.067)) == []
    assert world.physics.time - started_s == pytest.approx(0.065)


def test_a_read_of_every_servo_takes_its_bytes_time_on_the_wire_behind_a_write():
    world = World(WorldSettings())
    world.receive("duck-1", READ)
    ((_, reply),) = world.replies(0.0)
    wire = Wire()
    assert wire.carry(len(READ) + len(reply), dxl.BAUD, 1.0) == pytest.approx(1.00277)
    assert wire.carry(100, dxl.BAUD, 1.001) == pytest.approx(1.00377)
