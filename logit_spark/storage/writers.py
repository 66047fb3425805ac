"""Writing files, folders, DataFrames and catalog tables: each is drafted beside its place, then renamed."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from logit_spark.engine.session import is_connect, plain_errors, spark_is_given
from logit_spark.engine.sql import quoted
from logit_spark.errors import OptionError, OutputError, suggestion
from logit_spark.storage.outputs import MODEL_FILES, Output, input_names, write_manifest
from logit_spark.storage.paths import is_uri
from logit_spark.storage.stores import Kind, Store, hadoop_store, open_store

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PathLike = str | os.PathLike[str]

_FORMATS: dict[str, dict[str, Any]] = {
    "parquet": {},
    "csv": {
        "header": True,
        "escape": '"',
        "ignoreLeadingWhiteSpace": False,
        "ignoreTrailingWhiteSpace": False,
    },
    "json": {"ignoreNullFields": False},
}


def is_vacant(path: PathLike) -> bool:
    """Whether there is nothing at the path, or an empty folder."""
    with _plain_failures(path):
        store, place = open_store(os.fspath(path))
        kind = store.kind(place)
        return kind is None or (kind == "folder" and not store.files(place))


def read_file(path: PathLike) -> bytes:
    store, place = open_store(os.fspath(path))
    if store.kind(place) != "file":
        raise FileNotFoundError(os.fspath(path))
    return store.read(place)


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[Any] = (), kind: Kind = None) -> None:
    """Refuse now, before any work, an output that would be refused later. With no `kind`, either may be there."""
    with _plain_failures(path):
        Output(*open_store(os.fspath(path)), overwrite, inputs, kind).check()


def write_file(path: PathLike, data: bytes, *, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    with _plain_failures(path):
        output = Output(*open_store(os.fspath(path)), overwrite, inputs, kind="file")
        with output.draft() as draft:
            output.store.write(draft, data)


def write_folder(path: PathLike, files: Mapping[str, bytes], *, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    with _plain_failures(path):
        output = Output(*open_store(os.fspath(path)), overwrite, inputs, kind="folder", names=files.keys())
        with output.draft() as draft:
            for name, data in files.items():
                output.store.write(f"{draft}/{name}", data)
            if not files.keys() <= MODEL_FILES:
                write_manifest(output.store, draft)


def write_frame(frame: DataFrame, path: PathLike, format: str, *, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Write a folder of Parquet, CSV or JSON Lines files."""
    if format not in _FORMATS:
        raise OptionError(f"There is no output format {format!r}. {suggestion(format, _FORMATS)}")
    path = os.fspath(path)
    with _plain_failures(path), plain_errors():
        writer = (_flattened(frame) if format == "csv" else frame).write.format(format).options(**_FORMATS[format])
        if (shared := _shared_store(frame, path)) is None:
            # Only the server sees this place. It commits a job's files together, but cannot say whose the old ones are.
            writer.mode("error").save(path)
            return
        store, place, prefix = shared
        output = Output(store, place, overwrite, [*inputs, *frame.inputFiles()], kind="folder", names=())
        with output.draft() as draft:
            writer.save(prefix + draft)
            write_manifest(store, draft)


def write_table(frame: DataFrame, name: str, *, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Write a catalog table. Spark's own overwrite would drop the old table before it has the new rows."""
    spark = frame.sparkSession
    with plain_errors():
        if is_there := spark.catalog.tableExists(name):
            if not overwrite:
                raise OutputError(f"The table {name} exists. Add --overwrite (overwrite=True) to replace it.")
            tables = [t for t in input_names(inputs) if "/" not in t and _is_same_table(frame, t, name)]
            if tables or set(spark.table(name).inputFiles()) & set(frame.inputFiles()):
                raise OutputError(f"The table {name} is an input, so it is not replaced. Choose another name.")
        # A suffix goes inside the backticks of a quoted name.
        stem, tick = name.removesuffix("`"), "`" * name.endswith("`")
        draft, previous = (f"{stem}_{role}_{uuid.uuid4().hex[:8]}{tick}" for role in ("draft", "previous"))
        try:
            frame.write.saveAsTable(draft)
            if is_there:
                spark.sql(f"ALTER TABLE {name} RENAME TO {previous}")
            try:
                spark.sql(f"ALTER TABLE {draft} RENAME TO {name}")
            except BaseException:
                if is_there:
                    spark.sql(f"ALTER TABLE {previous} RENAME TO {name}")
                raise
            spark.sql(f"DROP TABLE IF EXISTS {previous}")
        finally:
            spark.sql(f"DROP TABLE IF EXISTS {draft}")


def _is_same_table(frame: DataFrame, one: str, other: str) -> bool:
    from pyspark.errors import PySparkException

    try:
        tables = [frame.sparkSession.catalog.getTable(name) for name in (one, other)]
    except PySparkException:  # The input is a file.
        return False
    return len({(table.catalog, str(table.namespace), table.name.lower()) for table in tables}) == 1


def _flattened(frame: DataFrame) -> DataFrame:
    """With the types that CSV lacks as JSON or plain text."""
    from pyspark.sql.functions import base64, col, to_json

    columns = []
    for field in frame.schema:
        # Not SQL text, in which Spark would put a variable in the place of a name's ${...}.
        column, kind = col(quoted(field.name)), field.dataType.typeName()
        if kind in ("array", "map", "struct"):
            column = to_json(column)
        elif kind in ("vectorudt", "void"):
            column = column.cast("string")
        elif kind == "binary":
            column = base64(column)
        columns.append(column.alias(field.name))
    return frame.select(columns)


def _shared_store(frame: DataFrame, path: str) -> tuple[Store, str, str] | None:
    """A store where the driver sees what Spark writes, the path in it, and what makes that path Spark's."""
    if not spark_is_given() and (path.startswith("file:") or not is_uri(path)):
        return *open_store(path), "file:"
    if not is_connect(frame.sparkSession):
        return *hadoop_store(path), ""
    from pyspark.errors import PySparkException

    try:
        store, place = open_store(path)
        is_mounted = not is_uri(path) or path.startswith(("file:", "dbfs:"))
        prefix = "file:" if is_mounted else path.rstrip("/").removesuffix(place)
        prefix = "" if place.startswith("/Volumes/") else prefix
        # The client and the server may each have a disk of their own, so see whether Spark finds a file of ours.
        probe = f"{place}.probe-{uuid.uuid4().hex}"
        store.write(probe, b"probe")
        try:
            frame.sparkSession.read.text(prefix + probe).schema  # noqa: B018
        finally:
            store.delete(probe)
    except (OSError, OutputError, PySparkException):
        return None
    return store, place, prefix


@contextmanager
def _plain_failures(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{os.fspath(path)} cannot be written: {error}") from None
    except Exception as error:
        cause = str(getattr(error, "java_exception", ""))
        if not cause.startswith(("java.io.", "java.nio.", "org.apache.hadoop.")):
            raise
        raise OutputError(f"{os.fspath(path)} cannot be written: {cause.splitlines()[0]}") from None
