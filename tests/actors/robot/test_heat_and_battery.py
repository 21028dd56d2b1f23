"""The heat and battery limits act on whatever can still be read."""

import pytest

from actors.body.joints import SERVO_IDS
from actors.robot.bus.dynamixel_client import DynamixelClient
from protocols import dynamixel as dxl
from tests.support.virtual_robot import VirtualRobot

BUS_FAULTS = {
    "a silent servo": [("silent", {"joint": "left_knee"})],
    "a silent IMU": [("silent", {"joint": "imu"})],
    "several loose servos": [
        ("silent", {"joint": joint, "share": 0.8})
        for joint in ("left_knee", "left_ankle", "mouth", "head_yaw")
    ],
}


@pytest.fixture(params=["while standing", "from the start"])
def break_bus(request, root):
    def break_bus(name):
        duck = VirtualRobot(root)
        if request.param == "while standing":
            duck.stand()
        for kind, details in BUS_FAULTS[name]:
            duck.inject(kind, **details)
        duck.run(1)
        return duck

    return break_bus


@pytest.mark.parametrize("fault", BUS_FAULTS)
def test_a_hot_servo_is_unloaded_on_a_broken_bus(break_bus, fault):
    duck = break_bus(fault)
    duck.inject("heat", joint="right_knee", celsius=72)
    duck.until(lambda: "thermal" in duck.health.get("limited_by", ()), within_s=6)
    assert duck.health["motors"]["hottest"] == "right_knee"
    duck.until(lambda: not any(duck.robot.bus.torques), within_s=6)


@pytest.mark.parametrize("fault", BUS_FAULTS)
def test_an_empty_battery_powers_off_on_a_broken_bus(break_bus, fault):
    duck = break_bus(fault)
    duck.inject("volts", volts=6.2)
    duck.until(lambda: duck.socket.requests == ["system.powerOff"])
    assert duck.health["battery"]["volts"] <= 6.6
    assert not any(duck.robot.bus.torques)


def test_a_low_reading_counts_until_there_is_a_better_one(duck):
    duck.inject("volts", volts=6.2)
    duck.run(2.5)
    duck.line.plugged = False
    duck.until(lambda: duck.socket.requests == ["system.powerOff"])


def test_a_hot_servo_that_goes_silent_is_still_hot(duck):
    duck.inject("heat", joint="left_knee", celsius=72)
    duck.until(lambda: "thermal" in duck.limits)
    duck.inject("silent", joint="left_knee")
    duck.run(0.6)
    duck.kill_control(boot_s=0.1)
    duck.run(10)
    assert "thermal" in duck.limits
    assert not any(duck.robot.bus.torques)


def test_a_servo_that_hides_its_temperature_stops_the_robot_and_hides_no_other(duck, monkeypatch):
    sync_read = DynamixelClient.sync_read

    def up_to_the_first_servo(client, ids, register, fast):
        if register is dxl.SUPPLY and SERVO_IDS[0] in ids:
            ids = ids[: ids.index(SERVO_IDS[0])]
        return sync_read(client, ids, register, fast) if ids else {}

    monkeypatch.setattr(DynamixelClient, "sync_read", up_to_the_first_servo)
    duck.inject("heat", joint="right_knee", celsius=61)
    duck.until(lambda: duck.limits == ["hardware", "thermal"], within_s=10)
    assert "does not report its temperature" in duck.call("robot.move", vx=0.1)["reason"]


def test_the_limits_outlive_the_control_actor(duck):
    duck.inject("heat", joint="left_knee", celsius=70)
    duck.until(lambda: duck.seated and duck.call("robot.safeToRestart")["safe"])
    duck.inject("heat", joint="left_knee", celsius=64)
    duck.kill_control(boot_s=0.1)
    duck.run(2)
    assert duck.call("robot.do", skill="sit_toggle")["cause"] == "too_hot"


def test_it_will_not_stand_up_under_6_9_volts_but_stays_on_to_be_charged(root):
    duck = VirtualRobot(root)
    duck.inject("volts", volts=6.7)
    duck.reboot()
    duck.run(10)
    assert duck.call("robot.enable", on=True)["cause"] == "battery_empty"
    assert duck.socket.requests == []
    duck.inject("volts", volts=7.4)
    duck.until(lambda: not duck.limits)
    duck.stand()
