"""The socket actor is woken for few ticks while nobody subscribes, and health stays true."""

import pytest

from ducksim.virtual.robot import VirtualRobot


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
