"""Storage that only Spark's readers and writers reach, as under Spark Connect."""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from logit_spark.errors import DataError
from logit_spark.spark.session import spark_session, translate_spark_errors
from logit_spark.storage.paths import ancestors, escaped, uri_path, without_origin
from logit_spark.storage.store import Entry, Kind, Store

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def _binary_files(*patterns: str) -> DataFrame | None:
    """The files at or below some globs' matches, or None if one has none."""
    try:
        with translate_spark_errors():
            frame = spark_session().read.format("binaryFile").option("recursiveFileLookup", True).load(list(patterns))
            frame.schema  # noqa: B018 (Spark Connect looks for the files only now.)
    except DataError as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise
    return frame


@cache
def _resolved(spark: SparkSession, folder: str) -> str:
    """Spark names a path in full when it finds nothing there."""
    from pyspark.errors import PySparkException

    absent = uuid.uuid4().hex
    try:
        spark.read.format("binaryFile").load(f"{folder}/{absent}").schema  # noqa: B018
    except PySparkException as error:
        if named := re.search(f"does not exist: (.*)/{absent}", str(error)):
            return named[1]
    return folder


class ServerStore(Store):
    """It sees no hidden file and no empty one, but it can look into a hidden folder."""

    lists_hidden = False

    def qualified(self, path: str) -> str:
        """With its scheme, host and working folder, where the server tells them."""
        inner = without_origin(path)
        start = path.removesuffix(inner) if inner.startswith("/") or inner != path else "."
        parts = [part for part in inner.split("/") if part not in ("", ".")]
        full = _resolved(spark_session(), start).split("/")
        for part in parts:
            full = full[:-1] if part == ".." else [*full, part]
        return "/".join(full)

    def kind(self, path: str) -> Kind:
        if (files := _binary_files(escaped(path))) is None:
            return None
        first = files.select("path").first()
        return "file" if first and without_origin(first.path) == without_origin(path) else "folder"

    def glob(self, pattern: str) -> list[str]:
        depth = len(ancestors(pattern))
        return sorted({ancestors(entry.path)[-depth] for entry in self._entries(pattern)})

    def walk(self, path: str) -> list[Entry]:
        return self.walk_all([path])

    def walk_all(self, paths: Sequence[str]) -> list[Entry]:
        # Given just one path, Spark would list what a streaming sink's log names, wherever that now is.
        return self._entries(*map(escaped, [*paths, paths[0]]))

    def logged(self, sink: str) -> list[str]:
        """The files that a streaming sink's log names. Spark's readers will not open the log itself."""
        files = _binary_files(escaped(sink))
        return [] if files is None else list(map(uri_path, files.inputFiles()))

    def read(self, path: str) -> bytes:
        if (files := _binary_files(escaped(path))) is None:
            raise FileNotFoundError(path)
        return b"".join(row.content for row in files.select("content").collect())

    def existing(self, paths: Sequence[str]) -> list[str]:
        """One glob asks for them all, and is halved only if some exist."""
        if not paths:
            return []
        origin = paths[0].removesuffix(without_origin(paths[0]))
        choices = [escaped(without_origin(path)[1:]).replace(",", r"\,") for path in paths]
        try:
            found = _binary_files(f"{origin}/{{{','.join(choices)}}}") is not None
        except Exception as error:  # Each store refuses in its own way.
            # Databricks refuses to list a Delta table's files, and says why.
            found = len(paths) > 1 or "DELTA_" in str(error)
        if not found or len(paths) == 1:
            return list(paths) if found else []
        half = len(paths) // 2
        return self.existing(paths[:half]) + self.existing(paths[half:])

    def write_part(self, folder: str, data: bytes) -> None:
        """Write a new folder of one file, which holds these bytes and a line break. It appears whole."""
        row = spark_session().createDataFrame([(data,)], "data binary")
        with translate_spark_errors():
            row.selectExpr("string(data)").repartition(1).write.option("compression", "none").text(folder)

    def _entries(self, *patterns: str) -> list[Entry]:
        files = _binary_files(*patterns)
        return [] if files is None else sorted({Entry(*row) for row in files.select("path", "length").collect()})
