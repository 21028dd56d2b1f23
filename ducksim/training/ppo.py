"""Proximal policy optimisation (Schulman et al., 2017), for Gaussian actions of a given noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ducksim.training.network import Floats, Network

DISCOUNT = 0.975
ADVANTAGE_DECAY = 0.9
"""The lambda of generalised advantage estimation."""
CLIP_RATIO = 0.2
EPOCHS = 3
BATCH_SIZE = 1024


@dataclass(frozen=True)
class Experience:
    """One row for each tick of each duck."""

    actor_inputs: Floats
    """Each row holds several inputs, one for each leg, which the actor runs separately."""
    critic_inputs: Floats
    means: Floats
    actions: Floats
    advantages: Floats
    returns: Floats
    noise: float


def advantages(rewards: Floats, values: Floats, continues: NDArray[np.bool_]) -> Floats:
    """Each array is indexed by tick and duck. `values` has one tick more than the others."""
    result = np.zeros_like(rewards)
    following = np.zeros_like(rewards[0])
    for tick in reversed(range(len(rewards))):
        future = continues[tick] * (values[tick + 1] + ADVANTAGE_DECAY * following)
        following = result[tick] = rewards[tick] + DISCOUNT * future - values[tick]
    return result


def train_actor(actor: Network, data: Experience, rate: float, seed: int) -> float:
    """Returns how far the policy has moved, as a Kullback-Leibler divergence."""
    variance = data.noise**2
    scores = ((data.advantages - data.advantages.mean()) / data.advantages.std()).clip(-10, 10)
    old_distances = np.square(data.actions - data.means).sum(axis=1)
    divergences = []
    for rows in _batches(len(scores), seed):
        inputs = data.actor_inputs[rows]
        outputs = actor(inputs.reshape(-1, inputs.shape[-1]))
        means = outputs.reshape(len(rows), -1)
        errors = data.actions[rows] - means
        log_ratios = (old_distances[rows] - np.square(errors).sum(axis=1)) / (2 * variance)
        ratios = np.exp(log_ratios.clip(-5, 2))
        clipped = (ratios - 1) * np.sign(scores[rows]) > CLIP_RATIO
        weights = np.where(clipped, 0, scores[rows] * ratios) / (data.noise * len(rows))
        actor.learn((-weights[:, None] * errors).reshape(outputs.shape), rate)
        divergences.append(np.square(means - data.means[rows]).sum(axis=1).mean() / (2 * variance))
    return float(np.mean(divergences[-len(divergences) // EPOCHS :]))


def train_critic(critic: Network, data: Experience, rate: float, seed: int) -> None:
    for rows in _batches(len(data.returns), seed):
        errors = critic(data.critic_inputs[rows]) - data.returns[rows, None]
        critic.learn(errors / len(rows), rate)


def _batches(count: int, seed: int) -> Iterator[NDArray[np.intp]]:
    random = np.random.default_rng(seed)
    for _ in range(EPOCHS):
        yield from np.array_split(random.permutation(count), max(1, count // BATCH_SIZE))
