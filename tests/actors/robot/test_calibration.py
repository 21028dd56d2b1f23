"""Measuring, storing and applying a calibration, in virtual time."""

import json
import random
from math import degrees, dist, radians

import pytest

from actors.body.calibration_poses import POSES, ImplausibleError, Reading, measure
from actors.body.dimensions import LEFT_LEG_LINKS
from actors.body.joints import JOINTS
from actors.body.kinematics import chain_poses
from actors.body.rotations import gravity_in, tilted, yaw_of
from ducklib.files import replace_file
from protocols.calibration import Calibration
from protocols.errors import RpcError
from tests.support.virtual_robot import VirtualRobot

NONE = Calibration()
LEVEL = (0.0, 0.0, -1.0)
KNEE = 3
FILE = "var/lib/robot/robotd/calibration.json"


def measured(robot, pose, so_far, yaw=0.0):
    robot.robot.held_pose = (0.0, 0.0, yaw, POSES[pose].all_angles)
    robot.body.release()
    robot.run(0.2)
    readings = []
    for _ in range(25):
        robot.run(0.02)
        state = robot.state
        heading = yaw_of(state["imu"]["quat"])
        readings.append(Reading(state["joints"], state["safety"]["gravity"], heading))
    applied = Calibration(**robot.call("robot.calibration")["current"])
    return measure(POSES[pose], readings, applied, so_far)


def calibrate(robot, yaw=0.0):
    found = measured(robot, "head", measured(robot, "legs", NONE, yaw), yaw)
    robot.call("robot.setCalibration", **found.model_dump())
    return found


def limp(root, **settings):
    robot = VirtualRobot(root, **settings)
    robot.run(0.7)
    return robot


def knee_error_deg(robot):
    robot.run(0.1)
    return degrees(robot.state["joints"][KNEE] - robot.body.positions[KNEE])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 20))]
)
@pytest.mark.parametrize("board", ["zero3", "face-board-v1"])
def test_errors_of_3_degrees_are_measured_and_then_corrected(root, board, seed):
    rng = random.Random(seed)
    robot = limp(root, seed=seed, board={"version": board})
    slips = {joint.name: rng.choice((3, -3)) for joint in JOINTS if joint.name != "mouth"}
    roll, pitch = rng.choice((3, -3)), rng.choice((3, -3))
    for joint, slip in slips.items():
        robot.inject("joint_offset", joint=joint, degrees=slip)
    robot.inject("imu_tilt", roll_deg=roll, pitch_deg=pitch)
    for _ in range(2):  # The second time, robotd is already applying the first result.
        found = calibrate(robot, yaw=rng.uniform(-2.5, 2.5))
        joint_error = max(abs(degrees(found.joint_offsets[name]) - slips[name]) for name in slips)
        imu_error = dist((degrees(found.imu_roll), degrees(found.imu_pitch)), (roll, pitch))
        print(f"worst joint {joint_error:.2f}°, IMU {imu_error:.2f}°")
        assert max(joint_error, imu_error) < 0.5

    robot.robot.stand(0, 0, 0)
    robot.stand()
    assert robot.drive(2, vx=0.2) > 0.15
    robot.drive(1.5, vx=0)
    assert robot.standing
    assert robot.state["joints"][:9] == pytest.approx(robot.body.positions[:9], abs=0.02)
    assert robot.state["safety"]["gravity"] == pytest.approx(robot.body.gravity, abs=0.025)


def test_the_pose_for_the_legs_is_what_its_steps_describe():
    *_, hip, knee, ankle = chain_poses(LEFT_LEG_LINKS, POSES["legs"].all_angles)
    assert (knee.pos[0], ankle.pos[0]) == pytest.approx((hip.pos[0],) * 2, abs=2e-4)
    standing_ankle = chain_poses(LEFT_LEG_LINKS, [0.0] * len(JOINTS))[-1]
    assert gravity_in(ankle.quat) == pytest.approx(gravity_in(standing_ankle.quat), abs=1e-6)


def bent(pose, by_deg):
    angles = list(POSES[pose].all_angles)
    angles[KNEE] += radians(by_deg)
    return angles


@pytest.mark.parametrize(
    ("pose", "readings", "cause"),
    [
        ("legs", [Reading(bent("legs", 11), LEVEL, 0)], r"left_knee is \+11.0° from the pose"),
        ("legs", [Reading(bent("legs", n), LEVEL, 0) for n in (0, 4)], "left_knee moved"),
        ("legs", [Reading(bent("legs", 0), (1, 0, 0), 0)], r"90.0° from level.*\[board\]"),
        ("legs", [Reading(bent("legs", 0), LEVEL, 3)], "turn everything"),
        ("head", [Reading(bent("head", 0), gravity_in(tilted(0.05, 0)), 0)], "leans by 2.9°"),
        (
            "legs",
            [Reading(bent("legs", 0), gravity_in(tilted(0, n)), 0) for n in (0, 0.1)],
            "the trunk moved",
        ),
    ],
)
def test_an_implausible_result_is_refused_with_its_cause(pose, readings, cause):
    with pytest.raises(ImplausibleError, match=cause):
        measure(POSES[pose], readings, NONE, NONE)


def test_it_survives_a_reboot_touches_no_servo_and_can_be_undone(root):
    robot = limp(root)
    with pytest.raises(RpcError, match="no earlier calibration"):
        robot.call("robot.undoCalibration")
    robot.call("robot.setCalibration", joint_offsets={"left_knee": radians(5)})
    robot.reboot()
    assert knee_error_deg(robot) == pytest.approx(-5, abs=0.2)
    assert json.loads((root / FILE).read_text())["version"] == 1
    robot.call("robot.undoCalibration")
    assert knee_error_deg(robot) == pytest.approx(0, abs=0.2)
    assert not any(servo.eeprom_writes for servo in robot.robot.bus.servos)


def test_it_is_refused_under_torque_and_beyond_its_limits(root):
    robot = limp(root)
    for offsets, cause in (({"knee": 0.1}, "choose from"), ({"left_knee": 0.2}, "left_knee")):
        with pytest.raises(RpcError, match=cause):
            robot.call("robot.setCalibration", joint_offsets=offsets)
    robot.call("robot.init")
    robot.run(0.1)
    with pytest.raises(RpcError, match="the torque must be off"):
        robot.call("robot.setCalibration", imu_roll=0.1)
    assert not (root / FILE).exists()


def test_what_cannot_be_stored_is_not_applied(root):
    robot = limp(root)
    replace_file((root / FILE).parent, b"")
    with pytest.raises(RpcError, match="not applied: cannot write"):
        robot.call("robot.setCalibration", joint_offsets={"left_knee": 0.1})
    assert knee_error_deg(robot) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("text", ['{"version": 2}', '{"current": {"imu_roll": 1}}', "{"])
def test_an_unreadable_file_is_reported_and_kept(root, text):
    replace_file(root / FILE, text.encode())
    robot = limp(root)
    assert [fault["part"] for fault in robot.health["faults"]] == ["the calibration"]
    robot.call("robot.setCalibration")
    robot.run(1)
    assert "faults" not in robot.health
    assert (root / f"{FILE}.damaged").read_text() == text


def test_a_new_servo_is_not_silently_given_the_old_ones_offset(root):
    robot = limp(root)
    robot.call("robot.setCalibration", joint_offsets={"left_knee": 0.1})
    robot.inject("factory_servo", joint="left_knee")
    robot.until(lambda: "old servo's offset" in str(robot.health.get("faults")))
    robot.call("robot.setCalibration")
    robot.until(lambda: "faults" not in robot.health)
