"""From whatever a user calls their data to a table."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from logit_spark.engine.session import plain_errors, spark_session
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError
from logit_spark.features.design import Design
from logit_spark.options import ReadOptions
from logit_spark.readers.csv.table import read_delimited
from logit_spark.readers.files import Files
from logit_spark.readers.json_rows import read_json
from logit_spark.readers.libsvm import looks_like_libsvm, read_libsvm
from logit_spark.readers.lines import heads
from logit_spark.readers.pandas_table import read_pandas
from logit_spark.readers.parquet import ParquetTable
from logit_spark.readers.tables import Source, SparkTable

log = logging.getLogger("logit_spark")

_BY_EXTENSION = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    ".orc": "orc",
    ".avro": "avro",
}
_UNREADABLE = {
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "a spreadsheet: save it as CSV"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".xz"], "an archive: unpack it, or compress it with gzip"),
}
_BY_START = {rb"PAR1[\x00-\x1f]": "parquet", rb"ORC[\x00-\x1f]": "orc", rb'\s*(\[\s*)?\{\s*["}]': "json"}
_TABLE_FORMATS = {"_delta_log": "delta", ".hoodie": "hudi"}
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")


def read_table(
    data: Any,
    options: ReadOptions,
    *,
    categorical: Sequence[str] = (),
    like: dict[str, Any] | None = None,
    design: Design | None = None,
) -> Table:
    """Open a DataFrame, a catalog table, or one or more paths, globs or folders.

    In the `categorical` columns of a text file, a stray word among numbers makes the column text and is no error.
    `like` is the `reading` of the table that a model was trained on: text is then read with its names and types.
    With its `design`, a level that is padded or spelt like a missing value, such as NA, is still that level.
    """
    with plain_errors():
        table = _source(data, options, categorical, like or {}, design)
        if options.null_values and "null_values" not in table.conventions:
            advice = "Replace those values with nulls in the table."
            if not _is_spark_frame(data):
                raise OptionError(f"null_values is for delimited text only. {advice}")
            # No error, because the frame may come from `read` with these same options.
            log.warning("null_values has no effect on a Spark DataFrame. %s", advice)
        if (label := getattr(options, "label", None)) in table.schema.names:
            table.conventions = {**table.conventions, "label": label}
    return table


def _is_spark_frame(data: Any) -> bool:
    return hasattr(type(data), "mapInArrow")


def _source(
    data: Any, options: ReadOptions, categorical: Sequence[str], like: Mapping[str, Any], design: Design | None
) -> Source:
    if isinstance(data, pd.DataFrame):
        return read_pandas(data, getattr(options, "label", None), like)
    if _is_spark_frame(data):
        return SparkTable(data)
    paths = list(data) if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise DataError(
            f"The data must be a Spark or pandas DataFrame, a path or a table name, not {repr(data)[:60]!r}."
        )
    if len(paths) == 1 and isinstance(name := paths[0], str) and _may_be_table(name):
        if spark_session().catalog.tableExists(name):
            return SparkTable(spark_session().table(name), f"Read the table {name}.")
        if Files([os.curdir]).on_driver:
            raise DataError(f"There is no file, folder or table {name!r}.")

    files = Files([os.fspath(path) for path in paths])
    match chosen := (options.format or _format(files)).lower():
        case "csv" | "tsv":
            return read_delimited(files, options, categorical, like, design)
        case "libsvm":
            return read_libsvm(files)
        case "parquet":
            return ParquetTable(files)
        case "json" | "jsonl":
            return read_json(files, _head(files), categorical, like)
    paths = files.spark_paths
    frame = spark_session().read.format(options.format or chosen).load(paths if len(paths) > 1 else paths[0])
    return SparkTable(frame, f"Read {files.name} as {chosen}.")


def _may_be_table(name: str) -> bool:
    extension = os.path.splitext(name)[1].lower()
    is_file_name = extension in (*_BY_EXTENSION, *_UNREADABLE, ".txt", ".gz", ".bz2")
    return bool(_TABLE_NAME.fullmatch(name)) and not is_file_name and not os.path.exists(name)


def _format(files: Files) -> str:
    # A table format's folder also holds rows that were deleted or replaced, so it is not plain Parquet.
    if any(re.search(r"/metadata/[^/]*\.metadata\.json$", file.path) for file in files.all):
        return "iceberg"
    first = files.all[0]
    if first.extension in _UNREADABLE:
        raise DataError(f"{first.path} is {_UNREADABLE[first.extension]}.")
    formats = {_BY_EXTENSION[file.extension] for file in files.all if file.extension in _BY_EXTENSION}
    if len(formats) > 1:
        raise DataError(f"{files.name} mixes {' and '.join(sorted(formats))} files. Use a glob such as *.csv.")
    if formats == {"parquet"}:
        return next((name for entry, name in _TABLE_FORMATS.items() if files.has_entry(entry)), "parquet")
    if formats:
        return formats.pop()
    head = _head(files)
    by_start = (name for start, name in _BY_START.items() if re.match(start, head))
    return next(by_start, "libsvm" if looks_like_libsvm(head) else "csv")


def _head(files: Files) -> bytes:
    return next(iter(heads(files, first_only=True).values()))
