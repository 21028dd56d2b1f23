"""Loads one ONNX policy file, checks its inputs and outputs, and runs it."""

import os
import zlib
from collections.abc import Sequence
from math import isfinite
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import observation_layout as layout
from actors.robot.policy.observation_layout import ACTION_LEN, OBS, OBS_LEN, STATE_IN, STATE_OUT
from protocols.policy_manifest import IMU_MODEL_KEY, MAX_POLICY_BYTES

MAX_STATE_ELEMENTS = 1024 * 1024
MAX_RECORDED_ELEMENTS = 16 * 1024

_OBS = Struct(f"{OBS_LEN}f")
_ACTION = Struct(f"{ACTION_LEN}f")


class PolicyError(Exception):
    """A policy that cannot be used. The message names the file and the cause."""


class OnnxModel:
    """One policy network.

    Its input and output arrays are bound to the onnxruntime session once, because passing them at
    every run would take longer than the inference itself.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._obs = np.zeros((1, OBS_LEN), np.float32).data
        self._action = np.zeros((1, ACTION_LEN), np.float32).data
        try:
            self._session = _open(path)
            self.checksum = zlib.crc32(path.read_bytes())
            self._action_name, shape = _signature(self._session)
            self._recurrent = shape is not None
            # Double-buffered, so that a failed run cannot corrupt the current recurrent state.
            self._states = np.zeros((2, len(STATE_IN), *(shape or ())), np.float32)
            self._bindings = [self._bind(0), self._bind(1)]
            self._exponents = [_top_bytes(state) for state in self._states]
            self._current = 0
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.imu_model = int(metadata[IMU_MODEL_KEY]) if IMU_MODEL_KEY in metadata else None
            standing = [0.0] * OBS_LEN
            standing[layout.GRAVITY] = (0, 0, -1)
            self._run(standing)  # Checks that the model runs, and warms up onnxruntime.
            self.clear_recurrent_state()
        except OSError as error:
            raise PolicyError(f"{path}: {error.strerror}") from None
        except Exception as error:  # onnxruntime's exceptions have no narrower base.
            raise PolicyError(f"{path}: {error}") from None

    @property
    def recurrent_state(self) -> list[float]:
        """A copy of the recurrent state, or an empty list if it is too large to copy in a tick."""
        state = self._states[self._current]
        return state.ravel().tolist() if state.size <= MAX_RECORDED_ELEMENTS else []

    @recurrent_state.setter
    def recurrent_state(self, values: list[float]) -> None:
        state = self._states[self._current]
        state[...] = np.reshape(values, state.shape) if values else 0

    def clear_recurrent_state(self) -> None:
        self._states.fill(0)

    def act(self, obs: Sequence[float]) -> tuple[float, ...] | None:
        """The action, or None if the run failed. A failure leaves the recurrent state unchanged."""
        try:
            return self._run(obs)
        except Exception:
            return None

    def _run(self, obs: Sequence[float]) -> tuple[float, ...]:
        _OBS.pack_into(self._obs, 0, *obs)
        self._session.run_with_iobinding(self._bindings[self._current])
        action = _ACTION.unpack(self._action)
        if not isfinite(sum(action)):
            raise PolicyError("its output is not finite")
        if self._recurrent:
            exponents = self._exponents[1 - self._current].tobytes()
            if 0x7F in exponents or 0xFF in exponents:
                raise PolicyError("its state is not finite")
            self._current = 1 - self._current
        return action

    def _bind(self, current: int) -> Any:
        inputs = {OBS: np.asarray(self._obs)}
        outputs = {self._action_name: np.asarray(self._action)}
        if self._recurrent:
            inputs |= zip(STATE_IN, self._states[current], strict=True)
            outputs |= zip(STATE_OUT, self._states[1 - current], strict=True)
        binding = self._session.io_binding()
        for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in tensors.items():
                bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        return binding


def _top_bytes(values: NDArray[np.float32]) -> memoryview:
    """A view of each float's top byte, which is 0x7F or 0xFF for NaN, infinity or over 1e38.

    Searching these takes a tenth of the time of `np.isfinite`, in a process that has just woken.
    """
    return values.data.cast("B")[3::4]


def _open(path: Path) -> Any:
    if path.stat().st_size > MAX_POLICY_BYTES:
        raise PolicyError(f"larger than {MAX_POLICY_BYTES} bytes")
    if not path.is_file():
        raise PolicyError("not a file")
    # onnxruntime sends telemetry unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Otherwise a failing model is logged at every tick.
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise PolicyError(f"not a usable ONNX model ({str(error).strip()})") from None


def _signature(session: Any) -> tuple[str, tuple[int, int, int] | None]:
    """The action tensor's name, and the shape of the recurrent state if there is one."""
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    outputs = {tensor.name: tensor for tensor in session.get_outputs()}
    recurrent = set(inputs) == {OBS, *STATE_IN} and set(outputs) == {layout.ACTIONS, *STATE_OUT}
    if not recurrent and (inputs.keys() != {OBS} or len(outputs) != 1):
        raise PolicyError(
            f"maps {', '.join(inputs)} to {', '.join(outputs)}, but a policy maps obs to one "
            "output, or obs, h_in, c_in to actions, h_out, c_out"
        )
    tensors = inputs | outputs
    for name, tensor in tensors.items():
        if tensor.type != "tensor(float)":
            raise PolicyError(f"{name} is {tensor.type}, but must be float32")
    action = layout.ACTIONS if recurrent else next(iter(outputs))
    _check_shape(OBS, tensors[OBS].shape, (1, OBS_LEN))
    _check_shape(action, tensors[action].shape, (1, ACTION_LEN))
    if not recurrent:
        return action, None
    shape = _state_shape(tensors[STATE_IN[0]].shape)
    for name in (*STATE_IN, *STATE_OUT):
        _check_shape(name, tensors[name].shape, shape)
    return action, shape


def _state_shape(shape: Sequence[object]) -> tuple[int, int, int]:
    match shape:
        case [int(layers), _, int(hidden)] if 0 < layers * hidden <= MAX_STATE_ELEMENTS:
            return layers, 1, hidden
    raise PolicyError(
        f"h_in has shape {list(shape)}, but must be [layers, 1, hidden], "
        f"of at most {MAX_STATE_ELEMENTS} elements"
    )


def _check_shape(name: str, found: Sequence[object], wanted: Sequence[int]) -> None:
    batch = len(wanted) - 2  # The batch dimension may have a symbolic size.
    sizes = [1 if i == batch and not isinstance(n, int) else n for i, n in enumerate(found)]
    if sizes != list(wanted):
        raise PolicyError(f"{name} has shape {list(found)}, but must be {list(wanted)}")
