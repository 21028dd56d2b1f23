"""Tests the servo driver on a real pty. A busy host can lose reads, so no test counts them."""

import errno
import os

import pytest

from actors.body.joints import HOME
from actors.robot.bus import fault_text
from actors.robot.bus.driver import ServoBus
from actors.robot.bus_data import Drive
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from protocols.robot_settings import BusSettings
from tests.support.bus import BusRig


@pytest.fixture
def rig(root):
    rig = BusRig(pty=root / "bus", timeout_ms=300)
    yield rig
    rig.close()


def working(rig):
    disabled = any(fault.disabling for fault in rig.bus.status.faults)
    return not disabled and all(rig.emulator.torques) and rig.emulator.gains == [200] * 15


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (faults.NoPower(), "waiting for servo power"),
        (faults.LostReads(count=50), "the servo bus is silent"),
        (faults.Silent(joint="left_knee"), "left_knee (servo 23) is not answering"),
        (faults.Silent(joint="mouth", share=0.3), "mouth (servo 34) answers only some"),
        (faults.Corrupt(share=0.3), "the servo bus is losing many replies"),
        (faults.HardwareError(joint="head_yaw"), "head_yaw (servo 32) has latched an overload"),
        (faults.LostTorque(joint="head_yaw"), "head_yaw (servo 32) has lost torque"),
        (faults.BrownOut(joint="head_yaw"), "head_yaw (servo 32) restarted by itself"),
        (faults.FrozenImu(), "the IMU (device 200) is frozen"),
        (faults.FactoryServo(joint="right_knee"), "right_knee (servo 13) is having its"),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_each_fault_is_named_and_recovered_from(standing, fault, words):
    standing.emulator.inject(fault)
    standing.until(lambda _: words in " ".join(standing.faults))
    standing.emulator.clear()
    if "reboot-motors" in " ".join(standing.faults):
        standing.bus.reboot((32,))
    sample = standing.until(lambda sample: sample and working(standing), within_s=120)
    assert sample.positions == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)


def test_old_firmware_is_read_with_plain_sync_reads(rig):
    rig.emulator.inject(faults.OldFirmware())
    rig.until(lambda sample: sample and sample.imu_ready)
    assert rig.faults == []


def test_a_device_that_vanishes_is_waited_for_and_leaks_nothing(standing):
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    standing.plug(False)
    for _ in range(20):
        assert standing.tick() is None
        (fault,) = standing.faults
        assert f"{standing.settings.port} is missing" in fault
    standing.plug(True)
    standing.until(lambda sample: sample and working(standing))
    assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208


def test_a_device_that_vanishes_between_a_read_and_a_write_raises_nothing(standing):
    standing.bus.read(standing.now)
    standing.plug(False)
    standing.bus.write(Drive(HOME, gain=200, torque=False), standing.now)
    assert "is missing" in standing.faults[0]


def test_a_second_servo_driver_waits_until_the_first_closes_the_port(standing):
    first = standing.bus
    standing.bus = ServoBus(standing.settings)
    assert not any(standing.run(0.1))
    assert "is held by another program" in standing.faults[0]
    first.close()
    standing.until(bool)


@pytest.mark.parametrize("name", ["file", ".", "", "nul\0"])
def test_a_port_that_is_no_serial_device_is_reported_with_the_setting_to_check(root, name):
    (root / "file").touch()
    bus = ServoBus(BusSettings(port=name and f"{root}/{name}"))
    assert bus.read(0) is None
    assert "[bus] port" in bus.status.faults[0].next_step


def test_a_permission_error_advises_joining_the_device_s_group():
    assert "group" in fault_text.unusable_port(errno.EACCES).next_step
