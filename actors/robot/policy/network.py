"""One ONNX file, checked against the contract and ready to run."""

import os
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import contract
from actors.robot.policy.contract import ACTION_LEN, ACTIONS, OBS, OBS_LEN, STATE_IN, STATE_OUT
from protocols.policy_manifest import IMU_MODEL_KEY

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_STATE_ELEMENTS = 1024 * 1024

Floats = NDArray[np.float32]


class PolicyError(Exception):
    """A policy that cannot be used. The message names the file and the cause."""


class Network:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._session = _open(path)
            self._outputs, self._blank = _signature(self._session)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.imu_model = int(metadata[IMU_MODEL_KEY]) if IMU_MODEL_KEY in metadata else None
            self._warm_up()
        except OSError as error:
            raise PolicyError(f"{path}: {error.strerror}") from None
        except Exception as error:  # onnxruntime's exceptions have no narrower base.
            raise PolicyError(f"{path}: {error}") from None
        self._state = self._blank

    def forget(self) -> None:
        self._state = self._blank

    def act(self, obs: Floats) -> Floats | None:
        """The action, or None if the network failed, which leaves its memory as it was."""
        try:
            action, *state = self._session.run(self._outputs, {OBS: obs, **self._state})
        except Exception:
            return None
        if action.shape != (1, ACTION_LEN) or not _finite(action, *state):
            return None
        self._state = dict(zip(STATE_IN, state, strict=False))
        result: Floats = action[0]
        return result

    def _warm_up(self) -> None:
        obs = np.zeros((1, OBS_LEN), np.float32)
        obs[0, contract.GRAVITY] = 0, 0, -1
        outputs = self._session.run(self._outputs, {OBS: obs, **self._blank})
        _expect("its output", outputs[0].shape, (1, ACTION_LEN))
        if not _finite(*outputs):
            raise PolicyError("its output for a robot standing still is not finite")


def _finite(*arrays: Floats) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _open(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PolicyError(f"larger than {MAX_FILE_BYTES} bytes")
    if not path.is_file():
        raise PolicyError("not a file")
    # onnxruntime reads this as it is imported, and otherwise reports to its makers.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # It would log a failing network at every tick.
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise PolicyError(f"not a usable ONNX model ({str(error).strip()})") from None


def _signature(session: Any) -> tuple[list[str], dict[str, Floats]]:
    """The outputs to ask for, with the action first, and the state to start from."""
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    outputs = {tensor.name: tensor for tensor in session.get_outputs()}
    recurrent = inputs.keys() == {OBS, *STATE_IN} and outputs.keys() == {ACTIONS, *STATE_OUT}
    if not recurrent and (inputs.keys() != {OBS} or len(outputs) != 1):
        raise PolicyError(
            f"maps {', '.join(inputs)} to {', '.join(outputs)}, but a policy maps obs to one "
            "output, or obs, h_in, c_in to actions, h_out, c_out"
        )
    tensors = inputs | outputs
    for name, tensor in tensors.items():
        if tensor.type != "tensor(float)":
            raise PolicyError(f"{name} is {tensor.type}, but must be float32")
    action = ACTIONS if recurrent else next(iter(outputs))
    _expect(OBS, tensors[OBS].shape, (1, OBS_LEN))
    _expect(action, tensors[action].shape, (1, ACTION_LEN))
    if not recurrent:
        return [action], {}
    shape = _state_shape(tensors[STATE_IN[0]].shape)
    for name in (*STATE_IN, *STATE_OUT):
        _expect(name, tensors[name].shape, shape)
    return [action, *STATE_OUT], {name: np.zeros(shape, np.float32) for name in STATE_IN}


def _state_shape(shape: Sequence[object]) -> tuple[int, int, int]:
    match shape:
        case [int(layers), _, int(hidden)] if 0 < prod((layers, hidden)) <= MAX_STATE_ELEMENTS:
            return layers, 1, hidden
    raise PolicyError(
        f"h_in has shape {list(shape)}, but must be [layers, 1, hidden], "
        f"of at most {MAX_STATE_ELEMENTS} elements"
    )


def _expect(name: str, found: Sequence[object], wanted: Sequence[int]) -> None:
    batch = len(wanted) - 2
    sizes = [1 if i == batch and not isinstance(n, int) else n for i, n in enumerate(found)]
    if sizes != list(wanted):
        raise PolicyError(f"{name} has shape {list(found)}, but must be {list(wanted)}")
