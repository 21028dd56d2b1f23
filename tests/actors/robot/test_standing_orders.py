"""A stop, relax or shutdown takes effect and stays in effect, whatever else is broken."""

import pytest

from actors.robot import halt_latch
from ducksim.virtual.client import VirtualClient
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot, VirtualSocket


def kill_control(duck):
    duck.kill_control(boot_s=0.1)


def kill_socket(duck):
    duck.system.kill(duck.socket.pid)
    duck.system.advance(0)
    duck.connect()


def restart_robotd(duck):
    duck.start_robotd()


def has_torque(duck):
    return any(duck.robot.bus.torques)


def height_when_torque_goes(duck):
    duck.until(lambda: not has_torque(duck))
    return duck.body.position[2]


@pytest.mark.parametrize("stopped", [True, False])
@pytest.mark.parametrize("fault", [kill_control, kill_socket])
def test_a_script_that_keeps_sending_moves_does_not_set_off_after_a_restart(duck, fault, stopped):
    duck.drive(0.1, vx=0.1)
    if stopped:
        duck.call("robot.stop", caller(name="owner"))
    fault(duck)
    duck.drive(3, vx=0.1)
    assert duck.state["move"]["applied"] == [0, 0, 0]
    duck.notify("robot.move")
    assert duck.drive(2, vx=0.1) > 0.05


def test_a_driver_that_was_not_moving_may_set_off_straight_after_a_restart(duck):
    kill_control(duck)
    duck.run(0.3)
    assert duck.call("robot.move", vx=0.1)["accepted"]


def test_a_driver_that_keeps_asking_does_not_set_off_when_a_fault_clears(duck):
    duck.body.hold()
    duck.inject("silent", joint="mouth")
    duck.run(0.3)
    duck.drive(0.3, vx=0.1)
    duck.robot.bus.clear()
    duck.drive(2, vx=0.1)
    assert (duck.state["policy"], duck.state["move"]["applied"]) == ("walk", [0, 0, 0])


def test_a_stop_cancels_a_skill_that_has_not_begun_and_names_one_that_has(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.do", skill="kick_left")
    assert duck.call("robot.stop", caller()) == {"accepted": True}
    duck.run(2)
    assert {state["policy"] for state in duck.events("robot.state")[-100:]} == {"walk"}
    duck.call("robot.do", skill="kick_left")
    duck.until(lambda: duck.controller.state.runner.underway)
    answer = duck.call("robot.stop")
    assert (answer["accepted"], answer["cause"]) == (True, "skill_continues")
    assert "kick_left" in answer["reason"]


def test_a_halt_cancels_an_enable_that_has_not_moved_the_robot(root):
    duck = VirtualRobot(root)
    duck.run(0.5)
    duck.call("robot.enable", on=True)
    duck.call("robot.halt")
    duck.run(3)
    assert {state["policy"] for state in duck.events("robot.state")} == {"held"}


def test_the_last_stop_outlives_robotd_but_not_a_reboot(duck):
    duck.call("robot.stop", caller(name="owner"))
    duck.start_robotd()
    duck.run(0.5)
    assert duck.state["last_stop"]["by"]["name"] == "owner"
    duck.reboot()
    duck.run(0.5)
    assert "last_stop" not in duck.state


@pytest.mark.parametrize("fault", [lambda _: None, kill_control, restart_robotd])
def test_a_relax_on_an_unplugged_bus_cuts_torque_when_it_is_plugged_in(duck, fault):
    duck.line.plugged = False
    duck.run(0.2)
    assert duck.call("robot.relax")["cause"] == "servos_unreachable"
    fault(duck)
    duck.run(3)
    assert has_torque(duck)
    duck.line.plugged = True
    duck.run(0.5)
    assert not has_torque(duck)


def test_an_enable_supersedes_a_relax_for_good(duck):
    duck.body.hold()
    duck.call("robot.relax")
    duck.call("robot.enable", on=True)
    duck.run(3)
    kill_control(duck)
    duck.run(1)
    assert all(duck.robot.bus.torques)


@pytest.mark.parametrize("method", ["robot.halt", "robot.relax"])
def test_an_order_for_a_frozen_control_actor_outlives_all_of_robotd(duck, method):
    duck.system.freeze(duck.system.actor("control").pid)
    duck.notify(method)
    duck.run(0.1)
    duck.start_robotd()
    duck.run(0.5)
    assert halt_latch.load(duck.layout) if method == "robot.halt" else not has_torque(duck)


def test_the_caller_is_told_when_no_control_actor_can_take_its_order_yet(duck):
    duck.system.freeze(duck.system.actor("control").pid)
    duck.system.freeze(duck.system.supervisor.pid)
    answers = duck.start_call("robot.halt")
    duck.until(lambda: answers, within_s=4)
    assert "has not taken effect yet" in answers[0].message


def stop_robotd_as_an_update_does(duck):
    duck.system.stop()
    duck.until(lambda: duck.system.ended)
    duck.start_robotd()


@pytest.mark.parametrize("fault", [kill_control, kill_socket, stop_robotd_as_an_update_does])
@pytest.mark.parametrize("cause", ["shutdown", "battery"])
def test_a_power_off_outlives_a_restart_and_waits_for_configd(duck, monkeypatch, cause, fault):
    monkeypatch.setattr(VirtualSocket, "configd_is_down", True)
    if cause == "battery":
        duck.inject("volts", volts=5.5)
    else:
        duck.call("robot.shutdown")
    duck.until(lambda: "shutdown" in duck.limits)
    fault(duck)
    duck.until(lambda: len(duck.socket.requests) >= 3)
    assert duck.seated
    assert not has_torque(duck)
    assert not duck.call("robot.enable", on=True)["accepted"]
    VirtualSocket.configd_is_down = False
    duck.run(2)
    duck.socket.requests.clear()
    duck.run(5)
    assert duck.socket.requests == []


def test_only_a_local_resume_calls_off_a_power_off_and_only_once_it_has_failed(duck):
    duck.call("robot.shutdown")
    duck.until(lambda: duck.socket.requests)
    duck.call("robot.resume")
    duck.run(30)
    duck.call("robot.resume", caller("network"))
    assert "robotctl robot resume" in duck.call("robot.enable", on=True)["reason"]
    duck.call("robot.resume")
    assert duck.call("robot.enable", on=True)["accepted"]
    duck.until(lambda: duck.standing)


def test_a_shutdown_does_not_outlast_a_reboot(duck):
    duck.call("robot.shutdown")
    duck.until(lambda: duck.socket.requests)
    duck.reboot()
    duck.run(1)
    assert (duck.limits, duck.socket.requests) == ([], [])


@pytest.mark.parametrize("lost", [5, 40])
def test_lost_reads_during_a_shutdown_do_not_cut_torque_on_a_standing_robot(duck, lost):
    duck.call("robot.shutdown")
    duck.inject("lost_reads", count=lost)
    assert height_when_torque_goes(duck) < 0.07


def test_a_shutdown_with_no_readings_lowers_the_robot_before_it_cuts_torque(duck):
    duck.inject("silent", joint="mouth")
    duck.call("robot.shutdown")
    assert height_when_torque_goes(duck) < 0.07
    duck.until(lambda: duck.socket.requests)


def test_a_full_runtime_folder_is_reported_and_the_order_still_outlives_the_control_actor(duck):
    (duck.layout.runtime("robotd") / ".orders.json.new").mkdir()
    assert "will not survive a restart" in duck.call("robot.shutdown")["reason"]
    kill_control(duck)
    duck.until(lambda: duck.socket.requests)


def freeze_imu(duck):
    duck.call("robot.shutdown")
    duck.inject("frozen_imu")


def restart_with_one_limp_servo(duck):
    duck.inject("lost_torque", joint="mouth")
    duck.start_robotd()
    duck.run(0.1)
    duck.call("robot.shutdown")


def kill_control_with_a_silent_servo(duck):
    duck.inject("silent", joint="mouth")
    duck.call("robot.shutdown")
    kill_control(duck)


@pytest.mark.parametrize(
    "shut_down", [freeze_imu, restart_with_one_limp_servo, kill_control_with_a_silent_servo]
)
def test_a_shutdown_lowers_a_robot_that_only_holds_its_pose(duck, shut_down):
    shut_down(duck)
    assert height_when_torque_goes(duck) < 0.07


def test_a_sit_that_had_not_begun_does_not_begin_after_a_crash(duck):
    duck.drive(1, vx=0.1)
    duck.call("robot.do", skill="sit_toggle")
    duck.run(0.04)
    kill_control(duck)
    duck.run(3)
    assert duck.standing


def test_a_halt_that_cancels_an_enable_leaves_a_relaxed_robot_limp(duck):
    duck.call("robot.relax")
    duck.run(1)
    duck.call("robot.enable", on=True)
    duck.call("robot.halt")
    duck.run(1)
    assert not has_torque(duck)


def test_a_stop_cancels_neither_a_queued_disable_nor_a_queued_sound(duck):
    client = VirtualClient(duck.socket)
    answers = []
    client.send("robot.mode", {}, lambda _: None)
    client.send("robot.enable", {"on": False}, answers.append)
    client.send("robot.sound", {"tag": "wheee", "hold": False}, answers.append)
    client.send("robot.stop", {}, lambda _: None)
    duck.run(0.1)
    assert [each["accepted"] for each in answers] == [True, True]
