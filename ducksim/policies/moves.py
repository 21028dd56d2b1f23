"""The stand-in moves as recurrent networks: each plays keyframes, and picks the next by posture.

`h` holds the pose last asked for. `c` holds the key being approached, and the ticks left to it.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import product

import numpy as np

from actors.robot.policy import observation_layout, pose_checks
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN, STATE_IN, STATE_OUT
from ducksim.policies import gait
from ducksim.policies import keyframes as keys
from ducksim.policies.keyframes import Phrase
from ducksim.policies.onnx_graph import Graph, Tensor

POSE_LEN = 1 + ACTION_LEN
"""The balance, then an offset for each joint."""
LEFT_KNEE, RIGHT_KNEE = gait.LEFT.start + 3, gait.RIGHT.start + 3
ON_SIDE_GRAVITY_Y = 0.7


class Posture(IntEnum):
    STANDING = 0
    CROUCHED = 1
    ON_FRONT = 2
    ON_BACK = 3
    ON_SIDE = 4


Score = Callable[[Phrase | None, Posture, bool], Phrase]
"""What to play next, given what has just ended, the posture, and whether told to sit."""


def once(phrase: Phrase) -> Score:
    return lambda ended, _posture, _sit: phrase if ended is None else keys.STAY_STANDING


def sit_or_rise(ended: Phrase | None, now: Posture, sit: bool) -> Phrase:
    if ended in (keys.SIT, keys.STAY_SEATED) or (ended is None and now is not Posture.STANDING):
        return keys.STAY_SEATED if sit else keys.RISE
    return keys.SIT if sit else keys.STAY_STANDING


def get_up(ended: Phrase | None, now: Posture, _sit: bool) -> Phrase:
    """By way of the seat. An attempt that ends on the floor starts again."""
    if now in (Posture.STANDING, Posture.CROUCHED):
        if ended in (keys.INTO_SEAT, keys.FRONT_TO_SEAT, keys.BACK_TO_SEAT):
            return keys.RISE
        risen = now is Posture.STANDING and ended in (None, keys.RISE, keys.STAY_STANDING)
        return keys.STAY_STANDING if risen else keys.INTO_SEAT
    if ended not in (keys.LIE_FLAT, keys.OFF_SIDE):
        return keys.LIE_FLAT
    return {
        Posture.ON_FRONT: keys.FRONT_TO_SEAT,
        Posture.ON_BACK: keys.BACK_TO_SEAT,
        Posture.ON_SIDE: keys.OFF_SIDE,
    }[now]


_SITUATIONS = tuple(product(Posture, (False, True)))


def _tabulate(score: Score) -> tuple[list[list[float]], list[list[int]]]:
    """Each key's ticks, lag and pose, and the key after it in each situation. Key 0 starts."""
    phrases: list[Phrase | None] = [None]
    for phrase in phrases:
        reached = dict.fromkeys(score(phrase, *situation) for situation in _SITUATIONS)
        phrases += [each for each in reached if each not in phrases]

    rows: list[list[float]] = [[0.0] * (2 + POSE_LEN)]
    first = {}
    for phrase in filter(None, phrases):
        first[phrase] = len(rows)
        for key in phrase:
            ticks, lag = round(key.seconds * gait.TICK_HZ), key.lag_s * gait.TICK_HZ
            rows.append([ticks, lag, key.balance, *key.left, *key.head, *key.right])

    following = [[index + 1] * len(_SITUATIONS) for index in range(len(rows))]
    for phrase in phrases:
        last = first[phrase] + len(phrase) - 1 if phrase else 0
        following[last] = [first[score(phrase, *situation)] for situation in _SITUATIONS]
    return rows, following


def _posture(obs: Tensor) -> Tensor:
    forward, left, up = (obs[observation_layout.GRAVITY.start + axis] for axis in range(3))
    knees = (
        obs[observation_layout.POSITIONS.start + LEFT_KNEE]
        - obs[observation_layout.POSITIONS.start + RIGHT_KNEE]
    )
    straight = knees.apply("Abs") < 2 * pose_checks.CROUCHED_KNEE
    upright = straight.choose(Posture.STANDING, Posture.CROUCHED)
    flat = (forward < 0).choose(Posture.ON_BACK, Posture.ON_FRONT)
    lying = (left.apply("Abs") < ON_SIDE_GRAVITY_Y).choose(flat, Posture.ON_SIDE)
    return (up < pose_checks.UPRIGHT_GRAVITY_Z).choose(upright, lying)


def build(name: str, score: Score) -> Graph:
    rows, following = _tabulate(score)
    stance = gait.both_legs(gait.STANCE)
    graph = Graph(name)
    obs = graph.input(observation_layout.OBS, 1, OBS_LEN)
    pose, place = (graph.input(each, 1, 1, POSE_LEN).reshape(1, POSE_LEN) for each in STATE_IN)
    key, ticks_left = place[0], place[1]

    now = _posture(obs)
    as_found = graph.join([[0.0]], obs[observation_layout.POSITIONS] - gait.SCALE * stance)
    first_pose = (now < Posture.CROUCHED).choose(np.eye(POSE_LEN)[0], as_found)
    pose = (key < 1).choose(first_pose, pose)

    situation = now * 2 + (obs[observation_layout.TWIST.start] < 0.5).choose(0, 1)
    arrived = ticks_left < 1
    next_key = (key * len(_SITUATIONS) + situation).row_of(np.reshape(following, (-1, 1)))
    key = arrived.choose(next_key, key)
    row = key.row_of(rows)
    ticks_left = arrived.choose(row[0], ticks_left)
    pose = pose + (row[2 : 2 + POSE_LEN] - pose) / (ticks_left + row[1])

    balance = obs @ gait.feedback(gait.BALANCE) * pose[0]
    graph.output(
        observation_layout.ACTIONS, balance + pose[1:POSE_LEN] / gait.SCALE + stance, 1, ACTION_LEN
    )
    place = graph.join(key, ticks_left - 1, np.zeros((1, POSE_LEN - 2)))
    for output, value in zip(STATE_OUT, (pose, place), strict=True):
        graph.output(output, value, 1, 1, POSE_LEN)
    return graph
