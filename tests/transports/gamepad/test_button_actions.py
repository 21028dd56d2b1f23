"""Start and Select against the real controller and physics, in virtual time."""

import pytest

from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot
from transports.gamepad.bindings import Gesture
from transports.gamepad.button_actions import ButtonAction


@pytest.fixture
def duck(root):
    return VirtualRobot(root)


@pytest.fixture
def robotd(duck):
    pad = caller("gamepad")

    class Robotd:
        def request(self, method, params, on_reply):
            members = params.model_dump(mode="json", exclude_unset=True)
            on_reply(method.decode_result(duck.call(method.name, pad, **members)))

    return Robotd()


@pytest.fixture
def press(robotd):
    return ButtonAction(robotd).start


def homed_and_enabled(duck):
    policies = duck.call("robot.policies")
    return policies["homed"], policies["enabled"]


def test_start_first_ramps_home_then_toggles_and_a_long_press_goes_home(duck, press):
    duck.run(0.1)
    press(Gesture.WAKE)
    duck.until(lambda: homed_and_enabled(duck) == (True, False))
    for enabled in (True, False, True):
        press(Gesture.WAKE)
        duck.run(0.2)
        assert homed_and_enabled(duck)[1] == enabled
    press(Gesture.HOME)
    duck.run(0.1)
    assert (duck.state["policy"], homed_and_enabled(duck)[1]) == ("homing", False)


def test_select_sits_before_it_cuts_the_torque_and_a_long_press_powers_off(duck, press):
    duck.stand()
    press(Gesture.REST)
    duck.until(lambda: duck.state["safety"]["limp"])
    assert duck.seated
    press(Gesture.POWER_OFF)
    duck.until(lambda: duck.socket.requests == ["system.powerOff"])


def test_select_leaves_the_torque_on_if_a_stop_keeps_the_robot_standing(duck, press):
    duck.stand().drive(1, vx=0.1)
    press(Gesture.REST)
    duck.run(0.1)
    duck.call("robot.stop")
    duck.run(8)
    assert duck.standing


def test_select_does_not_drop_a_halted_robot(duck, press):
    duck.stand().call("robot.halt")
    press(Gesture.REST)
    duck.run(1)
    assert duck.standing
