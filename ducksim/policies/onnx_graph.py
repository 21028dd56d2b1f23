"""Builds an ONNX graph from ordinary Python arithmetic on symbolic tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
IR_VERSION = 8


def _binary_operator(kind: str) -> Callable[["Tensor", "Operand"], "Tensor"]:
    return lambda left, right: left.graph.op(kind, left, right)


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    __add__ = _binary_operator("Add")
    __sub__ = _binary_operator("Sub")
    __mul__ = _binary_operator("Mul")
    __truediv__ = _binary_operator("Div")
    __matmul__ = _binary_operator("MatMul")
    __lt__ = _binary_operator("Less")

    def __getitem__(self, columns: int | slice) -> "Tensor":
        """Slice the last axis. An integer index keeps that axis, with length 1."""
        span = slice(columns, columns + 1) if isinstance(columns, int) else columns
        return self.graph.op("Gather", self, np.arange(span.start, span.stop), axis=-1)

    def apply(self, function: str) -> "Tensor":
        return self.graph.op(function, self)

    def clip(self, low: ArrayLike, high: ArrayLike) -> "Tensor":
        return self.graph.op("Min", self.graph.op("Max", self, low), high)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.op("Reshape", self, np.array(shape))

    def choose(self, if_true: "Operand", if_false: "Operand") -> "Tensor":
        return self.graph.op("Where", self, if_true, if_false)

    def row_of(self, table: ArrayLike) -> "Tensor":
        """Look up a row of a table, with this one-element tensor as the index."""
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
        # Integer arrays are shapes or indices. Every other constant becomes float32.
        is_integer = isinstance(operand, np.ndarray) and operand.dtype.kind == "i"
        value = np.asarray(operand, np.int64 if is_integer else np.float32)
        name = f"k{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name
