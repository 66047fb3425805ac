"""The few file operations that safe writing needs, on the driver's disk or any store that Spark can write."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from contextlib import closing
from typing import Any, Literal, Protocol

import pyarrow as pa
from pyarrow import fs

from logit_spark.engine.session import is_connect, spark_is_given, spark_session
from logit_spark.errors import OutputError
from logit_spark.storage.paths import disk_path, is_uri

Kind = Literal["file", "folder"] | None


class Store(Protocol):
    def kind(self, path: str) -> Kind: ...

    def files(self, folder: str) -> list[str]:
        """Every file below a folder, relative to it."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, data: bytes) -> None: ...

    def move(self, source: str, target: str) -> None: ...

    def delete(self, path: str) -> None: ...


def open_store(path: str) -> tuple[Store, str]:
    """The store of a path, and the path as that store spells it. A plain path is on the driver's disk."""
    if not is_uri(path) or path.startswith("file:"):
        return ArrowStore(fs.LocalFileSystem()), disk_path(path)
    if spark_is_given() and not is_connect(spark_session()):
        return hadoop_store(path)
    if path.startswith("dbfs:"):  # Databricks mounts its storage on the driver.
        mounted = re.sub(r"^dbfs:/+", "/", path)
        return open_store(mounted if mounted.startswith("/Volumes/") else f"/dbfs{mounted}")
    try:
        system, inner = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", path))
    except (OSError, pa.ArrowException) as error:
        raise OutputError(f"{path} is out of this process's reach: {str(error).splitlines()[0]}") from None
    return ArrowStore(system), inner.rstrip("/")


def hadoop_store(path: str) -> tuple[Store, str]:
    context: Any = spark_session().sparkContext
    location = context._jvm.org.apache.hadoop.fs.Path(path)
    system = location.getFileSystem(context._jsc.hadoopConfiguration())
    return HadoopStore(context._jvm, system), system.makeQualified(location).toString()


def swapped(store: Store, one: str, other: str) -> bool:
    """Exchange two paths in one step, if the system can. Python has no call for it."""
    if not (isinstance(store, ArrowStore) and store.is_local and sys.platform in ("linux", "darwin")):
        return False
    libc, paths = ctypes.CDLL(None), (os.fsencode(one), os.fsencode(other))
    here, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS.
    if hasattr(libc, "renameat2"):
        return libc.renameat2(here, paths[0], here, paths[1], exchange) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(*paths, exchange) == 0


class ArrowStore:
    def __init__(self, system: fs.FileSystem) -> None:
        self._system, self.is_local = system, system.type_name == "local"

    def kind(self, path: str) -> Kind:
        found = self._system.get_file_info(path).type
        return None if found == fs.FileType.NotFound else "folder" if found == fs.FileType.Directory else "file"

    def files(self, folder: str) -> list[str]:
        entries = self._system.get_file_info(fs.FileSelector(folder, recursive=True))
        return [e.path[len(folder) :].lstrip("/") for e in entries if e.type != fs.FileType.Directory]

    def read(self, path: str) -> bytes:
        with self._system.open_input_stream(path, compression=None) as stream:
            return stream.read()

    def write(self, path: str, data: bytes) -> None:
        self._system.create_dir(path.rpartition("/")[0] or "/")
        with self._system.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def move(self, source: str, target: str) -> None:
        if self._system.type_name not in ("s3", "gcs") or self.kind(source) == "file":
            self._system.move(source, target)
            return
        for name in self.files(source):  # An object store cannot move a folder.
            self._system.copy_file(f"{source}/{name}", f"{target}/{name}")
        self.delete(source)

    def delete(self, path: str) -> None:
        if kind := self.kind(path):
            (self._system.delete_dir if kind == "folder" else self._system.delete_file)(path)


class HadoopStore:
    """Classic Spark's own access to storage, with its credentials."""

    def __init__(self, jvm: Any, system: Any) -> None:
        self._jvm, self._system, self._path = jvm, system, jvm.org.apache.hadoop.fs.Path

    def kind(self, path: str) -> Kind:
        if not self._system.exists(self._path(path)):
            return None
        return "folder" if self._system.getFileStatus(self._path(path)).isDirectory() else "file"

    def files(self, folder: str) -> list[str]:
        names = []
        for entry in self._system.listStatus(self._path(folder)):
            name = entry.getPath().getName()
            names += [f"{name}/{n}" for n in self.files(f"{folder}/{name}")] if entry.isDirectory() else [name]
        return names

    def read(self, path: str) -> bytes:
        with closing(self._system.open(self._path(path))) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def write(self, path: str, data: bytes) -> None:
        with closing(self._system.create(self._path(path))) as stream:
            stream.write(bytearray(data))

    def move(self, source: str, target: str) -> None:
        if not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"{source} could not be renamed")

    def delete(self, path: str) -> None:
        self._system.delete(self._path(path), True)
