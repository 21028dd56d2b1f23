"""A training run in a folder: its checkpoints, and the files that it ends with."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from ducklib.file_lock import file_lock
from ducksim.policies import policy_set
from ducksim.policies.gait_weights import WEIGHTS_NAME, save_weights
from ducksim.training import speed_calibration
from ducksim.training.checkpoint import Checkpoint, TrainingError
from ducksim.training.gait_trainer import GaitTrainer, RoundReport
from protocols.policy_manifest import MANIFEST_NAME

CHECKPOINT_NAME = "checkpoint.npz"
LOCK_NAME = ".lock"
DEFAULT_ROUNDS = 2000
ROUNDS_PER_CHECKPOINT = 25


def open_run(folder: Path, seed: int | None, rounds: int | None) -> Checkpoint:
    """The run that was interrupted in `folder`, or else a new one."""
    if (folder / MANIFEST_NAME).exists():
        raise TrainingError(f"{folder} already holds a policy: name a new folder")
    if not (folder / CHECKPOINT_NAME).exists():
        if any(folder.glob("[!.]*")):
            raise TrainingError(f"{folder} is not empty: name a new folder")
        Checkpoint(seed or 0, rounds or DEFAULT_ROUNDS).save(folder / CHECKPOINT_NAME)
    run = Checkpoint.load(folder / CHECKPOINT_NAME)
    if seed not in (None, run.seed) or rounds not in (None, run.rounds):
        raise TrainingError(
            f"{folder} holds a run with --seed {run.seed} --rounds {run.rounds}: leave those flags "
            "out to continue it, or name a new folder"
        )
    return run


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second run out of `folder`."""
    try:
        with file_lock(folder / LOCK_NAME, timeout_s=0):
            yield
    except TimeoutError:
        raise TrainingError(f"another run is training in {folder}: name a new folder") from None


def train(folder: Path, run: Checkpoint, threads: int) -> Iterator[RoundReport]:
    """Yields after each round."""
    trainer = GaitTrainer(run, threads)
    # The matrices are too small to gain from threads, which would also make results vary.
    with threadpool_limits(1):
        while run.rounds_done < run.rounds:
            report = trainer.train_round()
            if run.rounds_done % ROUNDS_PER_CHECKPOINT == 0 or run.rounds_done == run.rounds:
                run.save(folder / CHECKPOINT_NAME)
            yield report


def finish(folder: Path, run: Checkpoint, threads: int) -> None:
    """Calibrates the trained gait, and replaces the checkpoint with the gait's files."""
    with threadpool_limits(1):
        weights = speed_calibration.calibrate(run.actor, run.seed, threads)
    save_weights(folder / WEIGHTS_NAME, weights)
    file = policy_set.gait_file([each.astype(float) for each in weights])
    policy_set.write(folder, [file], policy_set.trained_members(run.seed, run.rounds))
    (folder / CHECKPOINT_NAME).unlink()
