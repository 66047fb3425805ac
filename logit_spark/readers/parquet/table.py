"""Parquet. Python reads the files itself where that spares the trip through the JVM, or where Spark cannot."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from logit_spark.column_type import UNSUPPORTED, leaves, type_name
from logit_spark.data.rows import block_bytes
from logit_spark.engine.table import Batches, Feed, arrow_field
from logit_spark.errors import DataError
from logit_spark.readers import files as limits
from logit_spark.readers.files import File, Files, whole_files
from logit_spark.readers.parquet.footers import Footers, RowGroup, read_footers
from logit_spark.readers.partitions import Partitions, stored_frame, with_partitions
from logit_spark.readers.request import Request
from logit_spark.readers.survey import on_executors
from logit_spark.readers.tables import MemoryTable, Source, conformed, decoded_frame, without_dictionaries
from logit_spark.spark.session import spark_session, task_slots, translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TASK_BYTES = 128 << 20
_FOOTERS_PER_TASK = 1000
_SPARK_REFUSALS = ("merging schema", "CANNOT_MERGE", "Illegal Parquet type", "CANNOT_READ_FILE_FOOTER", "footer")

Task = Sequence[tuple[File, Sequence[int] | None]]
"""Some files, each with the row groups to read of it, or None for all."""


@dataclass(frozen=True)
class _Reader:
    """Reads some columns of any of a table's files, in the table's types."""

    schema: pa.Schema
    partitions: Partitions

    def of_tasks(self, tasks: Sequence[Task], batches: Batches) -> Batches:
        """The rows of each task whose number it is sent."""
        return (rows for batch in batches for task in batch.column(0).to_pylist() for rows in self.read(tasks[task]))

    def of_contents(self, batches: Batches) -> Batches:
        """The rows of each file whose bytes it is sent."""
        return (rows for file in whole_files(batches) for rows in self.read([(file, None)]))

    def read(self, task: Task) -> Batches:
        for file, groups in task:
            metadata = pq.read_metadata(file.source())
            if not metadata.num_rows:
                continue
            wanted = {field.name.casefold(): field for field in self.schema}
            present = metadata.schema.to_arrow_schema()
            stored = [field for field in present if field.name.casefold() in wanted]
            texts = [field.name for field in stored if wanted[field.name.casefold()].type == pa.string()]
            group = metadata.row_group(groups[0] if groups else 0)
            row_bytes = group.total_byte_size * len(wanted) // (max(group.num_rows, 1) * len(present))
            rows = max(256, block_bytes(len(wanted)) // max(row_bytes, 8 * len(wanted)))
            # A buffer size keeps pyarrow from loading whole column chunks.
            options = {"buffer_size": 1 << 16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
            with pq.ParquetFile(file.source(), metadata=metadata, read_dictionary=texts, **options) as opened:
                names = [field.name for field in stored or [present[0]]]
                for batch in opened.iter_batches(rows, groups, names, use_threads=False):
                    yield self._completed(batch, file)

    def _completed(self, batch: pa.RecordBatch, file: File) -> pa.RecordBatch:
        if batch.schema.equals(self.schema) and not self.partitions.fields:
            return batch
        stored = {name.casefold(): column for name, column in zip(batch.schema.names, batch.columns, strict=True)}
        columns = []
        for field in self.schema:
            column = stored.get(field.name.casefold())
            try:
                if field.name in self.partitions.fields:
                    column = self.partitions.column(field.name, file.path, len(batch), column)
                columns.append(pa.nulls(len(batch), field.type) if column is None else conformed(column, field.type))
            except pa.ArrowInvalid as error:
                raise DataError(
                    f"Column {field.name!r} of {file.path} cannot be {field.type}, as it is in the other files: "
                    f"{error}. Save the files with one type."
                ) from None
        return pa.record_batch(columns, names=self.schema.names)


def read_parquet(files: Files, request: Request) -> Source:
    """The files as one table, whose columns are those of any file."""
    table = ParquetTable(files, request)
    if not files.are_held:
        return table
    held = MemoryTable(table.read_all(table.schema.names), table.note)
    held.declared_text = table.declared_text
    return held


class ParquetTable(Source):
    """A table of Parquet files, which takes one of three routes.

    Executors that see the files' disk read them with pyarrow, wherever no SQL is needed. Otherwise Spark scans them.
    If it cannot, because they differ in a type or have one that it lacks, pyarrow decodes them for `frame` too:
    from the disk, or from the whole files that Spark fetches.
    """

    def __init__(self, files: Files, request: Request) -> None:
        self._files, self._request = files, request
        self.note = f"Read {files.name} as {'Parquet' if files.declared is None else 'Delta'}."
        self._is_shared = files.are_held or all(file.uri.startswith("file:") for file in files.all)
        """Whether executors open the files themselves. Only Spark has the credentials of other stores."""

    @cached_property
    def schema(self) -> pa.Schema:
        if self._files.on_driver or self._stored_frame is None:
            return self._decoded_schema
        return pa.schema([arrow_field(field) for field in self.frame.schema])

    @property
    def declared_text(self) -> Collection[str]:  # type: ignore[override]
        return self._partitions.fields

    @cached_property
    def frame(self) -> DataFrame:
        if self._stored_frame is not None:
            with translate_spark_errors():
                return with_partitions(self._stored_frame, self._files, "parquet", self._partitions)
        for path, field in (leaf for column in self.schema for leaf in leaves(column)):
            if UNSUPPORTED in (field.metadata or {}):
                raise DataError(f"Spark cannot read {'.'.join(path)!r}, a {type_name(field)}, in {self._files.name}.")
        return decoded_frame(self._feed(self.schema.names), self.schema)

    def local(self, columns: Sequence[str]) -> pa.Table | None:
        if not (self._files.are_small and self._is_direct(columns)):
            return None
        # Compression can hide a large table in a small file.
        decoded = sum(max(group.size, 8 * group.rows * len(columns)) for group in self._footers.groups)
        return self.read_all(columns) if decoded <= 2 * limits.LOCAL_BYTES else None

    def read_all(self, columns: Sequence[str]) -> pa.Table:
        """These columns, from files that the driver can open."""
        reader = self._reader(columns)
        batches = map(without_dictionaries, reader.read([(file, None) for file in self._files.all]))
        return pa.Table.from_batches([pa.record_batch(b.columns, schema=reader.schema) for b in batches], reader.schema)

    def feed(self, columns: Sequence[str]) -> Feed | None:
        is_worth_it = self._is_shared or self._stored_frame is None
        return self._feed(columns) if is_worth_it and self._is_direct(columns) else None

    def _feed(self, columns: Sequence[str]) -> Feed:
        reader = self._reader(columns)
        if not self._is_shared:
            return Feed(self._files.whole_frame(), reader.of_contents)
        spark, groups = spark_session(), self._footers.groups
        by_size = max(2, math.ceil(sum(group.size for group in groups) / _TASK_BYTES))
        count = max(1, min(task_slots(spark) or by_size, len(groups)))
        return Feed(spark.range(0, count, 1, count), partial(reader.of_tasks, _balanced(groups, count)))

    def _reader(self, columns: Sequence[str]) -> _Reader:
        return _Reader(pa.schema([self.schema.field(name) for name in columns]), self._partitions)

    def _is_direct(self, columns: Sequence[str]) -> bool:
        """Whether pyarrow gives these columns just as Spark would."""
        decoded = {field.name: field for field in self._decoded_schema}
        for name in columns:
            if name not in decoded or decoded[name].type != self.schema.field(name).type:
                return False
            has_dates = any(pa.types.is_temporal(leaf.type) for _, leaf in leaves(decoded[name]))
            if has_dates and self._footers.has_old_calendar:
                return False
        return bool(columns)

    @cached_property
    def _stored_frame(self) -> DataFrame | None:
        """Spark's scan, if it can make one. It refuses some types that pandas writes, such as nanoseconds."""
        if self._is_shared and (self._first_footers.retyped or self._first_footers.has_durations):
            return None
        is_even = self._is_shared and len(self._first_footers.examples) == 1
        with translate_spark_errors():
            try:
                return stored_frame(self._files, "parquet", merge=not is_even and len(self._files.all) > 1)
            except Exception as error:  # Its class differs between releases of Spark.
                if not any(refusal in str(error) for refusal in _SPARK_REFUSALS):
                    raise
        return None

    @cached_property
    def _partitions(self) -> Partitions:
        if self._is_shared or self._stored_frame is None:
            stored = [field.name for field in self._footers.fields()]
        else:
            stored = self._stored_frame.columns
        return Partitions.of(self._files, stored, self._request)

    @cached_property
    def _decoded_schema(self) -> pa.Schema:
        return self._partitions.after(self._footers.fields())

    @cached_property
    def _first_footers(self) -> Footers:
        return self._read_footers(())

    @cached_property
    def _footers(self) -> Footers:
        retyped = self._first_footers.retyped
        return self._read_footers(retyped) if retyped else self._first_footers

    def _read_footers(self, doubtful: Collection[str]) -> Footers:
        files = self._files.all
        if self._files.on_driver:
            return read_footers(files, doubtful)
        opened: Callable[[Batches], Iterable[File]] = whole_files
        if self._is_shared:
            tasks = math.ceil(len(files) / _FOOTERS_PER_TASK)
            frame, opened = spark_session().range(0, len(files), 1, tasks), partial(_numbered, files)
        else:
            frame = self._files.whole_frame()
        total = Footers()
        for part in on_executors(frame, partial(_footers_task, opened, doubtful), "read the Parquet footers"):
            total.add(part)
        return total


def _numbered(files: Sequence[File], batches: Batches) -> Iterable[File]:
    return (files[number] for batch in batches for number in batch.column(0).to_pylist())


def _footers_task(opened: Callable[[Batches], Iterable[File]], doubtful: Collection[str], batches: Batches) -> Footers:
    return read_footers(opened(batches), doubtful)


def _balanced(groups: Sequence[RowGroup], count: int) -> list[Task]:
    """Deal row groups to tasks, the largest first and each to the task with the fewest rows so far."""
    tasks: list[dict[str, list[int]]] = [{} for _ in range(count)]
    loads = [(0, task) for task in range(count)]
    for group in sorted(groups, key=lambda group: -group.rows):
        load, task = loads[0]
        heapq.heapreplace(loads, (load + group.rows, task))
        tasks[task].setdefault(group.path, []).append(group.number)
    return [[(File(f"file:{path}", 0), sorted(numbers)) for path, numbers in sorted(task.items())] for task in tasks]
