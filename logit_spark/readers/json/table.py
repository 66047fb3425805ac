"""JSON as a table: one pass finds the keys and their types, and the next decodes them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import pyarrow as pa

from logit_spark.engine.table import Batches, Feed
from logit_spark.errors import DataError, LimitError
from logit_spark.readers.csv.sniffing import encoding_of
from logit_spark.readers.files import File, Files, refuse_too_large, whole_files
from logit_spark.readers.json.flat import flat_table, flat_type
from logit_spark.readers.json.rows import SHAPES, Row, rows_of_document, rows_of_lines
from logit_spark.readers.json.values import as_array, common_type, storable, type_of
from logit_spark.readers.lines import (
    Chunk,
    driver_chunk,
    is_wide,
    largest_head,
    line_frame,
    numbering_bad_lines,
    worker_chunks,
)
from logit_spark.readers.partitions import Partitions
from logit_spark.readers.request import Request
from logit_spark.readers.survey import on_executors
from logit_spark.readers.tables import DecodedTable, MemoryTable, Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Stretch = tuple[str, "list[Row] | pa.Table"]
"""A file's path, and some of its rows: as Python's values, or already as columns."""


@dataclass(frozen=True)
class _Text:
    """How a table's files hold their rows."""

    is_document: bool
    encoding: str
    only_path: str
    known: Mapping[str, str]

    def of_file(self, file: File) -> Stretch:
        if not self.is_document:
            return file.path, rows_of_lines(driver_chunk(file, self.encoding), self._of_lines)
        try:
            text = file.read().decode(self.encoding)
        except UnicodeError:
            raise DataError(f"{file.path} is not all in {self.encoding}. Set encoding, or save it as UTF-8.") from None
        return file.path, rows_of_document(text, file.path, self.known)

    def frame(self, files: Files) -> DataFrame:
        return files.whole_frame() if self.is_document else line_frame(files, encoding=self.encoding)

    def of_batches(self, batches: Batches, schema: pa.Schema | None = None) -> Iterator[Stretch]:
        if self.is_document:
            return map(self.of_file, whole_files(batches))
        return (self._of_chunk(chunk, schema) for chunk in worker_chunks(batches, self.only_path))

    def _of_chunk(self, chunk: Chunk, schema: pa.Schema | None) -> Stretch:
        table = flat_table(chunk.filled, schema) if self._of_lines in ("utf-8", "ascii") else None
        return chunk.path, rows_of_lines(chunk, self._of_lines) if table is None else table

    @property
    def _of_lines(self) -> str:
        return "utf-8" if is_wide(self.encoding) else self.encoding


def read_json(files: Files, request: Request) -> Source:
    """Read JSON files as a table. Keys are matched by name, and a row may lack any."""
    text = _sniffed(files, request)
    with numbering_bad_lines(files):
        if files.are_small:
            stretches = [text.of_file(file) for file in files.all]
            found = [_type_of_rows(stretches)]
        else:
            found = on_executors(text.frame(files), partial(_survey_task, text), "find the keys and their types")
    stored = storable(reduce(common_type, found, pa.null()))
    if not pa.types.is_struct(stored):
        raise DataError(f"{files.name} is empty: it has no rows.")
    _refuse_namesakes(stored, files.name)
    _refuse_pages(stored, files.name, request)
    # A category stays text even where this file's codes are all numbers.
    texts = {name for name, kind in request.known.items() if kind == "text"}
    fields = [field.with_type(pa.string()) if field.name in texts else field for field in stored]
    partitions = Partitions.of(files, [field.name for field in stored], request)
    decoder = _Decoder(text, partitions.after(fields), partitions)
    table: Source
    if files.are_small:
        table = MemoryTable(pa.Table.from_batches(map(decoder.batch, stretches), decoder.schema))
    else:
        table = JsonTable(files, decoder)
    table.note = f"Read {files.name} as JSON."
    table.is_text_file, table.declared_text = True, partitions.fields
    return table


def _sniffed(files: Files, request: Request) -> _Text:
    try:
        head = largest_head(files)
    except LimitError:  # So long a line is a whole document.
        head = b"["
    encoding = encoding_of(head, files.name, request.options.encoding)
    lines = head.decode(encoding, "ignore").removeprefix("\ufeff").strip().split("\n")
    is_lone = len(lines) == 1 and files.all[0].extension not in (".jsonl", ".ndjson")
    is_document = lines[0].startswith("[") or is_lone or not any(map(_is_object, lines[:2]))
    for file in files.all if is_document else ():
        refuse_too_large(file.path, file.size, "Save it as JSON Lines, with one object on each line.")
    return _Text(is_document, encoding, files.all[0].path, request.known)


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict) and not line[0].isspace()
    except ValueError:
        return False


def _type_of_rows(stretches: Iterable[Stretch]) -> pa.DataType:
    types = (type_of(rows) if isinstance(rows, list) else flat_type(rows) for _, rows in stretches)
    return reduce(common_type, types, pa.null())


def _survey_task(text: _Text, batches: Batches) -> pa.DataType:
    return _type_of_rows(text.of_batches(batches))


def _refuse_pages(stored: pa.StructType, source: str, request: Request) -> None:
    """Lines that each hold many rows, as a web service's pages do, would pass for rows with no values."""
    for field in stored:
        element = field.type.value_type if pa.types.is_list(field.type) else pa.null()
        is_page = field.name in ("data", "records", "results", "rows") and pa.types.is_struct(element)
        if is_page and any(request.names(child.name) for child in element):
            raise DataError(f"{source} has lines that hold many rows under the key {field.name!r}. {SHAPES}")


def _refuse_namesakes(arrow_type: pa.DataType, source: str) -> None:
    """Spark does not tell names apart by case, and the two are most likely one column."""
    seen: dict[str, str] = {}
    for field in arrow_type if pa.types.is_struct(arrow_type) else ():
        if (other := seen.setdefault(field.name.casefold(), field.name)) != field.name:
            raise DataError(f"{source} has the keys {other!r} and {field.name!r}, which differ only by case. Use one.")
        _refuse_namesakes(field.type, source)


@dataclass(frozen=True)
class _Decoder:
    text: _Text
    schema: pa.Schema
    partitions: Partitions

    @property
    def _stored(self) -> pa.Schema:
        """A partition column that is in the files too is read as text, to be compared with its folder's name."""
        folders = self.partitions.fields
        return pa.schema([field.with_type(pa.string()) if field.name in folders else field for field in self.schema])

    def batch(self, stretch: Stretch) -> pa.RecordBatch:
        path, rows = stretch
        columns = []
        for field in self._stored:
            if isinstance(rows, list):
                column = as_array([row.get(field.name) for row in rows], field.type)
            else:
                column = rows[field.name].combine_chunks()
            is_partition = field.name in self.partitions.fields
            columns.append(self.partitions.column(field.name, path, len(rows), column) if is_partition else column)
        return pa.record_batch(columns, schema=self.schema)

    def __call__(self, batches: Batches) -> Batches:
        return map(self.batch, self.text.of_batches(batches, self._stored))


class JsonTable(DecodedTable):
    """JSON that executors decode."""

    def __init__(self, files: Files, decoder: _Decoder) -> None:
        self._files, self._decoder, self.schema = files, decoder, decoder.schema

    def feed(self, columns: Sequence[str]) -> Feed:
        text, partitions = self._decoder.text, self._decoder.partitions
        schema = pa.schema([self.schema.field(name) for name in columns])
        return Feed(text.frame(self._files), _Decoder(text, schema, partitions))
