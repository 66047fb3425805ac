"""The lines of text files, in chunks of raw bytes. The driver and the workers get the same chunks."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.engine.table import Batches
from logit_spark.errors import DataError, LimitError
from logit_spark.readers.files import File, Files
from logit_spark.readers.tables import BATCH_BYTES
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.session import spark_session
from logit_spark.storage.paths import uri_path

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LONGEST_LINE = 16 << 20
_HEAD_LINES = 200
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Chunk:
    """Consecutive lines of one file, without their line ends."""

    path: str
    lines: pa.Array
    at_top: bool
    """Whether the first of them is the file's first."""

    @property
    def filled(self) -> pa.Array:
        """The lines that are not empty."""
        return self.lines.filter(pc.greater(pc.binary_length(self.lines), 0))


class BadLine(DataError):
    """A line cannot be read. The arguments are its file's path, the line, and the message."""

    def __str__(self) -> str:
        return self.args[2]


@contextmanager
def numbering_bad_lines(files: Files) -> Iterator[None]:
    """Add its number to the error about a line. The task that met it could not tell."""
    try:
        yield
    except BadLine as error:
        path, line, message = error.args
        number = _line_number(files, next(file for file in files.all if file.path == path), line)
        raise DataError(f"{message} It is line {number:,}." if number else message) from None


def _line_number(files: Files, file: File, line: bytes) -> int | None:
    if files.are_small:
        return pc.index(driver_chunk(file).lines, pa.scalar(line)).as_py() + 1
    lines = spark_session().read.text(files.spark_paths([file]))
    placed = lines.selectExpr("value", "struct(_metadata.file_block_start a, monotonically_increasing_id() b) place")
    [[found]] = placed.where(f"binary(value) = X'{line.hex()}'").selectExpr("min(place)").collect()
    return found and placed.where(f"place <= struct({found.a}L a, {found.b}L b)").count()


def is_wide(encoding: str) -> bool:
    """Whether a line end takes several bytes, so that the file must be made UTF-8 before it is split."""
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def too_long(path: str) -> LimitError:
    """The error for a line over the limit."""
    return LimitError(
        f"{path} has a line over the limit of {LONGEST_LINE >> 20} MB. Look for a quote that is never closed, "
        "or save the table as Parquet."
    )


def joined(lines: pa.Array, separator: bytes = b"\n") -> bytes:
    """Lines as one run of bytes."""
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, pa.scalar(separator, lines.type))[0].as_py()


def _chunk(path: str, lines: pa.Array, at_top: bool) -> Chunk:
    if (pc.max(pc.binary_length(lines)).as_py() or 0) > LONGEST_LINE:
        raise too_long(path)
    return Chunk(path, lines.fill_null(b""), at_top)


def _read(file: File, size: int | None, encoding: str) -> bytes:
    try:
        with file.stream() as stream:
            data = stream.read(size)
        if is_wide(encoding):
            data = codecs.getincrementaldecoder(encoding)().decode(data, size is None).encode()
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise DataError(f"{file.path} cannot be read: {error}") from None
    return data.removeprefix(codecs.BOM_UTF8)


def driver_chunk(file: File, encoding: str = "utf-8") -> Chunk:
    """All the lines of a file that the driver can open."""
    return _chunk(file.path, pa.array(_read(file, None, encoding).splitlines(), pa.binary()), True)


def line_frame(files: Files, *, unsplit: bool = False, encoding: str = "utf-8") -> DataFrame:
    """Spark's side of `worker_chunks`. With `unsplit`, one task gets all of a file's lines, in order."""
    reader = spark_session().read.option("recursiveFileLookup", True).schema("value string")
    uri = "_metadata.file_path as uri" if len(files.all) > 1 else "'' as uri"
    if is_wide(encoding):
        # The CSV reader is Spark's only one that decodes a whole file. With nothing to split at, it gives lines.
        charset = encoding.upper().replace("_", "-").replace("-LE", "LE").replace("-BE", "BE")
        frame = reader.csv(files.spark_paths(), multiLine=True, sep="\x01\x02\x03", quote="", encoding=charset)
        return frame.selectExpr("encode(value, 'UTF-8') as line", uri, "true as at_top")
    start = "_metadata.file_block_start as start"
    frame = reader.text(files.spark_paths()).selectExpr("cast(value as binary) as line", uri, start)
    if not unsplit:
        return frame.selectExpr("line", "uri", "start = 0 as at_top")
    numbered = frame.selectExpr("*", "monotonically_increasing_id() as number")
    in_order = numbered.repartition("uri").sortWithinPartitions("uri", "start", "number")
    return in_order.selectExpr("line", "uri", "true as at_top")


def _runs(batches: Batches) -> Iterator[tuple[tuple[str, bool], pa.Array]]:
    """Stretches of lines from one file, and from its first split or not."""
    for batch in batches:
        if not len(batch):
            continue
        lines, uris, tops = batch.columns
        changes = pc.or_(pc.not_equal(uris[1:], uris[:-1]), pc.not_equal(tops[1:], tops[:-1]))
        starts = np.flatnonzero(changes.to_numpy(zero_copy_only=False)) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(batch)]):
            yield (uris[start].as_py(), tops[start].as_py()), lines[start:stop].cast(pa.binary())


def _regrouped(pieces: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Arrays of about BATCH_BYTES: parsing has a cost for each column of each."""
    held: list[pa.Array] = []
    size = 0
    for piece in pieces:
        step = max(1, len(piece) * BATCH_BYTES // max(piece.nbytes, 1))
        for start in range(0, len(piece), step):
            held.append(piece[start : start + step])
            size += held[-1].nbytes
            if size >= BATCH_BYTES * 0.75:
                yield pa.concat_arrays(held)
                held, size = [], 0
    if held:
        yield pa.concat_arrays(held)


def worker_chunks(batches: Batches, only_path: str) -> Iterator[Chunk]:
    """`only_path` names the file of a table that has just one, whose lines Spark sends without a name."""
    for (uri, at_top), runs in groupby(_runs(batches), key=lambda run: run[0]):
        for index, lines in enumerate(_regrouped(lines for _, lines in runs)):
            yield _chunk(uri_path(uri) or only_path, lines, at_top and index == 0)


def heads(files: Files, *, skip: int = 0, encoding: str = "utf-8") -> dict[str, bytes]:
    """The first whole lines of each file, by path."""
    count, wanted = _HEAD_LINES + skip, files.all
    if files.on_driver:
        return {file.path: _driver_head(file, count, encoding) for file in wanted}
    lines = line_frame(files, encoding=encoding).where("at_top")
    if len(wanted) == 1:
        return {wanted[0].path: b"".join(bytes(row.line or b"") + b"\n" for row in lines.take(count))}
    found = lines.mapInArrow(on_workers(_FirstLines(count)), "uri string, head binary").collect()
    by_path = {uri_path(row.uri): bytes(row.head) for row in found}
    return {file.path: by_path.get(file.path, b"") for file in wanted}


def largest_head(files: Files) -> bytes:
    """The first whole lines of the largest file."""
    largest = max(files.all, key=lambda file: file.size)
    return heads(replace(files, all=[largest], roots=()))[largest.path]


def _driver_head(file: File, count: int, encoding: str) -> bytes:
    size = _HEAD_BYTES
    while True:
        data = _read(file, size, encoding)
        lines = data.splitlines(keepends=True)
        if max(map(len, lines), default=0) > LONGEST_LINE:
            raise too_long(file.path)
        if len(lines) > count or (size > LONGEST_LINE and len(lines) > 2):
            return b"".join(lines[:-1][:count])
        if len(data) < size // 8:  # The file has ended, even if it was made narrower by decoding.
            return data
        size *= 4


@dataclass(frozen=True)
class _FirstLines:
    count: int

    def __call__(self, batches: Batches) -> Batches:
        for (uri, _), runs in groupby(_runs(batches), key=lambda run: run[0]):
            lines: list[bytes] = []
            for _, run in runs:
                lines += run[: self.count - len(lines)].fill_null(b"").to_pylist()
            yield pa.RecordBatch.from_pydict({"uri": [uri], "head": [b"\n".join(lines)]})
