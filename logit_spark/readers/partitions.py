"""The columns that folders named column=value add to a table, and Spark's scan of files that have them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.expressions.to_spark import quoted
from logit_spark.readers.cells import CANDIDATES, MISSING, TEXT, Parser, cleaned, plain_cast
from logit_spark.readers.exact_types import exact_parser
from logit_spark.readers.files import File, Files
from logit_spark.readers.listing import folder_values
from logit_spark.readers.request import Request
from logit_spark.readers.tables import plain_field, spark_type
from logit_spark.spark.session import spark_session
from logit_spark.storage.paths import base_name, parent

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Values = Mapping[str, str | None]

_WIDER = {"integer": "number", "date": "timestamp"}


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
        fields, spellings = {}, {}
        for name in names:
            if name not in files.given_columns or (request.names(name) and not is_stored(name.casefold())):
                texts = pa.array({file.folders.get(name) for file in files.all}, pa.string())
                typed = texts if name in declared else _typed(texts, request.known.get(name))
                fields[name] = declared.get(name, pa.field(name, typed.type))
                spellings[name] = dict(zip(texts.to_pylist(), _castable(texts, typed), strict=True))
        values = {
            file.path: {name: spellings[name][text] for name, text in file.folders.items() if name in fields}
            for file in (files.all if fields else ())
        }
        return Partitions(fields, values)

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


def _typed(texts: pa.Array, known: str | None) -> pa.Array:
    """The values of a column's folders: as a model had them, or else in the type that keeps them all apart."""
    if known in (None, "other"):
        parser = exact_parser(texts) or TEXT
        are_numbers = pc.all(pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,14})(\.\d+)?$")).as_py()
        parser = Parser("number", ".") if parser == TEXT and are_numbers else parser
        values = parser(texts)
        values = values if len(values.unique()) == len(texts) else texts
    else:
        cells = cleaned(texts, MISSING)
        readings = (parser(cells) for parser in CANDIDATES if parser.kind in (known, _WIDER.get(known)))
        values = next((found for found in readings if found.null_count == cells.null_count), texts)
    is_small = pa.types.is_integer(values.type) and (pc.max(pc.abs(values)).as_py() or 0) < 2**31
    return values.cast(pa.int32()) if is_small else values  # As Spark would have it.


def _castable(texts: pa.Array, values: pa.Array) -> list[str | None]:
    """Texts that a plain cast turns into the values. Spark can read the folders itself if they are their own."""
    are_plain = (cast := plain_cast(texts, values.type)) is not None and cast.equals(values)
    return (texts if are_plain else values.cast(pa.string())).to_pylist()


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
        # Spark refuses a folder with nothing after its equals sign.
        while not folder.endswith("=") and (said := folder_values(base_name(folder))):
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
