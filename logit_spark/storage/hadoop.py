"""Classic Spark's own access to storage, with its credentials: HDFS, S3A and every other Hadoop file system."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from logit_spark.spark.private import jvm_of
from logit_spark.spark.session import spark_session
from logit_spark.storage.paths import parent
from logit_spark.storage.store import Entry, Kind, WritableStore, without_group

_STATUS = re.compile(r"\{path=(.*?); isDirectory=false; length=(\d+);", re.DOTALL)
_WITH_FOLDERS = ("hdfs", "viewfs", "webhdfs", "swebhdfs")
_RENAMING_OVER = (*_WITH_FOLDERS, "abfs", "abfss")
"""Where a file can be seen while it is being written."""


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Java's errors as Python's, so that callers treat every store alike."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        cause = str(getattr(error, "java_exception", error)).splitlines()[0]
        raise (FileNotFoundError if "FileNotFoundException" in cause else OSError)(cause) from None


class HadoopStore(WritableStore):
    """The file system of one path."""

    def __init__(self, path: str) -> None:
        context: Any = spark_session().sparkContext
        jvm = jvm_of(context)
        self._hadoop = jvm.classes.org.apache.hadoop
        # Looked up once, since each dot is a call into the JVM.
        self._gateway, self._path = jvm.gateway, self._hadoop.fs.Path
        self._permission, self._rename_option = self._hadoop.fs.permission.FsPermission, self._hadoop.fs.Options.Rename
        self._streams = jvm.classes.org.apache.commons.io.IOUtils
        with _as_os_errors():
            self._system = self._path(path).getFileSystem(jvm.hadoop_configuration)
        self._scheme = self._system.getUri().getScheme()
        self.has_folders = self._scheme in _WITH_FOLDERS

    def qualified(self, path: str) -> str:
        """With its scheme, host and working folder."""
        with _as_os_errors():
            return self._system.makeQualified(self._path(path)).toString()

    def kind(self, path: str) -> Kind:
        with _as_os_errors():
            place = self._path(path)
            if not self._system.exists(place):
                return None
            return "folder" if self._system.getFileStatus(place).isDirectory() else "file"

    def glob(self, pattern: str) -> list[str]:
        with _as_os_errors():
            return [status.getPath().toString() for status in self._system.globStatus(self._path(pattern)) or ()]

    def walk(self, path: str) -> list[Entry]:
        if not self.kind(path):
            return []
        try:
            return self._walk_at_once(path)
        except OSError:
            if self.kind(path) == "file":
                raise
        with _as_os_errors():
            names = sorted(status.getPath().getName() for status in self._system.listStatus(self._path(path)))
        return self._walk_each(path, names)

    def _walk_at_once(self, path: str) -> list[Entry]:
        with _as_os_errors():
            statuses = self._hadoop.util.functional.RemoteIterators.toList(
                self._system.listFiles(self._path(path), True)
            )
            # As one text, because each call into the JVM takes longer than listing a file does.
            entries = [Entry(name, int(size)) for name, size in _STATUS.findall(statuses.toString())]
            # Some file systems, such as viewfs, describe their files in their own way.
            if sum(entry.path.startswith(path) for entry in entries) != statuses.size():
                entries = [Entry(status.getPath().toString(), status.getLen()) for status in statuses]
        return sorted(entries)

    def read(self, path: str) -> bytes:
        with _as_os_errors(), closing(self._system.open(self._path(path))) as stream:
            return bytes(self._streams.toByteArray(stream))

    def write(self, path: str, data: bytes) -> None:
        with _as_os_errors():
            stream = self._system.create(self._path(path))
            stream.write(bytearray(data))
            stream.close()  # Not after a failure: on an object store, closing would publish part of the file.

    def move(self, source: str, target: str) -> None:
        with _as_os_errors():
            self._system.mkdirs(self._path(parent(target)))
            if not self._system.rename(self._path(source), self._path(target)):
                raise OSError(f"{source} could not be renamed")

    def replace(self, source: str, target: str) -> None:
        if self._scheme in _RENAMING_OVER:
            self._rename(source, target, self._rename_option.OVERWRITE)
        else:  # An object is put whole, while a rename over it would delete it first.
            self.write(target, self.read(source))
            self.delete(source)

    def delete(self, path: str) -> None:
        with _as_os_errors():
            if not self._system.delete(self._path(path), True) and self._system.exists(self._path(path)):
                raise OSError(f"{path} could not be deleted")

    def make_private(self, folder: str) -> None:
        with _as_os_errors():
            self._system.mkdirs(self._path(parent(folder)))  # These get the usual mode.
            self._system.mkdirs(self._path(folder), self._permission("700"))

    def copy_access(self, old: str, new: str) -> None:
        target = self._path(new)
        with _as_os_errors():
            before, now = self._system.getFileStatus(self._path(old)), self._system.getFileStatus(target)
            mode = before.getPermission().toShort()
            if before.hasAcl():
                entries = self._system.getAclStatus(self._path(old)).getEntries()
                acls = self._hadoop.fs.permission.AclUtil
                self._system.setAcl(target, acls.getAclFromPermAndEntries(before.getPermission(), entries))
            elif now.hasAcl():
                self._system.removeAcl(target)
            if now.getGroup() != before.getGroup():
                try:
                    with _as_os_errors():
                        self._system.setOwner(target, None, before.getGroup())
                except OSError:
                    mode = without_group(mode)
            self._system.setPermission(target, self._permission(f"{mode:03o}"))
        if now.getOwner() != before.getOwner():
            with suppress(OSError), _as_os_errors():  # Only the superuser may give a file away.
                self._system.setOwner(target, before.getOwner(), None)

    def rename_folder(self, source: str, target: str) -> bool:
        try:
            self._rename(source, target, self._rename_option.NONE)
        except OSError:
            return False
        return True

    def _rename(self, source: str, target: str, option: Any) -> None:
        """Unlike the plain rename, this can replace a file, and never moves one folder into another."""
        options = self._gateway.new_array(self._rename_option, 1)
        options[0] = option
        with _as_os_errors():
            context = self._hadoop.fs.FileContext.getFileContext(self._system.getUri(), self._system.getConf())
            context.rename(self._path(source), self._path(target), options)
