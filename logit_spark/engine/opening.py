"""Gets a table's rows to an engine by the quickest way that it offers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from logit_spark.engine.engines import DriverEngine, Engine
from logit_spark.engine.on_spark import SparkEngine
from logit_spark.engine.session import plain_errors, task_slots
from logit_spark.engine.table import Feed, Table
from logit_spark.engine.transfer import decode_and_pick, packed, partitioned, pick, select_inputs
from logit_spark.engine.worker import Allowance, Operation, Source, run_over
from logit_spark.features.arrow import column_at, read_groups
from logit_spark.features.reader import Reader
from logit_spark.kernels.sums import Sums, merge

DRIVER_ROWS, DRIVER_BYTES = 200_000, 48_000_000
"""The most that is brought to the driver by default: a whole small table, or a sample of a large one."""


@dataclass(frozen=True)
class Layout:
    """How a table's rows are laid out. None is automatic."""

    where: str | None = None
    driver_rows: int | None = None
    partitions: int | None = None
    depth: int | None = None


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
        sums = engine.start(first, Allowance(shares, rows // shares, DRIVER_BYTES // shares))
        merge(sums, {"account": Counter(), "bytes": 0, "seen": {"rows": 0, "hash": 0}})  # Had there been no task.
        blocks = sums.pop("blocks", [])
        is_whole = sum(map(len, blocks)) == sums["seen"]["rows"]
        yield Opened(engine, sums, DriverEngine(blocks) if is_whole else None)
    finally:
        engine.close()


def _open_on_driver(table: pa.Table, reader: Reader, first: Operation) -> Opened:
    picked = pick(table, reader)
    if reader.cluster:
        clusters, _ = read_groups(column_at(table, reader.cluster.source))
        picked = picked.take(np.argsort(clusters.codes, kind="stable"))
    account = Counter[object]()
    blocks = list(reader.blocks([picked], account, remember_twins=True))
    sums = run_over(first, blocks, held_out=False)
    engine = DriverEngine([rows.compact() for rows in blocks])
    return Opened(engine, sums | {"account": account, "bytes": sum(rows.nbytes for rows in blocks)}, engine)
