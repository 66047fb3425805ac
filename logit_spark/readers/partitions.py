"""The columns that folders named column=value add to a table, and Spark's scan of files that have them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.engine.session import spark_session
from logit_spark.engine.sql import quoted
from logit_spark.readers.cells import TEXT, Parser, plain_cast
from logit_spark.readers.exact_types import exact_parser
from logit_spark.readers.files import File, Files
from logit_spark.readers.listing import folder_values
from logit_spark.readers.request import Request
from logit_spark.readers.tables import plain_field, spark_type
from logit_spark.storage.paths import base_name, parent

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Values = Mapping[str, str | None]


@dataclass(frozen=True)
class Partitions:
    """A table's partition columns. They come after those that its files store, and replace any of the same name."""

    fields: Mapping[str, pa.Field]
    values: Mapping[str, Values]
    """By the path of each file, the text of those that it has."""

    @staticmethod
    def of(files: Files, stored: Collection[str], request: Request) -> Partitions:
        """A folder at or above the paths given adds its column only if that is asked for, and no file stores it."""
        is_stored = {name.casefold() for name in stored}.__contains__
        declared = {field.name: plain_field(field) for field in files.declared or ()}
        names = dict.fromkeys(name for file in files.all for name in file.folders)
        names |= dict.fromkeys(name for name in declared if not is_stored(name.casefold()))
        fields = {}
        for name in names:
            if name not in files.given_columns or (request.names(name) and not is_stored(name.casefold())):
                texts = pa.array({file.folders.get(name) for file in files.all}, pa.string())
                fields[name] = declared.get(name, pa.field(name, _type_of(texts, request.known.get(name))))
        values = {
            file.path: {name: file.folders[name] for name in fields if name in file.folders} for file in files.all
        }
        return Partitions(fields, values if fields else {})

    def after(self, stored: Iterable[pa.Field]) -> pa.Schema:
        """The table's schema, given that of its files."""
        names = {name.casefold() for name in self.fields}
        return pa.schema([*(field for field in stored if field.name.casefold() not in names), *self.fields.values()])

    def column(self, name: str, path: str, count: int, stored: pa.Array | None = None) -> pa.Array:
        """A partition column for some rows of a file. One that has no such folder may store the column."""
        values, arrow_type = self.values.get(path, {}), self.fields[name].type
        if name not in values:
            return pa.nulls(count, arrow_type) if stored is None else stored.cast(arrow_type)
        return pa.repeat(pa.array([values[name]], pa.string()).cast(arrow_type)[0], count)


def _type_of(texts: pa.Array, known: str | None) -> pa.DataType:
    """The type that alters no value, unless a model needs a number or text there."""
    parser = TEXT if known == "text" else exact_parser(texts) or TEXT
    if parser == TEXT and known in ("integer", "number") and plain_cast(texts, Parser(known).type) is not None:
        parser = Parser(known)
    if parser.kind == "integer" and (pc.max(pc.utf8_length(texts)).as_py() or 0) < 10:
        return pa.int32()  # As Spark would have it.
    return parser.type


def stored_frame(files: Files, format: str, *, merge: bool) -> DataFrame:
    """Spark's scan of the files, without partition columns. Unless it merges, one file's columns stand for all."""
    reader = spark_session().read.format(format).options(recursiveFileLookup=True, mergeSchema=merge)
    frame = reader.load(files.spark_paths())
    frame.schema  # noqa: B018 (Spark Connect opens the files only now.)
    return frame


def with_partitions(stored: DataFrame, files: Files, format: str, partitions: Partitions) -> DataFrame:
    """The same scan with its partition columns, in such a way that a filter on them still skips folders."""
    if not partitions.fields:
        return stored
    groups: dict[_Layout, list[File]] = defaultdict(list)
    for file in files.all:
        groups[_Layout.of(file, partitions.values[file.path])].append(file)
    scans = []
    for layout, some in groups.items():
        scan = layout.scan(stored, format, files.spark_paths(some))
        scans.append(layout.typed(scan, partitions))
    return reduce(lambda one, other: one.union(other), scans)


@dataclass(frozen=True)
class _Layout:
    """Where some files have their partition values. In a regular table it is the same for all."""

    columns: tuple[str, ...]
    """Those of the folders right above each file, which Spark can read."""
    base: str | None
    """The folder above those."""
    constants: tuple[tuple[str, str | None], ...]
    """The values that Spark would not find."""

    @staticmethod
    def of(file: File, values: Values) -> _Layout:
        columns: list[str] = []
        folder = parent(file.uri)
        while said := folder_values(base_name(folder)):
            if not said.items() <= values.items() or said.keys() & columns:
                break
            columns, folder = [*said, *columns], parent(folder)
        constants = tuple((name, value) for name, value in values.items() if name not in columns)
        return _Layout(tuple(columns), folder if columns else None, constants)

    def scan(self, stored: DataFrame, format: str, paths: list[str]) -> DataFrame:
        from pyspark.sql.types import StringType, StructField, StructType

        in_folders = {name.casefold() for name in self.columns}
        fields = [field for field in stored.schema if field.name.casefold() not in in_folders]
        # As text, or Spark would take 007 for 7.
        schema = StructType([*fields, *(StructField(name, StringType()) for name in self.columns)])
        options = {"basePath": f"{self.base}/"} if self.columns else {"recursiveFileLookup": "true"}
        return spark_session().read.format(format).schema(schema).options(**options).load(paths)

    def typed(self, scan: DataFrame, partitions: Partitions) -> DataFrame:
        from pyspark.sql.functions import col, lit

        present, constants = {name.casefold() for name in scan.columns}, dict(self.constants)
        replaced = {name.casefold() for name in partitions.fields}
        columns = [col(quoted(name)) for name in scan.columns if name.casefold() not in replaced]
        for name, field in partitions.fields.items():
            is_read = name.casefold() in present and name not in constants
            text = col(quoted(name)) if is_read else lit(constants.get(name))
            columns.append(text.cast(spark_type(field.type)).alias(name))
        return scan.select(columns)
