from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.body.joints import HOME, JOINTS
from actors.robot.bus_data import Drive
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from tests.support.bus import TICK_S, BusRig

NAMES = [joint.name for joint in JOINTS]


def waits(rig, seconds):
    """How long each tick would have waited for replies."""
    found = []
    for _ in range(round(seconds / TICK_S)):
        rig.port.waited_s = 0
        rig.tick()
        found.append(rig.port.waited_s)
    return found


@pytest.mark.parametrize("silent", [True, False])
@pytest.mark.parametrize("count", [1, 3, 50])
def test_lost_reads_are_counted_and_blamed_on_no_joint(standing, count, silent):
    standing.emulator.inject(faults.LostReads(count=count, silent=silent))
    assert not any(standing.run(count * TICK_S))
    assert standing.bus.status.bus.consecutive_errors == count
    assert [fault.part for fault in standing.bus.status.faults] == (
        ["the servo bus"] if count > 9 else []
    )
    assert standing.tick()
    health = standing.bus.status.bus
    assert (health.errors, health.consecutive_errors, standing.faults) == (count, 0, [])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    "fault",
    [
        faults.NoPower(),
        faults.Silent(joint="imu"),
        faults.Silent(joint="imu", share=0.3),
        faults.Silent(joint="left_hip_yaw"),
        faults.Silent(joint="right_ankle", share=0.5),
        faults.Corrupt(share=0.2),
    ],
    ids=repr,
)
def test_the_full_timeout_is_waited_at_most_twice_during_a_fault(fault, fast):
    rig = BusRig(timeout_ms=1000, fast_sync_read=fast)
    rig.run(0.1)
    rig.emulator.inject(fault)
    assert len([wait_s for wait_s in waits(rig, 5) if wait_s > TICK_S]) <= 2


@given(st.sets(st.sampled_from(JOINTS), min_size=1, max_size=14))
@settings(max_examples=25)
def test_exactly_the_silent_servos_are_named_and_recover_unaided(joints):
    rig = BusRig()
    rig.tick()
    for joint in joints:
        rig.emulator.inject(faults.Silent(joint=joint.name))
    rig.until(lambda _: rig.faults, within_s=1)
    named = rig.faults
    assert {fault.part for fault in rig.bus.status.faults} == set(map(str, joints))
    assert set(rig.bus.status.bus.missing) == {joint.servo_id for joint in joints}
    assert all(rig.tick() is None and rig.faults == named for _ in range(50))
    rig.emulator.clear()
    assert rig.tick()
    assert rig.faults == []


def test_the_other_servos_are_still_monitored_while_one_is_silent(standing):
    standing.emulator.inject(faults.Silent(joint="left_hip_yaw"))
    standing.emulator.inject(faults.Heat(joint="mouth", celsius=66))
    standing.run(2)
    assert max(standing.bus.status.temps_c) == 66


def test_a_silent_imu_is_named(standing):
    standing.emulator.inject(faults.Silent(joint="imu"))
    standing.run(1)
    condition = standing.bus.status
    assert [fault.part for fault in condition.faults] == ["the IMU (device 200)"]
    assert (condition.imu.missing, condition.imu.ready) == (True, False)


def test_an_intermittent_servo_is_reported_until_it_answers_reliably_again(standing):
    standing.emulator.inject(faults.Silent(joint="head_yaw", share=0.1))
    standing.until(lambda _: standing.faults, within_s=5)
    (fault,) = standing.bus.status.faults
    assert (fault.part, fault.disabling) == ("head_yaw (servo 32)", False)
    for _ in range(500):
        standing.tick()
        assert standing.bus.status.faults == (fault,)
    standing.emulator.clear()
    standing.until(lambda _: not standing.faults, within_s=11)


@pytest.mark.parametrize("count", [2, 4, 8])
def test_every_intermittent_servo_is_named_and_no_other_part(standing, count):
    joints = JOINTS[::2][:count]
    for joint in joints:
        standing.emulator.inject(faults.Silent(joint=joint.name, share=0.15))
    standing.run(8)
    assert {fault.part for fault in standing.bus.status.faults} == set(map(str, joints))


@pytest.mark.slow
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("share", "parts"), [(0.01, []), (0.3, ["the servo bus"])])
def test_damaged_replies_are_counted_and_never_used(share, parts, fast):
    rig = BusRig(seed=3, fast_sync_read=fast)
    rig.drive = Drive(HOME, gain=200, torque=True)
    truth = rig.run(0.1)[-1]
    rig.emulator.inject(faults.Corrupt(share=share))
    samples = rig.run(20)
    for sample in filter(None, samples):
        noisy = {"gyro": truth.gyro, "gravity": truth.gravity, "quat": truth.quat}
        assert replace(sample, **noisy, imu_ready=False) == truth
        assert max(map(abs, sample.gyro)) < 0.08
        assert sample.quat == pytest.approx(truth.quat, abs=0.012)
    condition = rig.bus.status
    assert condition.bus.errors >= samples.count(None) == pytest.approx(1000 * share, rel=0.7)
    assert (condition.volts, condition.torque_on) == (7.4, True)
    assert [fault.part for fault in condition.faults] == parts


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (faults.HardwareError(joint="left_knee", cause="overload"), "overload error: free the"),
        (faults.HardwareError(joint="left_knee", cause="heat"), "overheating error: let it cool"),
        (faults.HardwareError(joint="left_knee", cause="shock"), "shock error: check its cable"),
        (faults.LostTorque(joint="left_knee"), "has lost torque: check its cable"),
    ],
)
def test_a_limp_joint_is_named_and_the_advised_reboot_fixes_it(standing, fault, words):
    standing.emulator.inject(fault)
    assert all(standing.run(3))
    (found,) = standing.bus.status.faults
    assert (found.part, found.disabling) == ("left_knee (servo 23)", True)
    assert words in str(found)
    assert "robotctl robot reboot-motors" in found.next_step
    assert standing.bus.status.torque_on is False
    assert not standing.emulator.servo("left_knee").torque
    standing.bus.reboot((23,))
    standing.run(1)
    assert (standing.faults, standing.bus.status.torque_on) == ([], True)


def test_a_servo_that_will_not_take_torque_is_named(rig):
    mouth = rig.emulator.servo("mouth")
    mouth.write = lambda address, data: 0
    rig.drive = replace(rig.drive, torque=True)
    rig.run(1)
    assert [(f.part, f.cause) for f in rig.bus.status.faults] == [
        ("mouth (servo 34)", "has lost torque")
    ]


def test_a_full_battery_is_one_report_that_disables_nothing(standing):
    standing.emulator.inject(faults.Volts(volts=8.3))
    assert all(standing.run(2))
    (fault,) = standing.bus.status.faults
    assert (fault.part, fault.disabling) == ("every servo", False)


def test_a_servo_that_browns_out_is_restored_and_reported_for_a_while(standing):
    standing.emulator.inject(faults.BrownOut(joint="left_ankle"))
    standing.run(1.5)
    assert (standing.emulator.gains, standing.emulator.torques) == ([200] * 15, [True] * 15)
    (fault,) = standing.bus.status.faults
    assert (fault.cause, fault.disabling) == ("restarted by itself", False)
    standing.until(lambda _: not standing.faults, within_s=32)


@pytest.mark.parametrize("ticks_before_gain_change", [0, 1, 10, 16, 30, 45, 70])
@pytest.mark.parametrize("fault", [faults.BrownOut(joint="left_ankle"), faults.NoPower()], ids=repr)
def test_a_gain_change_does_not_hide_that_a_servo_restarted(
    standing, fault, ticks_before_gain_change
):
    standing.emulator.inject(fault)
    for tick in range(150):
        if tick == 15:
            standing.emulator.clear()
        if tick == ticks_before_gain_change:
            standing.drive = replace(standing.drive, gain=50)
        standing.tick()
    assert (standing.emulator.gains, standing.emulator.torques) == ([50] * 15, [True] * 15)
    (found,) = standing.bus.status.faults
    assert (found.cause, found.disabling) == ("restarted by itself", False)


@pytest.mark.parametrize(
    ("fault", "lost_reads"),
    [
        (faults.LostTorque(joint="left_knee"), 0),
        (faults.HardwareError(joint="left_knee", cause="overload"), 3),
    ],
    ids=repr,
)
def test_a_gain_change_does_not_make_a_limp_joint_look_restarted(standing, fault, lost_reads):
    standing.emulator.inject(fault)
    if lost_reads:
        standing.emulator.inject(faults.LostReads(count=lost_reads))
    standing.drive = replace(standing.drive, gain=50)
    standing.run(3)
    (found,) = standing.bus.status.faults
    assert (found.part, found.disabling) == ("left_knee (servo 23)", True)
    assert not standing.emulator.servo("left_knee").torque


def test_a_frozen_imu_is_a_fault_and_a_few_repeats_are_not(standing):
    standing.emulator.inject(faults.FrozenImu(samples=5))
    assert all(sample.imu_ready for sample in standing.run(1))
    assert (standing.faults, standing.bus.status.imu.stale_blocks) == ([], 5)
    standing.emulator.inject(faults.FrozenImu())
    assert not standing.run(0.5)[-1].imu_ready
    assert "the IMU (device 200) is frozen" in standing.faults[0]
    standing.emulator.clear()
    assert standing.tick().imu_ready
    assert standing.faults == []


def test_a_slow_bus_gets_the_full_timeout_back(standing):
    standing.emulator.inject(faults.LostReads(count=3, silent=True))
    first, second = waits(standing, 2 * TICK_S)
    standing.port.incoming = b"a reply that came late"
    (third,) = waits(standing, TICK_S)
    assert second < TICK_S < min(first, third)


def test_a_bus_that_has_recovered_gets_the_full_timeout_back(standing):
    for _ in range(2):
        standing.emulator.inject(faults.LostReads(count=5, silent=True))
        assert waits(standing, 0.5)[0] > TICK_S


joints = st.sampled_from(NAMES)
ANY_FAULT = st.one_of(
    st.just(faults.NoPower()),
    st.builds(faults.LostReads, count=st.integers(1, 30), silent=st.booleans()),
    st.builds(faults.Silent, joint=joints, share=st.sampled_from([0.3, 1.0])),
    st.builds(faults.Corrupt, share=st.sampled_from([0.1, 1.0])),
    st.builds(faults.HardwareError, joint=joints),
    st.builds(faults.LostTorque, joint=joints),
    st.builds(faults.BrownOut, joint=joints),
    st.builds(faults.OldFirmware, joint=joints),
    st.just(faults.FactoryServo(joint="left_knee")),
)


@pytest.mark.slow
@given(st.lists(st.tuples(ANY_FAULT, st.sampled_from([True, False, None]), st.integers(1, 20))))
@settings(max_examples=40)
def test_after_any_run_of_faults_a_reboot_brings_the_whole_robot_back(history):
    rig = BusRig()
    for fault, torque, ticks in history:
        rig.emulator.inject(fault)
        rig.drive = replace(rig.drive, torque=torque)
        for sample in filter(None, rig.run(ticks * TICK_S)):
            assert sample.positions == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)
    rig.emulator.clear()
    rig.until(bool)
    rig.bus.reboot(tuple(joint.servo_id for joint in JOINTS))
    rig.drive = Drive(HOME, gain=160, torque=True)
    rig.run(1)
    assert (rig.emulator.gains, rig.emulator.torques) == ([160] * 15, [True] * 15)
    assert not any(fault.disabling for fault in rig.bus.status.faults)
