"""The health gate's probe of move, enable and stop, against the real robotd in virtual time."""

import json

import pytest

from actors.robot.command_handlers import HANDLERS
from protocols.errors import RpcError
from protocols.table import METHODS
from protocols.via_and_priority import Priority
from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot
from updater.command_probe import probe_commands
from updater.robotd_client import PEER

COMMANDS = {"robot.move", "robot.enable", "robot.stop"}


class Connection:
    """Makes each call on a connection of its own, as RobotSocket does."""

    def __init__(self, robot):
        self.robot = robot
        self.called = set()

    def ask(self, method, params=None):
        self.called.add(method.name)
        prober = caller(PEER.rank)
        try:
            members = json.loads(method.encode_params(params))
            return method.decode_result(self.robot.call(method.name, prober, **members))
        except RpcError:
            return None
        finally:
            self.robot.disconnect(prober)


@pytest.fixture
def robot(root):
    robot = VirtualRobot(root)
    robot.run(1)
    return robot


@pytest.mark.parametrize("before", [None, "robot.halt", "robot.relax", "robot.init"])
def test_every_command_is_tried_and_the_servos_are_left_as_they_were(robot, before):
    if before:
        robot.call(before)
        robot.run(5)

    def servos():
        state = robot.controller.state
        return state.bus_status.torque_on, state.motion.current, state.motion.targets

    as_found = servos()
    robotd = Connection(robot)
    assert probe_commands(robotd)
    robot.run(2)
    assert (servos(), robotd.called >= COMMANDS) == (as_found, True)


def test_a_standing_robot_stays_standing_and_can_be_driven_at_once(robot):
    robot.stand()
    robotd = Connection(robot)
    assert (probe_commands(robotd), "robot.stop" in robotd.called) == (True, True)
    assert (robot.call("robot.move", vx=0.1)["accepted"], robot.standing) == (True, True)


@pytest.mark.parametrize("priority", [Priority.GAMEPAD, Priority.FLOCK])
def test_a_driver_is_not_disturbed(robot, priority):
    robot.stand()
    driver = caller(priority, "a driver")
    robot.drive(1, driver, vx=0.1)
    assert not probe_commands(Connection(robot))
    robot.run(0.04)
    assert robot.state["move"]["requested"][0] == 0.1
    assert robot.call("robot.move", driver, vx=0.1)["accepted"]


@pytest.mark.parametrize("deaf_to", sorted(COMMANDS))
def test_a_robotd_whose_handler_fails_is_found(robot, deaf_to, monkeypatch):
    monkeypatch.setitem(HANDLERS, METHODS[deaf_to], lambda *_: 1 / 0)
    with pytest.raises(RpcError, match=f"{deaf_to} gets no answer"):
        probe_commands(Connection(robot))
