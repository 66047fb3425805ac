"""Collects the nodes of an ONNX graph. A tensor is known by its name."""

from collections.abc import Hashable
from typing import Any, NewType

import numpy as np
import onnx
from onnx import helper, numpy_helper

Tensor = NewType("Tensor", str)

# The least that has a LabelEncoder with doubles as keys.
_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9


class Graph:
    """Asking twice for the same node gives the same tensor."""

    def __init__(self) -> None:
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._made: dict[Hashable, Tensor] = {}

    def input(self, name: str, dtype: type, *shape: int) -> Tensor:
        """Declare an input, with a first axis of rows."""
        self.inputs[name] = _described(name, dtype, shape)
        return Tensor(name)

    def output(self, name: str, tensor: Tensor, dtype: type, *shape: int) -> None:
        """Declare an output, with a first axis of rows."""
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_described(name, dtype, shape))

    def node(self, operator: str, *operands: Tensor | float | list | np.ndarray, **attributes: Any) -> Tensor:
        """Operands that are not tensors become constants: doubles for floats, int64 for integers."""
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        key = (operator, *names, str(attributes))
        if key not in self._made:
            self._nodes.append(helper.make_node(operator, names, [self._fresh(key)], **attributes))
        return self._made[key]

    def constant(self, value: object) -> Tensor:
        """A number, a text or an array of them."""
        array = np.asarray(value, object if isinstance(value, str) else None)
        key = (array.dtype.str, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes())
        if key not in self._made:
            self._constants.append(numpy_helper.from_array(array, self._fresh(key)))
        return self._made[key]

    def positions(self, values: Tensor, keys: np.ndarray, positions: list[int], default: int) -> Tensor:
        """The position that goes with each value's key."""
        tables = {"keys_tensor": keys, "values_tensor": np.array(positions), "default_tensor": np.array([default])}
        tensors = {name: numpy_helper.from_array(table) for name, table in tables.items()}
        return self.node("LabelEncoder", values, domain="ai.onnx.ml", **tensors)

    def model(self) -> onnx.ModelProto:
        """The finished graph."""
        graph = helper.make_graph(
            self._nodes, "logit_spark", list(self.inputs.values()), self._outputs, self._constants
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="logit_spark")

    def _fresh(self, key: Hashable) -> Tensor:
        self._made[key] = Tensor(f"logit_spark/{len(self._made)}")
        return self._made[key]


def _described(name: str, dtype: type, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape])
