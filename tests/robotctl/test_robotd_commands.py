"""The commands for robotd, against the simulator."""

import json
import signal

import pytest

from tests.robotctl.robot_state import (
    distance,
    holder,
    state,
    wait_until_stopped,
    wait_until_walking,
)
from tests.support.command_line import Terminal, robotctl, start
from tests.support.waiting import wait_for


def test_health_and_version_find_the_duck_in_a_simulators_folder(sim):
    assert robotctl(sim.root, "health").stdout.split()[:2] == ["robot", "healthy"]
    services = json.loads(robotctl(sim.root, "version", "--json").stdout)["services"]
    assert (services["robotd"]["error"], services["updaterd"]["version"]) == (None, None)


def test_move_walks_is_named_to_a_refused_driver_and_stops_on_ctrl_c(sim):
    origin = sim.truth()
    with start(sim.root, "robot", "move", "--vx", 0.15, "--for", 200) as walker:
        try:
            wait_until_walking(sim)
            rival = robotctl(sim.root, "robot", "move", "--vyaw", -0.5, status=5)
            assert f"robotctl move (pid {walker.pid})" in rival.stderr
            wait_for(lambda: distance(sim, origin) > 0.1, "the duck to walk")
        finally:
            walker.send_signal(signal.SIGINT)
        assert (walker.wait(), "Traceback" in walker.stderr.read()) == (130, False)
    wait_until_stopped(sim)


@pytest.mark.slow
def test_a_goal_waits_and_a_clipped_move_warns(sim):
    assert robotctl(sim.root, "robot", "turn", -20).stdout == "turned\n"
    late = robotctl(sim.root, "robot", "walk-to", 1, -0.5, "--timeout", 0.3, "--json", status=5)
    assert json.loads(late.stdout)["goal"]["cause"] == "timed_out"
    assert (
        "limited by: speed" in robotctl(sim.root, "robot", "move", "--vx", 5, "--for", 0.1).stderr
    )


def test_a_halt_refuses_motion_until_it_is_lifted(sim):
    robotctl(sim.root, "robot", "halt")
    assert "robot resume" in robotctl(sim.root, "robot", "move", "--vx", 0.1, status=5).stderr
    robotctl(sim.root, "robot", "resume")
    robotctl(sim.root, "robot", "move", "--vx", 0.1, "--for", 0.1)


def test_the_head_and_voice_commands_reach_the_duck(sim):
    def joints():
        return sim.world("scene")["ducks"]["duck-1"]["joints"]

    gaze = json.loads(robotctl(sim.root, "robot", "look", 1, -0.4, 0, "--json").stdout)
    assert gaze["head"]["head_yaw"] < -0.3
    wait_for(lambda: joints()[7] < -0.25, "the head to turn right")
    robotctl(sim.root, "robot", "head", "--yaw", 0.2)
    wait_for(lambda: joints()[7] > 0.15, "the head to turn left")
    robotctl(sim.root, "robot", "mouth", 1)
    wait_for(lambda: joints()[9] > 0.3, "the beak to open")
    robotctl(sim.root, "robot", "head")
    robotctl(sim.root, "quack")
    wait_for(lambda: sim.world("sounds")["sounds"], "a quack")


@pytest.mark.slow
def test_modes_and_skills_that_it_lacks_are_refused_by_name(sim):
    assert "kick_left" in robotctl(sim.root, "robot", "policies").stdout
    assert robotctl(sim.root, "robot", "mode").stdout == "walk\n"
    assert "roller" in robotctl(sim.root, "robot", "mode", "roller", status=5).stderr
    assert "moonwalk" in robotctl(sim.root, "robot", "do", "moonwalk", status=5).stderr
    assert "99" in robotctl(sim.root, "robot", "reboot-motors", 20, 99, status=5).stderr


@pytest.mark.slow
def test_relax_cuts_the_torque_and_enable_brings_it_back(sim):
    robotctl(sim.root, "robot", "relax", "--yes")
    wait_for(lambda: not sim.truth()["torque"], "the torque to go")
    assert robotctl(sim.root, "robot", "enable").stdout == "enabled\n"
    wait_for(lambda: sim.truth()["torque"], "the torque to return")


@pytest.mark.parametrize(("flags", "part"), [((), " vx +0.00 "), (("--json",), '"joints": [')])
def test_monitor_prints_plain_lines_and_exits_quietly_when_the_pipe_closes(sim, flags, part):
    with start(sim.root, "monitor", "--hz", 25, *flags) as monitor:
        line = monitor.stdout.readline()
        monitor.stdout.close()
        problems = monitor.stderr.read()
    assert part in line
    assert line[:-1].isprintable()
    assert "Error" not in problems


@pytest.mark.slow
def test_monitor_shows_the_driver_and_a_trail_then_restores_the_screen(sim):
    with Terminal(sim.root, "monitor") as monitor, sim.connect() as robotd:
        robotd.call("peer.declare", rank="app", name="[red]Ente[/red]")
        monitor.expect("odometry")

        def drew_a_trail():
            sim.drive(robotd, 0.2, vx=9)
            return any("\u2800" < character <= "\u28ff" for character in monitor.shown)

        wait_for(drew_a_trail, "a trail")
        wait_for(lambda: drew_a_trail() and "[red]Ente[/red] [app]" in monitor.shown, "the name")
        monitor.expect("speed")
        monitor.process.terminate()
        assert monitor.wait() == 128 + signal.SIGTERM
        assert monitor.shown.rindex("\x1b[?1049l") > monitor.shown.rindex("odometry")


@pytest.mark.parametrize(
    ("ending", "status"), [("x", 0), pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow)]
)
def test_drive_walks_while_a_key_repeats_and_restores_the_terminal(sim, ending, status):
    def hold_up_arrow():
        terminal.type("\x1b[A")
        return terminal.shown and state(sim)["move"]["applied"][0] > 0.05

    with Terminal(sim.root, "drive") as terminal:
        terminal.expect("quits")
        assert terminal.mode != terminal.mode_at_start
        wait_for(hold_up_arrow, "a walk")
        wait_until_stopped(sim)
        wait_for(lambda: not holder(sim), "the lease to lapse")
        wait_for(hold_up_arrow, "another walk")
        if ending == "x":
            terminal.type(ending)
        else:
            terminal.process.send_signal(ending)
        assert terminal.wait() == status
        assert terminal.mode == terminal.mode_at_start
    wait_until_stopped(sim)
