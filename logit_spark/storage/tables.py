"""Writing rows to a catalog table. One that exists stays what it is, and only its rows change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from logit_spark.engine.session import plain_errors, setting, spark_session
from logit_spark.errors import OutputError
from logit_spark.storage.access import for_rows
from logit_spark.storage.conforming import Layout, check_partitions, conformed, named, own_name
from logit_spark.storage.inputs import input_names
from logit_spark.storage.outputs import as_output_errors, models_of_access, refuse_to_replace
from logit_spark.storage.paths import disk_path, parent
from logit_spark.storage.store import WritableStore

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_TRANSACTIONAL = ("delta", "iceberg")
_PLAIN_FILES = ("parquet", "orc", "csv", "json", "avro", "hive")


class TableWriter:
    """Making one refuses what can be refused before there are rows, and `prepared` the rest."""

    def __init__(self, name: str, layout: Layout, inputs: Iterable[Any] = ()) -> None:
        self._spark, self._name, self._mode = spark_session(), name, layout.mode
        self._place = f"The table {name}"
        with plain_errors():
            self._exists = self._spark.catalog.tableExists(name)
            self._keys = list(layout.partition_by)
            if not self._exists:
                return
            if self._mode == "new":
                raise refuse_to_replace(self._place)
            if any("/" not in each and self._is_same_table(each) for each in input_names(inputs)):
                raise self._is_input()
            keys, self._details = _described(self._spark, name)
        if "Location" not in self._details and self._spark.catalog.getTable(name).tableType in ("VIEW", "TEMPORARY"):
            raise OutputError(f"{name} is a view, which cannot hold rows. Choose another name.")
        self._keys = layout.partitions_in(self._place, keys)

    def prepared(self, frame: DataFrame) -> DataFrame:
        """The rows as they will be written."""
        with plain_errors():
            if not self._exists:
                check_partitions(frame, self._keys)
                return frame
            table = self._spark.table(self._name)
            if self._mode == "overwrite" and set(table.inputFiles()) & set(frame.inputFiles()):
                raise self._is_input()
            frame = conformed(frame, {field.name: field.dataType for field in table.schema}, self._place)
            if self._provider in _PLAIN_FILES:
                check_partitions(frame, self._keys)
            return frame

    def write(self, frame: DataFrame) -> None:
        """Write prepared rows. A failure to compute them leaves the earlier ones."""
        with as_output_errors(self._place), plain_errors():
            if not self._exists:
                self._create(frame)
            elif self._provider in _TRANSACTIONAL:
                self._write_by_catalog(frame)
            elif self._provider in _PLAIN_FILES:
                self._write_files(frame)
            else:
                with _computed(frame):  # A database, say, commits each task's rows by themselves.
                    self._insert(frame, overwrite=self._mode == "overwrite")

    @property
    def _provider(self) -> str:
        return self._details.get("Provider", "").lower()

    def _create(self, frame: DataFrame) -> None:
        catalog, keys = self._spark.catalog, [own_name(frame, key) or key for key in self._keys]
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
        elif self._keys:
            writer.overwritePartitions()
        else:
            writer.overwrite(lit(True))

    def _write_files(self, frame: DataFrame) -> None:
        """Spark's own overwrite deletes the folder first, and its permissions with it. So append, and delete after."""
        if self._mode == "append":
            self._insert(frame, overwrite=False)
            return
        if not isinstance(for_rows(self._details["Location"]).store, WritableStore):
            with _computed(frame):
                self._insert(frame, overwrite=True)
            return
        self._spark.catalog.refreshTable(self._name)
        old = self._files_like(frame)
        self._insert(frame, overwrite=False)
        try:
            _replace_files(old, self._files_like(frame) - old)
        finally:
            self._spark.catalog.refreshTable(self._name)

    def _files_like(self, frame: DataFrame) -> set[str]:
        """The table's files in the partitions that the frame has rows for."""
        from pyspark.sql.functions import array, input_file_name, to_json

        table = self._spark.table(self._name)
        if self._keys:
            partition = to_json(array(*(named(key).cast("string") for key in self._keys)))
            table = table.where(partition.isin([row[0] for row in frame.select(partition).distinct().collect()]))
        return {unquote(row[0]) for row in table.select(input_file_name()).distinct().collect()}

    def _insert(self, frame: DataFrame, *, overwrite: bool) -> None:
        settings = {"hive.exec.dynamic.partition.mode": "nonstrict"} if self._provider == "hive" else {}
        if overwrite:  # insertInto ignores this as an option of the writer, and would delete every partition.
            settings["spark.sql.sources.partitionOverwriteMode"] = "dynamic"
        with _set_meanwhile(self._spark, settings if self._keys else {}):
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


def _described(spark: SparkSession, name: str) -> tuple[list[str], dict[str, str]]:
    """What a table is partitioned by, and its details, such as Provider and Location."""
    sections: dict[str, list[tuple[str, str]]] = {}
    heading = "columns"
    for label, value, _ in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect():
        if label.startswith("# ") and label != "# col_name":
            heading = label
        elif label and label != "# col_name":
            sections.setdefault(heading, []).append((label, value))
    keys = [label for label, _ in sections.get("# Partition Information", [])]
    # A catalog lists its partitions apart if one is computed, such as days(ts).
    keys += [value for _, value in sections.get("# Partitioning", []) if value]
    return [key.strip("`") for key in keys], dict(sections.get("# Detailed Table Information", []))


def _replace_files(old: set[str], new: set[str]) -> None:
    """Give the new files the access of the old ones, and delete those."""
    if not old:
        return
    store = for_rows(parent(min(old))).store
    assert isinstance(store, WritableStore)
    before, after = ({disk_path(path) if path.startswith("file:") else path for path in each} for each in (old, new))
    if store.has_folders:
        for path, like in models_of_access(after, before).items():
            store.copy_access(like, path)
    for path in sorted(before):
        store.delete(path)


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
