"""The safety actions that robotd takes by itself, and the health that it reports."""

import itertools
import logging
import math
from dataclasses import replace

import pytest

from actors.robot.loop_log import LoopLog
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot

STILL = [0, 0, 0]


def test_heat_slows_it_then_makes_it_sit_and_each_ends_some_degrees_lower(duck):
    def top_speed_at(celsius):
        duck.inject("heat", joint="left_knee", celsius=celsius)
        duck.drive(4, caller("gamepad") if celsius > 65 else duck.me, vx=0.3)
        return duck.state["move"]["applied"][0]

    assert [top_speed_at(celsius) for celsius in (61, 57, 54)] == [0.175, 0.175, 0.3]
    assert top_speed_at(68) == 0
    duck.until(lambda: duck.seated and duck.call("robot.safeToRestart")["safe"])
    assert "thermal" in duck.limits
    assert duck.health["healthy"]
    duck.inject("heat", joint="left_knee", celsius=64)
    duck.run(3)
    assert "too hot" in duck.call("robot.do", skill="sit_toggle")["reason"]
    duck.inject("heat", joint="left_knee", celsius=50)
    duck.run(3)
    assert duck.call("robot.do", skill="sit_toggle")["accepted"]
    duck.until(lambda: duck.standing)


def test_an_empty_battery_sits_it_cuts_torque_and_asks_once_for_the_power_off(duck):
    duck.inject("volts", volts=5.5)
    duck.until(lambda: "battery" in duck.limits)
    assert not duck.call("robot.enable", on=False)["accepted"]
    duck.until(lambda: not any(duck.robot.bus.torques))
    duck.run(5)
    assert duck.seated
    assert duck.socket.requests == ["system.powerOff"]
    assert "battery is empty" in duck.call("robot.enable", on=True)["reason"]
    assert duck.health["healthy"]


def test_one_sag_of_the_battery_changes_nothing(duck):
    duck.inject("volts", volts=5.0)
    duck.run(1.5)
    duck.inject("volts", volts=7.4)
    duck.run(6)
    assert duck.standing
    assert not duck.limits


def test_shutdown_sits_before_it_cuts_torque(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.shutdown")
    duck.run(0.1)
    assert duck.limits == ["shutdown"]
    duck.until(lambda: not any(duck.robot.bus.torques))
    assert duck.seated
    duck.run(0.2)
    assert duck.socket.requests == ["system.powerOff"]


def test_a_planned_stop_sits_first_and_the_next_run_rises_when_enabled(duck):
    duck.drive(1, vx=0.1)
    duck.system.stop()
    duck.until(lambda: duck.system.supervisor.failure is None)
    duck.start_robotd()
    duck.run(3)
    assert duck.seated
    duck.call("robot.enable", on=True)
    duck.until(lambda: duck.state["policy"] == "walk")
    assert duck.drive(3, vx=0.1) > 0.1


def test_a_fall_goes_limp_and_it_stays_down_until_it_is_enabled(duck):
    duck.body.shove(1.2, 0)
    duck.until(lambda: duck.state["policy"] == "limp_fall")
    duck.run(0.04)
    assert "limp_fall" in duck.limits
    assert set(duck.robot.bus.gains) == {50}
    duck.run(5)
    assert (duck.state["policy"], duck.state["safety"]["fallen"]) == ("held", True)
    assert "has fallen" in duck.call("robot.move", vx=0.1)["reason"]
    duck.call("robot.enable", on=True)
    duck.until(lambda: duck.state["policy"] == "walk")
    assert duck.drive(3, vx=0.1) > 0.1


@pytest.mark.parametrize("lost", [1, 3])
def test_a_short_gap_in_the_reads_makes_no_jump_in_the_targets(duck, lost):
    def largest_step():
        targets = [frame["targets"] for frame in duck.events("robot.state")[-50:]]
        return max(math.dist(a, b) for a, b in itertools.pairwise(targets))

    duck.drive(3, vx=0.1)
    usual = largest_step()
    duck.inject("lost_reads", count=lost)
    duck.drive(0.9, vx=0.1)
    assert duck.health["bus"]["errors"] == lost
    assert largest_step() < 1.25 * usual
    assert duck.state["move"]["applied"] == [0.1, 0, 0]


def test_a_long_gap_holds_the_pose_and_the_walk_does_not_resume_by_itself(duck):
    duck.drive(2, vx=0.1)
    duck.inject("lost_reads", count=50)
    duck.drive(0.2, vx=0.1)
    held = duck.state["targets"]
    duck.drive(0.6, vx=0.1)
    assert (duck.state["targets"], duck.limits) == (held, ["hardware"])
    assert duck.health["degraded"]
    duck.drive(3, vx=0.1)
    assert duck.state["move"]["applied"] == STILL
    assert duck.health["healthy"]


def test_torque_can_be_cut_on_a_bus_that_gives_no_sample(duck):
    duck.inject("silent", joint="mouth")
    duck.start_robotd()
    duck.run(1)
    assert duck.call("robot.relax")["accepted"]
    duck.run(1)
    assert not duck.robot.bus.torques[0]


def test_a_target_that_is_not_a_number_never_reaches_a_servo(duck, monkeypatch):
    held = duck.state["targets"]
    monkeypatch.setattr(duck.controller.runner, "step", lambda *_: ((math.nan,) * 15, 200))
    duck.run(0.1)
    assert (duck.state["targets"], duck.limits) == (held, ["not_finite"])


def test_a_control_actor_that_is_back_at_once_balances_with_a_zero_twist(root):
    duck = VirtualRobot(root).stand()
    duck.drive(3, vx=0.1)
    before = duck.state["odom"]["position"]
    duck.kill_control(boot_s=0.2)
    duck.run(2)
    assert duck.standing
    assert (duck.state["policy"], duck.state["move"]["applied"]) == ("walk", STILL)
    assert math.dist(duck.state["odom"]["position"], before) < 0.1
    assert duck.health["healthy"]
    assert duck.drive(3, vx=0.1) > 0.1


def test_a_seated_robot_stays_seated_through_a_crash(duck):
    duck.call("robot.do", skill="sit_toggle")
    duck.run(5)
    duck.kill_control(boot_s=0.2)
    duck.run(3)
    assert duck.seated
    assert duck.state["policy"] == "sit"


@pytest.mark.parametrize("boots_s", [[0.6], [0.02] * 3], ids=["a long gap", "a crash loop"])
def test_after_a_slow_restart_or_a_crash_loop_it_holds_the_pose_until_enabled(duck, boots_s):
    duck.body.hold()
    for boot_s in boots_s:
        duck.kill_control(boot_s)
        duck.run(1)
    assert duck.state["policy"] == "held"
    assert all(duck.robot.bus.torques)


def test_a_hung_loop_is_unhealthy_and_not_degraded(duck):
    duck.system.freeze(duck.system.actor("control").pid)
    duck.run(0.6)
    assert "has not ticked" in duck.health["reason"]
    assert "degraded" not in duck.health
    duck.until(lambda: duck.health["healthy"], within_s=4.4)


def test_a_loop_that_ticks_but_answers_no_command_is_unhealthy(duck, monkeypatch):
    monkeypatch.setattr(duck.system.actor("control"), "_on_call", lambda _: None)
    duck.until(lambda: not duck.health["healthy"], within_s=6)
    assert "commands get no answer" in duck.health["reason"]


def test_missing_policies_are_degraded_and_a_broken_one_is_unhealthy(root):
    duck = VirtualRobot(root, policy={"folder": str(root / "none")})
    duck.run(1)
    assert duck.health["degraded"]
    assert not duck.call("robot.enable", on=True)["accepted"]
    (root / "velstand.onnx").write_text("not a model")
    duck = VirtualRobot(root, policy={"folder": str(root)})
    duck.run(1)
    assert "velstand.onnx" in duck.health["reason"]
    assert "degraded" not in duck.health


@pytest.mark.slow
def test_servo_power_that_comes_30_s_late_is_reported_and_waited_for(root):
    duck = VirtualRobot(root)
    duck.inject("no_power")
    duck.start_robotd()
    duck.run(30)
    assert duck.health["degraded"]
    assert "power" in duck.health["reason"]
    duck.robot.bus.clear()
    duck.until(lambda: duck.health["healthy"], within_s=5)


def test_an_hour_of_one_fault_is_logged_once_and_counted_with_twelve_summaries(duck, caplog):
    duck.inject("hardware_error", joint="left_knee", cause="overload")
    duck.run(3)
    (fault,) = duck.controller.state.bus_status.faults
    report = duck.socket.inline._tick
    loop_log = LoopLog(50)
    caplog.clear()
    caplog.set_level(logging.INFO)
    for second in range(3601):
        loop_log.record(replace(report, at=second, ticks=30 * second), (fault,))
    assert loop_log.faults[0].count == 30 * 3600 + 1
    assert caplog.text.count("left_knee") == 1
    assert caplog.text.count("60.0% of target") == 12
    loop_log.record(replace(report, at=3700, ticks=10**6), ())
    assert "over, after 108001 ticks" in caplog.text


def test_an_ordinary_shutdown_logs_no_warning(duck, caplog):
    caplog.clear()
    caplog.set_level(logging.INFO)
    duck.call("robot.shutdown")
    duck.run(0.5)
    levels = [each.levelname for each in caplog.records if each.message == "limited by shutdown"]
    assert levels == ["INFO"]


def test_no_client_can_cut_short_the_sitting_down_of_a_hot_robot(duck):
    duck.inject("heat", celsius=70)
    duck.until(lambda: duck.state["policy"] == "sit")
    assert "too hot" in duck.call("robot.enable", on=False)["reason"]
    duck.until(lambda: duck.seated and duck.call("robot.safeToRestart")["safe"])
    assert duck.call("robot.enable", on=False)["accepted"]


def test_a_disabling_fault_refuses_all_motion_by_name_but_allows_rebooting_the_motors(duck):
    duck.body.hold()
    duck.inject("hardware_error", joint="left_knee")
    duck.until(lambda: "hardware" in duck.limits)
    asks = {"move": {"vx": 0.1}, "do": {"skill": "kick_left"}, "enable": {"on": True}, "init": {}}
    for method, params in asks.items():
        assert "left_knee (servo 23)" in duck.call(f"robot.{method}", **params)["reason"]
    assert duck.call("robot.rebootMotors")["accepted"]
    duck.until(lambda: duck.call("robot.enable", on=True)["accepted"])


def test_the_policy_does_not_go_on_driving_with_a_frozen_imu(duck):
    duck.inject("frozen_imu")
    duck.until(lambda: "hardware" in duck.limits)
    duck.run(0.1)
    held = duck.state["targets"]
    duck.run(1)
    duck.robot.bus.clear()
    duck.run(1)
    assert (duck.state["policy"], duck.state["targets"]) == ("held", held)
    duck.call("robot.enable", on=True)
    duck.until(lambda: duck.state["policy"] == "walk")


def test_a_power_cut_before_robotd_has_set_torque_needs_no_motor_reboot(duck):
    duck.start_robotd()
    duck.run(1.2)
    duck.inject("no_power")
    duck.run(0.5)
    duck.robot.bus.clear()
    duck.run(2.5)
    assert duck.health["healthy"]
    assert duck.call("robot.enable", on=True)["accepted"]
