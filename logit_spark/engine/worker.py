"""What a task does: stage its partition, or run an operation over its blocks."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from logit_spark.data.reader import Reader, RowCounts
from logit_spark.data.rows import Rows
from logit_spark.data.sums import Result
from logit_spark.engine import tree
from logit_spark.engine.envelope import Envelope, Fingerprint, Operation
from logit_spark.engine.staging import FileGoneError, StagedFile, Staging, StagingWriter, remove_staged
from logit_spark.engine.table import Batches
from logit_spark.errors import LogitSparkError
from logit_spark.spark import serialization

STAGED_SCHEMA = f"{tree.SCHEMA}, handle binary"
ATTACHED = "attached"
"""The shard of a result small enough to reach the driver with the handles."""


@dataclass(frozen=True)
class Handle:
    """What a task of the first pass tells the driver: where it staged its rows, and the size of its result."""

    slot: int
    file: StagedFile | None
    result_bytes: int
    is_attached: bool


@dataclass(frozen=True)
class Allowance:
    """What each of the first few partitions may send the driver at once, so that a small table takes one job."""

    partitions: int
    rows: int
    row_bytes: int

    def result_bytes(self, slot: int, is_persisted: bool) -> int:
        """The largest result to send with the handles. A large persisted one is quicker to fetch through Arrow."""
        if slot < self.partitions:
            return (4 << 20) // self.partitions + (0 if is_persisted else self.row_bytes)
        return 32 << 10 if slot < 256 else 0


def nothing(blocks: Iterator[Rows]) -> None:
    """The operation of a pass that only stages."""


def run_over(operation: Operation[Result], blocks: Iterable[Rows], held_out: bool) -> Envelope[Result]:
    """Run an operation on the training or the held-out blocks, and take the fingerprint of them all."""
    envelope: Envelope[Result] = Envelope()

    def fingerprinted() -> Iterator[Rows]:
        for rows in blocks:
            assert rows.key is not None
            envelope.fingerprint += Fingerprint(len(rows), int(rows.key.sum()))
            if rows.held_out == held_out:
                yield rows

    stream = fingerprinted()
    envelope.result = operation(stream)
    deque(stream, maxlen=0)  # The operation may have stopped early.
    return envelope


@dataclass(frozen=True)
class Source:
    """Turns the batches that Spark sends a task into blocks of rows."""

    decode: Callable[[Batches], Batches]
    reader: Reader

    def stage(self, first: Operation, staging: Staging | None, allowance: Allowance, batches: Batches) -> Batches:
        """Write the partition's blocks while `first` reads them. Yields its result, then the handle."""
        slot, counts = _slot(), RowCounts()
        writer = StagingWriter(staging, slot)
        attached: list[Rows] = []
        totals = Counter[str]()

        def written() -> Iterator[Rows]:
            for rows in self.reader.blocks(self.decode(batches), counts):
                compact = rows.compact()
                writer.write(compact)
                totals.update(rows=len(rows), bytes=rows.nbytes)
                attached.append(compact)
                if totals["rows"] > allowance.rows or totals["bytes"] > allowance.row_bytes:
                    attached.clear()
                yield rows

        try:
            envelope = run_over(first, written(), held_out=False)
            envelope.counts, envelope.bytes = counts, totals["bytes"]
            envelope.blocks = attached if slot < allowance.partitions else []
        except BaseException as error:
            writer.discard()
            if not isinstance(error, LogitSparkError):
                raise
            envelope = Envelope(errors=[error])

        pieces = list(tree.pieces_of(envelope, slot))
        size = sum(piece.size for piece in pieces)
        is_small = size <= allowance.result_bytes(slot, bool(staging)) and not any(piece.shard for piece in pieces)
        for piece in pieces:
            yield _with_handle(piece._replace(shard=ATTACHED) if is_small else piece, None)
        handle = Handle(slot, writer.finish(), size, is_small)
        yield _with_handle(tree.Piece(ATTACHED, slot, -1, b""), serialization.dumps(handle))

    def stream(self, operation: Operation, held_out: bool, batches: Batches) -> Batches:
        """Run an operation over the partition without staging it. Yields the pieces of its result."""
        blocks = self.reader.blocks(self.decode(batches), RowCounts())
        envelope = _or_error(lambda: run_over(operation, blocks, held_out))
        return (piece.as_batch() for piece in tree.pieces_of(envelope, _slot()))


def read_staged(operation: Operation, held_out: bool, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """One pass over the files whose handles reach this task."""
    for handle in (serialization.loads(handle) for frame in frames for handle in frame["handle"]):
        try:
            if not handle.file:
                raise FileGoneError
            envelope = _or_error(lambda: run_over(operation, handle.file.blocks(), held_out))  # noqa: B023
        except FileGoneError:
            is_away = handle.file and handle.file.is_elsewhere
            envelope = Envelope(away=[handle.slot]) if is_away else Envelope(is_lost=True)
        for piece in tree.pieces_of(envelope, handle.slot):
            yield pd.DataFrame([piece])


def sweep(token: str, batches: Batches) -> Batches:
    """The task that removes a fit's staged files from its executor."""
    remove_staged(token)
    return batches


def _or_error(compute: Callable[[], Envelope]) -> Envelope:
    try:
        return compute()
    except LogitSparkError as error:
        return Envelope(errors=[error])


def _with_handle(piece: tree.Piece, handle: bytes | None) -> pa.RecordBatch:
    return pa.record_batch([*piece.as_batch().columns, pa.array([handle], pa.binary())], [*piece._fields, "handle"])


def _slot() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    assert context
    return context.partitionId()
