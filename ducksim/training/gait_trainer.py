"""Trains the network of `ducksim.policies.gait` on the walking task, one round at a time."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import tau

import numpy as np

from actors.robot.policy import observation_layout as layout
from ducksim.policies import gait
from ducksim.servo import TICK_S, Array
from ducksim.training import ppo
from ducksim.training.checkpoint import Checkpoint, TrainingError
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.network import Floats, Network, random_weights, weight_shapes
from ducksim.training.shove_curriculum import ShoveCurriculum
from ducksim.training.walking_task import STANDING_HEIGHT_M, TWIST_UNIT, WalkingTask

DUCKS = 256
TICKS_PER_ROUND = 16
ACTOR_LAYERS = (128, 96)
CRITIC_LAYERS = (192, 96)
FIRST_NOISE = 0.27
LAST_NOISE = 0.08
EASY_ROUNDS = 80
ROUNDS_TO_FULL_DIFFICULTY = 120
TARGET_DIVERGENCE = 0.03
FOOT_LIFT_M = 0.012
MEAN_EPISODE_S = 20
WORST_REWARD = -1.0
REWARD_SCALE = (1 - ppo.DISCOUNT) / 2
"""To the critic's units, in which a duck that walks well for ever is worth about 1."""
FALL_COST = 0.5
"""In the critic's units."""


@dataclass(frozen=True)
class RoundReport:
    rewards: dict[str, float]
    falls_per_minute: float
    twist_error: tuple[float, ...]


class GaitTrainer:
    """Each round collects experience, trains on it, and updates `run` in place."""

    def __init__(self, run: Checkpoint, threads: int) -> None:
        self._run = run
        self._random = np.random.default_rng([run.seed, run.rounds_done])
        self._task = WalkingTask(
            DuckBatch(DUCKS, self._random, threads), ShoveCurriculum(run.shove_speeds)
        )
        self._state = np.zeros((DUCKS, gait.STATE_LEN))
        self._observe()
        actor_sizes = (gait.INPUT_LEN, *ACTOR_LAYERS, gait.OUTPUT_LEN)
        critic_sizes = (self._critic_inputs.shape[1], *CRITIC_LAYERS, 1)
        run.actor = run.actor or random_weights(actor_sizes, self._random)
        run.critic = run.critic or random_weights(critic_sizes, self._random)
        for weights, sizes in ((run.actor, actor_sizes), (run.critic, critic_sizes)):
            if [each.shape for each in weights] != weight_shapes(sizes):
                raise TrainingError("the checkpoint has networks of other sizes: name a new folder")
        self._actor = Network(run.actor)
        self._critic = Network(run.critic)

    def train_round(self) -> RoundReport:
        run = self._run
        progress = run.rounds_done / run.rounds
        difficulty = (run.rounds_done - EASY_ROUNDS) / ROUNDS_TO_FULL_DIFFICULTY
        self._task.difficulty = min(max(difficulty, 0), 1)
        data, report = self._collect(noise=FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** progress)

        seed = int(self._random.integers(2**32))
        with ThreadPoolExecutor(1) as other_thread:
            critic = other_thread.submit(
                ppo.train_critic, self._critic, data, 1e-3 * (1.1 - progress), seed
            )
            divergence = ppo.train_actor(self._actor, data, run.actor_rate, seed)
            critic.result()
        # Steps shrink through the second half, so that the last policy is a settled one.
        too_far = divergence > TARGET_DIVERGENCE * min(1, 2.1 - 2 * progress)
        run.actor_rate = min(max(run.actor_rate * (0.9 if too_far else 1.1), 1e-5), 3e-3)
        run.rounds_done += 1
        return report

    def _collect(self, noise: float) -> tuple[ppo.Experience, RoundReport]:
        task = self._task
        ticks = []
        term_means = defaultdict[str, float](float)
        falls = 0
        for _ in range(TICKS_PER_ROUND):
            actor_inputs = self._inputs.network.astype(np.float32)
            critic_inputs = self._critic_inputs
            values = self._critic(critic_inputs)[:, 0]
            means = self._actor(actor_inputs)
            outputs = means + noise * self._random.standard_normal(means.shape, np.float32)
            action, self._state = gait.act(task.interface.obs, self._state, self._inputs, outputs)
            task.step(action)

            terms = task.rewards() | self._stepping_rewards()
            for name, term in terms.items():
                term_means[name] += term.mean() / TICKS_PER_ROUND
            fallen = task.fallen
            falls += int(fallen.sum())
            timed_out = ~fallen & (self._random.random(DUCKS) < TICK_S / MEAN_EPISODE_S)
            rewards = REWARD_SCALE * np.maximum(sum(terms.values()), WORST_REWARD)
            # An episode that is cut short is credited with the value that it would have had.
            value_to_come = np.where(timed_out, ppo.DISCOUNT * values, 0)
            rewards += value_to_come - np.where(fallen, FALL_COST, 0)
            ended = fallen | timed_out
            ticks.append((actor_inputs, critic_inputs, means, outputs, values, rewards, ~ended))

            if ended.any():
                task.reset(np.flatnonzero(ended))
                self._state[ended] = 0
            task.disturb()
            self._observe()

        actor_inputs, critic_inputs, means, outputs, values, rewards, continues = map(
            np.array, zip(*ticks, strict=True)
        )
        last_values = self._critic(self._critic_inputs).T
        advantages = ppo.advantages(
            rewards.astype(np.float32), np.vstack([values, last_values]), continues
        )
        count = TICKS_PER_ROUND * DUCKS
        data = ppo.Experience(
            actor_inputs.reshape(count, 2, -1),
            critic_inputs.reshape(count, -1),
            means.reshape(count, -1),
            outputs.reshape(count, -1),
            advantages.ravel(),
            (advantages + values).ravel(),
            noise,
        )
        errors = tuple(np.abs(task.slow_error).mean(axis=0).tolist())
        return data, RoundReport(dict(term_means), falls / (count * TICK_S / 60), errors)

    def _observe(self) -> None:
        obs = self._task.interface.observe()
        self._state = gait.update_state(obs, self._state)
        self._inputs = gait.leg_inputs(obs, self._state)
        self._critic_inputs = self._make_critic_inputs()

    def _stepping_rewards(self) -> dict[str, Array]:
        """The terms that need the gait's phase. Without them, training cancels the march."""
        task = self._task
        recovered = task.recovered[:, None]
        swing = -np.cos(tau * self._state[:, gait.PHASE]) * (1, -1)
        wanted = self._state[:, gait.EFFORT] * np.maximum(swing - 0.15, 0) / 0.85
        excess = np.maximum(task.foot_heights, 0) / FOOT_LIFT_M - wanted
        too_low = np.maximum(-excess, 0) * (1 - 0.7 * task.difficulty * (1 - recovered))
        too_high = 0.4 * recovered * excess.clip(0, 1)
        return {
            "feet": -(3 - 1.5 * task.difficulty) * (too_low + too_high).sum(axis=1),
        }

    def _make_critic_inputs(self) -> Floats:
        """What the actor sees and the ground truth, mirrored in the second half of the stride."""
        task = self._task
        ducks = task.ducks
        mirrored = self._state[:, gait.PHASE] >= 0.5
        side = np.where(mirrored, -1, 1)
        twist_signs = np.hstack([np.ones_like(side), side, side])
        twist_change = task.interface.twist - task.interface.obs[:, layout.TWIST]
        twists = (ducks.velocity / 2, task.fast_error, 2 * task.slow_error, twist_change / 2)
        left, right = self._inputs.network.reshape(DUCKS, 2, -1).swapaxes(0, 1)
        feet = task.foot_heights / FOOT_LIFT_M
        columns = [
            np.where(mirrored, right, left),
            np.where(mirrored, feet[:, ::-1], feet),
            *(twist / TWIST_UNIT * twist_signs for twist in twists),
            task.odometry_error * twist_signs[:, :2] * 40,
            ducks.gyro[:, :2] * twist_signs[:, 1::-1] * 0.7,
            ducks.gravity[:, :2] * twist_signs[:, :2] * 6,
            (ducks.height - STANDING_HEIGHT_M) * 100,
            ducks.qvel[:, 2] * 5,
            task.since_shove_s.clip(0, 1),
            task.since_shove_s.clip(1, 1.5) - 1,
            ducks.servos.delay_steps / 2 - 2.25,
            ducks.servos.resting_volts - 7.4,
            ducks.floor_friction * 3 - 2.7,
            self._state[:, gait.RECOVERY] / gait.RECOVERY_TICKS,
            task.often_shoved,
        ]
        return np.column_stack(columns).astype(np.float32)
