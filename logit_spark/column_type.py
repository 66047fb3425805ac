"""What a column's type means. It is decided here alone, and a model keeps the answer."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa
from pyarrow import types

Path = tuple[str, ...]
"""A column's name, then those of any struct fields."""

Kind = Literal["null", "boolean", "integer", "number", "duration", "text", "date", "timestamp", "vector", "other"]
NUMERIC: tuple[Kind, ...] = ("boolean", "integer", "number", "duration")
TEMPORAL: tuple[Kind, ...] = ("date", "timestamp")

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)
"""An ML vector as Spark stores it. Type 0 is sparse; type 1 is dense, with no size or indices."""

# What Arrow's types cannot say goes in a field's metadata.
UNSUPPORTED = b"logit_spark.unsupported"
"""The name of a source type that Arrow cannot stand for."""
OPEN_WIDTH = b"logit_spark.open_width"
"""Marks a vector whose width is merely its greatest index, as in a LIBSVM file."""
LEVEL_ORDER = b"logit_spark.level_order"
"""Of a category with an order of its own: a JSON list of its levels' texts."""
PADDED = b"logit_spark.padded"
"""Marks text of a fixed width."""
ZONE = b"logit_spark.zone"
"""Of instants, which are held in UTC: the time zone in which their source shows them."""

UNKNOWN_ZONE = "unknown"
"""Of a date or timestamp in a model that does not say whether it saw instants. Nothing is converted for it."""


@dataclass(frozen=True)
class ColumnType:
    """The type of a column, or of a struct's field."""

    kind: Kind
    zone: str | None = None
    """Of instants, the time zone in which the table showed them. Wall-clock times have none."""
    decimal: tuple[int, int] | None = None
    """The precision and scale of a decimal number."""
    is_padded: bool = False
    """Whether it is Spark's CHAR, whose spaces at the end do not count in a comparison."""

    @staticmethod
    def of(column: pa.Field) -> "ColumnType":
        """The meaning of an Arrow field."""
        arrow_type, metadata = column.type, column.metadata or {}
        if UNSUPPORTED in metadata:
            return ColumnType("other")
        if types.is_decimal(arrow_type):
            return ColumnType("number", decimal=(arrow_type.precision, arrow_type.scale))
        if types.is_timestamp(arrow_type) and arrow_type.tz:
            return ColumnType("timestamp", zone=metadata.get(ZONE, b"UTC").decode())
        return ColumnType(kind_of(arrow_type), is_padded=PADDED in metadata)


@dataclass(frozen=True)
class Schema:
    """How a model's training table was read. Tables to score are read to match it."""

    names: tuple[str, ...] = ()
    """The top-level columns, in order."""
    types: dict[Path, ColumnType] = field(default_factory=dict)
    label: str | None = None
    """The label's column, which a file with no header may lack."""
    is_text_file: bool = False
    """Whether its text was trimmed, and missing where it had one of the usual spellings."""
    styles: tuple[str, ...] = ()
    """The decimal marks and date orders that made a difference."""
    null_values: tuple[str, ...] | dict[str, tuple[str, ...]] | None = None
    """The user's spellings of a missing value: for every column, or by column."""


def is_vector(arrow_type: pa.DataType) -> bool:
    """Whether this is the struct of an ML vector."""
    return types.is_struct(arrow_type) and [f.name for f in arrow_type] == [f.name for f in VECTOR]


def is_list(arrow_type: pa.DataType) -> bool:
    """Whether this is any of Arrow's kinds of list."""
    return types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_fixed_size_list(arrow_type)


_TESTS: dict[Kind, Callable[[pa.DataType], bool]] = {
    "number": lambda each: types.is_floating(each) or types.is_decimal(each),
    "text": lambda each: types.is_string(each) or types.is_large_string(each) or types.is_dictionary(each),
    "integer": types.is_integer,
    "boolean": types.is_boolean,
    "duration": types.is_duration,
    "date": types.is_date,
    "timestamp": types.is_timestamp,
    "null": types.is_null,
    "vector": lambda each: is_vector(each) or (is_list(each) and kind_of(each.value_type) in NUMERIC),
}


def kind_of(arrow_type: pa.DataType) -> Kind:
    """The kind of an Arrow type."""
    return next((kind for kind, test in _TESTS.items() if test(arrow_type)), "other")


def leaves(column: pa.Field, parents: Path = ()) -> Iterator[tuple[Path, pa.Field]]:
    """A column's path and field; for a struct, those of each field within it."""
    path = (*parents, column.name)
    if types.is_struct(column.type) and not is_vector(column.type):
        for child in column.type:
            yield from leaves(child, path)
    else:
        yield path, column


def fields_by_path(schema: pa.Schema) -> dict[Path, pa.Field]:
    """The `leaves` of every column."""
    return {path: leaf for column in schema for path, leaf in leaves(column)}


def level_order(column: pa.Field) -> tuple[str, ...]:
    """A category's levels in their own order; none if it has no such order."""
    return tuple(json.loads((column.metadata or {}).get(LEVEL_ORDER, b"[]")))


def type_name(column: pa.Field) -> str:
    """For messages."""
    return (column.metadata or {}).get(UNSUPPORTED, str(column.type).encode()).decode()
