"""Each way in which a goal ends, on real robotd and physics in virtual time."""

import math

import pytest

from actors.robot.blackbox import mcap_file
from actors.robot.blackbox.explanation import explain
from ducksim.policies import OFFICIAL_SHAPED
from tests.support.black_box import differing, replayed, saved
from tests.support.callers import caller
from tests.support.sensing_robot import WALL, SensingRobot


@pytest.fixture
def duck(root):
    return SensingRobot(root, -1.0)


def set_off(duck, by=None, **params):
    goal = duck.call("robot.goTo", by or duck.remote, x=2.0, y=0.0, **params)["goal"]
    return duck.keep(goal, by or duck.remote, until=lambda: duck.state["move"]["applied"][0] > 0.1)


def ending(duck, goal):
    duck.run(0.04)
    status = duck.call("robot.keepGoal", duck.remote, id=goal["id"])["goal"]
    assert status == duck.state["goal"]
    return status


def stays_still(duck, goal):
    for _ in range(5):
        ending(duck, goal)
        assert duck.state["move"]["applied"] == [0, 0, 0]
    return True


@pytest.mark.parametrize(
    ("order", "cause"),
    [("robot.stop", "stopped"), ("robot.halt", "halted"), ("robot.relax", "stopped")],
)
def test_an_order_ends_it_and_its_caller_cannot_go_on(duck, order, cause):
    goal = set_off(duck)
    assert 1.5 < duck.state["goal"]["remaining_m"] <= 2
    duck.call(order, caller(name="the owner"))
    status = ending(duck, goal)
    assert (status["cause"], status["by"]["name"]) == (cause, "the owner")
    assert stays_still(duck, goal)
    assert not duck.call("robot.turn", duck.remote, angle=1.0)["accepted"]


def test_it_needs_the_lease_and_gives_way_to_a_higher_class(duck):
    goal = set_off(duck)
    rival = caller("network", "a rival")
    assert duck.call("robot.turn", rival, angle=1.0)["cause"] == "lease_held"
    assert duck.call("robot.keepGoal", rival, id=goal["id"])["cause"] == "lease_held"
    duck.call("robot.move", caller("gamepad", "the pad"), vyaw=0.5)
    status = ending(duck, goal)
    assert (status["cause"], status["by"]) == ("taken_over", {"rank": "gamepad", "name": "the pad"})
    duck.run(1.2)
    assert stays_still(duck, goal)


def test_its_own_caller_s_twist_cancels_it(duck):
    goal = set_off(duck)
    duck.call("robot.move", duck.remote)
    assert ending(duck, goal)["cause"] == "cancelled"


def test_a_frozen_caller_s_goal_stops_within_600_ms_and_does_not_revive(duck):
    goal = set_off(duck)
    frozen_at = duck.physics.time
    duck.until(lambda: duck.state["move"]["applied"] == [0, 0, 0])
    assert duck.physics.time - frozen_at <= 0.6
    assert ending(duck, goal)["cause"] == "deadman"
    assert stays_still(duck, goal)


def test_a_disconnection_ends_it_at_once(duck):
    set_off(duck)
    duck.disconnect(duck.remote)
    duck.run(0.06)
    assert duck.state["goal"]["cause"] == "deadman"
    assert duck.state["move"]["applied"] == [0, 0, 0]


def test_a_restart_of_the_control_actor_forgets_it(duck):
    goal = set_off(duck)
    duck.kill_control(boot_s=0.1)
    duck.run(0.5)
    assert duck.call("robot.keepGoal", duck.remote, id=goal["id"])["cause"] == "stopped"
    assert duck.state["move"]["applied"] == [0, 0, 0]


def test_a_fall_ends_it(duck):
    goal = set_off(duck)
    duck.body.shove(0, 2)
    assert duck.keep(goal, duck.remote)["cause"] == "fallen"


def test_its_time_runs_out(duck):
    assert duck.keep(set_off(duck, timeout_s=1.5), duck.remote)["cause"] == "timed_out"


def test_the_depth_guard_blocks_even_a_local_caller_s_goal_short_of_a_wall(root):
    duck = SensingRobot(root, WALL - 0.8)
    status = duck.follow("robot.goTo", x=2.0, y=0.0)
    assert (status["cause"], "depth guard" in status["reason"]) == ("blocked", True)
    assert status["remaining_m"] > 1
    assert not duck.touched_a_wall


def test_it_stays_within_the_limits_and_is_blocked_if_the_gait_ignores_them(root):
    limits = {"max_vx": 0.15, "max_vy": 0.1, "max_vyaw": 0.5}
    duck = SensingRobot(root, -1.0, policy={"folder": str(OFFICIAL_SHAPED)}, safety=limits)
    assert duck.follow("robot.goTo", x=1.0, y=0.0)["cause"] == "blocked"
    asked = [state["move"]["requested"] for state in duck.events("robot.state")]
    assert max(vx for vx, _, _ in asked) == 0.15


def test_a_goal_in_the_odometry_frame_ends_with_its_heading(duck):
    x, y, _ = duck.state["odom"]["position"]
    goal = duck.follow("robot.goTo", x=x + 0.2, y=y + 0.1, yaw=1.0, frame="odom")
    assert goal["cause"] == "reached"
    assert math.dist(duck.state["odom"]["position"][:2], (x + 0.2, y + 0.1)) < 0.06
    assert duck.state["odom"]["yaw"] == pytest.approx(1.0, abs=0.06)


def test_an_approach_loses_a_ball_that_is_not_there_and_closes_the_camera(duck):
    duck.physics.ball.place(-1.8, 1.0)
    assert duck.follow("robot.approach")["cause"] == "lost_target"
    duck.run(0.2)
    assert "media.features" not in duck.socket.streams


def test_an_approach_stands_still_when_the_pictures_stop(duck):
    duck.physics.ball.place(0.2, 0.0)
    goal = duck.call("robot.approach")["goal"]
    duck.keep(goal, until=lambda: duck.state["move"]["applied"][0] > 0.1)
    duck.filming = False
    start = duck.body.position
    assert "no pictures" in duck.keep(goal)["reason"]
    assert math.dist(start, duck.body.position) < 0.35


def test_a_twist_s_result_says_what_limits_it_or_that_it_is_ignored(duck):
    assert duck.call("robot.move", vx=0.1) == {"accepted": True}
    assert duck.call("robot.move", vx=5.0)["limited_by"] == ["speed"]
    duck.call("robot.do", skill="kick_left")
    result = duck.call("robot.move", vx=0.1)
    assert (result["accepted"], result["cause"]) == (True, "ignored")


def test_a_recording_of_an_approach_replays_exactly_and_says_why_it_stopped(root):
    duck = SensingRobot(root, -1.0, black_box={"enabled": True})
    duck.physics.ball.place(0.0, 0.1)
    goal = duck.call("robot.approach", duck.remote)["goal"]
    until = duck.physics.time + 2
    duck.keep(goal, duck.remote, until=lambda: duck.physics.time > until)
    duck.run(1)
    duck.start_call("robot.record")
    duck.until(lambda: saved(duck))
    file = saved(duck)[0].path
    steps = replayed(file)
    assert any(step.recorded.decision.command.twist[0] > 0.1 for step in steps)
    assert differing(steps) == []
    said = [incident.text for incident in explain(mcap_file.read(file))]
    assert "the deadman stopped it: no move had come from someone [network] for 0.5 s" in said
