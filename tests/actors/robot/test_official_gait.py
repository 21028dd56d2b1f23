"""How robotd drives a set that has the official one's habits, in virtual time."""

import json
import math
import shutil

import pytest

from actors.body.joints import JOINTS, MOUTH
from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from tests.ducksim.policies.trials import do, walks
from tests.support.sensing_robot import WALL, SensingRobot
from tests.support.virtual_robot import VirtualRobot

POLICY = {"folder": str(OFFICIAL_SHAPED)}


def official_duck(root, **settings):
    return VirtualRobot(root, policy=POLICY | settings.pop("policy", {}), **settings).stand()


def topple(duck):
    duck.body.shove(1.5, 0)
    duck.until(lambda: duck.state["policy"] == "limp_fall")


def activities(duck, seconds, each_tick=lambda: None):
    """What the robot does in this time, without repeats."""
    seen = [duck.state["policy"]]
    for _ in range(round(seconds * 50)):
        each_tick()
        duck.run(0.02)
        if duck.state["policy"] != seen[-1]:
            seen.append(duck.state["policy"])
    return seen


def pin_to_the_floor(duck):
    """Returns a function that puts the trunk back where it lies now."""
    trunk = duck.physics.data.joint("duck-1")
    pose = trunk.qpos.copy()

    def pin():
        trunk.qpos[:] = pose
        trunk.qvel[:] = 0

    return pin


def test_the_default_speeds_move_it_and_a_slower_command_says_why_it_does_not(root):
    duck = official_duck(root)
    vx, _, vyaw = duck.call("robot.policies")["default_speeds"]
    slow = duck.call("robot.move", vx=0.1)
    assert (slow["accepted"], slow["cause"]) == (True, "too_slow")
    assert "does not start below 0.25 m/s" in slow["reason"]
    assert duck.drive(1, vx=0.1) < 0.01
    assert duck.limits == ["dead_band"]
    assert duck.drive(2, vx=vx) > 0.15
    assert duck.call("robot.move", vx=0.15) == {"accepted": True}  # It is walking already.
    yaw = duck.body.yaw
    duck.drive(2, vyaw=vyaw)
    assert duck.body.yaw - yaw > 0.5


def test_a_cap_below_the_dead_band_is_not_raised_and_is_named(root):
    duck = official_duck(root, safety={"max_vx": 0.1})
    assert duck.call("robot.policies")["default_speeds"][0] == 0.1
    assert "what the speed limit allows is too slow" in duck.call("robot.move", vx=0.3)["reason"]
    assert duck.drive(1.5, vx=0.3) < 0.01
    assert duck.state["move"]["applied"] == [0.1, 0, 0]
    assert duck.limits == ["dead_band", "speed"]


def test_the_depth_guard_does_not_raise_its_creep_to_start_the_gait(root):
    duck = SensingRobot(root, WALL - 1.5, policy=POLICY)
    duck.call("robot.head", duck.remote, head_pitch=1.0)
    duck.run(1.5)
    assert duck.drive(1.5, duck.remote, vx=0.3) < 0.01
    assert duck.limits == ["dead_band", "depth"]
    assert "what the depth limit allows" in duck.call("robot.move", duck.remote, vx=0.3)["reason"]


def test_acceleration_is_limited_but_a_stop_is_not(root):
    duck = official_duck(root, policy={"accel_vx": 0.2})
    duck.drive(1, vx=0.3)
    assert duck.state["move"]["applied"][0] == pytest.approx(0.2, abs=0.01)
    duck.call("robot.stop")
    duck.run(0.02)
    assert duck.state["move"]["applied"] == [0, 0, 0]


def test_after_a_fall_it_stays_down_until_an_enable_and_then_the_gait_raises_it(root):
    duck = official_duck(root)
    topple(duck)
    assert activities(duck, 5) == ["limp_fall", "limp_pose", "held"]
    assert duck.call("robot.enable", on=True)["accepted"]
    seen = activities(duck, 7)
    assert seen[-2:] == ["get_up", "walk"]
    assert "limp_fall" not in seen  # It is armed only once the robot is upright.
    assert walks(duck)
    topple(duck)


def test_an_owner_can_let_it_get_up_unasked_but_never_while_it_is_halted(root):
    duck = official_duck(root, safety={"get_up_unasked": True})
    topple(duck)
    duck.until(lambda: duck.state["policy"] == "walk", within_s=15)
    assert duck.standing
    duck.run(1)
    duck.call("robot.halt")
    topple(duck)
    assert activities(duck, 5) == ["limp_fall", "limp_pose", "held"]
    duck.call("robot.resume")
    assert activities(duck, 2) == ["held"]


@pytest.mark.parametrize(
    ("order", "attempts"), [(None, 4), ("robot.stop", 1), ("robot.halt", 1)], ids=str
)
def test_a_robot_that_is_pinned_down_gives_up_and_holds_still(root, order, attempts):
    duck = official_duck(root)
    topple(duck)
    duck.until(lambda: duck.state["policy"] == "held")
    pin = pin_to_the_floor(duck)
    duck.call("robot.enable", on=True)
    duck.until(lambda: duck.state["policy"] == "get_up")
    if order:
        duck.call(order)
    seen = activities(duck, 4.5 * attempts, pin)
    assert (seen.count("get_up"), seen[-1]) == (attempts, "held")
    assert not duck.call("robot.policies")["enabled"]


@pytest.mark.parametrize("order", ["robot.shutdown", "robot.rest"])
def test_it_sits_three_seconds_and_folds_into_the_rest_pose_before_torque_is_cut(root, order):
    duck = official_duck(root)
    duck.drive(1, vx=0.3)
    duck.call(order)
    assert activities(duck, 2.9)[-1] == "sit"
    duck.until(lambda: duck.state["policy"] == "rest", within_s=0.3)
    duck.run(1.9)
    assert all(duck.robot.bus.torques)
    errors = [abs(at - joint.rest) for at, joint in zip(duck.body.positions, JOINTS, strict=True)]
    assert max(errors[:MOUTH]) < 0.3
    duck.until(lambda: not any(duck.robot.bus.torques), within_s=0.5)
    assert duck.seated
    duck.run(1)
    assert ("system.powerOff" in duck.socket.requests) == (order == "robot.shutdown")


def test_a_stop_calls_off_a_rest(root):
    duck = official_duck(root)
    duck.call("robot.rest")
    duck.run(1)
    duck.call("robot.stop")
    assert activities(duck, 5) == ["sit"]
    assert all(duck.robot.bus.torques)


@pytest.mark.parametrize("after_s", [2.5, 3.4], ids=["seated", "folding"])
def test_a_rest_outlives_a_restart_of_the_control_actor(root, after_s):
    duck = official_duck(root)
    duck.call("robot.rest")
    duck.run(after_s)
    duck.kill_control(0.1)
    duck.until(lambda: not any(duck.robot.bus.torques), within_s=8)
    assert duck.seated


def test_a_halt_straight_after_an_enable_keeps_a_seated_robot_in_its_seat(root):
    duck = official_duck(root)
    duck.call("robot.do", skill="sit_toggle")
    duck.run(3)
    duck.call("robot.enable", on=False)
    duck.call("robot.init")
    duck.run(0.5)
    duck.call("robot.enable", on=True)
    duck.call("robot.halt")
    assert activities(duck, 4) == ["held"]
    assert duck.seated


def test_a_copy_of_our_set_from_before_folding_sits_as_it_did_and_does_not_fold(root):
    folder = shutil.copytree(FOLDER, root / "set")
    manifest = json.loads((folder / "manifest.json").read_text())
    (sitstand,) = (entry for entry in manifest["policies"] if "folds" in entry)
    del sitstand["folds"]
    sitstand["ramp_s"] = 1.0
    (folder / "manifest.json").write_text(json.dumps(manifest))
    duck = VirtualRobot(root, policy={"folder": str(folder)}).stand()
    duck.call("robot.shutdown")
    assert "rest" not in activities(duck, 6)
    assert duck.body.gravity[2] < -0.9


def test_a_robot_that_starts_seated_keeps_its_seat_and_then_rises(root):
    duck = official_duck(root)
    duck.call("robot.rest")
    duck.until(lambda: not any(duck.robot.bus.torques))
    duck.reboot()
    duck.run(1)
    seat = duck.body.positions
    duck.call("robot.init")
    duck.run(2.5)
    assert duck.seated
    assert math.dist(seat, duck.body.positions) < 0.2
    duck.call("robot.enable", on=True)
    assert activities(duck, 6)[-2:] == ["rise", "walk"]
    assert walks(duck)


def test_it_refuses_to_rise_until_the_sit_has_ended_and_then_can_at_once(root):
    duck = official_duck(root)
    duck.call("robot.do", skill="sit_toggle")
    duck.run(1.8)
    assert duck.call("robot.do", skill="sit_toggle")["cause"] == "busy"
    duck.until(lambda: not duck.controller.motion.in_motion, within_s=0.3)
    assert do(duck, "sit_toggle")
    assert walks(duck)
