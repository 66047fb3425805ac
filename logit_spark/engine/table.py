"""A table as the engine sees it, whatever its source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from logit_spark.column_type import PADDED, UNSUPPORTED, VECTOR, Schema
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.expressions.tree import Expression

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructField

Batches = Iterator[pa.RecordBatch]

_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "char": pa.string(),
    "varchar": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "daytimeinterval": pa.duration("us"),
    "binary": pa.binary(),
    "void": pa.null(),
}


@dataclass(frozen=True)
class Feed:
    """What Spark sends to each worker, and the picklable function that turns it into the table's columns."""

    frame: DataFrame
    decode: Callable[[Batches], Batches] = iter
    is_ordered: bool = False
    """Whether decoding relies on the order of what is sent, which must then not be shuffled."""


class Table:
    """A table. A source overrides `local` and `feed` where it has a quicker way to Python than `frame`."""

    note: str | None = None
    """One line on how the source was read."""

    @property
    def saved_schema(self) -> Schema:
        """What a model keeps, so that tables to score are read as this one was."""
        return Schema()

    @cached_property
    def frame(self) -> DataFrame:
        """The whole table in Spark. Asking for it starts a session if there is none."""
        raise NotImplementedError

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns, with Arrow's types."""
        return pa.schema([arrow_field(field) for field in self.frame.schema])

    def require(self, columns: Sequence[str]) -> None:
        """Raise if one of these columns is known to hold a cell that cannot be read."""

    @property
    def is_in_spark(self) -> bool:
        """Whether Spark holds the rows itself, so that Python has no quicker way to them."""
        return False

    def retyped(self, levels: Mapping[str, tuple[pa.Array, pa.Array]]) -> Table:
        """A retyped table, if the levels that a pass counted show some text to be numbers or dates. Else this one."""
        return self

    def picked(self, where: Expression | None) -> DataFrame:
        """The rows of `frame` for which a condition holds."""
        return self.frame.where(spark_sql(where)) if where else self.frame

    def holds(self, where: Expression) -> np.ndarray:
        """For each row of a table that the driver has, whether a condition is true."""
        raise NotImplementedError

    def extended(self, add: Callable[[DataFrame], DataFrame], where: Expression | None = None) -> DataFrame:
        """Apply `add` to the `picked` rows. The table's own columns come back as the user gave them."""
        return add(self.picked(where))

    def local(self, columns: Sequence[str]) -> pa.Table | None:
        """These columns, if the driver can have them without a Spark job."""
        return None

    def feed(self, columns: Sequence[str]) -> Feed | None:
        """These columns, if workers can decode them more quickly than Spark would send them."""
        return None


class FrameTable(Table):
    """A Spark DataFrame as a table."""

    def __init__(self, frame: DataFrame, note: str | None = None) -> None:
        self.frame, self.note = frame, note

    @property
    def is_in_spark(self) -> bool:
        return True


def arrow_field(field: StructField) -> pa.Field:
    """A Spark field in Arrow's terms. Unlike Spark's own conversion, it takes every type."""
    metadata = {key: str(value) for key, value in field.metadata.items() if key.startswith("logit_spark")}
    if field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", field.dataType.typeName()).startswith("char"):
        metadata[PADDED.decode()] = "True"
    if (arrow_type := _arrow_type(field.dataType)) is None:
        return pa.field(field.name, pa.null(), metadata={UNSUPPORTED: field.dataType.simpleString()})
    return pa.field(field.name, arrow_type, metadata=metadata or None)


def _arrow_type(spark_type: Any) -> pa.DataType | None:
    match spark_type.typeName():
        case "vectorudt":
            return VECTOR
        case "decimal":
            return pa.decimal128(spark_type.precision, spark_type.scale)
        case "struct":
            return pa.struct([arrow_field(field) for field in spark_type])
        case "array" if (element := _arrow_type(spark_type.elementType)) is not None:
            return pa.list_(element)
    return _ARROW_TYPES.get(spark_type.typeName())
