"""Classic Spark's own access to storage, with its credentials: HDFS, S3A and every other Hadoop file system."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from logit_spark.engine.session import spark_session
from logit_spark.storage.store import Entry, Kind, Store

_STATUS = re.compile(r"\{path=(.*?); isDirectory=false; length=(\d+);", re.DOTALL)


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


class HadoopStore(Store):
    """The file system of one path."""

    def __init__(self, path: str) -> None:
        context: Any = spark_session().sparkContext
        self._hadoop = context._jvm.org.apache.hadoop
        self._jvm, self._path = context._jvm, self._hadoop.fs.Path
        with _as_os_errors():
            self._system = self._path(path).getFileSystem(context._jsc.hadoopConfiguration())

    def qualified(self, path: str) -> str:
        """With its scheme, host and working folder."""
        with _as_os_errors():
            return self._system.makeQualified(self._path(path)).toString()

    def kind(self, path: str) -> Kind:
        with _as_os_errors():
            if not self._system.exists(self._path(path)):
                return None
            return "folder" if self._system.getFileStatus(self._path(path)).isDirectory() else "file"

    def glob(self, pattern: str) -> list[str]:
        with _as_os_errors():
            return [status.getPath().toString() for status in self._system.globStatus(self._path(pattern)) or ()]

    def walk(self, path: str) -> list[Entry]:
        if not self.kind(path):
            return []
        with _as_os_errors():
            statuses = self._hadoop.util.functional.RemoteIterators.toList(
                self._system.listFiles(self._path(path), True)
            )
            # As one text, because each call into the JVM takes longer than listing a file does.
            entries = [Entry(name, int(size)) for name, size in _STATUS.findall(statuses.toString())]
            if len(entries) != statuses.size():  # This file system describes its files in its own way.
                entries = [Entry(status.getPath().toString(), status.getLen()) for status in statuses]
        return sorted(entries)

    def read(self, path: str) -> bytes:
        with _as_os_errors(), closing(self._system.open(self._path(path))) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
