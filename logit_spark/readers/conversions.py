"""What is done to the columns of a table that has types: in Arrow, and alike in Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.column_type import Path
from logit_spark.engine.table import Batches
from logit_spark.errors import DataError
from logit_spark.expressions.to_arrow import evaluate_with
from logit_spark.expressions.to_spark import quoted, spark_sql
from logit_spark.expressions.tree import Expression
from logit_spark.readers.cells import Parser, cleaned, has_value, parsed
from logit_spark.readers.tables import spark_type
from logit_spark.spark.bootstrap import on_workers

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.types import DataType


@dataclass(frozen=True)
class Parse:
    """Text that holds numbers, dates or booleans."""

    name: str
    parser: Parser
    missing: tuple[str, ...]

    @property
    def type(self) -> pa.DataType:
        return self.parser.type

    def in_arrow(self, cells: pa.Array) -> pa.Array:
        cells = cells.cast(pa.string())
        values = parsed(cells, self.parser, self.missing)
        # A stream, or a table that has changed, may hold a cell that no survey saw.
        empty = cleaned(cells.filter(values.is_null()).unique(), self.missing).drop_null()
        strays = empty.filter(pc.and_(has_value(empty), self.parser(empty).is_null()))
        if len(strays):
            raise DataError(f"Column {self.name!r} has {strays[0].as_py()[:60]!r}, which is no {self.parser.kind}.")
        return values

    def in_spark(self, cells: Column) -> Column:
        """The same, through a UDF."""
        from pyspark.sql.functions import pandas_udf

        run = on_workers(partial(_respelt, self))
        run.__annotations__ = {"batches": Iterator[pd.Series], "return": Iterator[pd.Series]}
        return pandas_udf(run, "string")(cells).cast(spark_type(self.type))  # type: ignore[call-overload]


def _respelt(parse: Parse, batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    """As plain text for Spark to cast, because pandas would round long integers that have nulls among them."""
    for cells in batches:
        yield parse.in_arrow(pa.array(cells, pa.string(), from_pandas=True)).cast(pa.string()).to_pandas()


@dataclass(frozen=True)
class Conversion:
    """What is done to one column: it may be parsed, and then replaced by an expression of itself."""

    type: pa.DataType
    parse: Parse | None = None
    expression: Expression | None = None

    def in_arrow(self, values: pa.Array) -> pa.Array:
        """The converted column."""
        parsed = self.parse.in_arrow(values) if self.parse else values
        return evaluate_with(self.expression, lambda _: parsed, len(values)) if self.expression else parsed


def without_nan(values: Column, kind: DataType) -> Column:
    """With null for each NaN, at any depth. To Spark's comparisons, NaN is the greatest of numbers."""
    from pyspark.sql import functions, types

    if isinstance(kind, types.FloatType | types.DoubleType):
        return functions.when(~functions.isnan(values), values)
    if isinstance(kind, types.ArrayType):
        return functions.transform(values, lambda element: without_nan(element, kind.elementType))
    if isinstance(kind, types.MapType):
        return functions.transform_values(values, lambda _, value: without_nan(value, kind.valueType))
    result = values
    for field in kind if isinstance(kind, types.StructType) else ():
        result = result.withField(quoted(field.name), without_nan(values[field.name], field.dataType))
    return result


def converted_frame(frame: DataFrame, conversions: Mapping[Path, Conversion]) -> DataFrame:
    """A DataFrame with some columns, or fields of structs, converted."""
    from pyspark.sql.functions import col, expr

    items = conversions.items()
    frame = _replaced(frame, {path: each.parse.in_spark(col(quoted(*path))) for path, each in items if each.parse})
    return _replaced(frame, {path: expr(spark_sql(each.expression)) for path, each in items if each.expression})


def _replaced(frame: DataFrame, values: Mapping[Path, Column]) -> DataFrame:
    from pyspark.sql.functions import col

    columns: dict[str, Column] = {}
    for (top, *inner), value in values.items():
        columns[top] = columns.get(top, col(quoted(top))).withField(quoted(*inner), value) if inner else value
    return frame.withColumns(columns) if columns else frame


def _within(conversions: Mapping[Path, Conversion], name: str) -> dict[Path, Conversion]:
    """Those at or under a name, by the rest of their paths."""
    return {path[1:]: conversion for path, conversion in conversions.items() if path[0] == name}


def converted_field(field: pa.Field, conversions: Mapping[Path, Conversion]) -> pa.Field:
    """A column's field, once it is converted."""
    if not (inner := _within(conversions, field.name)):
        return field
    if () in inner:
        return field.with_type(inner[()].type)
    return field.with_type(pa.struct([converted_field(child, inner) for child in field.type]))


def _converted_array(name: str, array: pa.Array, conversions: Mapping[Path, Conversion]) -> pa.Array:
    if not (inner := _within(conversions, name)):
        return array
    if () in inner:
        return inner[()].in_arrow(array)
    names = [field.name for field in array.type]
    children = [_converted_array(*child, inner) for child in zip(names, array.flatten(), strict=True)]
    return pa.StructArray.from_arrays(children, names, mask=array.is_null())


def converted_batches(
    decode: Callable[[Batches], Batches], conversions: Mapping[Path, Conversion], batches: Batches
) -> Batches:
    """What `decode` gives, converted."""
    for batch in decode(batches):
        named = zip(batch.schema.names, batch.columns, strict=True)
        yield pa.record_batch([_converted_array(*column, conversions) for column in named], names=batch.schema.names)
