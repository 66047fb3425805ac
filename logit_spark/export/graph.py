"""Builds an ONNX graph from ordinary arithmetic."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The least that has a LabelEncoder with doubles as keys.
_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9


@dataclass(frozen=True)
class Tensor:
    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.node(operator, self, *others, **attributes)

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __mod__ = partialmethod(apply, "Mod")
    __gt__ = partialmethod(apply, "Greater")

    def doubles(self) -> Tensor:
        return self.apply("Cast", to=onnx.TensorProto.DOUBLE)

    def integers(self) -> Tensor:
        return self.apply("Cast", to=onnx.TensorProto.INT64)

    def axis(self, position: int) -> Tensor:
        """With a new axis of length 1."""
        return self.apply("Unsqueeze", [position])

    def sum(self, axis: int) -> Tensor:
        return self.apply("ReduceSum", [axis], keepdims=0)

    def choose(self, if_true: Any, if_false: Any) -> Tensor:
        return self.apply("Where", if_true, if_false)

    def pick(self, table: Any) -> Tensor:
        """The table's entry at each of these positions."""
        return self.graph.node("Gather", table, self)


@dataclass
class Graph:
    inputs: dict[str, onnx.ValueInfoProto] = field(default_factory=dict)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    _numbers: count = field(default_factory=count)

    def input(self, name: str, dtype: type, *shape: int) -> Tensor:
        self.inputs[name] = _described(name, dtype, shape)
        return Tensor(self, name)

    def output(self, name: str, tensor: Tensor, dtype: type, *shape: int) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self.outputs.append(_described(name, dtype, shape))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Operands that are not tensors become constants: doubles for floats, int64 for integers."""
        names, result = [self._tensor(operand).name for operand in operands], self._fresh()
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def positions(self, values: Tensor, keys: np.ndarray, positions: list[int], default: int) -> Tensor:
        tables = {"keys_tensor": keys, "values_tensor": np.array(positions), "default_tensor": np.array([default])}
        tensors = {name: numpy_helper.from_array(table) for name, table in tables.items()}
        return self.node("LabelEncoder", values, domain="ai.onnx.ml", **tensors)

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "logit_spark", list(self.inputs.values()), self.outputs, self.constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="logit_spark")

    def _tensor(self, operand: Any) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        constant = self._fresh()
        self.constants.append(numpy_helper.from_array(np.asarray(operand), constant.name))
        return constant

    def _fresh(self) -> Tensor:
        return Tensor(self, f"logit_spark/{next(self._numbers)}")


def _described(name: str, dtype: type, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape])
