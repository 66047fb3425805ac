"""An expression as part of an ONNX graph, which has no nulls.

Text is a string, and null is `(missing)`. All else is a double, and null is NaN: a condition is 1 or 0, and a date
or time is seconds since 1970. A tensor has an axis of rows, and one of outputs or of a vector's entries.
"""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from logit_spark.column_type import NUMERIC, TEMPORAL, Path
from logit_spark.expressions.exporting import by_number, name_of, refuse, refuse_long_codes
from logit_spark.expressions.onnx_graph import Graph, Tensor
from logit_spark.expressions.tree import (
    MISSING,
    Call,
    Coefficient,
    Column,
    Constant,
    Expression,
    Lookup,
    Opaque,
    call,
)

_DIRECT = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "sum": "Sum",
    "ln": "Log",
    "exp": "Exp",
    "sqrt": "Sqrt",
    "abs": "Abs",
    "floor": "Floor",
    "round": "Round",
}
_COMPARISONS = {"in": "Equal", "=": "Equal", "<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_UNCHANGED = ("to_number", "widened", "without_nan", "to_text", "trim", "rtrim")
"""The graph takes doubles, and text that is trimmed already."""


class OnnxCompiler:
    """`cleaned` has the expression to read in the place of each column that has sentinels."""

    def __init__(self, graph: Graph, cleaned: Mapping[Path, Expression]) -> None:
        self._graph, self._node, self._cleaned = graph, graph.node, cleaned
        self._entries = 0
        """The length of the vector that is being read."""
        # Each node is kept, so that no other takes its id.
        self._compiled: dict[int, tuple[Expression, Tensor]] = {}

    def compile(self, node: Expression) -> Tensor:
        """The tensor of any node."""
        if id(node) not in self._compiled:
            self._compiled[id(node)] = node, self._new(node)
        return self._compiled[id(node)][1]

    def _new(self, node: Expression) -> Tensor:
        match node:
            case Opaque():
                refuse("ONNX", f"the SQL expression {node.sql!r}")
            case Call():
                return self._call(node)
            case Column():
                return self._column(node, as_text=node.kind in ("text", "other"))
            case Constant():
                return self._graph.constant(_value(node))
            case Coefficient():
                return self._graph.constant(node.values.astype(float))
            case Lookup():
                return self._lookup(node)
        self._entries = len(node.weights)
        return self._node("MatMul", self.compile(node.vector), node.weights)

    def _column(self, node: Column, as_text: bool) -> Tensor:
        if node.path in self._cleaned and not node.is_raw and as_text == (node.kind == "text"):
            return self.compile(self._cleaned[node.path])
        if node.kind == "vector":
            return self._graph.input(name_of(node), float, self._entries)
        earlier = self._graph.inputs.get(name_of(node))
        if earlier and (earlier.type.tensor_type.elem_type == TensorProto.STRING) != as_text:
            refuse("ONNX", f"the column {name_of(node)!r} both as levels and as a time")
        return self._node("Unsqueeze", self._graph.input(name_of(node), object if as_text else float), [1])

    def _call(self, node: Call) -> Tensor:
        operator, arguments = node.operator, node.arguments
        if operator == "bucket":
            refuse("ONNX", f"the hashed column {name_of(node)!r}")
        if operator == "fail":
            return self._graph.constant(np.nan)
        if operator in ("case", "if_defined", "coalesce"):
            return self._choice(node)
        if operator == "<>":
            return self.compile(call("not", call("=", *arguments)))
        if operator == "is_null":
            return self._doubles(self._is_null(arguments[0]))
        if operator in _COMPARISONS:
            return self._comparison(node)
        return self._of_numbers(operator, *map(self.compile, arguments))

    def _of_numbers(self, operator: str, x: Tensor, *others: Tensor) -> Tensor:
        node = self._node
        if operator in _UNCHANGED:
            return x
        if operator in _DIRECT:
            return node(_DIRECT[operator], x, *others)
        match operator:
            case "%" | "fmod":
                return node("Mod", x, *others, fmod=1)
            case "power":  # 1 to any power, and anything to the power 0, would hide a null.
                return node("Where", node("IsNaN", node("Add", x, *others)), np.nan, node("Pow", x, *others))
            case "least" | "greatest":
                return reduce(lambda a, b: self._extreme("Less" if operator == "least" else "Greater", a, b), others, x)
            case "not":
                return node("Sub", 1.0, x)
            case "and" | "or":  # One side can decide, even if the other is null.
                deciding = 0.0 if operator == "and" else 1.0
                is_decided = node("Or", *(node("Equal", side, deciding) for side in (x, *others)))
                return node("Where", is_decided, deciding, node("Mul", x, *others))
            case "sigmoid":
                return node("Div", 1.0, node("Add", node("Exp", node("Neg", x)), 1.0))
            case "softmax" | "argmax":
                result = (
                    node("Softmax", x, axis=1) if operator == "softmax" else self._doubles(node("ArgMax", x, axis=1))
                )
                return node("Where", node("IsNaN", node("ReduceSum", x, [1])), np.nan, result)
        return self._date_part(x, operator)

    def _extreme(self, comparison: str, first: Tensor, second: Tensor) -> Tensor:
        takes_second = self._node("Or", self._node("IsNaN", first), self._node(comparison, second, first))
        return self._node("Where", takes_second, second, first)

    def _comparison(self, node: Call) -> Tensor:
        """`in` is a comparison with each of several constants."""
        left, right, *more = node.arguments
        operator = _COMPARISONS[node.operator]
        if "null" in (left.kind, right.kind):
            return self._graph.constant(np.nan)
        if left.kind == "text" and operator != "Equal":
            refuse("ONNX", f"the order of the texts in {name_of(node)!r}")
        tests = (self._node(operator, self.compile(left), self.compile(each)) for each in (right, *more))
        holds = reduce(partial(self._node, "Or"), tests)
        either_is_null = self._node("Or", self._is_null(left), self._is_null(right))
        return self._node("Where", either_is_null, np.nan, self._doubles(holds))

    def _choice(self, node: Call) -> Tensor:
        """A case, from its last branch to its first."""
        null = Constant(None, node.kind)
        arguments = [null if each.kind == "null" else each for each in node.arguments]
        if node.operator == "if_defined":
            arguments.append(null)
        if node.operator == "coalesce":
            tests = [(self._node("Not", self._is_null(each)), each) for each in arguments[:-1]]
        else:
            conditions = [self._node("Equal", self.compile(each), 1.0) for each in arguments[:-1:2]]
            tests = list(zip(conditions, arguments[1::2], strict=True))
        result = self.compile(arguments[-1])
        for holds, value in reversed(tests):
            result = self._node("Where", holds, self.compile(value), result)
        return result

    def _lookup(self, node: Lookup) -> Tensor:
        key, positions, unknown = node.key, node.positions, len(node.table) - 1
        if key.kind in NUMERIC:
            refuse_long_codes("ONNX", name_of(key), positions)
            numbered = by_number(positions)
            values, is_missing = self._node("Add", self.compile(key), 0.0), self._is_null(key)  # −0 becomes 0.
            # The spare key keeps the table from being empty.
            codes = self._graph.positions(values, np.array([np.nan, *numbered]), [unknown, *numbered.values()], unknown)
        else:
            if key.kind in TEMPORAL and not isinstance(key, Column):
                refuse("ONNX", f"the times computed from {name_of(key)!r} as levels")
            values = self._column(key, as_text=True) if isinstance(key, Column) else self.compile(key)
            is_missing = self._node("Equal", values, self._graph.constant(MISSING))
            keys = np.array([MISSING, *positions], object)
            codes = self._graph.positions(values, keys, [unknown, *positions.values()], unknown)
        found = self._node("Gather", node.table.astype(float), self._node("Reshape", codes, [-1]))
        return self._node("Where", is_missing, self.compile(node.missing), found)

    def _date_part(self, seconds: Tensor, part: str) -> Tensor:
        node = self._node
        is_missing = node("IsNaN", seconds)
        periods = node(
            "Floor", node("Div", node("Where", is_missing, 0.0, seconds), 3600.0 if part == "hour" else 86400.0)
        )
        if part == "month":  # The calendar repeats every 400 years.
            days = np.arange("1970-01-01", "2370-01-01", dtype="datetime64[D]")
            cycle = days.astype("datetime64[M]").astype(int) % 12 + 1
        else:
            cycle = np.arange(24) if part == "hour" else np.roll(np.arange(1, 8), -3)  # Day 0 was a Thursday.
        places = node("Mod", node("Cast", periods, to=TensorProto.INT64), len(cycle))
        return node("Where", is_missing, np.nan, self._doubles(node("Gather", cycle.astype(np.uint8), places)))

    def _is_null(self, node: Expression) -> Tensor:
        if node.kind in ("text", "other"):
            return self._node("Equal", self.compile(node), self._graph.constant(MISSING))
        return self._node("IsNaN", self.compile(node))

    def _doubles(self, tensor: Tensor) -> Tensor:
        return self._node("Cast", tensor, to=TensorProto.DOUBLE)


def _value(node: Constant) -> str | float:
    if node.kind == "text":
        return MISSING if node.value is None else str(node.value)
    if node.value is None:
        return np.nan
    if node.kind in TEMPORAL:
        return float((np.datetime64(str(node.value)) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    refuse_long_codes("ONNX", "a constant", [int(node.value) if node.kind == "boolean" else node.value])
    return float(node.value)
