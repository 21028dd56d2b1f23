"""`robotctl calibrate`, on a simulated duck whose horns and IMU are askew."""

import json
from math import degrees

import pytest

from actors.body.joints import JOINTS
from tests.support.command_line import Terminal, robotctl
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

SLIPS_DEG = {joint.name: (3, -3)[n % 2] for n, joint in enumerate(JOINTS) if joint.name != "mouth"}


@pytest.mark.slow
def test_errors_of_3_degrees_are_measured_to_half_a_degree_and_can_be_undone(root):
    with Simulation(root) as sim, Terminal(root, "calibrate") as terminal:

        def hold(pose):
            wait_for(lambda: not sim.truth()["torque"], "the torque to go off")
            robotctl(root, "world", "hold", pose)
            sim.wait(0.3)
            terminal.type("\n")

        terminal.expect("The torque will go off")
        terminal.type("\n")
        terminal.expect("The pose for the legs")
        for joint, slip in SLIPS_DEG.items():
            sim.inject("joint_offset", joint=joint, degrees=slip)
        sim.inject("imu_tilt", roll_deg=3, pitch_deg=-3)
        hold("head")
        terminal.expect("° from the pose, and at most 10° is plausible")
        hold("legs")
        terminal.expect("The pose for the head")
        hold("head")
        assert terminal.wait() == 0

        found = json.loads(robotctl(root, "calibrate", "--show", "--json").stdout)["current"]
        offsets_deg = {joint: degrees(angle) for joint, angle in found["joint_offsets"].items()}
        tilt_deg = degrees(found["imu_roll"]), degrees(found["imu_pitch"])
        assert offsets_deg == pytest.approx(SLIPS_DEG, abs=0.5)
        assert tilt_deg == pytest.approx((3, -3), abs=0.5)
        assert "not calibrated" in robotctl(root, "calibrate", "--undo").stdout
