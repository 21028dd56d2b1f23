"""Hardware faults, injected through world.sock under the real robotd.

The bus driver's own tests apply the same faults for longer, in virtual time.
"""

import logging
import math
from itertools import pairwise
from types import SimpleNamespace

import pytest

from actors.body.joints import JOINTS
from actors.robot.bus.servo_commands import EASE_RAD_S
from actors.robot.loop_log import FAULT_OVER_S, LoopLog
from protocols.bus_faults import HardwareError
from tests.support.bus import BusRig
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

VX = 0.1
KNEE = "left_knee (servo 23)"


class Duck:
    """One simulated duck, as a client and the world see it."""

    def __init__(self, sim):
        self.sim = sim
        self.inject = sim.inject
        self.clear = sim.clear

    def call(self, method, **params):
        with self.sim.connect() as robotd:
            return robotd.call(f"robot.{method}", **params)

    @property
    def errors(self):
        return self.call("health")["bus"]["errors"]

    def health_when(self, condition, what):
        return wait_for(lambda: condition(health := self.call("health")) and health, what)

    def healthy(self):
        return self.health_when(lambda health: health["healthy"], "robotd to be healthy")

    def degraded(self, words):
        health = self.health_when(lambda health: words in health.get("reason", ""), repr(words))
        assert (health["healthy"], health["degraded"]) == (False, True)
        return health

    def keeps_its_rate(self):
        """Waiting out the simulator's 500 ms bus timeout on one tick in ten would give 15 Hz."""
        self.sim.wait(1.2)
        self.health_when(lambda health: health["control_loop"]["achieved_hz"] > 25, "the rate")

    def frames_of_a_walk(self, *phases):
        """Walk through phases of `(seconds, fault or None)`, and yield each `robot.state`."""
        with self.sim.connect() as robotd:
            robotd.call("robot.subscribe")
            for seconds, fault in phases:
                if fault:
                    self.inject(**fault)
                until = self.sim.time() + seconds
                while self.sim.time() < until:
                    robotd.notify("robot.move", vx=VX)
                    yield robotd.event("robot.state")

    def restore(self):
        self.clear()
        health = self.health_when(lambda health: not health["bus"]["consecutive_errors"], "the bus")
        if "reboot-motors" in health.get("reason", ""):
            assert self.call("rebootMotors")["accepted"]
        self.healthy()
        self.sim.reset()


@pytest.fixture(scope="module")
def shared_duck():
    with Simulation.running() as sim:
        yield Duck(sim)


@pytest.fixture
def duck(shared_duck):
    shared_duck.restore()
    return shared_duck


def hardware_limited(frame):
    return "hardware" in frame["move"].get("limited_by", ())


@pytest.mark.sweep
def test_without_servo_power_it_says_what_it_waits_for_and_then_stands(root):
    with Simulation(root, servo_power=False) as sim:
        duck = Duck(sim)
        duck.degraded("waiting for servo power")
        duck.health_when(lambda health: health["bus"]["startup_failures"] > 50, "many attempts")
        assert not duck.call("enable", on=True)["accepted"]
        control = sim.pid("control")
        sim.clear()
        sim.wait_until_ready()
        duck.healthy()
        assert sim.truth()["upright"]
        assert sim.pid("control") == control
        assert sim.log().count("waiting for servo power") == 1


@pytest.mark.sweep
@pytest.mark.parametrize("count", [1, 3])
def test_a_short_gap_in_reads_does_not_interrupt_the_walk(duck, count):
    errors = duck.errors
    gap = {"kind": "lost_reads", "count": count}
    frames = list(duck.frames_of_a_walk((1.0, None), (0.7, gap)))
    assert all(first["targets"] != second["targets"] for first, second in pairwise(frames[10:]))
    assert duck.errors - errors >= count
    assert not any(map(hardware_limited, frames))
    assert frames[-1]["move"]["applied"][0] == pytest.approx(VX, abs=0.02)
    assert duck.sim.truth()["upright"]


@pytest.mark.sweep
def test_a_long_gap_in_reads_holds_the_pose_and_does_not_walk_on(duck):
    gap = {"kind": "lost_reads", "count": 50}
    frames = list(duck.frames_of_a_walk((1.0, None), (2.0, gap)))
    without_reads = [frame for frame in frames if hardware_limited(frame)]
    assert len(without_reads) > 10
    assert len({tuple(frame["targets"]) for frame in without_reads}) == 1
    # The driver is still sending its twist, but must send zero before the robot moves again.
    assert all(
        frame["move"]["applied"] == [0, 0, 0] for frame in frames[frames.index(without_reads[0]) :]
    )
    assert not hardware_limited(frames[-1])
    duck.healthy()


def test_a_silent_servo_is_named_while_the_loop_keeps_its_rate(duck):
    duck.inject("silent", joint="left_knee")
    health = duck.degraded(f"{KNEE} is not answering: check its cable")
    assert health["bus"]["missing"] == [23]
    duck.keeps_its_rate()
    assert KNEE in duck.call("enable", on=True)["reason"]
    duck.clear()
    assert "missing" not in duck.healthy()["bus"]


def test_an_intermittent_servo_is_named_while_the_loop_keeps_its_rate(duck):
    duck.inject("silent", joint="head_yaw", share=0.15)
    named = {"part": "head_yaw (servo 32)", "cause": "answers only some of the time"}.items()
    duck.health_when(
        lambda health: any(named <= fault.items() for fault in health.get("faults", ())), "its name"
    )
    duck.keeps_its_rate()


def test_damaged_replies_are_counted_and_never_reach_the_walk(duck):
    errors = duck.errors
    frames = []
    while duck.errors - errors < 2:
        frames += duck.frames_of_a_walk((1.0, {"kind": "corrupt", "share": 0.01}))
    for frame in frames:
        for joint, angle in zip(JOINTS, frame["joints"], strict=True):
            assert joint.travel[0] - 0.1 < angle < joint.travel[1] + 0.1
        assert frame["safety"]["gravity"][2] < -0.9
    assert duck.sim.truth()["upright"]
    assert duck.healthy()["battery"]["volts"] == pytest.approx(7.4, abs=0.2)


@pytest.mark.parametrize(
    ("kind", "joint", "words"),
    [
        ("hardware_error", "left_knee", f"{KNEE} has latched an overload error: free the joint"),
        ("lost_torque", "mouth", "mouth (servo 34) has lost torque: check its cable"),
    ],
    ids=["latched", "lost torque"],
)
def test_a_limp_joint_is_named_logged_once_and_cured_by_rebooting_the_motors(
    duck, kind, joint, words
):
    duck.inject(kind, joint=joint)
    assert "robotctl robot reboot-motors" in duck.degraded(words)["reason"]

    def counted(health):
        return any(f["part"] in words and f["count"] > 50 for f in health.get("faults", ()))

    duck.health_when(counted, "the fault to be counted")
    assert duck.sim.log().count(words) == 1
    assert duck.call("rebootMotors")["accepted"]
    duck.healthy()
    duck.sim.reset()
    assert duck.sim.truth()["upright"]


@pytest.mark.sweep
def test_a_fault_held_for_an_hour_is_one_line_and_then_its_count(caplog):
    rig = BusRig()
    loop_log = LoopLog(50)
    ticks = 0
    rig.tick()
    rig.emulator.inject(HardwareError(joint="left_knee"))

    def run(seconds):
        nonlocal ticks
        for _ in range(int(seconds)):
            rig.now += 0.98
            ticks += 50
            rig.tick()
            report = SimpleNamespace(ticks=ticks, at=rig.now, missed=0, limits=(), activity="held")
            loop_log.record(report, rig.bus.status.faults)

    with caplog.at_level(logging.WARNING):
        run(3600)
        (line,) = caplog.messages
        assert line.startswith(f"{KNEE} has latched")
        (fault,) = loop_log.faults
        assert fault.count == pytest.approx(3600 * 50, abs=100)
        rig.bus.reboot((23,))
        run(FAULT_OVER_S + 5)
        assert caplog.messages[1:] == [f"{KNEE}: over, after {fault.count} ticks"]


def test_a_frozen_imu_is_a_fault_and_a_few_repeated_samples_are_not(duck):
    stale = duck.call("health")["imu"]["stale_blocks"]
    duck.inject("frozen_imu", samples=4)
    health = duck.health_when(lambda health: health["imu"]["stale_blocks"] >= stale + 4, "repeats")
    assert health["imu"]["ready"]
    duck.sim.wait(0.6)
    assert "frozen" not in duck.sim.log()
    duck.inject("frozen_imu")
    assert not duck.degraded("the IMU (device 200) is frozen")["imu"]["ready"]
    duck.clear()
    assert duck.healthy()["imu"]["ready"]


def test_the_serial_device_vanishes_and_returns(duck):
    control = duck.sim.pid("control")
    duck.inject("unplugged")
    assert "waiting for it" in duck.degraded("is missing or is no serial port")["reason"]
    duck.clear()
    duck.healthy()
    duck.sim.reset()
    assert duck.sim.truth()["upright"]
    assert duck.sim.pid("control") == control


@pytest.mark.sweep
def test_a_factory_servo_is_adopted_and_the_duck_stands_on_it(duck):
    duck.inject("factory_servo", joint="right_knee")
    duck.degraded("right_knee (servo 13)")
    duck.healthy()
    duck.sim.wait(math.pi / EASE_RAD_S)  # robotd brings the new servo to its target slowly.
    duck.sim.reset()
    assert list(duck.frames_of_a_walk((1.0, None)))[-1]["policy"] == "walk"
    assert duck.sim.truth()["upright"]
