"""Shapes a DataFrame for its trip from the JVM to Python, which is most of the time that a fit from one takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logit_spark.column_type import VECTOR, fields_by_path, is_vector
from logit_spark.data.inputs import Input
from logit_spark.data.reader import NUMBERS, Reader, batch_names
from logit_spark.engine.table import Batches, Feed, Table
from logit_spark.expressions.to_arrow import evaluate
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.expressions.tree import Expression

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_NUMBER_TYPES = {"double", "float", "bigint", "int", "smallint", "tinyint", "boolean"}
_FEWEST_PACKED = 4
_CLUSTER = "composed_cluster"


def select_inputs(table: Table, inputs: Sequence[Input], where: Expression | None = None) -> DataFrame:
    """Select the inputs alone, under simple names, because Arrow UDFs send every column and do not quote names."""
    from pyspark.sql.functions import col

    names = batch_names(len(inputs))
    columns = [f"{spark_sql(each.expression)} as {name}" for each, name in zip(inputs, names, strict=True)]
    frame = table.picked(where).selectExpr(*columns)
    fields = fields_by_path(table.schema)
    converted, vectors = {}, []
    for name, each in zip(names, inputs, strict=True):
        arrow_type = fields[each.path].type if each.path in fields else pa.null()
        if pa.types.is_decimal(arrow_type) and each.use == "number":
            converted[name] = col(name).cast("double")
        elif is_vector(arrow_type):
            converted |= zip(_field_names(name), vector_fields(col(name)), strict=True)
            vectors.append(name)
    return frame.withColumns(converted).drop(*vectors) if converted else frame


def partitioned(frame: DataFrame, reader: Reader, partitions: int | None, slots: int | None) -> DataFrame:
    """About one partition per task slot, since every task adds some 50 ms to every pass."""
    from pyspark.sql.functions import expr, pandas_udf

    keys = [reader.column_names[reader.cluster.source]] if reader.cluster else []
    if reader.composes_clusters:
        compose = pandas_udf(lambda names: names.str.normalize("NFC"), "string")  # type: ignore[call-overload]
        frame, keys = frame.withColumn(_CLUSTER, compose(keys[0])), [_CLUSTER]
    if reader.needs_duplicates_together:
        keys.append(f"xxhash64({', '.join(frame.columns)})")
    if not keys and partitions:
        return frame.repartition(partitions)
    if not keys:
        return frame.coalesce(slots) if slots else frame
    count = partitions or slots
    spread = frame.repartition(count, expr(keys[0])) if count else frame.repartition(expr(keys[0]))
    return spread.sortWithinPartitions(*map(expr, keys)).drop(_CLUSTER)


def vector_fields(vector: Column) -> list[Column]:
    """An ML vector's fields, which travel more quickly apart than as a struct."""
    from pyspark.sql.functions import coalesce, expr, unwrap_udt

    kind, size, indices, values = (unwrap_udt(vector)[field.name] for field in VECTOR)
    # A dense vector gets empty indices: Spark 4 writes null lists in quadratic time.
    return [kind, size, coalesce(indices, expr("cast(array() as array<int>)")), values]


def vector_of(fields: Iterator[pa.Array]) -> pa.Array:
    """The next of these arrays, which came from `vector_fields`, as a column of vectors."""
    arrays = [next(fields).cast(field.type) for field in VECTOR]
    return pa.StructArray.from_arrays(arrays, fields=list(VECTOR), mask=arrays[0].is_null())


def _field_names(vector: str) -> list[str]:
    return [f"{vector}_{field.name}" for field in VECTOR]


def packed(frame: DataFrame, reader: Reader) -> Feed:
    """Numbers as one array and texts as another: Spark's Arrow writer has a cost for each column of each row."""
    names, types = reader.column_names, dict(frame.dtypes)
    numbers = [names[each.source] for each in reader.inputs if each.use == "number"]
    if len(numbers) < _FEWEST_PACKED or any(types[name] not in _NUMBER_TYPES for name in numbers):
        numbers = []
    cluster = reader.cluster and names[reader.cluster.source]  # Rows are yet to be partitioned by it.
    texts = [name for name, kind in types.items() if kind == "string" and name != cluster]
    texts = texts if len(texts) >= _FEWEST_PACKED else []
    vectors = [name for name in names.values() if name not in types]  # Their fields are there instead.

    unpacked = [each for each in reader.inputs if each.use != "number" or not numbers] + reader.roles
    columns = sorted({names[each.source] for each in unpacked} - {*texts, *vectors})
    columns += [field for name in vectors for field in _field_names(name)]
    if numbers:
        columns.append(f"array({', '.join(f'double({name})' for name in numbers)}) as {NUMBERS}")
    if texts:
        columns.append(f"array({', '.join(texts)}) as texts")
    return Feed(frame.selectExpr(*columns), partial(_unpacked, texts, vectors))


def _unpacked(texts: list[str], vectors: list[str], batches: Batches) -> Batches:
    """The numbers stay packed: the reader takes them as they are."""
    for batch in batches:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if texts:
            positions = np.arange(len(batch) * len(texts)).reshape(len(batch), len(texts)).T.copy()
            columns |= zip(texts, map(columns.pop("texts").flatten().take, positions), strict=True)
        for name in vectors:
            columns[name] = vector_of(map(columns.pop, _field_names(name)))
        yield pa.RecordBatch.from_pydict(columns)


def pick(table: pa.Table | pa.RecordBatch, reader: Reader) -> pa.Table:
    """What `select_inputs` does, in Arrow."""
    table = table if isinstance(table, pa.Table) else pa.Table.from_batches([table])
    names = reader.column_names
    if [(name,) for name in table.schema.names] == list(names):  # This spares a step for each of many columns.
        return table.rename_columns(list(names.values()))
    return pa.table([evaluate(each.expression, table) for each in reader.everything.values()], list(names.values()))


def decode_and_pick(decode: Callable[[Batches], Batches], reader: Reader, batches: Batches) -> Batches:
    """Decode a feed's batches, and `pick` the reader's inputs from each."""
    return (pick(batch, reader) for batch in decode(batches))
