"""Runs a function of a model's inputs over a table: on the driver, or as a Spark column."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logit_spark.column_type import is_vector
from logit_spark.data.inputs import Input, Source
from logit_spark.engine.table import Batches, Table
from logit_spark.engine.transfer import select_inputs, vector_fields, vector_of
from logit_spark.expressions.to_arrow import evaluate
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.expressions.tree import opaque_in, top_columns
from logit_spark.scoring.scorer import Columns
from logit_spark.spark import serialization
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.session import translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import Column

RowFunction = Callable[[Columns, int], np.ndarray]
"""From the columns at the inputs' sources, and their length, to a row of doubles for each. It must be picklable."""

Types = dict[Input, pa.DataType]

_DRIVER_BLOCK_ROWS = 1 << 15


def on_driver(function: RowFunction, inputs: Sequence[Input], table: Table, count: int, width: int) -> np.ndarray:
    """Shaped (count, width). Only opaque SQL needs Spark."""
    if not count:
        return np.empty((0, width))
    in_spark = [each for each in inputs if opaque_in(each.expression)]
    in_arrow = [each for each in inputs if each not in in_spark]
    local = table.local(top_columns(each.expression for each in in_arrow))
    assert local is not None
    columns = {each.source: evaluate(each.expression, local) for each in in_arrow}
    if in_spark:
        columns |= _computed(table, in_spark)
    results = []
    for start in range(0, count, _DRIVER_BLOCK_ROWS):
        size = min(_DRIVER_BLOCK_ROWS, count - start)
        results.append(function({source: column[start : start + size] for source, column in columns.items()}, size))
    return np.concatenate(results)


def _computed(table: Table, inputs: Sequence[Input]) -> dict[Source, pa.ChunkedArray]:
    with translate_spark_errors():
        parcels = select_inputs(table, inputs).mapInArrow(on_workers(_packed), "parcel binary").collect()
    chunks = zip(*(serialization.loads(row.parcel) for row in parcels), strict=True)
    return {each.source: pa.chunked_array(arrays) for each, arrays in zip(inputs, chunks, strict=True)}


def _packed(batches: Batches) -> Batches:
    return (pa.RecordBatch.from_pydict({"parcel": [serialization.dumps(batch.columns)]}) for batch in batches)


def as_column(function: RowFunction, types: Types, is_array: bool) -> Column:
    """A UDF that is sent only these inputs. It gives an array of doubles, or the only one; null for NaN."""
    from pyspark.sql import functions

    sources = {each.source: (each, arrow_type) for each, arrow_type in types.items()}
    arguments = [column for each, arrow_type in sources.values() for column in _arguments(each, arrow_type)]
    layout = serialization.dumps([(source, _transport(arrow_type)) for source, (_, arrow_type) in sources.items()])
    run = on_workers(partial(_run_batches, function, layout, is_array))
    # Arrow UDFs, from Spark 4.1, spare the conversion to pandas and back.
    has_arrow = hasattr(functions, "arrow_udf")
    hint = Iterator[pa.Array] if has_arrow else Iterator[pd.Series]
    run.__annotations__ = {"batches": hint, "return": hint}
    udf: Any = functions.arrow_udf if has_arrow else functions.pandas_udf
    return udf(run, "array<double>" if is_array else "double")(*arguments, _row_barrier(list(types)))


def _row_barrier(inputs: Sequence[Input]) -> Column:
    """A spare argument, which Spark computes in a step of its own.

    Spark 4.3 fails if a UDF comes straight after a Parquet scan that has a vector column.
    """
    from pyspark.sql.functions import expr

    return expr(f"nullif({spark_sql(inputs[0].expression) if inputs else 0} IS NULL, true)")


def _transport(arrow_type: pa.DataType) -> str:
    """How a type travels. pandas would round large integers and move instants to the session's time zone."""
    if is_vector(arrow_type):
        return "fields"
    if pa.types.is_timestamp(arrow_type):
        return "instant" if arrow_type.tz else "plain"
    return "text" if arrow_type == pa.int64() or pa.types.is_null(arrow_type) else "plain"


def _arguments(each: Input, arrow_type: pa.DataType) -> list[Column]:
    from pyspark.sql.functions import expr

    sql = spark_sql(each.expression)
    match _transport(arrow_type):
        case "fields":
            return vector_fields(expr(sql))
        case "instant":
            return [expr(f"string(unix_micros({sql}))")]
        case "text":
            return [expr(f"string({sql})")]
    return [expr(sql)]


def _run_batches(function: RowFunction, layout: bytes, is_array: bool, batches: Iterator[Any]) -> Iterator[Any]:
    sources = serialization.loads(layout)
    for batch in batches:
        given = batch if isinstance(batch, tuple) else (batch,)
        is_pandas, count = isinstance(given[0], pd.Series), len(given[0])
        arrays = iter([pa.array(each, from_pandas=True) for each in given] if is_pandas else given)
        values = function({source: _received(how, arrays) for source, how in sources}, count)
        result = _as_arrow(values, is_array)
        yield result.to_pandas() if is_pandas else result


def _received(how: str, arrays: Iterator[pa.Array]) -> pa.Array:
    if how == "fields":
        return vector_of(arrays)
    return next(arrays).cast(pa.int64()).cast(pa.timestamp("us", "UTC")) if how == "instant" else next(arrays)


def _as_arrow(values: np.ndarray, is_array: bool) -> pa.Array:
    absent = np.isnan(values[:, 0])
    if not is_array:
        return pa.array(values[:, 0], mask=absent)
    starts = np.concatenate([[0], np.cumsum(~absent * values.shape[1])]).astype(np.int32)
    return pa.ListArray.from_arrays(starts, values[~absent].ravel(), mask=pa.array(absent))
