"""Turning the lines of delimited files into typed columns, on the driver or on executors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from logit_spark.engine.table import Batches, Feed
from logit_spark.readers.cells import Parser, parsed
from logit_spark.readers.csv.records import Splitter
from logit_spark.readers.files import Files
from logit_spark.readers.lines import Chunk, line_frame, worker_chunks
from logit_spark.readers.tables import DecodedTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def lines_for(files: Files, splitter: Splitter) -> DataFrame:
    """What Spark sends to the executors that split the files."""
    return line_frame(files, unsplit=splitter.unsplit, encoding=next(iter(splitter.layouts.values())).encoding)


def chunks_for(splitter: Splitter, batches: Batches) -> Iterable[Chunk]:
    """The batches of `lines_for`, as a splitter takes them."""
    return worker_chunks(batches, next(iter(splitter.layouts)))


@dataclass(frozen=True)
class Parsed:
    """Reads cells as people type them."""

    parser: Parser
    missing: tuple[str, ...]
    levels: Mapping[str, str] | None

    @property
    def type(self) -> pa.DataType:
        """The type of the parsed column."""
        return self.parser.type

    def __call__(self, cells: pa.Array) -> pa.Array:
        return parsed(cells, self.parser, self.missing, self.levels)


@dataclass(frozen=True)
class Exact:
    """Reads cells in a type that alters none of them."""

    type: pa.DataType

    def __call__(self, cells: pa.Array) -> pa.Array:
        return cells.cast(self.type)


@dataclass(frozen=True)
class Decoder:
    """Turns Spark's batches of lines into some of the table's columns."""

    splitter: Splitter
    columns: Mapping[str, Parsed | Exact]

    @property
    def schema(self) -> pa.Schema:
        """The decoded columns' names and types."""
        return pa.schema([(name, read.type) for name, read in self.columns.items()])

    def typed(self, tables: Iterable[pa.Table]) -> Batches:
        """Tables of text as batches of typed columns."""
        for batch in (batch for table in tables for batch in table.to_batches()):
            yield pa.record_batch([read(batch[name]) for name, read in self.columns.items()], names=list(self.columns))

    def __call__(self, batches: Batches) -> Batches:
        return self.typed(self.splitter.tables(chunks_for(self.splitter, batches), list(self.columns), check=False))


class DelimitedTable(DecodedTable):
    """Delimited text that executors decode."""

    def __init__(self, files: Files, decoder: Decoder) -> None:
        self._files, self._decoder, self.schema = files, decoder, decoder.schema

    def feed(self, columns: Sequence[str]) -> Feed:
        decoder = replace(self._decoder, columns={name: self._decoder.columns[name] for name in columns})
        return Feed(lines_for(self._files, decoder.splitter), decoder, is_ordered=True)
