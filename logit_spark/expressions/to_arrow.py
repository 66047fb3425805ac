"""Computes an expression over Arrow columns, with no JVM. Runs on executors too."""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from logit_spark.column_type import Kind, Path
from logit_spark.errors import DataError
from logit_spark.expressions.tree import PADDING, Call, Column, Constant, Expression

Array: TypeAlias = pa.Array | pa.ChunkedArray
Value: TypeAlias = Array | pa.Scalar

TYPES: dict[Kind, pa.DataType] = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "duration": pa.duration("us"),
    "text": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def column_at(table: pa.Table | pa.RecordBatch, path: Path) -> Array:
    """A column, or a field within one."""
    column = table.column(path[0])
    for name in path[1:]:
        column = pc.struct_field(column, [column.type.get_field_index(name)])
    return column


def evaluate(node: Expression, table: pa.Table | pa.RecordBatch) -> Array:
    """The value in each row. A bare column comes back untouched."""
    if isinstance(node, Column):
        return column_at(table, node.path)
    return evaluate_with(node, lambda path: column_at(table, path), len(table))


def evaluate_with(node: Expression, read: Callable[[Path], Array], rows: int) -> Array:
    """The same, given a function that reads columns."""

    def value(node: Expression) -> Value:
        if isinstance(node, Column):
            return _stored(read(node.path), node.kind)
        if isinstance(node, Constant):
            return pa.scalar(node.value).cast(TYPES[node.kind])
        assert isinstance(node, Call)
        return _OPERATORS[node.operator](*map(value, node.arguments))

    result = value(node)
    return pa.repeat(result, rows) if isinstance(result, pa.Scalar) else result


def to_number(values: Value) -> Value:
    """Doubles. Durations are in seconds."""
    if types.is_duration(values.type):
        return pc.divide(to_number(values.cast(pa.int64())), _PER_SECOND[values.type.unit])
    if types.is_decimal(values.type):  # Arrow's own cast can miss the nearest double.
        values = values.cast(pa.string())
    return values if values.type == pa.float64() else pc.cast(values, pa.float64(), safe=False)


def date_part(values: Array, part: str) -> Array:
    """The weekday, month or hour. Dropping the zone leaves UTC, so the session's time zone has no say."""
    moments = values.cast(pa.timestamp(values.type.unit if types.is_timestamp(values.type) else "s"))
    if part == "weekday":
        return pc.day_of_week(moments, count_from_zero=False)
    return pc.month(moments) if part == "month" else pc.hour(moments)


def _stored(values: Array, kind: Kind) -> Array:
    """pandas has no type for a column of nulls, and holds integers as doubles if some are missing."""
    if types.is_dictionary(values.type) or (types.is_null(values.type) and kind in TYPES):
        return values.cast(TYPES[kind])
    return _without_nan(values) if kind == "integer" and types.is_floating(values.type) else values


def _without_nan(values: Value) -> Value:
    return pc.if_else(pc.is_nan(values), None, values)


def _case(*arguments: Value) -> Value:
    result = arguments[-1]
    for condition, value in reversed(list(zip(arguments[:-1:2], arguments[1::2], strict=True))):
        result = pc.if_else(pc.coalesce(condition, False), value, result)
    return result


def _is_in(values: Value, *choices: pa.Scalar) -> Value:
    listed = pa.array([choice.as_py() for choice in choices], choices[0].type)
    # Adding zero makes −0 into 0, which a lookup would tell apart.
    values = pc.add(values, 0.0) if types.is_floating(values.type) else values
    if types.is_floating(values.type) or types.is_temporal(values.type):
        listed = listed.cast(values.type, safe=False)
    return pc.if_else(pc.is_valid(values), pc.is_in(values, listed), None)


def _remainder(left: Value, right: Value) -> Value:
    quotient = pc.divide(left, right)  # Of integers, this is truncated already.
    return pc.subtract(left, pc.multiply(right, quotient if types.is_integer(quotient.type) else pc.trunc(quotient)))


def _in_zone(convert: Callable[[Array, str], Array]) -> Callable[[Array, pa.Scalar], Array]:
    def converted(values: Array, zone: pa.Scalar) -> Array:
        try:
            return convert(values, zone.as_py())
        except pa.ArrowInvalid:
            raise DataError(f"The time zone {zone} is not known. Use a region, such as America/New_York.") from None

    return converted


def _to_instant(values: Array, zone: str) -> Array:
    """As in Spark, a time that the clocks show twice is the earlier, and one that they skip is moved forward."""
    wall_clock = values.cast(TYPES["timestamp"])
    return pc.assume_timezone(wall_clock, zone, ambiguous="earliest", nonexistent="latest").cast(
        pa.timestamp("us", "UTC")
    )


_OPERATORS: dict[str, Callable[..., Value]] = {
    "+": pc.add,
    "-": pc.subtract,
    "*": pc.multiply,
    "/": pc.divide,
    "%": _remainder,
    "power": pc.power,
    "ln": pc.ln,
    "exp": pc.exp,
    "sqrt": pc.sqrt,
    "abs": pc.abs,
    "floor": pc.floor,
    "least": pc.min_element_wise,
    "greatest": pc.max_element_wise,
    "=": pc.equal,
    "<>": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
    "in": _is_in,
    "and": pc.and_kleene,
    "or": pc.or_kleene,
    "not": pc.invert,
    "is_null": pc.is_null,
    "to_number": to_number,
    "without_nan": _without_nan,
    "case": _case,
    "if_defined": lambda condition, value: pc.if_else(condition, value, None),
    "coalesce": lambda *values: reduce(lambda first, second: pc.if_else(pc.is_valid(first), first, second), values),
    "to_text": lambda values: values.cast(pa.string()),
    "trim": lambda values: pc.utf8_trim(values, PADDING),
    "to_date": lambda values: values.cast(pa.date32(), safe=False),
    "to_wall_clock": _in_zone(lambda values, zone: pc.local_timestamp(values.cast(pa.timestamp("us", zone)))),
    "to_instant": _in_zone(_to_instant),
}
