"""The inputs of a model, and which of them each Arrow type gives."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
from pyarrow import types

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)
"""An ML vector as Spark stores it. Type 0 is sparse; type 1 is dense, with no size or indices."""

UNSUPPORTED = b"logit_spark.unsupported"
"""Field metadata: the name of a source type that Arrow cannot stand for."""

OPEN_WIDTH = b"logit_spark.open_width"
"""Field metadata of a vector whose width is merely its greatest index, as in a LIBSVM file."""

LEVEL_ORDER = b"logit_spark.level_order"
"""Field metadata of a category with an order of its own: a JSON list of its levels' texts."""

Kind = Literal["number", "category", "vector"]


@dataclass(frozen=True)
class Input:
    """One value that the model reads from each row."""

    name: str
    kind: Kind
    path: tuple[str, ...] = ()
    """The source column, then any struct fields. Empty for a SQL expression."""
    sql: str | None = None
    part: str | None = None
    """Of a date or timestamp: weekday (1 is Monday), month or hour. Instants are read in UTC."""
    buckets: int | None = None
    """A hashed category's level is the CRC-32 of its UTF-8 text, modulo this."""
    open_width: bool = False
    rounds_decimals: bool = False
    """Whether a decimal's level is that of the nearest double, as in a model of format version 1."""

    @property
    def source(self) -> tuple[str, ...]:
        """Where the value is in a batch. Spark computes a SQL expression into a column named by its text."""
        return self.path or (f"sql:{self.sql}",)

    @property
    def column(self) -> str:
        """The name that users know the source by."""
        return ".".join(self.path) or self.name


def is_vector(arrow_type: pa.DataType) -> bool:
    return types.is_struct(arrow_type) and [f.name for f in arrow_type] == [f.name for f in VECTOR]


def is_list(arrow_type: pa.DataType) -> bool:
    return types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_fixed_size_list(arrow_type)


def is_number(arrow_type: pa.DataType) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_duration)
    return any(test(arrow_type) for test in tests)


def is_text(arrow_type: pa.DataType) -> bool:
    return types.is_string(arrow_type) or types.is_large_string(arrow_type) or types.is_dictionary(arrow_type)


def leaves(field: pa.Field, parents: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], pa.Field]]:
    """A column's path and field; for a struct, those of each field within it."""
    path = (*parents, field.name)
    if types.is_struct(field.type) and not is_vector(field.type):
        for child in field.type:
            yield from leaves(child, path)
    else:
        yield path, field


def fields_by_path(schema: pa.Schema) -> dict[tuple[str, ...], pa.Field]:
    return {path: field for column in schema for path, field in leaves(column)}


def inputs_of(path: tuple[str, ...], field: pa.Field) -> list[Input]:
    """The inputs that a field gives by its type: none if it cannot be a feature."""
    name, arrow_type = ".".join(path), field.type
    if is_number(arrow_type):
        return [Input(name, "number", path)]
    if is_text(arrow_type):
        return [Input(name, "category", path)]
    if is_vector(arrow_type) or (is_list(arrow_type) and is_number(arrow_type.value_type)):
        return [Input(name, "vector", path, open_width=OPEN_WIDTH in (field.metadata or {}))]
    if types.is_date(arrow_type) or types.is_timestamp(arrow_type):
        parts = ["weekday", "month"] + ["hour"] * types.is_timestamp(arrow_type)
        return [Input(f"{name}.{part}", "category", path, part=part) for part in parts]
    return []


def level_order(field: pa.Field) -> tuple[str, ...]:
    """A category's levels in their own order; none if it has no such order."""
    return tuple(json.loads((field.metadata or {}).get(LEVEL_ORDER, b"[]")))


def type_name(field: pa.Field) -> str:
    return (field.metadata or {}).get(UNSUPPORTED, str(field.type).encode()).decode()
