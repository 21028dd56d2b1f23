"""Just enough of a notation to write an ONNX graph as arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 17, 8


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    def __add__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Add", self, other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Div", self, other)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return self.graph.op("MatMul", self, other)

    def __lt__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Less", self, other)

    def __getitem__(self, columns: int | slice) -> "Tensor":
        """Part of the last axis, which stays even for one column."""
        span = slice(columns, columns + 1) if isinstance(columns, int) else columns
        return self.graph.op("Gather", self, np.arange(span.start, span.stop), axis=-1)

    def apply(self, function: str) -> "Tensor":
        return self.graph.op(function, self)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.op("Reshape", self, np.array(shape))

    def choose(self, if_true: "Operand", if_false: "Operand") -> "Tensor":
        return self.graph.op("Where", self, if_true, if_false)

    def row_of(self, table: ArrayLike) -> "Tensor":
        """The row of a table that this one number names."""
        index = self.graph.op("Cast", self.reshape(1), to=TensorProto.INT64)
        return self.graph.op("Gather", np.asarray(table, np.float32), index, axis=0)


Operand = Tensor | ArrayLike


class Graph:
    def __init__(self, name: str) -> None:
        self._graph = helper.make_graph([], name, [], [])

    def input(self, name: str, *shape: int) -> Tensor:
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, *shape: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [value.reshape(*shape).name], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def op(self, kind: str, *operands: Operand, **attributes: int) -> Tensor:
        inputs = [self._name(operand) for operand in operands]
        name = f"n{len(self._graph.node)}"
        node = helper.make_node(kind, inputs, [name])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._graph.node.append(node)
        return Tensor(self, name)

    def join(self, *parts: Operand) -> Tensor:
        return self.op("Concat", *parts, axis=-1)

    def model(self, metadata: Mapping[str, str]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION)
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
        return model

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, Tensor):
            return operand.name
        # Only an array of integers stays one: it is a shape or a list of columns.
        whole = isinstance(operand, np.ndarray) and operand.dtype.kind == "i"
        value = np.asarray(operand, np.int64 if whole else np.float32)
        name = f"k{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name
