"""Improves a scripted move by an evolution strategy, and prints its table for `keyframes.py`.

    python -m ducksim.training.keyframe_search kick --rounds 40

Each round tries random variations, each on an empty battery and on a full one, and moves towards
those whose worse result is best. Every duck also has its own delay and floor.
"""

from collections.abc import Sequence

import numpy as np
import typer

from ducksim.policies.gait_weights import load_weights
from ducksim.servo import TICK_S, Array
from ducksim.training.duck_batch import BATTERY_VOLTS, DuckBatch
from ducksim.training.keyframe_trials import MOVES, Move, MoveTrial

DUCKS = 160
BEST = 24
COVARIANCE_RATE = 0.25
DURATION_SPREAD = 0.6
"""A duration varies by this share of itself for each radian by which an angle varies."""
MAX_OFFSET_RAD = 2.4


def search(
    move: Move, ducks: DuckBatch, weights: Sequence[Array], rounds: int, spread: float
) -> Array:
    mean = np.array(move.table)
    deviations = np.full(mean.shape, spread)
    deviations[:, 0] *= DURATION_SPREAD * mean[:, 0]
    covariance = np.diag(deviations.ravel() ** 2)
    ranks = np.log(BEST + 0.5) - np.log(np.arange(1, BEST + 1))
    for number in range(1, rounds + 1):
        drawn = ducks.random.multivariate_normal(mean.ravel(), covariance, ducks.count // 2)
        tables = _within_limits(move, drawn.reshape(-1, *mean.shape))
        motions = [move.to_motion(table) for table in tables.tolist()]
        trial = MoveTrial(ducks, weights)
        ducks.servos.resting_volts[:] = np.repeat(BATTERY_VOLTS, len(motions))
        scores, successes = move.run(trial, motions * 2)
        best = tables[np.argsort(-scores.reshape(2, -1).min(axis=0))[:BEST]]
        steps = (best - mean).reshape(BEST, -1)
        covariance += COVARIANCE_RATE * (steps.T * ranks / ranks.sum() @ steps - covariance)
        mean = np.average(best, axis=0, weights=ranks)
        print(f"round {number}: score {scores.mean():.2f}, {successes.mean():.0%} succeed")
    return _within_limits(move, mean).round(2)


def _within_limits(move: Move, tables: Array) -> Array:
    tables = tables.clip(-MAX_OFFSET_RAD, MAX_OFFSET_RAD)
    durations = np.maximum(tables[..., 0], 2 * TICK_S)
    durations *= np.minimum(1, move.max_duration_s / durations.sum(axis=-1, keepdims=True))
    tables[..., 0] = np.round(durations / TICK_S) * TICK_S
    return tables


def main(name: str, rounds: int = 30, spread: float = 0.2, seed: int = 0) -> None:
    if name not in MOVES:
        raise typer.BadParameter(f"choose from {', '.join(MOVES)}")
    move = MOVES[name]
    weights = load_weights()
    ducks = DuckBatch(DUCKS, np.random.default_rng(seed), with_ball=name == "kick")
    table = search(move, ducks, weights, rounds, spread).tolist()
    _, successes = move.run(MoveTrial(ducks, weights), [move.to_motion(table)] * DUCKS)
    print(f"This table succeeds on {successes.sum()} of {DUCKS} ducks:")
    for row in table:
        print(f"    ({', '.join(f'{value:5.2f}' for value in row)}),")


if __name__ == "__main__":
    typer.run(main)
