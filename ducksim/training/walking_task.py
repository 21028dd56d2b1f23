"""The walking task: random commands and shoves, and the reward for following and surviving them."""

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import observation_layout as layout
from ducksim.policies import gait
from ducksim.servo import TICK_S, TORQUE_NM_PER_A, Array
from ducksim.training.duck_batch import HOME_ANGLES, DuckBatch, Indices
from ducksim.training.policy_interface import PolicyInterface
from ducksim.training.shove_curriculum import ShoveCurriculum
from protocols.robot_settings import SafetySettings

# These are wider than the ranges that the gait is given later, as it is least steady at their ends.
# Recovering from a shove also needs fast steps, backward above all.
TRAINED_TWIST_RANGE = np.array([(-0.3, -0.13, -1.4), (0.42, 0.13, 1.4)])
TRAINED_HEAD_RANGE = np.array([(-0.2, -0.5, -1.0, -0.3), (0.2, 1.0, 1.0, 0.3)])
TRAINED_POSE_RANGE = np.array([(-0.015, -0.12, -0.12), (0.004, 0.12, 0.12)])
TWIST_UNIT = np.array([0.1, 0.08, 0.6])
"""Errors of these sizes cost the same."""
STANDING_HEIGHT_M = 0.114
MIN_FEET_APART_M = 0.055
FALLEN_GRAVITY_Z = -0.75
FALLEN_HEIGHT_M = 0.07
TOPPLING_TICKS = 2
"""One less than robotd waits for before it lets the duck fall limp."""
RECOVERY_S = 0.8
SURVIVED_AFTER_S = 1.2
ALIVE_REWARD = 3.0

_SAFETY = SafetySettings()
_NO_SHOVE = -1
_LEGS = np.r_[layout.LEFT_LEG_JOINTS, layout.RIGHT_LEG_JOINTS]
_HIP_YAWS = [layout.LEFT_LEG_JOINTS.start, layout.RIGHT_LEG_JOINTS.start]


class WalkingTask:
    """`difficulty` goes from 0 to 1. It brings in the shoves, the head and the costs of style.

    If they are there from the start, the easiest policy to find is to stand still.
    """

    def __init__(self, ducks: DuckBatch, shoves: ShoveCurriculum) -> None:
        self.ducks = ducks
        self.interface = PolicyInterface(ducks)
        self.difficulty = 1.0
        self.often_shoved = ducks.everyone % 2 == 1
        """The other half are seldom shoved, and so have the time to learn precision."""
        self.since_shove_s = np.zeros(ducks.count)
        self.fast_error = np.zeros((ducks.count, 3))
        """The velocity less the twist, averaged over about a step."""
        self.slow_error = np.zeros((ducks.count, 3))
        """The same, averaged over about a stride."""
        self.odometry_error = np.zeros((ducks.count, 2))
        """The mean velocity of the soles' lowest corner, which odometry takes to be still."""
        self._action_change = np.zeros((ducks.count, layout.ACTION_LEN))
        self._shoves = shoves
        self._shoved_side = np.full(ducks.count, _NO_SHOVE)
        self._toppling_ticks = np.zeros(ducks.count)
        self._choose_twists(ducks.everyone)

    @property
    def fallen(self) -> NDArray[np.bool_]:
        down = (self.ducks.gravity[:, 2] > FALLEN_GRAVITY_Z) | (self.ducks.height < FALLEN_HEIGHT_M)
        return down | (self._toppling_ticks >= TOPPLING_TICKS)

    @property
    def recovered(self) -> Array:
        """Rises from 0 at a shove to 1. Until then, precision and style count for less."""
        return np.minimum(self.since_shove_s / RECOVERY_S, 1) ** 2

    @property
    def foot_heights(self) -> Array:
        heights: Array = self.ducks.sole_corners[..., 2].min(axis=2)
        return heights

    def reset(self, ducks: Indices) -> None:
        self.ducks.reset(ducks)
        self.interface.restart(ducks)
        for array in (self.since_shove_s, self.fast_error, self.slow_error, self.odometry_error):
            array[ducks] = 0
        self._toppling_ticks[ducks] = 0
        self._shoved_side[ducks] = _NO_SHOVE
        self._choose_twists(ducks)

    def step(self, action: Array) -> None:
        ducks = self.ducks
        self._action_change = action - self.interface.obs[:, layout.LAST_ACTION]
        self.interface.act(action)
        self.since_shove_s += TICK_S
        error = ducks.velocity - self.interface.obs[:, layout.TWIST]
        self.fast_error += (0.2, 0.12, 0.15) * (error - self.fast_error)
        self.slow_error += 0.07 * (self.fast_error - self.slow_error)
        velocities = ducks.sole_velocity.reshape(ducks.count, -1, 3)
        heights = ducks.sole_corners[..., 2].reshape(ducks.count, -1)
        lowest = (heights - velocities[..., 2] * TICK_S / 2).argmin(axis=1)
        sliding = ducks.along_heading(velocities[ducks.everyone, lowest])
        self.odometry_error += 0.06 * (sliding - self.odometry_error)
        self._toppling_ticks = np.where(self._toppling(), self._toppling_ticks + 1, 0)

        fallen = self.fallen
        survived = self.since_shove_s > SURVIVED_AFTER_S
        decided = (self._shoved_side != _NO_SHOVE) & (fallen | survived)
        self._shoves.record(self._shoved_side[decided], fallen[decided])
        self._shoved_side[decided] = _NO_SHOVE

    def disturb(self) -> None:
        """Give some ducks a new command or a shove."""
        random = self.ducks.random
        self._choose_twists(self._pick(every_s=3))
        for command, limits in (
            (self.interface.head, TRAINED_HEAD_RANGE),
            (self.interface.pose, TRAINED_POSE_RANGE),
        ):
            chosen = self._pick(every_s=2)
            values = random.uniform(limits[0], limits[1], (len(chosen), command.shape[1]))
            # Owners hold a stick at its end far more often than a uniform draw would.
            values = (1.3 * values).clip(*limits)
            command[chosen] = self.difficulty * values * (random.random((len(chosen), 1)) < 0.6)

        chosen = self._pick(every_s=np.where(self.often_shoved, 0.4, 10))
        chosen = chosen[self.since_shove_s[chosen] > SURVIVED_AFTER_S]
        sides, speeds, directions = self._shoves.draw(len(chosen), random)
        self.ducks.shove(chosen, self.difficulty * speeds, directions)
        self.since_shove_s[chosen] = 0
        if self.difficulty == 1:
            self._shoved_side[chosen] = sides

    def rewards(self) -> dict[str, Array]:
        """The terms of the last tick's reward. They hold for any policy."""
        ducks = self.ducks
        obs = self.interface.obs
        style = self.difficulty * (0.3 + 0.7 * self.recovered)
        offsets = ducks.servos.angles - HOME_ANGLES
        head_error = offsets[:, layout.HEAD_JOINTS] - obs[:, layout.HEAD]
        pose = gait.followed_pose(obs)
        lean = gait.lean_error(ducks.gravity, pose)

        at_rest = 1 - gait.command_effort(obs[:, layout.TWIST])[:, 0]
        at_rest *= self.difficulty * (2 * self.since_shove_s - 2).clip(0, 1)
        motion = _squared(ducks.servos.speeds[:, _LEGS]) + 3 * _squared(ducks.gyro)
        height_error = ducks.height - STANDING_HEIGHT_M - pose[:, 0]

        sole_speeds = np.linalg.norm(ducks.sole_velocity[..., :2].mean(axis=2), axis=2)
        left, right = ducks.sole_corners.mean(axis=2).swapaxes(0, 1)
        feet_apart = ducks.along_heading(left - right)[:, 1]
        torques = TORQUE_NM_PER_A * ducks.servos.current_a[:, _LEGS]
        tracking = _soft_abs(self.fast_error / TWIST_UNIT, 0.3).sum(axis=1)
        precision = np.exp(-np.abs(self.slow_error / TWIST_UNIT) / 0.25).sum(axis=1)
        return {
            "alive": np.full(ducks.count, ALIVE_REWARD),
            "tracking": -(0.25 + 0.6 * self.recovered) * tracking,
            "precision": 0.7 * self.difficulty * precision,
            "stillness": -0.5 * at_rest * np.sqrt(motion + 0.01).clip(0, 3),
            "pose": -at_rest * (100 * np.abs(height_error) + 10 * np.sqrt(_squared(lean))),
            "level": -(3 + 5 * self.recovered) * _squared(lean)
            - 0.02 * style * _squared(ducks.gyro[:, :2]),
            "slip": -1.5 * style * (sole_speeds * (self.foot_heights < 0.001)).sum(axis=1),
            "odometry": -35 * style * self.recovered * np.sqrt(_squared(self.odometry_error)),
            "posture": -1.5 * _squared(offsets[:, _HIP_YAWS])
            - 0.2 * (1 - at_rest) * _squared(offsets[:, _LEGS]),
            # The model lets one leg pass through the other, which a robot's cannot.
            "crossing": -60 * np.maximum(MIN_FEET_APART_M - feet_apart, 0),
            "smoothness": -0.08 * style * _squared(self._action_change[:, _LEGS]),
            "head": -3 * style * self.recovered * _squared(head_error),
            "heat": -0.7 * style * _squared(torques),
        }

    def _toppling(self) -> NDArray[np.bool_]:
        """FallDetector's test, made stricter: the tilt need not be growing."""
        gx, gy, gz = self.ducks.gravity.T
        rate = self.ducks.gyro[:, 1] * gx - self.ducks.gyro[:, 0] * gy
        predicted = gz + rate * _SAFETY.limp_fall_lookahead_ms / 1000
        tilted = gz > _SAFETY.limp_fall_tilt_z
        toppling: NDArray[np.bool_] = tilted & (predicted > _SAFETY.limp_fall_predict_z)
        return toppling

    def _pick(self, every_s: float | Array) -> Indices:
        return np.flatnonzero(self.ducks.random.random(self.ducks.count) < TICK_S / every_s)

    def _choose_twists(self, ducks: Indices) -> None:
        random = self.ducks.random
        count = len(ducks)
        lowest, highest = TRAINED_TWIST_RANGE
        twists = random.uniform(lowest, highest, (count, 3))
        # The hardest commands have every axis at its limit, which a uniform draw never gives.
        at_limits = np.where(random.random((count, 3)) < (0.3, 0.5, 0.5), *gait.TWIST_RANGE)
        twists = np.where(random.random((count, 1)) < 0.3, at_limits, twists)
        twists *= random.random((count, 3)) < 0.7  # Often only one or two axes.
        scales = random.choice([0, 0.35, 1], (count, 1), p=[0.28, 0.12, 0.6])
        self.interface.twist[ducks] = (0.6 + 0.4 * self.difficulty) * scales * twists
        # robotd does not smooth a stop that is ordered, or that the deadman makes.
        stopped = ducks[(scales[:, 0] == 0) & (random.random(count) < 0.5)]
        self.interface.obs[stopped, layout.TWIST] = 0


def _squared(rows: Array) -> Array:
    """Each row's squared length."""
    lengths: Array = np.einsum("ij,ij->i", rows, rows)
    return lengths


def _soft_abs(values: Array, width: float) -> Array:
    """Rounded at zero, but with a slope however far off, which a bell curve lacks."""
    return np.sqrt(values * values + width * width) - width
