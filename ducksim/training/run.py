"""A training run in a folder: its checkpoints, and the files that it ends with."""

from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from ducksim.policies import policy_set
from ducksim.policies.gait_weights import WEIGHTS_NAME, save_weights
from ducksim.training.checkpoint import Checkpoint, TrainingError
from ducksim.training.gait_trainer import GaitTrainer, RoundReport
from protocols.policy_manifest import MANIFEST_NAME

CHECKPOINT_NAME = "checkpoint.npz"
DEFAULT_ROUNDS = 2000
ROUNDS_PER_CHECKPOINT = 25


def open_run(folder: Path, seed: int | None, rounds: int | None) -> Checkpoint:
    """The run that was interrupted in `folder`, or else a new one."""
    if (folder / MANIFEST_NAME).exists():
        raise TrainingError(f"{folder} already holds a policy: name a new folder")
    if not (folder / CHECKPOINT_NAME).exists():
        if folder.exists() and any(folder.iterdir()):
            raise TrainingError(f"{folder} is not empty: name a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        return Checkpoint(seed or 0, rounds or DEFAULT_ROUNDS)
    run = Checkpoint.load(folder / CHECKPOINT_NAME)
    if seed not in (None, run.seed) or rounds not in (None, run.rounds):
        raise TrainingError(
            f"{folder} holds a run with --seed {run.seed} --rounds {run.rounds}: leave those flags "
            "out to continue it, or name a new folder"
        )
    return run


def train(folder: Path, run: Checkpoint, threads: int) -> Iterator[RoundReport]:
    """Yields after each round. After the last, it writes the gait's files."""
    trainer = GaitTrainer(run, threads)
    # The matrices are too small to gain from threads, which would also make results vary.
    with threadpool_limits(1):
        while run.rounds_done < run.rounds:
            report = trainer.train_round()
            if run.rounds_done % ROUNDS_PER_CHECKPOINT == 0:
                run.save(folder / CHECKPOINT_NAME)
            yield report
    save_weights(folder / WEIGHTS_NAME, run.actor)
    command = f"robotctl policy train FOLDER --seed {run.seed} --rounds {run.rounds}"
    members = {**policy_set.SIMULATOR_ONLY, "training": {"command": command, "seed": run.seed}}
    policy_set.write(
        folder, [policy_set.gait_file([each.astype(float) for each in run.actor])], members
    )
    (folder / CHECKPOINT_NAME).unlink(missing_ok=True)
