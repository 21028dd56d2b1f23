"""Saves and loads the state of a training run."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from ducklib.files import replace_file
from ducksim.servo import Array
from ducksim.training.network import Floats
from ducksim.training.shove_curriculum import FIRST_SPEED, SIDES

FORMAT_VERSION = 1


class TrainingError(Exception):
    """A run cannot start or continue. The message says what to do."""


@dataclass
class Checkpoint:
    """A run's state, without the ducks and the optimisers' averages: a few rounds restore those."""

    seed: int
    rounds: int
    rounds_done: int = 0
    actor_rate: float = 3e-4
    shove_speeds: Array = field(default_factory=lambda: np.full(SIDES, FIRST_SPEED))
    actor: list[Floats] = field(default_factory=list)
    critic: list[Floats] = field(default_factory=list)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in (*self.actor, *self.critic))

    def save(self, path: Path) -> None:
        if not self.is_finite:
            raise TrainingError(f"training diverged by round {self.rounds_done}: try another seed")
        arrays = {"format_version": FORMAT_VERSION, **vars(self)}
        for network in ("actor", "critic"):
            arrays |= {f"{network}.{index}": each for index, each in enumerate(arrays.pop(network))}
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        replace_file(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        advice = "delete it to start again, or name another folder"
        try:
            with NpzFile(io.BytesIO(path.read_bytes())) as file:
                if (version := int(file["format_version"])) != FORMAT_VERSION:
                    raise ValueError(f"its format is version {version}, not {FORMAT_VERSION}")
                run = cls(
                    int(file["seed"]),
                    int(file["rounds"]),
                    int(file["rounds_done"]),
                    float(file["actor_rate"]),
                    file["shove_speeds"],
                    [file[name] for name in file if name.startswith("actor.")],
                    [file[name] for name in file if name.startswith("critic.")],
                )
            if run.rounds_done and not (run.actor and run.critic and run.is_finite):
                raise ValueError("its weights are missing or not finite")
        except (EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
            raise TrainingError(f"{path} is not a usable checkpoint ({error}): {advice}") from None
        return run
