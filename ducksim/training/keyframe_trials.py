"""Tries many versions of a scripted move at once, one on each duck of a batch, and scores them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import tau

import numpy as np
from numpy.typing import NDArray

from ducksim.mujoco_model import HEAD_BOX
from ducksim.policies import gait, keyframe_network, keyframes
from ducksim.policies.keyframe_network import UPRIGHT_GRAVITY_Z
from ducksim.policies.keyframes import Motion, Table
from ducksim.servo import TICK_S, Array
from ducksim.training.duck_batch import HOME_ANGLES, DuckBatch
from ducksim.training.policy_interface import PolicyInterface
from ducksim.training.walking_task import FALLEN_HEIGHT_M, STANDING_HEIGHT_M

BALL_SPOTS = np.array([(0.058, 0.015), (0.105, 0.075)])
"""The range of a ball's centre that a kick reaches: ahead of the ankles, and to the foot's side."""
GOOD_BEAK_HEIGHT_M = 0.008
CATCH_S = 1.0

_SEAT = np.array(keyframes.END_SEATED[0].pose[1:])

Scores = tuple[Array, NDArray[np.bool_]]
"""Each duck's score, and whether it succeeded."""


class MoveTrial:
    def __init__(self, ducks: DuckBatch, gait_weights: Sequence[Array]) -> None:
        self.ducks = ducks
        self._weights = gait_weights
        ducks.reset(ducks.everyone)
        self._interface = PolicyInterface(ducks)

    @property
    def tilt(self) -> Array:
        angles: Array = np.arccos(-self.ducks.gravity[:, 2].clip(-1, 1))
        return angles

    def place(self, pitch: float, height_m: float, offsets: Array) -> None:
        """Put every duck at about this pose, and hold its joints until it has settled."""
        ducks = self.ducks
        half_pitch = ducks.random.normal(pitch, 0.05, ducks.count) / 2
        w, _, _, z = ducks.quat.T.copy()
        cos, sin = np.cos(half_pitch), np.sin(half_pitch)
        ducks.quat[:] = np.column_stack([w * cos, -z * sin, w * sin, z * cos])
        ducks.height[:] = height_m
        spread = ducks.random.normal(0, 0.05, (ducks.count, len(offsets)))
        ducks.servos.place(ducks.everyone, HOME_ANGLES + offsets + spread)
        self._interface.restart(ducks.everyone)
        for _ in range(20):
            self._interface.observe()
            self._interface.act(np.tile(offsets / gait.ACTION_SCALE, (ducks.count, 1)))

    def stand(self) -> None:
        for _ in self.play([()] * self.ducks.count, then_s=0.8):
            pass

    def play(self, motions: Sequence[Motion], then_s: float) -> Iterator[NDArray[np.bool_]]:
        """Play each duck's motion and then the gait. Yields who runs the gait, after each tick."""
        everyone = self.ducks.everyone
        keys = [(*motion, *keyframes.BALANCE) for motion in motions]
        goals = np.array([[key.pose for key in each] for each in keys])
        ticks = np.array([[round(key.duration_s / TICK_S) for key in each] for each in keys])
        ends = ticks.cumsum(axis=1)
        state = np.zeros((self.ducks.count, gait.STATE_LEN))
        pose = keyframe_network.present_pose(self._interface.obs)
        for tick in range(ends.max() - 1 + round(then_s / TICK_S)):
            obs = self._interface.observe()
            key = (ends[:, :-1] <= tick).sum(axis=1)
            runs_gait = key == ends.shape[1] - 1
            ticks_left = np.maximum(ends[everyone, key] - tick, 1)
            pose += (goals[everyone, key] - pose) / ticks_left[:, None]
            action = keyframe_network.pose_action(obs, pose)
            if runs_gait.any() and then_s:
                gait_action, state = gait.step(self._weights, obs, state)
                state[~runs_gait] = 0
                action[runs_gait] = gait_action[runs_gait]
            self._interface.act(action)
            yield runs_gait

    def play_and_stand(self, motions: Sequence[Motion], on_tick: Callable[[], None]) -> Scores:
        """The score is best for a duck that the gait finds upright, at its height and at rest."""
        ducks = self.ducks
        stayed_up = np.ones(ducks.count, bool)
        cost = np.zeros(ducks.count)
        ticks = np.zeros(ducks.count)
        for runs_gait in self.play(motions, CATCH_S):
            on_tick()
            up = (ducks.gravity[:, 2] < UPRIGHT_GRAVITY_Z) & (ducks.height > FALLEN_HEIGHT_M)
            stayed_up &= up | ~runs_gait
            is_scored = runs_gait & (ticks < 0.6 / TICK_S)
            speed = np.linalg.norm(ducks.velocity[:, :2], axis=1)
            unsteadiness = self.tilt + 10 * np.abs(ducks.height - STANDING_HEIGHT_M) + speed
            cost[is_scored] += unsteadiness[is_scored]
            ticks[is_scored] += 1
        return stayed_up - cost / ticks, stayed_up


def sit(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    ducks = trial.ducks
    trial.stand()
    drop = np.zeros(ducks.count)
    tilt = np.zeros(ducks.count)
    nearest = np.full(ducks.count, np.inf)
    for _ in trial.play([motion + keyframes.END_SEATED * 3 for motion in motions], then_s=0):
        drop = np.maximum(drop, -ducks.qvel[:, 2] + 0.05 * np.linalg.norm(ducks.gyro, axis=1))
        tilt = np.maximum(tilt, trial.tilt)
        off_seat = np.abs(ducks.servos.angles - HOME_ANGLES - _SEAT).mean(axis=1)
        nearest = np.minimum(nearest, 3 * off_seat + trial.tilt + 0.1 * np.abs(ducks.gyro[:, 1]))
    seated = (ducks.gravity[:, 2] < -0.95) & (ducks.height < 0.07)
    # A fall is scored by how near it came, or the search would settle for the gentlest fall.
    return np.where(seated, 4 - 2 * drop - 2 * tilt, -nearest), seated & (tilt < 0.6)


def kneel(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    """The duck rises again at once, which leaves it least time to become steady."""
    tilts = []
    trial.stand()
    whole = [motion + keyframes.END_KNEELING + keyframes.RISE_FROM_REST for motion in motions]
    score, stood = trial.play_and_stand(whole, lambda: tilts.append(trial.tilt))
    ticks = round(min(map(keyframes.duration_s, motions)) / TICK_S) + 20
    tilt = np.max(tilts[:ticks], axis=0)
    return score - 3 * tilt - 2 * tilts[ticks], stood & (tilt < 0.6)


def rise(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    trial.place(0, 0.055, _SEAT)
    return trial.play_and_stand(motions, lambda: None)


def rise_from_rest(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    """Just after sitting up from its back, which leaves the duck least steady."""
    trial.place(-tau / 4, 0.055, np.zeros(len(HOME_ANGLES)))
    return trial.play_and_stand([keyframes.BACK_TO_REST + each for each in motions], lambda: None)


def pick(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    head = trial.ducks.mujoco.body("duck/head_roll")
    (x, _, z), (half_length, _, half_height) = HEAD_BOX
    beak = (x + half_length, 0, z - half_height)
    heights = []
    trial.stand()
    score, stayed_up = trial.play_and_stand(
        motions, lambda: heights.append(head.xpos[:, 2] + head.xmat[:, 6:] @ beak)
    )
    lowest = np.sort(heights[1:], axis=0)[:10].mean(axis=0)  # It must stay down for a moment.
    return score - 25 * np.maximum(lowest, GOOD_BEAK_HEIGHT_M), stayed_up & (lowest < 0.02)


def kick(trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    ducks = trial.ducks
    ball = ducks.mujoco.joint("ball")
    left, right = (ducks.mujoco.body(f"duck/{leg}_ankle").xpos for leg in ("left", "right"))
    trial.stand()
    ahead, aside = ducks.random.uniform(BALL_SPOTS[0], BALL_SPOTS[1], (ducks.count, 2)).T
    cos, sin = np.cos(ducks.yaw), np.sin(ducks.yaw)
    ball.qpos[:, 0] = (left + right)[:, 0] / 2 + cos * ahead - sin * aside
    ball.qpos[:, 1] = (left + right)[:, 1] / 2 + sin * ahead + cos * aside
    start = ball.qpos[:, :2].copy()
    score, stayed_up = trial.play_and_stand(motions, lambda: None)
    x, y = (ball.qpos[:, :2] - start).T
    forward, sideways = cos * x + sin * y, cos * y - sin * x
    reach = np.minimum(forward, 0.5) - 0.4 * np.abs(sideways)
    return score + 4 * reach, stayed_up & (forward > 0.3)


def get_up(pitch: float, trial: MoveTrial, motions: Sequence[Motion]) -> Scores:
    """From lying at `pitch`, by way of the rest pose."""
    tilts = []
    trial.place(pitch, 0.055, np.zeros(len(HOME_ANGLES)))
    whole = [motion + keyframes.END_RESTING + keyframes.RISE_FROM_REST for motion in motions]
    score, stood = trial.play_and_stand(whole, lambda: tilts.append(trial.tilt))
    return score - np.min(tilts, axis=0), stood


@dataclass(frozen=True)
class Move:
    table: Table
    to_motion: Callable[[Table], Motion]
    run: Callable[[MoveTrial, Sequence[Motion]], Scores]
    max_duration_s: float
    """Short enough for the times that robotd gives the official policies."""


MOVES = {
    "sit": Move(keyframes.SIT_TABLE, keyframes.symmetric, sit, 1.5),
    "kneel": Move(keyframes.KNEEL_TABLE, keyframes.symmetric, kneel, 1.2),
    "rise": Move(keyframes.RISE_TABLE, keyframes.symmetric, rise, 0.8),
    "rise-from-rest": Move(
        keyframes.RISE_FROM_REST_TABLE, keyframes.symmetric, rise_from_rest, 0.8
    ),
    "pick": Move(keyframes.PICK_TABLE, keyframes.symmetric, pick, 2.2),
    "kick": Move(keyframes.KICK_LEFT_TABLE, keyframes.legs_only, kick, 0.44),
    "front": Move(
        keyframes.FRONT_TO_REST_TABLE, keyframes.symmetric, partial(get_up, tau / 4), 1.4
    ),
    "back": Move(keyframes.BACK_TO_REST_TABLE, keyframes.symmetric, partial(get_up, -tau / 4), 1.4),
}
