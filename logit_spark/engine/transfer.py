"""Shapes a DataFrame for its trip from the JVM to Python, which is most of the time that a fit from one takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logit_spark.engine.session import bracketed, quoted
from logit_spark.engine.table import Batches, Feed, Table
from logit_spark.features.arrow import column_at
from logit_spark.features.columns import Input, is_vector, leaves
from logit_spark.features.reader import Reader

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_NUMBER_TYPES = {"double", "float", "bigint", "int", "smallint", "tinyint", "boolean"}
_FEWEST_PACKED = 4


def select_inputs(table: Table, inputs: Sequence[Input], where: str | None = None) -> DataFrame:
    """Only these sources, in order and under plain names, because Arrow UDFs send every column, unquoted."""
    from pyspark.sql.functions import col, expr

    # Names go to `select` and not into SQL, where Spark would expand ${...}.
    columns = [quoted(*each.path) or expr(bracketed(str(each.sql))) for each in inputs]
    names = [f"c{position}" for position in range(len(inputs))]
    frame = (table.frame.where(where) if where else table.frame).select(columns).toDF(*names)  # type: ignore[arg-type]
    types = {path: field.type for column in table.schema for path, field in leaves(column)}
    converted = {}
    for name, each in zip(names, inputs, strict=True):
        arrow_type = types.get(each.path, pa.null())
        if pa.types.is_decimal(arrow_type) and each.kind == "number":
            converted[name] = col(name).cast("double")
        elif is_vector(arrow_type):
            converted[name] = vector_fields(col(name))
    return frame.withColumns(converted) if converted else frame


def partitioned(frame: DataFrame, reader: Reader, partitions: int | None, slots: int | None) -> DataFrame:
    """About one partition per task slot, since every task costs a tenth of a second in every pass."""
    from pyspark.sql.functions import expr

    keys = [f"c{list(reader.everything).index(reader.cluster.source)}"] if reader.cluster else []
    if reader.needs_twins_together:
        keys.append(f"xxhash64({', '.join(frame.columns)})")
    if not keys:
        return frame.repartition(partitions) if partitions else frame.coalesce(slots) if slots else frame
    count = partitions or slots
    spread = frame.repartition(count, expr(keys[0])) if count else frame.repartition(expr(keys[0]))
    return spread.sortWithinPartitions(*map(expr, keys))


def vector_fields(vector: Column) -> Column:
    """An ML vector as a struct. A dense one gets empty indices: Spark 4 writes null lists in quadratic time."""
    from pyspark.sql.functions import coalesce, expr, unwrap_udt

    fields = unwrap_udt(vector)
    return fields.withField("indices", coalesce(fields["indices"], expr("cast(array() as array<int>)")))


def packed(frame: DataFrame, reader: Reader) -> Feed:
    """Numbers as one array and texts as another: Spark's Arrow writer has a cost for each column of each row."""
    roles = (*reader.inputs, reader.label, reader.group)
    spelt_out = {each.source for each in roles if each and each.kind != "number"}
    members: dict[str, list[int]] = {"double": [], "string": []}
    for at, (source, (_, kind)) in enumerate(zip(reader.everything, frame.dtypes, strict=True)):
        if reader.cluster and source == reader.cluster.source:
            continue  # Rows are yet to be partitioned by it.
        if kind == "string" or (kind in _NUMBER_TYPES and source not in spelt_out):
            members["string" if kind == "string" else "double"].append(at)
    members = {kind: some for kind, some in members.items() if len(some) >= _FEWEST_PACKED}
    if not members:
        return Feed(frame)
    count, taken = len(reader.everything), {at for some in members.values() for at in some}
    arrays = [f"array({', '.join(f'{kind}(c{at})' for at in some)}) as {kind}s" for kind, some in members.items()]
    others = [f"c{at}" for at in range(count) if at not in taken]
    return Feed(frame.selectExpr(*arrays, *others), partial(_unpacked, members, count))


def _unpacked(members: dict[str, list[int]], count: int, batches: Batches) -> Batches:
    for batch in batches:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for kind, some in members.items():
            cells = columns[f"{kind}s"].flatten()
            if kind == "double":
                arrays = map(pa.array, _transposed(np.asarray(cells).reshape(len(batch), len(some))))
            else:
                arrays = map(cells.take, np.arange(len(cells)).reshape(len(batch), len(some)).T.copy())
            columns |= {f"c{at}": array for at, array in zip(some, arrays, strict=True)}
        names = [f"c{at}" for at in range(count)]
        yield pa.record_batch([columns[name] for name in names], names)


def _transposed(matrix: np.ndarray, step: int = 256) -> np.ndarray:
    """A few rows at a time, which stay in the cache."""
    result = np.empty(matrix.shape[::-1])
    for start in range(0, len(matrix), step):
        result[:, start : start + step] = matrix[start : start + step].T
    return result


def pick(table: pa.Table | pa.RecordBatch, sources: list[tuple[str, ...]]) -> pa.Table:
    names = [f"c{position}" for position in range(len(sources))]
    return pa.table([column_at(table, source) for source in sources], names)


def decode_and_pick(decode: Callable[[Batches], Batches], sources: list, batches: Batches) -> Batches:
    return (pick(batch, sources) for batch in decode(batches))
