"""Plain Parquet. Where Python can open the files, it reads them itself and spares the trip through the JVM."""

from __future__ import annotations

import heapq
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from logit_spark.engine import wire
from logit_spark.engine.session import named_job, plain_errors, spark_session, task_slots
from logit_spark.engine.shipping import on_workers
from logit_spark.engine.table import Batches, Feed, arrow_field
from logit_spark.features.columns import OPEN_WIDTH, UNSUPPORTED, leaves
from logit_spark.features.rows import block_bytes
from logit_spark.readers import files as listing
from logit_spark.readers.files import File, Files
from logit_spark.readers.tables import Source, conformed, decoded_frame, plain_field, without_dictionaries

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TASK_BYTES = 128 << 20
_FOOTERS_PER_TASK = 1000
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


RowGroup = tuple[str, int, int, int]
"""A row group's path, number, rows and bytes."""


@dataclass(frozen=True)
class _Footers:
    """What the files' footers say, if they all have the same columns."""

    fields: Mapping[str, pa.Field]
    groups: Sequence[RowGroup]
    has_old_calendar: bool
    """Whether Spark would move the dates to another calendar as it reads them."""


@dataclass(frozen=True)
class _Reader:
    """Reads the row groups of each task whose number it is sent."""

    schema: bytes
    tasks: Sequence[Sequence[tuple[str, Sequence[int]]]]
    partitions: Mapping[str, Mapping[str, str | None]]

    def __call__(self, batches: Batches) -> Batches:
        for batch in batches:
            for task in batch.column(0).to_pylist():
                yield from self.read(task)

    def read(self, task: int) -> Batches:
        schema = pa.ipc.read_schema(pa.py_buffer(self.schema))
        for path, groups in self.tasks[task]:
            partition = self.partitions.get(path, {})
            stored = [field for field in schema if field.name not in partition]
            texts = [field.name for field in stored if field.type == pa.string()]
            # A buffer size keeps pyarrow from loading whole column chunks.
            options = {"buffer_size": 1 << 16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
            with pq.ParquetFile(path, read_dictionary=texts, **options) as file:
                group = file.metadata.row_group(groups[0])
                row_bytes = max(
                    8 * len(schema),
                    group.total_byte_size * len(schema) // (group.num_rows * len(file.schema_arrow)),
                )
                rows = max(256, block_bytes(len(schema)) // max(row_bytes, 1))
                for batch in file.iter_batches(rows, groups, [f.name for f in stored], use_threads=False):
                    yield _completed(batch, schema, partition)


def _completed(batch: pa.RecordBatch, schema: pa.Schema, partition: Mapping[str, str | None]) -> pa.RecordBatch:
    if batch.schema.equals(schema):
        return batch
    columns = [
        pa.repeat(pa.scalar(partition[field.name], pa.string()).cast(field.type), len(batch))
        if field.name in partition
        else conformed(batch[field.name], field.type)
        for field in schema
    ]
    return pa.record_batch(columns, names=schema.names)


class ParquetTable(Source):
    def __init__(self, files: Files) -> None:
        self._files, self.note = files, f"Read {files.name} as Parquet."

    @cached_property
    def frame(self) -> DataFrame:
        # Unless told to merge, Spark takes one file's columns for those of all.
        differ = self._files.on_driver and self._footers is None
        reader = spark_session().read.option("mergeSchema", differ)
        if self._files.on_driver and not any(self._partitions.values()):
            reader = reader.option("recursiveFileLookup", True)
        with plain_errors():
            try:
                frame = reader.parquet(*self._files.spark_paths)
                frame.schema  # noqa: B018 (Spark Connect opens the files only now.)
            except Exception as error:  # Its class differs between releases of Spark.
                if "Illegal Parquet type" not in str(error) or (decoded := self._decoded_frame()) is None:
                    raise
                return decoded
        return frame

    def _decoded_frame(self) -> DataFrame | None:
        """The table by way of pyarrow, or None. Spark refuses some types that pandas writes, such as nanoseconds."""
        fields = self._direct_fields
        if fields is None or any(UNSUPPORTED in (field.metadata or {}) for field in fields.values()):
            return None
        self.schema = pa.schema(fields.values())
        feed = self.feed(list(fields))
        return decoded_frame(feed, self.schema) if feed else None

    @cached_property
    def schema(self) -> pa.Schema:
        if self._files.on_driver and self._direct_fields is not None:
            return pa.schema(self._direct_fields.values())
        return pa.schema([arrow_field(field) for field in self.frame.schema])

    def local(self, columns: Sequence[str]) -> pa.Table | None:
        if not (self._files.are_small and (footers := self._footers) and self._is_direct(columns)):
            return None
        # Compression can hide a large table in a small file.
        decoded = sum(max(size, 8 * rows * len(columns)) for _, _, rows, size in footers.groups)
        if decoded > 2 * listing.LOCAL_BYTES:
            return None
        schema = pa.schema([self.schema.field(name) for name in columns])
        batches = map(without_dictionaries, self._reader(columns, footers, 1).read(0))
        return pa.Table.from_batches([pa.record_batch(b.columns, schema=schema) for b in batches], schema)

    def feed(self, columns: Sequence[str]) -> Feed | None:
        if not ((footers := self._footers) and footers.groups and self._is_direct(columns)):
            return None
        spark = spark_session()
        by_size = max(2, math.ceil(sum(size for *_, size in footers.groups) / _TASK_BYTES))
        tasks = min(task_slots(spark) or by_size, len(footers.groups))
        return Feed(spark.range(0, tasks, 1, tasks), self._reader(columns, footers, tasks))

    def _reader(self, columns: Sequence[str], footers: _Footers, tasks: int) -> _Reader:
        schema = pa.schema([self.schema.field(name) for name in columns]).serialize().to_pybytes()
        partitions = {path: values for path, values in self._partitions.items() if values}
        return _Reader(schema, _balanced(footers.groups, tasks), partitions)

    def _is_direct(self, columns: Sequence[str]) -> bool:
        """Whether pyarrow gives these columns just as Spark would."""
        if self._footers is None or (fields := self._direct_fields) is None or not columns:
            return False
        for name in columns:
            if name not in fields or _without_zone(fields[name].type) != _without_zone(self.schema.field(name).type):
                return False
            has_dates = any(pa.types.is_temporal(leaf.type) for _, leaf in leaves(fields[name]))
            if has_dates and self._footers.has_old_calendar:
                return False
        return True

    @cached_property
    def _partitions(self) -> dict[str, dict[str, str | None]]:
        return {file.path: self._files.partition(file) for file in self._files.all}

    @cached_property
    def _direct_fields(self) -> dict[str, pa.Field] | None:
        partitions = list(self._partitions.values())
        if self._footers is None or any(list(values) != list(partitions[0]) for values in partitions):
            return None
        fields = dict(self._footers.fields)
        for name in partitions[0]:
            if name in fields or (kind := _partition_type({values[name] for values in partitions})) is None:
                return None
            fields[name] = pa.field(name, kind)
        return fields

    @cached_property
    def _footers(self) -> _Footers | None:
        files = self._files.all
        if self._files.on_driver:
            return _merged(map(_footer, files))
        if not all(file.uri.startswith("file:") for file in files):
            return None  # Only Spark has the credentials and endpoints of other stores.
        spark, tasks = spark_session(), math.ceil(len(files) / _FOOTERS_PER_TASK)
        read = on_workers(partial(_footers_task, files))
        with named_job(spark, "read the Parquet footers"):
            rows = spark.range(0, len(files), 1, tasks).mapInArrow(read, "footers binary").collect()
        return _merged(wire.loads(row.footers) for row in rows)


def _footers_task(files: Sequence[File], batches: Batches) -> Batches:
    footers = _merged([_footer(files[index]) for batch in batches for index in batch.column(0).to_pylist()])
    yield pa.RecordBatch.from_pydict({"footers": [wire.dumps(footers)]})


def _footer(file: File) -> _Footers | None:
    try:
        metadata = pq.read_metadata(file.path)
        stored = metadata.schema.to_arrow_schema()
    except (OSError, pa.ArrowException):
        return None
    notes = metadata.metadata or {}
    fields = {field.name: plain_field(field) for field in stored}
    if OPEN_WIDTH in notes.get(_SPARK_SCHEMA, b""):
        for column in json.loads(notes[_SPARK_SCHEMA])["fields"]:
            if OPEN_WIDTH.decode() in column["metadata"]:
                fields[column["name"]] = fields[column["name"]].with_metadata({OPEN_WIDTH: "True"})
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    is_old = any(key.startswith(b"org.apache.spark.legacy") for key in notes)
    return _Footers(
        fields,
        [(file.path, i, group.num_rows, group.total_byte_size) for i, group in enumerate(groups) if group.num_rows],
        is_old or (_SPARK_SCHEMA in notes and notes.get(b"org.apache.spark.version", b"2") < b"3.1"),
    )


def _merged(parts: Iterable[_Footers | None]) -> _Footers | None:
    groups: list[RowGroup] = []
    fields, has_old_calendar = None, False
    for part in parts:
        if part is None or (fields is not None and part.fields != fields):
            return None
        fields, has_old_calendar = part.fields, has_old_calendar or part.has_old_calendar
        groups.extend(part.groups)
    return None if fields is None else _Footers(fields, groups, has_old_calendar)


def _without_zone(arrow_type: pa.DataType) -> pa.DataType:
    """pyarrow gives Spark's 96-bit instants no zone, but the same values."""
    return pa.timestamp("us") if pa.types.is_timestamp(arrow_type) else arrow_type


def _partition_type(values: set[str | None]) -> pa.DataType | None:
    """The type that Spark infers for a folder's values, in the plain cases."""
    patterns = {
        pa.int32(): r"-?\d{1,9}",
        pa.date32(): r"\d{4}-\d\d-\d\d",
        pa.string(): r"(?!NaN$|Infinity$)[^-+.\d].*",
    }
    present = [value for value in values if value is not None]
    fitting = (kind for kind, pattern in patterns.items() if all(re.fullmatch(pattern, v) for v in present))
    return next(fitting, None) if present else None


def _balanced(groups: Sequence[RowGroup], count: int) -> list[list[tuple[str, list[int]]]]:
    """Deal row groups to tasks, the largest first and each to the task with the fewest rows so far."""
    tasks: list[dict[str, list[int]]] = [{} for _ in range(count)]
    loads = [(0, task) for task in range(count)]
    for path, number, rows, _ in sorted(groups, key=lambda group: -group[2]):
        load, task = loads[0]
        heapq.heapreplace(loads, (load + rows, task))
        tasks[task].setdefault(path, []).append(number)
    return [[(path, sorted(numbers)) for path, numbers in sorted(task.items())] for task in tasks]
