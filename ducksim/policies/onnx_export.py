"""Turns a policy that is written in numpy into an ONNX file, by running it on symbolic tensors.

Only the numpy functions in the two tables below, arithmetic, `reshape` and `[:, a:b]` are
supported. Every tensor has two dimensions, and the file runs one duck.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy import observation_layout as layout
from ducksim.servo import Array
from protocols.policy_manifest import IMU_MODEL_KEY

OPSET = 17
IR_VERSION = 8

StepFunction = Callable[[Array, Array], tuple[Array, Array]]
"""Maps the observation and the recurrent state to the action and the next state."""

_OPERATORS = {
    np.absolute: "Abs",
    np.add: "Add",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.cos: "Cos",
    np.divide: "Div",
    np.exp: "Exp",
    np.floor: "Floor",
    np.greater: "Greater",
    np.invert: "Not",
    np.less: "Less",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.sin: "Sin",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.tanh: "Tanh",
}


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. `example` is a numpy array of the same shape and type."""

    def __init__(self, graph: onnx.GraphProto, name: str, example: NDArray[Any]) -> None:
        self.graph = graph
        self.name = name
        self.example = example
        self.shape = example.shape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: "Operand") -> "Tensor":
        with np.errstate(all="ignore"):
            return self.node(_OPERATORS[ufunc], operands, ufunc(*map(_example, operands)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Tensor":
        return _FUNCTIONS[function](self, *args, **kwargs)

    def __getitem__(self, index: tuple[slice, slice]) -> "Tensor":
        columns = np.arange(self.shape[1])[index[1]]
        return self.node("Gather", (self, self.integers(columns)), self.example[index], axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        example = self.example.reshape(shape)
        return self.node("Reshape", (self, self.integers(example.shape)), example)

    def node(
        self, kind: str, operands: Sequence["Operand"], example: NDArray[Any], **attributes: Any
    ) -> "Tensor":
        tensors = [
            each if isinstance(each, Tensor) else self._constant(np.asarray(each, np.float32))
            for each in operands
        ]
        inputs = [each.name for each in tensors]
        name = _name_for(kind, inputs, attributes)
        if all(node.output != [name] for node in self.graph.node):
            self.graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return Tensor(self.graph, name, example)

    def integers(self, values: ArrayLike) -> "Tensor":
        return self._constant(np.asarray(values, np.int64))

    def _constant(self, value: NDArray[Any]) -> "Tensor":
        name = _name_for(value.dtype, value.shape, value.tobytes())
        if all(constant.name != name for constant in self.graph.initializer):
            self.graph.initializer.append(numpy_helper.from_array(value, name))
        return Tensor(self.graph, name, value)


Operand = Tensor | ArrayLike


def _name_for(*contents: object) -> str:
    """Equal values get one name and are stored once, as robotd loads a small graph sooner."""
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:12]


def _example(operand: Operand) -> Any:
    return operand.example if isinstance(operand, Tensor) else operand


def _clip(tensor: Tensor, values: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(values, low), high)


def _hstack(tensor: Tensor, parts: Sequence[Operand]) -> Tensor:
    return tensor.node("Concat", parts, np.hstack([_example(each) for each in parts]), axis=1)


def _where(tensor: Tensor, *operands: Operand) -> Tensor:
    return tensor.node("Where", operands, np.where(*map(_example, operands)))


_FUNCTIONS: dict[object, Callable[..., Tensor]] = {
    np.clip: _clip,
    np.hstack: _hstack,
    np.where: _where,
}


def export(name: str, network: StepFunction, state_len: int) -> bytes:
    """A model API 2 file, for the simulator only. The state is in `h`, and `c` is not used."""
    graph = helper.make_graph([], name, [], [])

    def add_input(name: str, *shape: int) -> Tensor:
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Tensor(graph, name, np.zeros(shape))

    def add_output(name: str, value: Tensor) -> None:
        graph.node.append(helper.make_node("Identity", [value.name], [name]))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, value.shape))

    obs = add_input(layout.OBS, 1, layout.OBS_LEN)
    h, c = (add_input(each, 1, 1, state_len) for each in layout.STATE_IN)
    action, state = cast(Any, network)(obs, h.reshape(1, state_len))
    add_output(layout.ACTIONS, action)
    add_output(layout.STATE_OUT[0], state.reshape(1, 1, state_len))
    add_output(layout.STATE_OUT[1], c)

    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, {IMU_MODEL_KEY: str(SIMULATED_IMU_MODEL)})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())
