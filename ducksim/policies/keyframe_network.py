"""Policies that play keyframes, and choose the next motion by the duck's posture.

The motion BALANCE runs the trained gait, which catches the duck at the end of a move.
Like the gait, this code runs on numpy arrays and on `onnx_export`'s symbolic tensors.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import product

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import observation_layout as layout
from actors.robot.policy.observation_layout import ACTION_LEN
from ducksim.policies import gait
from ducksim.policies import keyframes as keys
from ducksim.policies.keyframes import Motion
from ducksim.policies.mirror import MIRROR_OBS
from ducksim.servo import TICK_S, Array

UPRIGHT_GRAVITY_Z = -0.85
CROUCHED_KNEE = 0.6
"""The duck is down if its knees are bent, on average, this many radians from home."""
ON_SIDE_GRAVITY_Y = 0.7
FLAT_FEET_ANKLE = 0.6
"""With bent knees, the feet are flat if the ankles are this far from home."""

# The recurrent state. It is all zeros at the start.
POSE = slice(0, 1 + ACTION_LEN)
"""The gain of the balance feedback, then each joint's offset from the home pose."""
KEY = slice(POSE.stop, POSE.stop + 1)
"""The keyframe's index. 0 comes before the first keyframe."""
TICKS_LEFT = slice(KEY.stop, KEY.stop + 1)
GAIT_STATE = slice(TICKS_LEFT.stop, TICKS_LEFT.stop + gait.STATE_LEN)
STATE_LEN = GAIT_STATE.stop


class Posture(IntEnum):
    STANDING = 0
    SEATED = 1
    RESTING = 2
    ON_FRONT = 3
    ON_BACK = 4
    ON_SIDE = 5


Sequencer = Callable[[Motion | None, Posture, bool], Motion]
"""Chooses the next motion from the one that has ended, the posture, and a flag (such as "sit")."""

_SITUATIONS = tuple(product(Posture, (False, True)))


def once(motion: Motion) -> Sequencer:
    return lambda ended, _posture, _flag: motion if ended is None else keys.BALANCE


def sit_or_rise(ended: Motion | None, posture: Posture, sit: bool) -> Motion:
    found_down = ended is None and posture is not Posture.STANDING
    if ended is keys.STAY_RESTING or (found_down and posture is Posture.RESTING):
        return keys.STAY_RESTING if sit else keys.RISE_FROM_REST
    if ended in (keys.SIT, keys.STAY_SEATED) or found_down:
        return keys.STAY_SEATED if sit else keys.RISE
    return keys.SIT if sit else keys.BALANCE


def kneel_or_rise(ended: Motion | None, posture: Posture, sit: bool) -> Motion:
    """Like `sit_or_rise`, but its seat is on the knees."""
    motion = sit_or_rise(keys.STAY_RESTING if ended is keys.KNEEL else ended, posture, sit)
    return keys.KNEEL if motion is keys.SIT else motion


def get_up(ended: Motion | None, posture: Posture, _flag: bool) -> Motion:
    """Sit up first, and then rise. An attempt that ends on the floor starts again."""
    if ended is keys.BALANCE and posture is not Posture.STANDING:
        return keys.CATCH  # It may be a stumble, which the gait can still recover from.
    if ended in (keys.RISE, keys.RISE_FROM_REST):
        return keys.CATCH
    if posture >= Posture.ON_FRONT:
        if ended not in (None, keys.LIE_STILL, keys.OFF_SIDE, keys.OFF_SIDE_AGAIN):
            return keys.LIE_STILL
    elif ended in (keys.INTO_REST, keys.FRONT_TO_REST, keys.BACK_TO_REST):
        return keys.RISE_FROM_REST
    elif ended is keys.INTO_SEAT:
        return keys.RISE
    return {
        Posture.STANDING: keys.BALANCE,
        Posture.SEATED: keys.INTO_SEAT,
        Posture.RESTING: keys.INTO_REST,
        Posture.ON_FRONT: keys.FRONT_TO_REST,
        Posture.ON_BACK: keys.BACK_TO_REST,
        Posture.ON_SIDE: keys.OFF_SIDE_AGAIN if ended is keys.OFF_SIDE else keys.OFF_SIDE,
    }[posture]


def _balance_matrix() -> Array:
    """Maps an observation to the gait's fixed feedback on lean and turn rate, for both legs."""
    left = np.zeros((layout.OBS_LEN, 5))
    left[layout.GRAVITY][:2] = gait.BALANCE[:2]
    left[layout.GYRO][:2] = gait.BALANCE[2:4]
    return np.hstack([left, np.zeros((layout.OBS_LEN, 4)), -MIRROR_OBS @ left])


_BALANCE = _balance_matrix()


def pose_action(obs: Array, pose: Array) -> Array:
    return pose[:, 1:] / gait.ACTION_SCALE + pose[:, :1] * (obs @ _BALANCE)


def present_pose(obs: Array) -> Array:
    """The pose from which a motion starts without a jump."""
    no_balance = 0 * obs[:, :1]
    last_offsets = gait.ACTION_SCALE * (obs[:, layout.LAST_ACTION] - obs @ _BALANCE)
    standing = np.hstack([no_balance + 1, last_offsets])
    measured = np.hstack([no_balance, obs[:, layout.POSITIONS]])
    return np.where(classify_posture(obs) < Posture.SEATED, standing, measured)


def classify_posture(obs: Array) -> Array:
    gravity = obs[:, layout.GRAVITY]
    offsets = obs[:, layout.POSITIONS]
    leg = (offsets[:, layout.LEFT_LEG_JOINTS] - offsets[:, layout.RIGHT_LEG_JOINTS]) / 2
    down = np.where(leg[:, 4:] > FLAT_FEET_ANKLE, Posture.SEATED, Posture.RESTING)
    upright = np.where(np.abs(leg[:, 3:4]) < CROUCHED_KNEE, Posture.STANDING, down)
    flat = np.where(gravity[:, :1] < 0, Posture.ON_BACK, Posture.ON_FRONT)
    lying = np.where(np.abs(gravity[:, 1:2]) < ON_SIDE_GRAVITY_Y, flat, Posture.ON_SIDE)
    return np.where(gravity[:, 2:] < UPRIGHT_GRAVITY_Z, upright, lying)


class KeyframePolicy:
    """Without `gait_weights` the file is far smaller, and BALANCE only stands on the spot."""

    def __init__(self, sequencer: Sequencer, gait_weights: Sequence[Array] | None = None) -> None:
        self._gait_weights = gait_weights
        self._rows, self._following = _tabulate(sequencer)

    def __call__(self, obs: Array, state: Array) -> tuple[Array, Array]:
        """Run as a skill: the gait gets no twist, and a forward command of 1 sets the flag."""
        without_twist = np.ones(layout.OBS_LEN)
        without_twist[layout.TWIST] = 0
        return self.step(obs * without_twist, state, flag=obs[:, layout.TWIST][:, :1] > 0.5)

    def step(self, obs: Array, state: Array, flag: NDArray[np.bool_]) -> tuple[Array, Array]:
        situation = _one_hot(2 * classify_posture(obs) + np.where(flag, 1.0, 0.0), len(_SITUATIONS))
        options = _one_hot(state[:, KEY], len(self._rows)) @ self._following
        arrived = state[:, TICKS_LEFT] < 1
        key = np.where(
            arrived, (options * situation) @ np.ones((len(_SITUATIONS), 1)), state[:, KEY]
        )
        row = _one_hot(key, len(self._rows)) @ self._rows
        ticks, lag_ticks, runs_gait, goal = row[:, :1], row[:, 1:2], row[:, 2:3] > 0.5, row[:, 3:]

        # The pose is all zeros at the start, and while the gait runs.
        has_pose = np.abs(state[:, POSE]) @ np.ones((POSE.stop, 1)) > 0
        pose = np.where(has_pose, state[:, POSE], present_pose(obs))
        ticks_left = np.where(arrived, ticks, state[:, TICKS_LEFT])
        pose = pose + (goal - pose) / (ticks_left + lag_ticks)

        action = pose_action(obs, pose)
        gait_state = state[:, GAIT_STATE]
        if self._gait_weights:
            gait_action, gait_state = gait.step(self._gait_weights, obs, gait_state)
            action = np.where(runs_gait, gait_action, action)
            gait_state = np.where(runs_gait, gait_state, 0.0)
            pose = np.where(runs_gait, 0.0, pose)
        return action, np.hstack([pose, key, ticks_left - 1, gait_state])


def _one_hot(index: Array, length: int) -> Array:
    return np.where(np.abs(index - np.arange(length)) < 0.5, 1.0, 0.0)


def _tabulate(sequencer: Sequencer) -> tuple[Array, Array]:
    """Return two tables by keyframe index.

    The first gives each keyframe's duration and lag, both in ticks, whether the gait runs, and
    then its pose. The second gives the next keyframe's index for each entry of _SITUATIONS. An
    entry is a posture and the flag.
    """
    motions: list[Motion | None] = [None]
    for motion in motions:
        reached = dict.fromkeys(sequencer(motion, *situation) for situation in _SITUATIONS)
        motions += [each for each in reached if each not in motions]

    rows: list[list[float]] = [[0.0] * (3 + POSE.stop)]
    first = {}
    for motion in filter(None, motions):
        first[motion] = len(rows)
        for key in motion:
            ticks = round(key.duration_s / TICK_S)
            rows.append([ticks, key.lag_s / TICK_S, key.runs_gait, *key.pose])

    following = [[index + 1] * len(_SITUATIONS) for index in range(len(rows))]
    for motion in motions:
        last = first[motion] + len(motion) - 1 if motion else 0
        following[last] = [first[sequencer(motion, *situation)] for situation in _SITUATIONS]
    return np.array(rows), np.array(following, float)
