"""Writing a DataFrame as a folder of files: new, replaced, appended to, or one partition at a time."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from logit_spark.errors import OptionError, OutputError, suggestion
from logit_spark.spark.session import translate_spark_errors
from logit_spark.storage.access import for_rows
from logit_spark.storage.conforming import Layout, check_partitions, conformed, named, own_name
from logit_spark.storage.formats import FORMATS, columns_of, flattened
from logit_spark.storage.inputs import input_names, parts, refuse_overlap
from logit_spark.storage.outputs import MANIFEST, Folder, as_output_errors, files_in, refuse_to_replace, wrong_kind
from logit_spark.storage.paths import ancestors, base_name, is_hidden, is_visible, loosely, parent, table_root
from logit_spark.storage.store import WritableStore
from logit_spark.storage.table_formats import folders_among
from logit_spark.storage.versions import out_of_reach

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, DataFrameWriter
    from pyspark.sql.types import DataType

log = logging.getLogger("logit_spark")

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_USE_TABLE = "Write to it with --output-table, or choose another output."
_OTHER_FORMAT = "Give the same --output-format, or choose another output."
_BY_PARTITION = "Choose a new folder, or write partitions with --partition-by, or use --output-table."


class FolderWriter:
    """Writes rows to a folder. The constructor checks the output, and `prepared` checks the rows."""

    def __init__(
        self, path: str | os.PathLike[str], format: str, layout: Layout, inputs: Iterable[object] = ()
    ) -> None:
        if format not in FORMATS:
            raise OptionError(f"There is no output format {format!r}. {suggestion(format, FORMATS)}")
        self._format, self._mode = format, layout.mode
        with as_output_errors(path):
            self._store, self._place = for_rows(os.fspath(path))
            self._inspect(layout, list(input_names(inputs)))

    def prepared(self, frame: DataFrame) -> DataFrame:
        """The rows as they will be written."""
        with as_output_errors(self._place), translate_spark_errors():
            self._refuse_own_files(frame)
            check_partitions(frame, self.partition_by)
            frame = flattened(frame) if self._format == "csv" else frame
            columns = self._columns_in(frame, self._place, self._files)
            is_binding = columns is not None
            columns = columns or self._columns_beside(frame)
            for key, value in self._own_partition.items():
                is_in_files = columns is not None and key.lower() in map(str.lower, columns)
                frame = frame if is_in_files else _without_constant(frame, key, value)
            if columns is None:
                return frame
            columns |= dict.fromkeys(self.partition_by)
            return conformed(frame, columns, self._place) if is_binding else self._like_neighbours(frame, columns)

    def write(self, frame: DataFrame) -> None:
        """Write prepared rows. A failure leaves the earlier ones."""
        store, place, overwrite = self._store, self._place, self._mode == "overwrite"
        with as_output_errors(place), translate_spark_errors():
            if not isinstance(store, WritableStore):
                self._write_on_server(frame)
                return
            folder = Folder(store, place)
            if self.partition_by or self._mode == "append":
                drafting = folder.adding(overwrite=overwrite, is_partitioned=bool(self.partition_by))
            else:
                drafting = folder.replacing(overwrite=overwrite)
            with drafting as draft:
                self._writer(frame, self.partition_by).save(store.for_spark(draft))

    @property
    def _own_partition(self) -> dict[str, str]:
        """What the output's own name says of its rows, as `scores/date=D` does."""
        folders = self._place.removeprefix(table_root(self._place)).split("/")[1:]
        return {unquote(key): unquote(value) for key, value in (folder.split("=", 1) for folder in folders)}

    def _inspect(self, layout: Layout, inputs: list[str]) -> None:
        store, place = self._store, self._place
        if store.kind(place) == "file":
            raise wrong_kind(place, "file", "folder")
        refuse_overlap(place, inputs, [f"part-00000-0-c000.snappy.{self._format}"])
        root = table_root(place)
        self._refuse_logged_table()
        if self._own_partition and store.existing([f"{root}/{MANIFEST}"]):
            raise OutputError(f"{root} is an output with no partitions, so it cannot hold one. Choose another output.")

        files = sorted(filter(is_visible, files_in(store, place)))
        if files and self._mode == "new":
            raise refuse_to_replace(place)
        layouts = {tuple(unquote(folder.partition("=")[0]) for folder in name.split("/")[:-1]) for name in files}
        is_table = len(layouts) == 1 and all("=" in folder for folder in files[0].split("/")[:-1])
        self.partition_by = layout.partitions_in(place, layouts.pop() if is_table else None)
        if repeated := [key for key in self._own_partition if key.lower() in map(str.lower, self.partition_by)]:
            raise OptionError(f"{place} is already one partition of {repeated[0]}. Give --output {root} instead.")

        is_replaced_whole = self._mode != "append" and not self.partition_by
        if is_replaced_whole and isinstance(store, WritableStore):
            Folder(store, place).check(overwrite=self._mode == "overwrite")
            files = []
        elif is_replaced_whole and files and not self._own_partition:
            raise out_of_reach(place, "replace a whole folder safely", _BY_PARTITION)
        if files and not is_table:
            raise OutputError(f"{place} holds folders that are not partitions of one table. Choose another output.")
        if other := next((name for name in files if f".{self._format}" not in base_name(name)), None):
            raise OutputError(f"{place} holds {other}, which is not {self._format}. {_OTHER_FORMAT}")
        self._files = files

    def _refuse_logged_table(self) -> None:
        """Refuse a visible folder in a table with a log, whose readers would miss the files or delete them."""
        folders = []
        for folder in ancestors(self._place):
            folders.append(folder)
            if is_hidden(base_name(folder)):
                break
        for table in folders_among(self._store, folders):
            raise OutputError(
                f"{table.path} is {table.description}, whose log would not list these files. {_USE_TABLE}"
            )

    def _columns_in(self, frame: DataFrame, folder: str, files: list[str]) -> dict[str, DataType | None] | None:
        """The columns of the last of some files that has any."""
        paths = (self._store.for_spark(f"{folder}/{name}") for name in reversed(files))
        return next(filter(None, (columns_of(frame.sparkSession, path, self._format) for path in paths)), None)

    def _columns_beside(self, frame: DataFrame) -> dict[str, DataType | None] | None:
        """For an output such as `scores/date=D`, the columns of the last of the other days."""
        if not self._own_partition:
            return None
        pattern = loosely(table_root(self._place)) + "".join(f"/{loosely(key)}=*" for key in self._own_partition)
        with suppress(Exception):  # They may be another user's, or being replaced. Each store refuses in its own way.
            for folder in sorted(set(self._store.glob(pattern)) - {self._place}, reverse=True):
                if files := sorted(filter(is_visible, files_in(self._store, folder))):
                    ours = [name for name in files if f".{self._format}" in base_name(name)]
                    return self._columns_in(frame, folder, ours)
        return None

    def _like_neighbours(self, frame: DataFrame, columns: dict[str, DataType | None]) -> DataFrame:
        """Conform to the neighbouring partitions if possible. If not, only warn: the user named just this folder."""
        root = table_root(self._place)
        try:
            return conformed(frame, columns, root)
        except OutputError as error:
            log.warning("%s is written as it is, but %s may no longer read as one table. %s", self._place, root, error)
            return frame

    def _refuse_own_files(self, frame: DataFrame) -> None:
        """A table or a view may read the output, though no input names it."""
        place = parts(self._place)
        folders = {parent(unquote(file)) for file in frame.inputFiles()} if self._mode == "overwrite" else ()
        if any(parts(folder)[: len(place)] == place for folder in folders):
            raise OutputError(f"Writing {self._place} would replace files of the input. Choose another output.")

    def _writer(self, frame: DataFrame, keys: list[str]) -> DataFrameWriter:
        writer = frame.write.format(self._format).options(**FORMATS[self._format])
        return writer.partitionBy([own_name(frame, key) or key for key in keys]) if keys else writer

    def _write_on_server(self, frame: DataFrame) -> None:
        """Spark itself commits a job's files together, and replaces a partition only once the new one is whole."""
        place, keys = self._place, self.partition_by
        if self._mode != "overwrite" or not self._files:
            self._writer(frame, keys).mode("append").save(place)
            return
        if not keys:
            frame, place, keys = self._as_partition(frame), table_root(place), list(self._own_partition)
        self._writer(frame, keys).mode("overwrite").option("partitionOverwriteMode", "dynamic").save(place)

    def _as_partition(self, frame: DataFrame) -> DataFrame:
        """With the columns that make Spark choose the output's own folder under its root."""
        from pyspark.sql.functions import lit

        is_simple = re.fullmatch(r"(/\w+=[\w.-]+)+", self._place.removeprefix(table_root(self._place)))
        if not is_simple or any(own_name(frame, key) for key in self._own_partition) or frame.isEmpty():
            raise out_of_reach(self._place, "replace that folder with these rows safely", _BY_PARTITION)
        return frame.withColumns({key: lit(value) for key, value in self._own_partition.items()})


def _without_constant(frame: DataFrame, key: str, value: str) -> DataFrame:
    """Drop a column that the folder's name gives for every row. pandas cannot read a table that has it twice."""
    if (name := own_name(frame, key)) is None:
        return frame
    text = named(name).cast("string")
    is_same = text.isNull() if value == _NO_VALUE else text.eqNullSafe(value)
    return frame.drop(named(name)) if frame.where(~is_same).isEmpty() else frame
