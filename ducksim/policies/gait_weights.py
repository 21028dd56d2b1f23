"""Stores the weights of the gait's network."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ducklib.files import replace_file
from ducksim.policies import FOLDER
from ducksim.servo import Array

WEIGHTS_NAME = "gait_weights.npz"


def load_weights(path: Path = FOLDER / WEIGHTS_NAME) -> list[Array]:
    with np.load(path) as file:
        return list(file.values())


def save_weights(path: Path, weights: Sequence[NDArray[Any]]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, *weights)
    replace_file(path, buffer.getvalue())
