"""The socket actor is woken for few ticks while nobody subscribes, and health stays true."""

import pytest

from ducksim.virtual.robot import VirtualRobot
from tests.support.bus import ObservedPort


class UnpluggableRobot(VirtualRobot):
    port_class = ObservedPort


def health_at_each_tick(robot, ticks):
    for _ in range(ticks):
        robot.run(0.02)
        yield robot.call("robot.health")


@pytest.mark.parametrize(("stall_periods", "reports"), [(25, 5), (4, 25)])
def test_an_unwatched_robot_reports_rarely_and_never_looks_stalled(root, stall_periods, reports):
    robot = VirtualRobot(root, update_gate={"stall_periods": stall_periods})
    robot.run(1.01)
    answers = list(health_at_each_tick(robot, 50))
    assert all(health["healthy"] for health in answers)
    assert len({health["control_loop"]["ticks"] for health in answers}) in (reports, reports + 1)


def test_a_new_limit_is_reported_at_the_next_tick(root):
    robot = VirtualRobot(root)
    robot.run(1.04)
    robot.call("robot.halt")
    (health,) = health_at_each_tick(robot, 1)
    assert health["limited_by"] == ["halt"]


def test_a_fault_is_counted_from_the_tick_at_which_it_began(root):
    robot = UnpluggableRobot(root)
    robot.run(1.1)
    robot.line.plugged = False
    first = next(health for health in health_at_each_tick(robot, 50) if health.get("faults"))
    assert first["faults"][0]["count"] == 1


def test_a_restarted_control_actor_keeps_its_own_robots_bus(root):
    robot = VirtualRobot(root / "first")
    UnpluggableRobot(root / "second").line.plugged = False
    robot.system.kill(robot.system.actor("control").pid)
    robot.run(1)
    assert robot.call("robot.health")["healthy"]
