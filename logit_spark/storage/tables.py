"""Writing rows to a catalog table. One that exists stays what it is, and only its rows change."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import unquote

from logit_spark.errors import OutputError
from logit_spark.spark.session import setting, spark_session, translate_spark_errors
from logit_spark.storage.access import for_rows
from logit_spark.storage.catalog import described
from logit_spark.storage.conforming import Layout, check_partitions, conformed, named, own_name
from logit_spark.storage.inputs import input_names, refuse_overlap
from logit_spark.storage.outputs import access_sources, as_output_errors, refuse_to_replace
from logit_spark.storage.paths import disk_path, parent
from logit_spark.storage.store import WritableStore

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

_TRANSACTIONAL = ("delta", "iceberg")
_PLAIN_FILES = ("parquet", "orc", "csv", "json", "avro", "hive")


class TableWriter:
    """Writes rows to a catalog table. The constructor checks the output, and `prepared` checks the rows."""

    def __init__(self, name: str, layout: Layout, inputs: Iterable[object] = ()) -> None:
        self._spark, self._name, self._mode = spark_session(), name, layout.mode
        self._place = f"The table {name}"
        with translate_spark_errors():
            self._exists = self._spark.catalog.tableExists(name)
            self.partition_by = list(layout.partition_by)
            if not self._exists:
                return
            if self._mode == "new":
                raise refuse_to_replace(self._place)
            if any("/" not in each and self._is_same_table(each) for each in input_names(inputs)):
                raise self._is_input()
            self._partition_types, self._details = described(self._spark, name)
        if "Location" not in self._details and self._spark.catalog.getTable(name).tableType in ("VIEW", "TEMPORARY"):
            raise OutputError(f"{name} is a view, which cannot hold rows. Choose another name.")
        if self._provider in _PLAIN_FILES:
            refuse_overlap(self._details["Location"], inputs, ())
        self.partition_by = layout.partitions_in(self._place, list(self._partition_types))

    def prepared(self, frame: DataFrame) -> DataFrame:
        """The rows as they will be written."""
        with translate_spark_errors():
            if not self._exists:
                check_partitions(frame, self.partition_by)
                return frame
            table = self._spark.table(self._name)
            if self._mode == "overwrite" and set(table.inputFiles()) & set(frame.inputFiles()):
                raise self._is_input()
            frame = conformed(frame, {field.name: field.dataType for field in table.schema}, self._place)
            if self._provider in _PLAIN_FILES:
                check_partitions(frame, self.partition_by)
                self._refuse_altered_text(frame)
            return frame

    def write(self, frame: DataFrame) -> None:
        """Write prepared rows. A failure to compute them leaves the earlier ones."""
        with as_output_errors(self._place), translate_spark_errors():
            if not self._exists:
                self._create(frame)
            elif self._provider in _TRANSACTIONAL:
                self._write_by_catalog(frame)
            elif self._provider in _PLAIN_FILES and self._mode == "append":
                self._insert(frame, overwrite=False)
            elif self._provider in _PLAIN_FILES and self._is_within_reach():
                self._append_and_delete(frame)
            else:
                with _computed(frame):  # Spark deletes the old rows first, and a database commits task by task.
                    self._insert(frame, overwrite=self._mode == "overwrite")

    @property
    def _provider(self) -> str:
        return self._details.get("Provider", "").lower() if "Location" in self._details else ""

    def _refuse_altered_text(self, frame: DataFrame) -> None:
        """A table of delimited text is written with its own options. By default they split lines and trim cells."""
        from pyspark.sql.functions import array, exists

        options = self._details.get("Storage Properties", "").lower()
        if self._provider == "csv":
            losses = {
                "multiline=true": r"[\r\n]",
                "ignoreleadingwhitespace=false": r"^\s",
                "ignoretrailingwhitespace=false": r"\s\z",
            }
            patterns = [pattern for option, pattern in losses.items() if option not in options]
        else:
            is_text = self._provider == "hive" and "TextInputFormat" in self._details.get("InputFormat", "")
            patterns = [r"[\r\n]"] if is_text and "escape.crlf=true" not in options else []
        texts = [named(name) for name, kind in frame.dtypes if kind == "string" and name not in self.partition_by]
        if not (patterns and texts):
            return
        if not frame.where(exists(array(*texts), lambda cell: cell.rlike("|".join(patterns)))).isEmpty():
            raise OutputError(
                f"{self._place} is delimited text, whose options would alter the cells that have line breaks or "
                "padding. Change its options, or write to a Parquet or ORC table."
            )

    def _is_within_reach(self) -> bool:
        return isinstance(for_rows(self._details["Location"]).store, WritableStore)

    def _create(self, frame: DataFrame) -> None:
        catalog, keys = self._spark.catalog, [own_name(frame, key) or key for key in self.partition_by]
        first = self._name.partition(".")[0].strip("`") if "." in self._name else None
        named_catalog = next((each.name for each in catalog.listCatalogs() if each.name == first), None)
        if (named_catalog or catalog.currentCatalog()) == "spark_catalog":
            frame.write.saveAsTable(self._name, partitionBy=keys or None)
        else:  # Such a catalog has a format of its own, and saveAsTable would ask it for Parquet.
            writer = frame.writeTo(self._name)
            (writer.partitionedBy(*map(named, keys)) if keys else writer).create()

    def _write_by_catalog(self, frame: DataFrame) -> None:
        from pyspark.sql.functions import lit

        writer = frame.writeTo(self._name)
        if self._mode == "append":
            writer.append()
        elif self.partition_by:
            writer.overwritePartitions()
        else:
            writer.overwrite(lit(True))

    def _append_and_delete(self, frame: DataFrame) -> None:
        """Spark's own overwrite deletes the folder first, and its permissions with it."""
        partitions = [row[0] for row in frame.select(self._partition).distinct().collect()] if self.partition_by else []
        with _uncached(self._spark, self._name):
            old = self._rows_by_file(partitions)
            self._insert(frame, overwrite=False)
            new = {path: rows for path, rows in self._rows_by_file(partitions).items() if path not in old}
            # Spark's appends to one folder share a working folder, and can silently lose each other's files.
            if sum(new.values()) != frame.count():
                raise OutputError(
                    f"{self._place} or the input changed during the write, so the earlier rows were kept beside the "
                    "new. Run this again, with one writer at a time."
                )
            _replace_files(old, new)

    @property
    def _partition(self) -> Column:
        """A row's partition as one text, which is the same before and after it is written."""
        from pyspark.sql.functions import array, rtrim, to_json

        values = []
        for key, kind in self._partition_types.items():
            text = named(key).cast("string")
            values.append(rtrim(text) if kind.startswith("char(") else text)  # The table pads a CHAR.
        return to_json(array(*values))

    def _rows_by_file(self, partitions: list[str]) -> dict[str, int]:
        """The table's files, or those of some partitions."""
        from pyspark.sql.functions import input_file_name

        table = self._spark.table(self._name)
        if self.partition_by:
            table = table.where(self._partition.isin(partitions))
        counts = table.select(input_file_name().alias("file")).groupBy("file").count()
        return {unquote(uri): rows for uri, rows in counts.collect()}

    def _insert(self, frame: DataFrame, *, overwrite: bool) -> None:
        settings = {"hive.exec.dynamic.partition.mode": "nonstrict"} if self._provider == "hive" else {}
        if overwrite:  # insertInto ignores this as an option of the writer, and would delete every partition.
            settings["spark.sql.sources.partitionOverwriteMode"] = "dynamic"
        with _set_meanwhile(self._spark, settings if self.partition_by else {}):
            frame.write.insertInto(self._name, overwrite)

    def _is_same_table(self, other: str) -> bool:
        from pyspark.errors import PySparkException

        try:
            tables = [self._spark.catalog.getTable(name) for name in (other, self._name)]
        except PySparkException:  # The input is a file.
            return False
        return len({(table.catalog, str(table.namespace), table.name.lower()) for table in tables}) == 1

    def _is_input(self) -> OutputError:
        return OutputError(f"{self._place} is an input, so it is not written. Choose another name.")


def _replace_files(old: Collection[str], new: Collection[str]) -> None:
    """Give the new files the access of the old ones, and delete those."""
    if not old:
        return
    store = for_rows(parent(min(old))).store
    assert isinstance(store, WritableStore)
    before, after = ({disk_path(path) if path.startswith("file:") else path for path in each} for each in (old, new))
    if store.has_folders:
        for path, like in access_sources(after, before).items():
            store.copy_access(like, path)
    for path in sorted(before):
        store.delete(path)


@contextmanager
def _uncached(spark: SparkSession, name: str) -> Iterator[None]:
    """Spark cannot tell which file a cached row came from, and keeps a table's listing."""
    was_cached = spark.catalog.isCached(name)
    spark.catalog.uncacheTable(name)
    spark.catalog.refreshTable(name)
    try:
        yield
    finally:
        spark.catalog.refreshTable(name)
        if was_cached:
            spark.catalog.cacheTable(name)


@contextmanager
def _computed(frame: DataFrame) -> Iterator[None]:
    """Compute every row before the table is touched."""
    frame.persist()
    try:
        frame.count()
        yield
    finally:
        frame.unpersist()


@contextmanager
def _set_meanwhile(spark: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    before = {key: setting(spark, key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, earlier in before.items():
            if earlier is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, earlier)
