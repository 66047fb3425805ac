"""From whatever a user calls their data to a table."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, cast

import pandas as pd

from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError, SetupError
from logit_spark.readers.arrow_table import is_arrow, read_arrow
from logit_spark.readers.csv.table import read_delimited
from logit_spark.readers.delta import NeedsSpark, live_files
from logit_spark.readers.files import File, Files
from logit_spark.readers.json.table import read_json
from logit_spark.readers.libsvm import looks_like_libsvm, read_libsvm
from logit_spark.readers.lines import largest_head
from logit_spark.readers.listing import Roots, enclosing_folders, find_roots, list_files
from logit_spark.readers.pandas_table import read_pandas
from logit_spark.readers.parquet.table import read_parquet
from logit_spark.readers.partitions import Partitions, stored_frame, with_partitions
from logit_spark.readers.request import Request
from logit_spark.readers.tables import Source, SparkTable
from logit_spark.readers.typed_table import TypedTable
from logit_spark.readers.whole_formats import FRAME_READERS, read_frame, read_workbook, unzipped
from logit_spark.spark.session import spark_is_given, spark_session, translate_spark_errors
from logit_spark.storage.locations import locate
from logit_spark.storage.table_formats import TableFolder

if TYPE_CHECKING:
    import polars
    import pyarrow as pa
    from pyspark.sql import DataFrame

Place: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A table's name, or one or more paths, globs or folders."""
Data: TypeAlias = "Place | DataFrame | pd.DataFrame | pa.Table | polars.DataFrame"

_EXTENSIONS = {
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "parquet": (".parquet", ".parq", ".pq"),
    "json": (".json", ".jsonl", ".ndjson"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "xlsx": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "sas": (".sas7bdat",),
    "stata": (".dta",),
    "feather": (".feather", ".arrow"),
    "zip": (".zip",),
    "orc": (".orc",),
    "avro": (".avro",),
}
_BY_EXTENSION = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions}
_ARCHIVES = (".tar", ".tgz", ".7z", ".xz", ".rar")
_BY_START = {rb"PAR1[\x00-\x1f]": "parquet", rb"ORC[\x00-\x1f]": "orc", rb'\s*(\[\s*)?\{\s*["}]': "json"}
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")


def read_table(data: Data, request: Request) -> Table:
    """Open a DataFrame, a catalog table, or one or more paths, globs or folders."""
    with translate_spark_errors():
        return TypedTable(_source(data, request), request)


def _source(data: object, request: Request) -> Source:
    if isinstance(data, pd.DataFrame):
        return read_pandas(data, request)
    if is_arrow(data):
        return read_arrow(data)
    if hasattr(type(data), "mapInArrow"):
        return SparkTable(cast("DataFrame", data))
    given: list = list(data) if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in given):
        raise DataError(
            f"The data must be a Spark, pandas, Polars or Arrow table, a path or a table name, not {repr(data)[:60]!r}."
        )
    if len(given) == 1 and isinstance(name := given[0], str) and _may_be_table(name):
        if spark_session().catalog.tableExists(name):
            return SparkTable(spark_session().table(name), f"Read the table {name}.")
        store, path = locate(name)
        if not store.kind(path):
            raise DataError(f"There is no file, folder or table {name!r}.")
    paths = [os.fspath(path) for path in given]
    name = ", ".join(paths[:3]) + ", ..." * (len(paths) > 3)
    source = _from_paths(name, paths, request)
    source.name = name
    return source


def _may_be_table(name: str) -> bool:
    is_file_name = os.path.splitext(name)[1].lower() in (*_BY_EXTENSION, *_ARCHIVES, ".txt", ".gz", ".bz2")
    return bool(_TABLE_NAME.fullmatch(name)) and not is_file_name and not os.path.exists(name)


def _from_paths(name: str, paths: Sequence[str], request: Request) -> Source:
    given = (request.options.format or "").lower()
    format = _BY_EXTENSION.get(f".{given}", given)
    if format and format not in (*_EXTENSIONS, "delta"):
        return _by_spark(name, paths, str(request.options.format))
    roots = find_roots(paths)
    enclosing = [folder for each in roots for folder in enclosing_folders(each)]
    table = next((folder for folder in enclosing if folder.format != "sink"), None)
    if table and format in ("", "parquet", "delta") and _lie_within(roots, table):
        return _from_table_format(name, table, roots[0], request)
    if format == "delta":
        return _by_spark(name, paths, format)
    return _from_files(list_files(name, roots, enclosing), format, request)


def _lie_within(roots: Sequence[Roots], table: TableFolder) -> bool:
    """Whether the paths name a table or some of its data, and not a file of another kind that is kept with it."""
    paths = [path for each in roots for path in each.paths]
    formats = {_BY_EXTENSION.get(File(path, 0).extension) for path in paths}
    return formats <= {None, "parquet"} and all(f"{path}/".startswith(f"{table.path}/") for path in paths)


def _from_table_format(name: str, table: TableFolder, roots: Roots, request: Request) -> Source:
    """By Spark's own reader where the session has one, and else Delta by its log."""
    is_whole, path = list(roots.paths) == [table.path], table.store.for_spark(table.path)
    if is_whole and spark_is_given() and (source := _if_spark_has(name, path, table.format)):
        return source
    why = "nothing else reads that format"
    if table.format == "delta":
        try:
            return read_parquet(live_files(name, table, roots), request)
        except NeedsSpark as error:
            why = str(error)
    if not is_whole:
        raise table.refusal()
    if not spark_is_given() and (source := _if_spark_has(name, path, table.format)):
        return source
    raise DataError(f"{name} is {table.description}. Spark has no jars for it here, and {why}.")


def _if_spark_has(name: str, path: str, format: str) -> Source | None:
    try:
        with translate_spark_errors():
            return _by_spark(name, [path], format)
    except (DataError, SetupError) as error:
        if isinstance(error, SetupError) or "DATA_SOURCE_NOT_FOUND" in str(error):
            return None
        raise


def _by_spark(name: str, paths: Sequence[str], format: str) -> Source:
    """A format that only Spark knows, and whose files it finds itself."""
    places = [store.for_spark(path) for store, path in map(locate, paths)]
    frame = spark_session().read.format(format).load(places if len(places) > 1 else places[0])
    frame.schema  # noqa: B018 (Spark Connect opens the files only now.)
    return SparkTable(frame, f"Read {name} as {format}.")


def _from_files(files: Files, format: str, request: Request) -> Source:
    if files.all[0].extension == ".zip" or format == "zip":
        files = unzipped(files)
    format = _format(files) if format in ("", "zip") else format
    if request.options.sheet is not None and format != "xlsx":
        raise OptionError(f"sheet is for a workbook, and {files.name} is read as {format}.")
    match format:
        case "csv":
            return read_delimited(files, request)
        case "libsvm":
            return read_libsvm(files)
        case "parquet":
            return read_parquet(files, request)
        case "json":
            return read_json(files, request)
        case "xlsx":
            return read_workbook(files, request)
    if format in FRAME_READERS:
        return read_frame(files, format, request)
    if files.are_held:
        raise DataError(f"{files.name} holds {format} files, which cannot be read in an archive. Unpack it.")
    stored = stored_frame(files, format, merge=True)
    partitions = Partitions.of(files, stored.columns, request)
    table = SparkTable(with_partitions(stored, files, format, partitions), f"Read {files.name} as {format}.")
    table.declared_text = partitions.fields
    return table


def _format(files: Files) -> str:
    if archive := next((file for file in files.all if file.extension in _ARCHIVES), None):
        raise DataError(f"{archive.path} is an archive: unpack it, or compress it with gzip or zip.")
    formats = {_BY_EXTENSION[file.extension] for file in files.all if file.extension in _BY_EXTENSION}
    if len(formats) > 1:
        raise DataError(f"{files.name} mixes {' and '.join(sorted(formats))} files. Use a glob such as *.csv.")
    if formats:
        return formats.pop()
    head = largest_head(files)
    by_start = (name for start, name in _BY_START.items() if re.match(start, head))
    return next(by_start, "libsvm" if looks_like_libsvm(head) else "csv")
