"""What the simulated servos and battery add to BAM's model, which `interop/test_bam.py` checks."""

from math import degrees

import numpy as np
import pytest

from actors.body.joints import HOME, JOINTS
from ducksim.bus.emulator import EmulatedBus
from ducksim.physics import Physics
from ducksim.servo import STEP_S
from protocols.bus_faults import Volts
from protocols.scene_file import Battery
from tests.support.virtual_robot import VirtualRobot

HEAD_YAW = [joint.name for joint in JOINTS].index("head_yaw")


def held_duck(seed=0):
    physics = Physics(seed=seed)
    duck = physics.ducks["duck-1"]
    duck.hold()
    duck.drive(HOME)
    return physics, duck


def turned(angle):
    return [angle if index == HEAD_YAW else home for index, home in enumerate(HOME)]


def test_a_goal_takes_15_to_30_ms_to_reach_the_motor():
    delays_ms = set()
    for seed in range(12):
        physics, duck = held_duck(seed)
        duck.drive(turned(1))
        while abs(duck.currents_ma[HEAD_YAW]) < 100:
            physics.step(1)
        delays_ms.add(round((physics.time - STEP_S) * 1000))
    assert delays_ms == {15, 20, 25, 30}


def test_a_light_touch_moves_a_joint_through_one_degree_of_backlash():
    physics, duck = held_duck()
    physics.step()
    head = physics.data.body("duck-1/head_yaw")
    ends = []
    for torque_nm in (0.002, -0.002):
        head.xfrc_applied[3:] = torque_nm * head.xmat[2::3]
        physics.step(200)
        ends.append(duck.positions[HEAD_YAW])
    assert degrees(ends[0] - ends[1]) == pytest.approx(1, abs=0.15)


def test_torque_follows_the_battery_s_voltage():
    peaks = []
    for volts in (6.6, 8.2):
        physics, duck = held_duck()
        duck.servos.resting_volts[:] = volts
        duck.drive(turned(0.5))
        physics.step(duck.servos.delay_steps.item() + 1)
        peaks.append(duck.currents_ma[HEAD_YAW])
    assert peaks[1] / peaks[0] == pytest.approx(8.2 / 6.6, rel=0.02)


def test_robotd_sees_the_battery_sag_and_the_legs_warm_while_it_walks(root):
    duck = VirtualRobot(root).stand()
    duck.body.place(-1.8, -1)
    status = duck.controller.state.bus_status
    assert (status.volts, set(status.temps_c)) == (pytest.approx(7.4), {32})
    volts = []
    for _ in range(9):
        duck.drive(1, vx=0.35)
        volts.append(duck.controller.state.bus_status.volts)
    assert 7.1 < np.mean(volts) < 7.35
    assert max(duck.controller.state.bus_status.temps_c) > 32


def test_the_battery_drains_only_if_the_scene_asks():
    lasting, draining = EmulatedBus(), EmulatedBus(battery=Battery(volts=7.9, drains=True))
    for bus in (lasting, draining):
        for _ in range(60):
            bus.draw_power(1.0, seconds=60)
    assert lasting.resting_volts == 7.4
    draining.clear()
    assert draining.resting_volts == pytest.approx(7.9 - 1.6 * 1.4 / 2.6)
    draining.recharge_and_cool()
    assert draining.resting_volts == 7.9
    draining.inject(Volts(volts=7))
    draining.draw_power(1.0, seconds=60)
    assert draining.resting_volts < 7
    draining.clear()
    assert draining.resting_volts == 7.9


def test_a_servo_settles_at_a_temperature_that_follows_its_current_and_cools_again():
    servo = EmulatedBus().servos[0]
    for current_ma, celsius in ((300, 38.3), (700, 66.4), (0, 32)):
        servo.current_ma = current_ma
        for _ in range(3000):
            servo.warm(1)
        assert servo.celsius == pytest.approx(celsius, abs=0.1)
