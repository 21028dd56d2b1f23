"""Chooses shoves that the policy can just survive, as easy or hopeless ones teach it least."""

from math import tau

import numpy as np
from numpy.typing import NDArray

from ducksim.servo import Array
from ducksim.training.duck_batch import Indices

SIDES = 8
FIRST_SPEED = 0.25
MAX_SPEED = 0.65
SPEED_STEP = 0.001
SURVIVALS_PER_FALL = 3
"""Each side's speed settles where the ducks survive this many shoves for each fall."""


class ShoveCurriculum:
    def __init__(self, speeds: Array) -> None:
        self.speeds = speeds
        """For each side, from forward and anticlockwise, in m/s."""

    def draw(self, count: int, random: np.random.Generator) -> tuple[Indices, Array, Array]:
        """Each shove's side, speed and direction. The weakest sides come up most."""
        weights = 0.1 + np.maximum(MAX_SPEED - self.speeds, 0)
        sides = random.choice(SIDES, count, p=weights / weights.sum())
        speeds = self.speeds[sides] * random.uniform(0.7, 1.1, count)
        return sides, speeds, (sides + random.uniform(-0.5, 0.5, count)) * tau / SIDES

    def record(self, sides: Indices, fell: NDArray[np.bool_]) -> None:
        np.add.at(self.speeds, sides, SPEED_STEP * np.where(fell, -SURVIVALS_PER_FALL, 1))
        self.speeds[:] = self.speeds.clip(0, MAX_SPEED)
