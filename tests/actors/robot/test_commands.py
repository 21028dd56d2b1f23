"""Commands, sent through the real control actor to the simulated physics."""

import itertools
import math

import pytest

from actors.body.joints import HOME, MOUTH
from actors.body.rotations import rotate
from actors.runtime.rpc_messages import Call
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.robot import Enable
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot

STILL = [0, 0, 0]


def test_a_start_moves_nothing_and_init_ramps_home_in_two_seconds(root):
    duck = VirtualRobot(root)
    duck.body.place(0, 0, angles=[angle + 0.2 for angle in HOME])
    duck.robot.sense()
    duck.run(1)
    assert not any(duck.robot.bus.torques)
    assert (duck.state["policy"], duck.state["safety"]["limp"]) == ("held", True)
    assert "not enabled" in duck.call("robot.move", vx=0.1)["reason"]
    duck.call("robot.init")
    duck.run(1)
    assert duck.state["policy"] == "homing"
    assert duck.state["targets"][3] == pytest.approx(HOME[3] + 0.1, abs=0.03)
    duck.run(1.1)
    assert all(duck.robot.bus.torques)
    assert duck.state["targets"] == pytest.approx(HOME)
    assert duck.call("robot.policies")["homed"]


def test_it_walks_and_the_deadman_stops_it_within_600_ms(duck):
    assert duck.drive(3, vx=0.4) >= 0.8
    assert duck.limits == ["speed"]
    duck.run(0.38)
    assert duck.state["move"]["applied"][0] > 0.1
    duck.run(0.06)
    assert duck.state["move"] == {
        "requested": [0.4, 0, 0],
        "applied": STILL,
        "limited_by": ["deadman"],
    }
    duck.run(2)
    assert duck.standing


def test_a_driver_that_disconnects_stops_at_once_and_its_skill_goes_on(duck):
    duck.drive(1, vx=0.1)
    duck.disconnect(duck.me)
    duck.run(0.04)
    assert duck.state["move"]["applied"] == STILL
    one_shot = caller()
    assert duck.call("robot.do", one_shot, skill="sit_toggle")["accepted"]
    duck.disconnect(one_shot)
    duck.until(lambda: duck.seated)


def test_a_twist_that_is_still_fading_ends_when_its_driver_disconnects(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.move", vx=0.0)
    duck.disconnect(duck.me)
    duck.run(0.04)
    assert duck.state["move"]["applied"] == STILL


def test_absurd_commands_are_clipped_and_say_so(duck):
    duck.call("robot.head", head_yaw=1e300, neck_pitch=-50)
    duck.drive(3, vx=1e308, vy=-1e308, vyaw=1e308)
    assert duck.state["move"]["applied"] == [0.35, -0.1, 1.2]
    assert duck.state["head"] == [-0.1, 0, 0.7, 0]
    assert duck.limits == ["joint_range", "speed"]
    assert duck.standing


def test_a_second_driver_is_told_who_drives_at_most_once_a_second_and_changes_nothing(duck):
    first = caller("network", "alice")
    second = caller("network", "bob")
    for _ in range(15):
        duck.notify("robot.move", first, vx=0.1)
        duck.notify("robot.move", second, vx=-0.05)
        duck.run(0.1)
    assert duck.state["holder"] == {"rank": "network", "name": "alice"}
    assert duck.state["move"]["requested"] == [0.1, 0, 0]
    assert [event["holder"]["name"] for event in duck.events("robot.refused")] == ["alice"] * 2
    for method in ("robot.relax", "robot.init", "robot.shutdown", "robot.rebootMotors"):
        assert "alice" in duck.call(method, second)["reason"]


def test_a_driver_that_someone_else_stopped_must_send_zero_before_it_moves(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.stop", caller("flock", "bystander"))
    duck.drive(3, vx=0.1)
    assert duck.state["move"] == {"requested": STILL, "applied": STILL}
    assert "stopped by bystander" in duck.call("robot.move", vx=0.1)["reason"]
    duck.notify("robot.move")
    assert duck.drive(2, vx=0.1) > 0.05


def test_a_halt_keeps_it_balancing_refuses_motion_and_outlives_robotd(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.halt", caller("gamepad", "pad"))
    duck.drive(2, vx=0.1)
    assert duck.standing
    assert (duck.state["move"]["applied"], duck.limits) == (STILL, ["halt"])
    with pytest.raises(RpcError, match="halted by pad"):
        duck.call("robot.look", x=1)
    duck.start_robotd()
    duck.run(0.2)
    assert duck.state["halted_by"]["name"] == "pad"
    assert not duck.call("robot.enable", on=True)["accepted"]
    assert not duck.call("robot.resume", caller("network"))["accepted"]
    assert duck.call("robot.resume")["accepted"]
    duck.start_robotd()
    duck.run(0.2)
    assert "halted_by" not in duck.state


@pytest.mark.parametrize("skill", ["kick_left", "sit_toggle"])
def test_a_halt_cancels_a_skill_that_has_not_begun(duck, skill):
    duck.drive(1, vx=0.1)
    duck.call("robot.do", skill=skill)
    duck.call("robot.halt")
    duck.run(0.1)
    assert duck.state["policy"] == "walk"
    duck.call("robot.resume")
    duck.run(3)
    assert duck.state["policy"] == "walk"
    assert duck.standing


def test_a_halt_lets_a_skill_that_has_begun_reach_a_stable_pose(duck):
    duck.call("robot.do", skill="sit_toggle")
    duck.until(lambda: duck.body.position[2] < 0.09)
    duck.call("robot.halt")
    duck.run(3)
    assert duck.seated


def test_of_calls_that_waited_out_a_long_stall_only_the_orders_are_carried_out(duck):
    for method, params in (("robot.enable", Enable(on=False)), ("robot.halt", NoParams())):
        duck.system.tell("control", Call(method, params, duck.me, duck.system.now - 6))
    duck.run(0.1)
    assert (duck.state["policy"], duck.limits) == ("walk", ["halt"])


def test_init_says_that_it_leaves_a_balancing_robot_alone(duck):
    assert "already up" in duck.call("robot.init")["reason"]
    duck.run(0.1)
    assert duck.state["policy"] == "walk"


def test_a_damaged_halt_latch_halts(root):
    (root / "var/lib/robot/robotd").mkdir(parents=True)
    (root / "var/lib/robot/robotd/halt.json").write_text('{"halted')
    duck = VirtualRobot(root)
    duck.run(0.2)
    assert "unreadable halt latch" in duck.call("robot.init")["reason"]


def test_look_points_the_camera_at_the_spot_or_says_that_it_cannot(duck):
    assert not duck.call("robot.look", x=0.6, y=0.15, z=0)["clamped"]
    duck.run(2)
    camera = duck.state["frames"]["camera"]
    w, x, y, z = camera["quat"]
    axis = (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y))
    to_spot = [b - a for a, b in zip(camera["pos"], (0.6, 0.15, 0), strict=True)]
    alignment = sum(a * b for a, b in zip(axis, to_spot, strict=True)) / math.hypot(*to_spot)
    assert alignment > math.cos(math.radians(10))
    assert duck.call("robot.look", x=-1)["clamped"]


def test_the_mouth_opens_within_its_travel(duck):
    duck.call("robot.mouth", open=7)
    duck.run(0.5)
    assert duck.state["joints"][MOUTH] == pytest.approx(math.radians(30), abs=0.01)


def test_a_mode_skill_or_servo_that_it_does_not_have_is_refused(duck):
    assert "no roller policy" in duck.call("robot.setMode", mode="roller")["reason"]
    assert "unknown mode" in duck.call("robot.setMode", mode="fly")["reason"]
    assert "no policy is loaded" in duck.call("robot.do", skill="roulade")["reason"]
    assert "no servo has the id 99" in duck.call("robot.rebootMotors", ids=[99])["reason"]
    assert duck.call("robot.mode") == {"mode": "walk"}


def test_a_restart_is_unsafe_only_while_it_moves(duck):
    assert duck.call("robot.safeToRestart") == {"safe": True}
    duck.drive(0.5, vx=0.1)
    assert not duck.call("robot.safeToRestart")["safe"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in (1, 2))])
def test_odometry_is_within_a_tenth_over_two_metres_with_turns(root, seed):
    duck = VirtualRobot(root, seed).stand()
    origin = duck.body.position
    odom_origin = duck.state["odom"]["position"]
    route = itertools.cycle([(2, 0.0), (1, 1.0), (2, 0.0), (1 + seed, -0.4)])
    travelled = 0.0
    while travelled < 2:
        seconds, vyaw = next(route)
        travelled += duck.drive(seconds, vx=0.3, vyaw=vyaw)
    odom = duck.state["odom"]["position"]
    error = math.hypot(
        *(odom[i] - odom_origin[i] - duck.body.position[i] + origin[i] for i in (0, 1))
    )
    print(f"odometry is off by {error:.3f} m after {travelled:.2f} m")
    assert error < 0.1 * travelled


def test_the_state_names_the_client_that_sent_the_twist(duck):
    assert duck.call("hello", api_version=68, client="autod")["api_version"] == 68
    duck.drive(0.1, vx=0.1)
    assert duck.state["move"]["source"] == "autod"


def test_a_heads_alpha_applies_to_that_target_only(duck):
    def yaw_after_a_tick(**params):
        duck.call("robot.head", **params)
        duck.run(0.02)
        return duck.controller.state.filter.output.head[2]

    assert yaw_after_a_tick(head_yaw=0.01, alpha=7) == 0.01
    assert 0 < yaw_after_a_tick(head_yaw=0) < 0.01


def test_the_model_matches_the_state_and_the_depth_sensor_looks_along_its_x(duck):
    model = duck.call("robot.model")
    assert len(model["joint_names"]) == len(duck.state["joints"])
    assert model["trunk_height_m"] == pytest.approx(duck.body.position[2], abs=0.01)
    assert min(x for x, _, _ in model["tof_beams"]) > 0.8
    assert rotate(duck.state["frames"]["tof"]["quat"], (1, 0, 0))[0] > 0.9
    assert rotate(duck.state["frames"]["camera"]["quat"], (0, 0, 1))[0] > 0.9
