"""Corrects the error in forward speed that training leaves in a gait.

Without training's noise and shoves, a gait walks up to 0.01 m/s ahead of a slow command and falls
behind a fast one. The correction is an offset and a gain on the vx that the network is shown.
"""

from collections.abc import Sequence

import numpy as np

from ducksim.policies import gait
from ducksim.servo import TICK_S, Array
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.network import Floats
from ducksim.training.policy_interface import PolicyInterface

SPEEDS = (-0.15, -0.05, 0.05, 0.1, 0.2, 0.3, 0.35)
DUCKS_PER_SPEED = 24
SETTLE_S = 2.0
MEASURE_S = 4.0
TRIAL_CORRECTIONS = np.array([(-0.02, 0), (0, 0.1)])
"""Each row is an offset in m/s, and an increase in gain."""
MAX_ERROR = 0.5
"""A gait that misses a speed by more than this fraction of it is left as it is."""


def calibrate(weights: Sequence[Floats], seed: int, threads: int) -> list[Floats]:
    """The weights with the correction that gives the least squared relative error."""
    errors = relative_errors(weights, seed, threads)
    if np.abs(errors).max() > MAX_ERROR:
        return list(weights)
    changes = [
        relative_errors(corrected(weights, *trial), seed, threads) - errors
        for trial in TRIAL_CORRECTIONS.tolist()
    ]
    amounts, *_ = np.linalg.lstsq(np.column_stack(changes), -errors)
    return corrected(weights, *(amounts @ TRIAL_CORRECTIONS).tolist())


def corrected(weights: Sequence[Floats], offset: float, added_gain: float) -> list[Floats]:
    """The correction is linear, so it can be folded into the first layer."""
    matrix, bias, *later_layers = (each.copy() for each in weights)
    bias += offset * gait.TWIST_INPUT_SCALES[0] * matrix[gait.VX_INPUT]
    matrix[gait.VX_INPUT] *= 1 + added_gain
    return [matrix, bias, *later_layers]


def relative_errors(weights: Sequence[Floats], seed: int, threads: int) -> Array:
    """For each of SPEEDS, the mean of how far vx is above its command, as a fraction of it."""
    commands = np.repeat(SPEEDS, DUCKS_PER_SPEED)
    ducks = DuckBatch(len(commands), np.random.default_rng(seed), threads)
    interface = PolicyInterface(ducks)
    interface.twist[:, 0] = commands
    doubles = [each.astype(float) for each in weights]
    state = np.zeros((ducks.count, gait.STATE_LEN))
    speeds = []
    for _ in range(round((SETTLE_S + MEASURE_S) / TICK_S)):
        action, state = gait.step(doubles, interface.observe(), state)
        interface.act(action)
        speeds.append(ducks.velocity[:, 0].copy())
    achieved = np.mean(speeds[round(SETTLE_S / TICK_S) :], axis=0)
    errors = (achieved - commands) / np.abs(commands)
    means: Array = errors.reshape(len(SPEEDS), -1).mean(axis=1)
    return means
