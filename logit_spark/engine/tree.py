"""Tree aggregation of partitions' results, with DataFrame stages and in a fixed order.

A result travels as pieces. A long array is sharded by range, so that many tasks sum it and none holds all of
it for all partitions; and every shard is cut into parts, so that no Arrow or gRPC message is large.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from logit_spark.data.sums import Summable, merge
from logit_spark.engine.envelope import Envelope
from logit_spark.spark import serialization
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.limits import result_limit

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SCHEMA = "shard string, slot int, part int, payload binary"
_ARROW_TYPES = (pa.string(), pa.int32(), pa.int32(), pa.binary())

_PART_BYTES = 4 << 20
_SHARD_LENGTH = 500_000
_DRIVER_BYTES = 32 << 20
_TASK_BYTES = 64 << 20
_TRIFLING_BYTES = 1 << 20
_MOST_FAN_IN = 32


class Piece(NamedTuple):
    """One row of the DataFrame that carries results: a part of one shard of one partition's result."""

    shard: str
    slot: int
    part: int
    payload: bytes
    """The content's size in four bytes, then the content compressed: a small partition's wide sums are mostly 0."""

    @property
    def size(self) -> int:
        """The content's size in bytes, uncompressed."""
        return int.from_bytes(self.payload[:4])

    def content(self) -> pa.Buffer:
        """The payload, decompressed."""
        return pa.decompress(memoryview(self.payload)[4:], self.size, "lz4")

    def as_batch(self) -> pa.RecordBatch:
        """The piece as one row of `SCHEMA`."""
        arrays = [pa.array([value], kind) for value, kind in zip(self, _ARROW_TYPES, strict=True)]
        return pa.record_batch(arrays, names=list(self._fields))


def pieces_of(envelope: Envelope, slot: int) -> Iterator[Piece]:
    """The envelope as pieces. Its long arrays are taken out of it, and travel as shards of their own."""
    long = {}
    for path, holder, key in _fields(envelope):
        if _is_long(holder[key]):
            long[path], holder[key] = holder[key], None
    yield from _parts("", slot, envelope)
    for path, array in long.items():
        for start in range(0, len(array), _SHARD_LENGTH):
            yield from _parts(f"{path}@{start:012}", slot, array[start : start + _SHARD_LENGTH])


def _fields(result: object, parent: str = "") -> Iterator[tuple[str, dict, object]]:
    """Each value within a result: its path, the dictionary that holds it, and its key there."""
    holder = vars(result) if isinstance(result, Summable) else result
    if isinstance(holder, dict):
        for key, value in holder.items():
            yield f"{parent}/{key}", holder, key
            yield from _fields(value, f"{parent}/{key}")


def shape(partitions: int, size: int, depth: int | None) -> list[int]:
    """The fan-in of each level below the driver, for results of `size` bytes each.

    The driver takes at most 32 results and about 32 MB, but always two. Each level merges at most 32.
    """
    if depth:
        return [max(2, math.ceil(partitions ** (1 / depth)))] * (depth - 1)
    shrinkage = partitions / min(max(_DRIVER_BYTES // max(size, 1), 2), _MOST_FAN_IN)
    levels = math.ceil(math.log(shrinkage, _MOST_FAN_IN)) if shrinkage > 1 else 0
    return [math.ceil(shrinkage ** (1 / levels)) for _ in range(levels)]


def total(pieces: DataFrame, partitions: int, size: int, depth: int | None = None) -> Envelope:
    """Merge a DataFrame of pieces from about `partitions` results of about `size` bytes."""
    from pyspark.sql.functions import expr

    for fan_in in shape(partitions, size, depth):
        groups = math.ceil(partitions / fan_in)
        tasks = max(groups, math.ceil(partitions * size / _TASK_BYTES))
        # Without the count, adaptive execution would run the whole level in one task.
        grouped = pieces.repartition(tasks, "shard", expr(f"slot div {fan_in}"))
        ordered = grouped.sortWithinPartitions("shard", "slot", "part")
        pieces, partitions = ordered.mapInArrow(on_workers(partial(_merge_level, fan_in)), SCHEMA), groups

    if partitions * size < _TRIFLING_BYTES or partitions * size < result_limit(pieces.sparkSession):
        collected: Iterable = _collect(pieces, partitions * size)
    else:  # Too much for one job's results, so fetch a few parts in each job.
        jobs = math.ceil(partitions * size / (2 * _PART_BYTES))
        collected = pieces.repartition(jobs, "shard", "slot", "part").toLocalIterator()
    return assemble(Piece(*row) for row in collected)


def _collect(frame: DataFrame, size: int) -> Iterable[tuple]:
    """Collect about `size` bytes. Arrow, from Spark 4, takes half the time for megabytes."""
    if size < _TRIFLING_BYTES or not hasattr(type(frame), "toArrow"):
        return frame.collect()
    return zip(*(column.to_pylist() for column in frame.toArrow().columns), strict=True)


def assemble(pieces: Iterable[Piece]) -> Envelope:
    """Merge pieces on the driver, and put the long arrays back in their places."""
    envelope: Envelope = Envelope()
    shards: dict[str, list[np.ndarray]] = {}
    for shard, its_pieces in groupby(sorted(pieces, key=lambda piece: piece[:3]), lambda piece: piece.shard):
        if shard:
            shards.setdefault(shard.rpartition("@")[0], []).append(_merged(its_pieces))
        else:
            envelope = _merged(its_pieces)
    for path, holder, key in _fields(envelope):
        if path in shards:
            holder[key] = np.concatenate(shards[path])
    return envelope


def _merge_level(fan_in: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = (batch.slice(row, 1).to_pylist()[0] for batch in batches for row in range(len(batch)))
    pieces = (Piece(**row) for row in rows)
    for (shard, slot), group in groupby(pieces, lambda piece: (piece.shard, piece.slot // fan_in)):
        yield from (piece.as_batch() for piece in _parts(shard, slot, _merged(group)))


def _merged(pieces: Iterable[Piece]) -> Any:
    """The sum of what some pieces of one shard hold: an envelope, or a stretch of a long array."""
    by_slot = groupby(pieces, lambda piece: piece.slot)
    contents = (b"".join(piece.content() for piece in parts) for _, parts in by_slot)
    return reduce(merge, map(serialization.loads, contents))


def _parts(shard: str, slot: int, sums: object) -> Iterator[Piece]:
    content = memoryview(serialization.dumps(sums))
    for part, start in enumerate(range(0, len(content), _PART_BYTES)):
        some = content[start : start + _PART_BYTES]
        yield Piece(shard, slot, part, len(some).to_bytes(4) + pa.compress(some, "lz4", asbytes=True))


def _is_long(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > _SHARD_LENGTH
