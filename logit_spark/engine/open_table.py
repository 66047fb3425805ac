"""Gets a table's rows to an engine by the quickest way that it offers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic

import numpy as np
import pyarrow as pa

from logit_spark.data.arrow import read_groups
from logit_spark.data.reader import Reader, RowCounts
from logit_spark.data.sums import Result
from logit_spark.engine.engines import DriverEngine, Engine
from logit_spark.engine.envelope import Fingerprint, Operation
from logit_spark.engine.on_spark import SparkEngine
from logit_spark.engine.table import Feed, Table
from logit_spark.engine.transfer import decode_and_pick, packed, partitioned, pick, select_inputs
from logit_spark.engine.worker import Allowance, Source, run_over
from logit_spark.expressions.to_arrow import evaluate
from logit_spark.expressions.tree import Expression, opaque_in, top_columns
from logit_spark.spark.session import task_slots, translate_spark_errors

DRIVER_ROWS, DRIVER_BYTES = 200_000, 48_000_000
"""The most that is brought to the driver by default: a whole small table, or a sample of a large one."""


@dataclass(frozen=True)
class Layout:
    """Which rows to read, and how to spread them over the driver and the tasks. None is automatic."""

    where: Expression | None = None
    driver_rows: int | None = None
    partitions: int | None = None
    depth: int | None = None


@dataclass(frozen=True)
class Opened(Generic[Result]):
    """A table that has been read once."""

    engine: Engine
    """Runs the later passes. It is a `DriverEngine` if all the rows reached the driver."""
    result: Result
    """The result of the first operation."""
    counts: RowCounts
    fingerprint: Fingerprint
    bytes: int
    """The size of all the blocks."""


@contextmanager
def open_table(table: Table, reader: Reader, first: Operation[Result], layout: Layout) -> Iterator[Opened[Result]]:
    """Read the table once, running `first` over its training rows. What is staged is removed on leaving."""
    expressions = [each.expression for each in reader.everything.values()]
    expressions += [layout.where] if layout.where else []
    columns = top_columns(expressions)
    table.require(columns)
    needs_spark = any(map(opaque_in, expressions))
    wants_spark = layout.driver_rows is not None or layout.partitions
    local = None if needs_spark or wants_spark else table.local(columns)
    if local is not None:
        yield _open_on_driver(local.filter(evaluate(layout.where, local)) if layout.where else local, reader, first)
        return

    with translate_spark_errors():
        # Spark applies `where`, because it can then skip whole files.
        needs_frame = needs_spark or layout.where or reader.cluster or reader.needs_duplicates_together
        feed = None if needs_frame else table.feed(columns)
        if feed and not (feed.is_ordered and layout.partitions):
            feed = Feed(feed.frame, partial(decode_and_pick, feed.decode, reader))
        else:
            feed = packed(select_inputs(table, list(reader.everything.values()), layout.where), reader)
        slots = task_slots(feed.frame.sparkSession)
        frame = partitioned(feed.frame, reader, layout.partitions, slots)
    rows = DRIVER_ROWS if layout.driver_rows is None else layout.driver_rows
    shares = layout.partitions or slots or 8
    engine = SparkEngine(frame, Source(feed.decode, reader), layout.depth)
    try:
        envelope = engine.start(first, Allowance(shares, rows // shares, DRIVER_BYTES // shares))
        is_whole = sum(map(len, envelope.blocks)) == envelope.fingerprint.rows
        chosen = DriverEngine(envelope.blocks, engine.passes) if is_whole else engine
        yield Opened(chosen, envelope.result_of(first), envelope.counts, envelope.fingerprint, envelope.bytes)
    finally:
        engine.close()


def _open_on_driver(table: pa.Table, reader: Reader, first: Operation[Result]) -> Opened[Result]:
    picked = pick(table, reader)
    if reader.cluster:
        clusters, _ = read_groups(evaluate(reader.cluster.expression, table))
        picked = picked.take(np.argsort(clusters.codes, kind="stable"))
    counts = RowCounts()
    blocks = list(reader.blocks([picked], counts, remember_duplicates=True))
    envelope = run_over(first, blocks, held_out=False)
    engine = DriverEngine([rows.compact() for rows in blocks])
    return Opened(engine, envelope.result_of(first), counts, envelope.fingerprint, sum(rows.nbytes for rows in blocks))
