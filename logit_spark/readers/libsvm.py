"""LIBSVM files: a label, then index:value pairs. Indices are kept as the file has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logit_spark.column_type import OPEN_WIDTH, VECTOR
from logit_spark.engine.table import Batches, Feed
from logit_spark.errors import DataError
from logit_spark.readers.files import Files
from logit_spark.readers.lines import driver_chunk, joined, line_frame, worker_chunks
from logit_spark.readers.tables import DecodedTable, MemoryTable, Source, decoded_frame
from logit_spark.spark.bootstrap import on_workers

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SCHEMA = pa.schema([("label", pa.float64()), pa.field("features", VECTOR, metadata={OPEN_WIDTH: "True"})])
_GREATEST_INDEX = 2**31 - 2
_NUMBER = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"
_ROW_START = re.compile(rb"\s*(?:%b\s+)?(?:qid:\S+\s+)?\d+:%b(?:\s+\d+:|\s*(?:#|$))" % (_NUMBER, _NUMBER))
_PAIR_PER_LINE = bytes.maketrans(b" \t", b"\n\n")


def looks_like_libsvm(head: bytes) -> bool:
    """Whether a file's first lines are of this format."""
    rows = [line for line in head.splitlines() if len(line.split(b"#")[0].split(None, 1)) > 1 or b":" in line]
    rows = [line for line in rows if not line.lstrip().startswith(b"#")]
    return 2 * sum(_ROW_START.match(line) is not None for line in rows) > len(rows)


def read_libsvm(files: Files) -> Source:
    """The files as a table of labels and vectors."""
    note = f"Read {files.name} as LIBSVM."
    if not files.are_small:
        return LibsvmTable(files, note)
    batches = [parse(driver_chunk(file).filled, file.path) for file in files.all]
    width = max(map(_width, batches))
    return MemoryTable(pa.Table.from_batches([_widened(batch, width) for batch in batches], SCHEMA), note)


def parse(lines: pa.Array, path: str) -> pa.RecordBatch:
    """Each vector's size is its greatest index plus one."""
    if (pairs := _pairs(lines)) is None:
        lines = _tidied(lines)
        if (pairs := _pairs(lines)) is None:
            _refuse(lines, path)
    indices, values = pairs
    is_label = indices < 0
    starts = np.flatnonzero(is_label)
    # Where each row's pairs start once the labels are taken out.
    offsets = np.append(starts - np.arange(len(starts)), len(indices) - len(starts)).astype(np.int32)
    if not np.all((indices[1:] > indices[:-1]) | is_label[1:]):
        order = np.lexsort((indices, np.cumsum(is_label)))
        indices, values = indices[order], values[order]
        if len(twice := np.flatnonzero((indices[1:] == indices[:-1]) & ~is_label[1:])):
            raise DataError(f"{path} has index {indices[twice[0]]} twice in one row. Mend the row.")
    sizes = indices[np.append(starts, len(indices))[1:] - 1] + 1
    is_pair = ~is_label
    parts = [
        pa.array(np.zeros(len(starts), np.int8)),
        pa.array(sizes, pa.int32()),
        pa.ListArray.from_arrays(offsets, indices[is_pair]),
        pa.ListArray.from_arrays(offsets, values[is_pair]),
    ]
    features = pa.StructArray.from_arrays(parts, fields=list(VECTOR))
    return pa.record_batch([pa.array(values[starts], from_pandas=True), features], schema=SCHEMA)


def _pairs(lines: pa.Array) -> tuple[np.ndarray, np.ndarray] | None:
    """Every pair, each label among them with the index -1, or None if a line is anything but a plain row.

    With one pair to a line, the text is a two-column table that Arrow's CSV reader parses at full speed.
    """
    if not len(lines):
        return np.empty(0, np.int32), np.empty(0)
    text = joined(pa.concat_arrays([pa.array([b""]), lines]), b"\n-1:").translate(_PAIR_PER_LINE)
    if any(mark in text for mark in (b"#", b"q", b"x", b"X", b"(")):  # Arrow would take 0x1f and nan(1).
        return None
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=["index", "value"], use_threads=False),
            csv.ParseOptions(delimiter=":", quote_char=False),
            csv.ConvertOptions(column_types={"index": pa.int32(), "value": pa.float64()}, null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    indices, values = (column.to_numpy() for column in table.columns)
    is_sound = np.count_nonzero(indices < 0) == len(lines) and indices.max() <= _GREATEST_INDEX
    return (indices, values) if is_sound else None


def _tidied(lines: pa.Array) -> pa.Array:
    """Without comments, query ids, indents and blank lines. A row that has no label gets a missing one."""
    edits = {"#.*": "", r"^[ \t]+": "", r"[ \t]qid:\S+": "", r"^\d+:": r"nan \0"}
    for pattern, replacement in edits.items():
        lines = pc.replace_substring_regex(lines, pattern, replacement)
    return lines.filter(pc.greater(pc.binary_length(lines), 0))


def _refuse(lines: pa.Array, path: str) -> NoReturn:
    """Halve the lines down to the first broken one, and name the pair at fault."""
    while len(lines) > 1:
        half = len(lines) // 2
        lines = lines[:half] if _pairs(lines[:half]) is None else lines[half:]
    line = lines[0].as_py()
    label, *pairs = re.split(rb"[ \t]+", line)
    broken = (pair for pair in pairs if _pairs(pa.array([b"0 " + pair])) is None)
    token = label if _pairs(pa.array([label])) is None else next(broken, line)
    shown, row = (text[:60].decode(errors="replace") for text in (token, line))
    raise DataError(
        f"{path} has {shown!r} in the row {row!r}. A LIBSVM row is a number, then index:value pairs "
        f"with indices from 0 to {_GREATEST_INDEX:,}. Mend the row, or set format."
    )


def _width(batch: pa.RecordBatch) -> int:
    return pc.max(batch["features"].field("size")).as_py() or 0


def _widened(batch: pa.RecordBatch, width: int) -> pa.RecordBatch:
    parts = batch["features"].flatten()
    parts[1] = pa.repeat(pa.scalar(width, pa.int32()), len(batch))
    features = pa.StructArray.from_arrays(parts, fields=list(VECTOR))
    return pa.record_batch([batch["label"], features], schema=SCHEMA)


@dataclass(frozen=True)
class _Decoder:
    only_path: str
    columns: Sequence[str] = ("label", "features")
    width: int | None = None

    def __call__(self, batches: Batches) -> Batches:
        for chunk in worker_chunks(batches, self.only_path):
            batch = parse(chunk.filled, chunk.path)
            yield (batch if self.width is None else _widened(batch, self.width)).select(list(self.columns))

    def widths(self, batches: Batches) -> Batches:
        yield pa.RecordBatch.from_pydict({"width": [max(map(_width, self(batches)), default=0)]})


class LibsvmTable(DecodedTable):
    """LIBSVM lines that executors decode."""

    def __init__(self, files: Files, note: str) -> None:
        self._files, self.schema, self.note = files, SCHEMA, note

    def feed(self, columns: Sequence[str]) -> Feed:
        return Feed(line_frame(self._files), _Decoder(self._files.all[0].path, tuple(columns)))

    @cached_property
    def frame(self) -> DataFrame:
        """Other users of a vector column expect one size, which takes a pass to find."""
        lines, path = line_frame(self._files), self._files.all[0].path
        widths = lines.mapInArrow(on_workers(_Decoder(path).widths), "width long").collect()
        return decoded_frame(Feed(lines, _Decoder(path, width=max(row.width for row in widths))), SCHEMA)
