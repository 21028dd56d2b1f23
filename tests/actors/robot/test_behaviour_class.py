"""What robotd lets a behaviour do, in virtual time. The test stands in for configd."""

import pytest

from protocols.errors import RpcError
from tests.support.callers import caller

PATROL = caller("flock", "behaviour patrol")


def permit(duck, stop=None):
    stop_ns = stop and stop["t_ns"]
    return duck.call("robot.permitBehaviours", names=["patrol"], stop_ns=stop_ns)


def may_move(duck):
    try:
        duck.call("robot.move", PATROL)
        return duck.call("robot.move", PATROL, vx=0.1)["accepted"]
    except RpcError:
        return False


def test_it_moves_only_under_a_fresh_permit(duck):
    assert not may_move(duck)
    permit(duck)
    assert may_move(duck)
    duck.run(5.1)
    assert not may_move(duck)


@pytest.mark.parametrize("order", ["stop", "halt", "relax", "rebootMotors"])
def test_a_person_s_order_voids_the_permit_even_across_a_restart_of_robotd(duck, order):
    permit(duck)
    duck.call(f"robot.{order}", caller("network", "the owner"))
    duck.start_robotd()
    duck.run(0.1)
    assert permit(duck)["stop"]["by"]["name"] == "the owner"
    with pytest.raises(RpcError, match="stopped by the owner"):
        duck.call("robot.move", PATROL, vx=0.1)


def test_its_own_stop_does_not_stop_whoever_has_taken_over(duck):
    permit(duck)
    goal = duck.call("robot.turn", PATROL, angle=9.0)["goal"]
    assert duck.call("robot.stop", PATROL)["accepted"]
    assert duck.call("robot.keepGoal", PATROL, id=goal["id"])["goal"]["cause"] == "stopped"
    flock = caller("flock", "the flock")
    assert duck.call("robot.move", flock, vx=0.1)["accepted"]
    assert duck.call("robot.stop", PATROL)["cause"] == "lease_held"
    assert duck.drive(1, flock, vx=0.1) > 0.03
    assert "last_stop" not in duck.state
