"""What doctor reports for each simulated fault, with robotd and the bus in virtual time."""

import json
from typing import get_args

import pytest

from protocols import world
from protocols.health import Health
from protocols.robot import Policies
from protocols.state import State
from robotctl.diagnosis import motion_checks
from tests.support.virtual_robot import VirtualRobot

KNEE = {"joint": "left_knee"}
IMU = {"joint": "imu"}
LATCHED = "left_knee (servo 23) has latched an"
FAULTS = [
    ("no_power", {}, "fail: the servo bus is silent"),
    ("unplugged", {}, "fail: the serial device /dev/ttyS2 is missing"),
    ("lost_reads", {"count": 20}, "warn: the servo bus has had 20 lost"),
    ("corrupt", {}, "warn: the servo bus has had"),
    ("silent", KNEE, "fail: left_knee (servo 23) is not answering"),
    ("silent", IMU, "fail: the IMU (device 200) is not answering"),
    ("silent", {**KNEE, "share": 0.2}, "warn: left_knee (servo 23) answers only some"),
    ("hardware_error", KNEE, f"fail: {LATCHED} overload"),
    ("hardware_error", {**KNEE, "cause": "heat"}, f"fail: {LATCHED} overheating"),
    ("hardware_error", {**KNEE, "cause": "shock"}, f"fail: {LATCHED} electrical shock"),
    ("hardware_error", {**KNEE, "cause": "voltage"}, f"warn: {LATCHED} input voltage"),
    ("lost_torque", KNEE, "fail: left_knee (servo 23) has lost torque"),
    ("brown_out", KNEE, "warn: left_knee (servo 23) restarted by itself"),
    ("frozen_imu", {}, "fail: the IMU (device 200) is frozen"),
    ("factory_servo", KNEE, "warn: left_knee (servo 23) is a factory-fresh servo"),
    ("old_firmware", KNEE, "warn: left_knee (servo 23) has old firmware"),
    ("volts", {"volts": 5}, "fail: the battery is empty"),
    ("volts", {"volts": 6.7}, "warn: the battery is low"),
    ("volts", {"volts": 12}, "fail: the battery is over its voltage"),
    ("heat", {**KNEE, "celsius": 62}, "warn: left_knee (servo 23) is too hot, at 62 C"),
    ("heat", {**KNEE, "celsius": 80}, "fail: left_knee (servo 23) is too hot, at 80 C"),
]
NOT_FOR_DOCTOR = {"guard_firmware", "joint_offset", "imu_tilt"}
"""The firmware is no fault, and only `robotctl calibrate` can measure the other two."""


@pytest.fixture
def duck(root):
    """An enabled robot that is held upright."""
    duck = VirtualRobot(root)
    duck.run(0.1)
    duck.call("robot.enable", on=True)
    duck.run(1.2)
    return duck


def findings(duck):
    answers = {Health: duck.health, State: duck.state, Policies: duck.call("robot.policies")}
    typed = [model.model_validate_json(json.dumps(each)) for model, each in answers.items()]
    return list(motion_checks.examine(*typed, duck.settings.safety))


def problems(duck):
    return [f"{each.level}: {each.part} {each.says}" for each in findings(duck) if each.next_step]


def test_every_kind_of_fault_is_tried():
    kinds = {model.model_fields["kind"].default for model in get_args(get_args(world.Fault)[0])}
    assert kinds - NOT_FOR_DOCTOR == {kind for kind, _, _ in FAULTS}


def test_a_healthy_robot_has_each_servo_checked_and_no_problem(duck):
    assert problems(duck) == []
    assert sum("(servo" in each.part for each in findings(duck)) == 15


@pytest.mark.parametrize(("kind", "details", "expected"), FAULTS)
def test_a_fault_is_named_and_no_other_joint_is_blamed(duck, kind, details, expected):
    if kind == "unplugged":
        duck.line.plugged = False
    else:
        duck.inject(kind, **details)
    for _ in range(40):
        duck.run(0.5)
        if any(line.startswith(expected) for line in problems(duck)):
            break
    else:
        pytest.fail(f"it said {problems(duck)}")
    assert all("left_knee" in line for line in problems(duck) if "(servo" in line)


def test_a_halt_and_a_robot_that_is_not_enabled_are_explained(duck):
    duck.call("robot.relax")
    duck.call("robot.halt")
    duck.run(1)
    text = " ".join(f"{each.says} {each.next_step}" for each in findings(duck))
    assert "robotctl robot resume" in text
    assert "robotctl robot enable" in text
