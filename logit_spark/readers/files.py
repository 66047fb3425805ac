"""Finding the files that paths, globs and folders name, on the driver's disk or through Spark."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from logit_spark.engine.session import is_connect, setting, spark_is_given, spark_session
from logit_spark.errors import DataError

LOCAL_BYTES = 64 << 20
"""Files on the driver's disk up to this size in all are read without Spark."""

COMPRESSIONS = (".gz", ".bz2", ".zst", ".deflate", ".snappy", ".lz4")
_USUAL_COMPRESSION_RATIO = 5


def is_uri(path: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", path) is not None


def disk_path(path: str) -> str:
    """The absolute form of a plain path or a file: URI."""
    if path.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?(?=/))?", "", path)
        path = path if os.path.exists(path) else unquote(path)
    return os.path.abspath(os.path.expanduser(path))


def uri_path(uri: str) -> str:
    return unquote(urlsplit(uri).path)


def is_on_driver(path: str) -> bool:
    """Whether Spark would surely find this path on the driver's own disk."""
    if is_uri(path) and not path.startswith("file:"):
        return False
    if not spark_is_given():
        return True
    spark = spark_session()
    if is_connect(spark) or not re.fullmatch(r"local(\[.*\])?", setting(spark, "spark.master") or ""):
        return False
    return is_uri(path) or spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS").startswith("file:")


def expand(path: str) -> list[str]:
    """What a path or glob names on the driver's disk. A name that exists is never taken for a glob."""
    path = disk_path(path)
    if os.path.exists(path):
        return [path]
    if braces := re.search(r"\{([^{}]*)\}", path):
        choices = (path.replace(braces[0], choice, 1) for choice in braces[1].split(","))
        return [found for choice in choices for found in expand(choice)]
    return sorted(found for found in glob.glob(path) if not _is_hidden(os.path.basename(found)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(os.listdir(path)):
        if not _is_hidden(name):
            yield from _walk(os.path.join(path, name))


@dataclass(frozen=True)
class File:
    uri: str
    size: int

    @property
    def path(self) -> str:
        return uri_path(self.uri)

    @property
    def is_compressed(self) -> bool:
        return self.path.lower().endswith(COMPRESSIONS)

    @property
    def extension(self) -> str:
        """In lower case, and without that of the compression."""
        path = PurePosixPath(self.path.lower())
        return (path.with_suffix("") if self.is_compressed else path).suffix


class Files:
    """The files of one table."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.name = ", ".join(paths[:3]) + ", ..." * (len(paths) > 3)
        self.on_driver = all(map(is_on_driver, paths))
        self.roots = list(paths)
        if self.on_driver:
            found = {path: expand(path) for path in paths}
            if missing := [path for path in paths if not found[path]]:
                raise DataError(f"There is no file or folder {missing[0]!r}.")
            self.roots = list(dict.fromkeys(root for roots in found.values() for root in roots))

    @property
    def spark_paths(self) -> list[str]:
        if not self.on_driver:
            return self.roots
        return ["file:" + re.sub(r"([\\*?\[\]{}])", r"\\\1", root) for root in self.roots]

    @cached_property
    def all(self) -> list[File]:
        """Every file that is neither empty nor hidden."""
        if self.on_driver:
            paths = dict.fromkeys(path for root in self.roots for path in _walk(root))
            found = [File(Path(path).as_uri(), os.path.getsize(path)) for path in paths]
        else:
            reader = spark_session().read.format("binaryFile").option("recursiveFileLookup", True)
            listing = reader.load(self.roots).select("_metadata.file_path", "length")
            found = [File(*row) for row in sorted(listing.collect())]
        if not (found := [file for file in found if file.size]):
            raise DataError(f"{self.name} is empty: it has no rows.")
        return found

    @property
    def are_small(self) -> bool:
        """Whether the driver should read them itself."""
        sizes = (file.size * (_USUAL_COMPRESSION_RATIO if file.is_compressed else 1) for file in self.all)
        return self.on_driver and sum(sizes) <= LOCAL_BYTES

    def partition(self, file: File) -> dict[str, str | None]:
        """The values that folders named column=value, below the path given, add to the file's rows."""
        folders = PurePosixPath(file.path).parent.parts
        given = next((root for root in self._root_paths if f"{root}/" in f"{file.path}/"), None)
        if given is None:  # A glob that Spark expanded: its matches count as the paths given.
            return {}
        below = folders[file.path[: file.path.index(given) + len(given)].count("/") + 1 :]
        pairs = (map(unquote, folder.split("=", 1)) for folder in below if "=" in folder)
        return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}

    @cached_property
    def _root_paths(self) -> list[str]:
        return [(uri_path(root) if is_uri(root) else root).rstrip("/") for root in self.roots]

    def has_entry(self, name: str) -> bool:
        """Whether the first path is a folder that holds this hidden folder."""
        if self.on_driver:
            return os.path.isdir(os.path.join(self.roots[0], name))
        from pyspark.errors import AnalysisException

        try:
            spark_session().read.format("binaryFile").load(f"{self.roots[0]}/{name}").schema  # noqa: B018
        except AnalysisException:
            return False
        return True
