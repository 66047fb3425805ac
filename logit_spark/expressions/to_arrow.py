"""Computes an expression over Arrow columns, with no JVM. Runs on executors too."""

from collections.abc import Callable
from functools import cache, reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from logit_spark.column_type import Kind, Path
from logit_spark.errors import DataError
from logit_spark.expressions.tree import PADDING, Call, Column, Constant, Expression, columns_in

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
_DAY = 86_400_000_000
_2038, _28_YEARS = 24_837 * _DAY, 10_227 * _DAY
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

    @cache  # A guard repeats the value that it guards.
    def value(node: Expression) -> Value:
        if isinstance(node, Column):
            return _stored(read(node.path), node.kind)
        if isinstance(node, Constant):
            return pa.scalar(node.value).cast(TYPES[node.kind])
        assert isinstance(node, Call)
        return _OPERATORS[node.operator](*map(value, node.arguments))

    try:
        result = value(node)
    except pa.ArrowInvalid as error:
        columns = ", ".join(repr(".".join(column.path)) for column in columns_in(node))
        raise DataError(f"An expression of {columns} cannot be computed: {error}") from None
    finally:
        value.cache_clear()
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
    if kind == "integer" and types.is_decimal(values.type):
        return to_number(values) if values.type.scale else values.cast(pa.int64())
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
    if types.is_integer(left.type) and types.is_integer(right.type):
        return pc.subtract(left, pc.multiply(right, pc.divide(left, right)))
    # Arrow has no remainder of doubles. A null becomes NaN on the way, and null again.
    sides = [np.asarray(pa.repeat(side, 1) if isinstance(side, pa.Scalar) else side, float) for side in (left, right)]
    with np.errstate(invalid="ignore"):
        remainders = pa.array(np.fmod(*sides), from_pandas=True)
    return remainders[0] if isinstance(left, pa.Scalar) and isinstance(right, pa.Scalar) else remainders


def _offsets(values: Array, zone: pa.Scalar, are_instants: bool) -> Array:
    """How far a zone's clocks are ahead of UTC, in microseconds, at each instant or wall-clock time.

    As in Spark, a time that the clocks show twice, or skip, has the earlier offset.
    """
    micros = pc.cast(values, pa.int64())
    # Arrow's rules end with 2037, and the calendar repeats every 28 years.
    cycles = pc.max_element_wise(pc.divide(pc.add(micros, _28_YEARS - _2038), _28_YEARS), 0)
    moments = pc.subtract(micros, pc.multiply(cycles, _28_YEARS))
    if are_instants:
        instants = moments.cast(pa.timestamp("us", zone.as_py()))
    else:
        instants = pc.assume_timezone(
            moments.cast(TYPES["timestamp"]), zone.as_py(), ambiguous="earliest", nonexistent="earliest"
        )
    return pc.subtract(pc.local_timestamp(instants).cast(pa.int64()), instants.cast(pa.int64()))


def _to_wall_clock(instants: Array, zone: pa.Scalar) -> Array:
    return pc.add(instants.cast(pa.int64()), _offsets(instants, zone, True)).cast(TYPES["timestamp"])


def _to_instant(values: Array, zone: pa.Scalar) -> Array:
    times = values.cast(TYPES["timestamp"])
    return pc.subtract(times.cast(pa.int64()), _offsets(times, zone, False)).cast(pa.timestamp("us", "UTC"))


_OPERATORS: dict[str, Callable[..., Value]] = {
    "+": pc.add_checked,
    "-": pc.subtract_checked,
    "*": pc.multiply_checked,
    "/": pc.divide,
    "%": _remainder,
    "fmod": _remainder,
    "round": pc.round,
    "power": pc.power,
    "ln": pc.ln,
    "exp": pc.exp,
    "sqrt": pc.sqrt,
    "abs": pc.abs_checked,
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
    "widened": lambda values: values.cast(pa.int64()) if types.is_integer(values.type) else values,
    "rtrim": lambda values: pc.utf8_rtrim(values, " "),
    "to_number": to_number,
    "without_nan": _without_nan,
    "case": _case,
    "if_defined": lambda condition, value: pc.if_else(condition, value, None),
    "coalesce": lambda *values: reduce(lambda first, second: pc.if_else(pc.is_valid(first), first, second), values),
    "to_text": lambda values: values.cast(pa.string()),
    "trim": lambda values: pc.utf8_trim(values, PADDING),
    "to_date": lambda values: values.cast(pa.date32(), safe=False),
    "to_wall_clock": _to_wall_clock,
    "to_instant": _to_instant,
}
