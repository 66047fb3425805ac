"""Gets a table's rows to an engine by the quickest way that it offers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logit_spark.engine.engines import DriverEngine, Engine, SparkEngine
from logit_spark.engine.session import plain_errors, quoted, task_slots
from logit_spark.engine.table import Batches, Feed, Table
from logit_spark.engine.worker import Allowance, Operation, Source, run_over
from logit_spark.features.arrow import column_at, read_levels
from logit_spark.features.columns import Input, is_vector, leaves
from logit_spark.features.reader import Reader
from logit_spark.kernels.sums import Sums, merge

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

DRIVER_ROWS, DRIVER_BYTES = 200_000, 48_000_000
"""The most that is brought to the driver by default: a whole small table, or a sample of a large one."""


@dataclass(frozen=True)
class Layout:
    """How a table's rows are laid out. None is automatic."""

    where: str | None = None
    driver_rows: int | None = None
    partitions: int | None = None
    depth: int | None = None

    def driver_limits(self) -> tuple[int, int]:
        """Rows and bytes. A size that the user chose is not cut down."""
        return (DRIVER_ROWS, DRIVER_BYTES) if self.driver_rows is None else (self.driver_rows, 2**62)


@dataclass(frozen=True)
class Opened:
    engine: Engine
    sums: Sums
    """The first operation's result, with the reader's "account", the "bytes" of all blocks, and "seen"."""
    whole: DriverEngine | None
    """An engine on the driver, if all the rows are there."""


@contextmanager
def open_table(table: Table, reader: Reader, first: Operation, layout: Layout) -> Iterator[Opened]:
    """Read the table once, running `first` over its training rows. What is staged is removed on leaving."""
    columns = list(dict.fromkeys(each.path[0] for each in reader.everything.values() if each.path))
    table.require(columns)
    needs_sql = layout.where or any(each.sql for each in reader.everything.values())
    wants_spark = layout.driver_rows is not None or layout.partitions
    if not (needs_sql or wants_spark) and (local := table.local(columns)) is not None:
        yield _open_on_driver(local, reader, first)
        return

    with plain_errors():
        needs_order = reader.cluster or reader.needs_twins_together
        feed = None if needs_sql or needs_order else table.feed(columns)
        if feed:
            feed = Feed(feed.frame, partial(_decode_and_pick, feed.decode, list(reader.everything)))
        else:
            feed = Feed(select_inputs(table, list(reader.everything.values()), layout.where))
        slots = task_slots(feed.frame.sparkSession)
        frame = _partitioned(feed.frame, reader, layout.partitions, slots)
    rows, size = layout.driver_limits()
    shares = layout.partitions or slots or 8
    engine = SparkEngine(frame, Source(feed.decode, reader), layout.depth)
    try:
        sums = engine.start(first, Allowance(shares, rows // shares, min(size, DRIVER_BYTES) // shares))
        merge(sums, {"account": Counter(), "bytes": 0, "seen": {"rows": 0, "hash": 0}})  # Had there been no task.
        blocks = sums.pop("blocks", [])
        is_whole = sum(map(len, blocks)) == sums["seen"]["rows"]
        yield Opened(engine, sums, DriverEngine(blocks) if is_whole else None)
    finally:
        engine.close()


def select_inputs(table: Table, inputs: Sequence[Input], where: str | None = None) -> DataFrame:
    """Only these sources, in order and under plain names, because Arrow UDFs send every column, unquoted."""
    from pyspark.sql.functions import col, expr, unwrap_udt

    # Names go to `select` and not into SQL, where Spark would expand ${...}. The line break ends any comment.
    columns = [quoted(*each.path) or expr(f"({each.sql}\n)") for each in inputs]
    names = [f"c{position}" for position in range(len(inputs))]
    frame = (table.frame.where(where) if where else table.frame).select(columns).toDF(*names)  # type: ignore[arg-type]
    types = {path: field.type for column in table.schema for path, field in leaves(column)}
    converted = {}
    for name, each in zip(names, inputs, strict=True):
        arrow_type = types.get(each.path, pa.null())
        if pa.types.is_decimal(arrow_type) and each.kind == "number":
            converted[name] = col(name).cast("double")
        elif is_vector(arrow_type):
            converted[name] = unwrap_udt(col(name))
    return frame.withColumns(converted) if converted else frame


def _partitioned(frame: DataFrame, reader: Reader, partitions: int | None, slots: int | None) -> DataFrame:
    """About one partition per task slot, since every task costs a tenth of a second in every pass."""
    from pyspark.sql.functions import expr

    names = {source: f"c{position}" for position, source in enumerate(reader.everything)}
    keys = [names[reader.cluster.source]] if reader.cluster else []
    if reader.needs_twins_together:
        keys.append(f"xxhash64({', '.join(names.values())})")
    if not keys:
        return frame.repartition(partitions) if partitions else frame.coalesce(slots) if slots else frame
    count = partitions or slots
    spread = frame.repartition(count, expr(keys[0])) if count else frame.repartition(expr(keys[0]))
    return spread.sortWithinPartitions(*map(expr, keys))


def _open_on_driver(table: pa.Table, reader: Reader, first: Operation) -> Opened:
    picked = _pick(table, list(reader.everything))
    if reader.cluster:
        clusters = read_levels(column_at(table, reader.cluster.source)).codes
        picked = picked.take(np.argsort(clusters, kind="stable"))
    account = Counter[object]()
    blocks = list(reader.blocks([picked], account, remember_twins=True))
    sums = run_over(first, blocks, held_out=False)
    engine = DriverEngine([rows.without_names() for rows in blocks])
    return Opened(engine, sums | {"account": account, "bytes": sum(rows.nbytes for rows in blocks)}, engine)


def _pick(table: pa.Table | pa.RecordBatch, sources: list[tuple[str, ...]]) -> pa.Table:
    names = [f"c{position}" for position in range(len(sources))]
    return pa.table([column_at(table, source) for source in sources], names)


def _decode_and_pick(decode: Callable[[Batches], Batches], sources: list, batches: Batches) -> Batches:
    return (_pick(batch, sources) for batch in decode(batches))
