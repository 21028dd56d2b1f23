"""Our servo, on a pendulum, follows the simulation of the library that its figures come from."""

import itertools
import json
import subprocess
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import SubElement, tostring

import mujoco
import numpy as np
import pytest

from ducksim import mujoco_model, servo
from ducksim.physics import single_row
from tests.support.third_party import install

pytestmark = pytest.mark.slow

TIME = np.arange(0, 4, servo.STEP_S)
ALWAYS = np.ones(len(TIME), bool)
MOTIONS = {
    "chirp": (np.sin(TIME * TIME), ALWAYS),
    "steps": (np.array([0, 1.2, -0.6, 0.3])[TIME.astype(int)], ALWAYS),
    "slow lift": (np.sin(TIME * np.pi / 4) * 1.5, ALWAYS),
    "lift and drop": (np.minimum(TIME, 1.4), TIME < 2),
}
MASSES_AND_LENGTHS = [(0.05, 0.1), (0.15, 0.1), (0.1, 0.2)]
GAINS_AND_VOLTS = [(200, 7.4), (200, 6.6), (800, 8.2)]
DELAY_STEPS = 4


def our_angles(goals, torque, mass, length, gain, volts):
    root, world = mujoco_model.new_model()
    body = SubElement(world, "body")
    SubElement(body, "inertial", pos=f"0 0 -{length}", mass=str(mass), diaginertia="1e-8 1e-8 1e-8")
    mujoco_model.add_servo(root, body, "arm", (0, 1, 0), (-6, 6))
    model = mujoco.MjModel.from_xml_string(tostring(root, encoding="unicode"))
    data = mujoco.MjData(model)
    servos = servo.Servos(servo.Hinges.find(model, ["arm"], partial(single_row, model, data)))
    servos.gains[:] = gain
    servos.resting_volts[:] = volts
    servos.delay_steps[:] = DELAY_STEPS
    angles = []
    for servos.goals[:], servos.torque_on[:] in zip(goals, torque, strict=True):
        angles.append(servos.angles.item())
        servos.apply_forces()
        mujoco.mj_step(model, data)
    return np.array(angles)


def bam_trial(goals, torque, mass, length, gain, volts):
    delayed = np.r_[np.zeros(DELAY_STEPS), goals[:-DELAY_STEPS]]
    return {
        "commands": list(zip(delayed.tolist(), torque.tolist(), strict=True)),
        "mass": mass,
        "length": length,
        "kp": gain,
        "vin": volts,
        "dt": servo.STEP_S,
    }


@pytest.mark.sweep
def test_our_servo_follows_bam_s_simulation_to_within_a_degree():
    python = install("python", "better-actuator-models==1.0.2", python="3.12")
    cases = list(itertools.product(MOTIONS, MASSES_AND_LENGTHS, GAINS_AND_VOLTS))
    trials = [(*MOTIONS[motion], *pendulum, *drive) for motion, pendulum, drive in cases]
    printed = subprocess.check_output(
        [python, Path(__file__).with_name("bam_pendulum.py")],
        input=json.dumps([bam_trial(*trial) for trial in trials]).encode(),
    )
    rms_deg = {}
    for case, trial, theirs in zip(cases, trials, json.loads(printed), strict=True):
        assert np.ptp(theirs) > 0.5
        rms_deg[case] = np.degrees(np.sqrt(np.mean((our_angles(*trial) - theirs) ** 2)))
    print(f"RMS: mean {np.mean(list(rms_deg.values())):.2f}°, worst {max(rms_deg.values()):.2f}°")
    assert {case: rms for case, rms in rms_deg.items() if rms >= 1} == {}
