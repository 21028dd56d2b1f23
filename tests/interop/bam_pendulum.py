"""Runs in BAM's own environment: simulates each trial on stdin, and prints the angles as JSON."""

import json
import sys

from bam.model import load_model
from bam.simulate import Simulator

SUBSTEPS = 5
"""BAM's integrator needs a finer step than MuJoCo's to converge."""


def angles(trial):
    model = load_model(motor_name="xl330", model="m6")
    model.q_offset.value = 0.0  # The mounting error of the bench that the model was fitted on.
    entries = [
        {"position": 0.0, "speed": 0.0, "goal_position": goal, "torque_enable": torque}
        for goal, torque in trial["commands"]
        for _ in range(SUBSTEPS)
    ]
    log = trial | {"dt": trial["dt"] / SUBSTEPS, "entries": entries, "arm_mass": 0.0}
    positions, _, _ = Simulator(model).rollout_log(log, simulate_control=True)
    return [float(position) for position in positions[::SUBSTEPS]]


json.dump([angles(trial) for trial in json.load(sys.stdin)], sys.stdout)
