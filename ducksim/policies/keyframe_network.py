"""Builds recurrent networks that play keyframes, and choose the next motion by the duck's posture.

A network has two recurrent state tensors, named in STATE_IN. The first holds the last target pose.
The second holds the current keyframe's index, and the number of ticks left in that keyframe.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import product

import numpy as np

from actors.robot.policy import observation_layout as layout
from actors.robot.policy import posture_detection
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN, STATE_IN, STATE_OUT
from ducksim.policies import gait
from ducksim.policies import keyframes as keys
from ducksim.policies.keyframes import Motion
from ducksim.policies.onnx_graph import Graph, Tensor

POSE_LEN = 1 + ACTION_LEN
"""A pose is the gain of the balance feedback, then each joint's offset from the gait's stance."""
LEFT_KNEE = layout.POSITIONS.start + gait.LEFT.start + 3
RIGHT_KNEE = layout.POSITIONS.start + gait.RIGHT.start + 3
ON_SIDE_GRAVITY_Y = 0.7


class Posture(IntEnum):
    STANDING = 0
    CROUCHED = 1
    ON_FRONT = 2
    ON_BACK = 3
    ON_SIDE = 4


Sequencer = Callable[[Motion | None, Posture, bool], Motion]
"""Chooses the next motion from the one that has ended, the posture, and the command to sit."""


def once(motion: Motion) -> Sequencer:
    return lambda ended, _posture, _sit: motion if ended is None else keys.STAY_STANDING


def sit_or_rise(ended: Motion | None, posture: Posture, sit: bool) -> Motion:
    if ended in (keys.SIT, keys.STAY_SEATED) or (ended is None and posture is not Posture.STANDING):
        return keys.STAY_SEATED if sit else keys.RISE
    return keys.SIT if sit else keys.STAY_STANDING


def get_up(ended: Motion | None, posture: Posture, _sit: bool) -> Motion:
    """Sit up first, and then rise. An attempt that ends on the floor starts again."""
    if posture in (Posture.STANDING, Posture.CROUCHED):
        if ended in (keys.INTO_SEAT, keys.FRONT_TO_SEAT, keys.BACK_TO_SEAT):
            return keys.RISE
        risen = posture is Posture.STANDING and ended in (None, keys.RISE, keys.STAY_STANDING)
        return keys.STAY_STANDING if risen else keys.INTO_SEAT
    if ended not in (keys.LIE_FLAT, keys.OFF_SIDE):
        return keys.LIE_FLAT
    return {
        Posture.ON_FRONT: keys.FRONT_TO_SEAT,
        Posture.ON_BACK: keys.BACK_TO_SEAT,
        Posture.ON_SIDE: keys.OFF_SIDE,
    }[posture]


_SITUATIONS = tuple(product(Posture, (False, True)))


def _tabulate(sequencer: Sequencer) -> tuple[list[list[float]], list[list[int]]]:
    """Return two tables by keyframe index. Index 0 is the state before the first keyframe.

    The first table gives each keyframe's duration and lag, both in ticks, and then its pose. The
    second gives the next keyframe's index for each entry of _SITUATIONS. An entry is a posture and
    whether sitting is commanded.
    """
    motions: list[Motion | None] = [None]
    for motion in motions:
        reached = dict.fromkeys(sequencer(motion, *situation) for situation in _SITUATIONS)
        motions += [each for each in reached if each not in motions]

    rows: list[list[float]] = [[0.0] * (2 + POSE_LEN)]
    first = {}
    for motion in filter(None, motions):
        first[motion] = len(rows)
        for key in motion:
            ticks = round(key.duration_s * gait.TICK_HZ)
            lag = key.lag_s * gait.TICK_HZ
            rows.append([ticks, lag, key.balance, *key.left, *key.head, *key.right])

    following = [[index + 1] * len(_SITUATIONS) for index in range(len(rows))]
    for motion in motions:
        last = first[motion] + len(motion) - 1 if motion else 0
        following[last] = [first[sequencer(motion, *situation)] for situation in _SITUATIONS]
    return rows, following


def _classify_posture(obs: Tensor) -> Tensor:
    forward, left, up = (obs[layout.GRAVITY.start + axis] for axis in range(3))
    straight = (obs[LEFT_KNEE] - obs[RIGHT_KNEE]).apply("Abs") < 2 * posture_detection.CROUCHED_KNEE
    upright = straight.choose(Posture.STANDING, Posture.CROUCHED)
    flat = (forward < 0).choose(Posture.ON_BACK, Posture.ON_FRONT)
    lying = (left.apply("Abs") < ON_SIDE_GRAVITY_Y).choose(flat, Posture.ON_SIDE)
    return (up < posture_detection.UPRIGHT_GRAVITY_Z).choose(upright, lying)


def build(name: str, sequencer: Sequencer) -> Graph:
    rows, following = _tabulate(sequencer)
    stance = gait.both_legs(gait.STANCE)
    graph = Graph(name)
    obs = graph.input(layout.OBS, 1, OBS_LEN)
    pose, progress = (graph.input(each, 1, 1, POSE_LEN).reshape(1, POSE_LEN) for each in STATE_IN)
    key = progress[0]
    ticks_left = progress[1]

    posture = _classify_posture(obs)
    measured_pose = graph.join([[0.0]], obs[layout.POSITIONS] - gait.SCALE * stance)
    first_pose = (posture < Posture.CROUCHED).choose(np.eye(POSE_LEN)[0], measured_pose)
    pose = (key < 1).choose(first_pose, pose)

    situation = posture * 2 + (obs[layout.TWIST.start] < 0.5).choose(0, 1)
    arrived = ticks_left < 1
    next_key = (key * len(_SITUATIONS) + situation).row_of(np.reshape(following, (-1, 1)))
    key = arrived.choose(next_key, key)
    row = key.row_of(rows)
    ticks_left = arrived.choose(row[0], ticks_left)
    pose = pose + (row[2 : 2 + POSE_LEN] - pose) / (ticks_left + row[1])

    balance = obs @ gait.feedback(gait.BALANCE) * pose[0]
    graph.output(layout.ACTIONS, balance + pose[1:POSE_LEN] / gait.SCALE + stance, 1, ACTION_LEN)
    progress = graph.join(key, ticks_left - 1, np.zeros((1, POSE_LEN - 2)))
    for output, value in zip(STATE_OUT, (pose, progress), strict=True):
        graph.output(output, value, 1, 1, POSE_LEN)
    return graph
