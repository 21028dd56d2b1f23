"""Start and Select against the real controller and physics, in virtual time."""

import asyncio

import pytest

from tests.support.callers import caller
from tests.support.virtual_robot import VirtualRobot
from transports.gamepad import button_actions
from transports.gamepad.bindings import Gesture


@pytest.fixture
def duck(root):
    return VirtualRobot(root)


@pytest.fixture
def press(duck, monkeypatch):
    pad = caller("gamepad")

    class Robotd:
        async def call(self, method, params):
            members = params.model_dump(mode="json", exclude_unset=True)
            return method.decode_result(duck.call(method.name, pad, **members))

    async def let_pass(seconds):
        duck.run(seconds)

    monkeypatch.setattr(asyncio, "sleep", let_pass)
    return lambda gesture: asyncio.run(button_actions.run(gesture, Robotd()))


def stance(duck):
    policies = duck.call("robot.policies")
    return policies["homed"], policies["enabled"]


def test_start_first_ramps_home_then_toggles_and_held_goes_home(duck, press):
    duck.run(0.1)
    press(Gesture.WAKE)
    duck.until(lambda: stance(duck) == (True, False))
    for enabled in (True, False, True):
        press(Gesture.WAKE)
        duck.run(0.2)
        assert stance(duck)[1] == enabled
    press(Gesture.HOME)
    duck.run(0.1)
    assert (duck.state["policy"], stance(duck)[1]) == ("homing", False)


def test_select_sits_before_the_torque_goes_and_held_powers_off(duck, press):
    duck.stand()
    press(Gesture.REST)
    assert duck.seated
    duck.run(2)
    assert duck.state["safety"]["limp"]
    press(Gesture.POWER_OFF)
    duck.until(lambda: duck.socket.requests == ["system.powerOff"])
