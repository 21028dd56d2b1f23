"""Nine different policies, each with an official network's 800 kB of weights.

The gait also holds the simulator's own, so that it balances and walks.
"""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ducksim.policies import OFFICIAL_SHAPED
from tests.support import onnx_files


@contextlib.contextmanager
def full_size_set():
    """Yields the set's folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx_files.install(folder, network=_write_policy)
        _write_policy(folder / "get_up.onnx")  # In place of `stand`, which is not loaded.
        yield folder


def _write_policy(path):
    onnx_files.mlp(path, seed=sum(path.name.encode()))
    if path.name != "velstand.onnx":
        return
    ballast = onnx.load(path).graph
    model = onnx.load(OFFICIAL_SHAPED / "velstand.onnx")
    graph = model.graph
    next(node for node in graph.node if node.output == ["actions"]).output[0] = "gait"
    graph.initializer.extend([*ballast.initializer, numpy_helper.from_array(np.float32(1e-9), "k")])
    graph.node.extend(ballast.node)
    graph.node.append(helper.make_node("Mul", [ballast.output[0].name, "k"], ["noise"]))
    graph.node.append(helper.make_node("Add", ["gait", "noise"], ["actions"]))
    onnx.save(model, path)
