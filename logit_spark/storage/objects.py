"""An object store that this process reaches by itself, with its own credentials and no Spark."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase

import pyarrow as pa
from pyarrow import fs

from logit_spark.storage.paths import is_glob, without_origin
from logit_spark.storage.store import Entry, Kind, WritableStore

SCHEMES = ("s3", "s3a", "s3n", "gs", "gcs", "abfs", "abfss")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise OSError(str(error).splitlines()[0]) from None


class ObjectStore(WritableStore):
    """The bucket of one URI."""

    def __init__(self, uri: str) -> None:
        self._origin = uri.removesuffix(without_origin(uri))
        with _as_os_errors():
            self._system, bucket = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", self._origin))
        self._bucket = bucket.rstrip("/")
        try:
            is_there = self.kind(self._origin) is not None
        except OSError:  # The user's rights may begin further down.
            is_there = True
        if not is_there:  # Spark may have another endpoint, where it is.
            raise OSError(f"There is no bucket {self._origin}")

    def kind(self, path: str) -> Kind:
        found = self._system.get_file_info(self._key(path)).type
        if found == fs.FileType.NotFound:
            return None
        return "folder" if found == fs.FileType.Directory else "file"

    def glob(self, pattern: str) -> list[str]:
        if not is_glob(pattern):
            return self.existing([pattern])
        folders, _, last = pattern.rpartition("/")
        found = [info for folder in self.glob(folders) for info in self._list(folder, recursive=False)]
        return sorted(self._uri(info) for info in found if fnmatchcase(info.base_name, last))

    def walk(self, path: str) -> list[Entry]:
        itself = self._system.get_file_info(self._key(path))
        found = [itself] if itself.is_file else self._list(path, recursive=True)
        return sorted(Entry(self._uri(info), info.size) for info in found if info.is_file)

    def read(self, path: str) -> bytes:
        with self._system.open_input_file(self._key(path)) as file:
            data = file.read()
        if len(data) != self._system.get_file_info(self._key(path)).size:
            raise OSError(f"{path} changed while it was read")
        return data

    def write(self, path: str, data: bytes) -> None:
        with self._system.open_output_stream(self._key(path), compression=None) as stream:
            stream.write(data)

    def move(self, source: str, target: str) -> None:
        with _as_os_errors():
            self._system.copy_file(self._key(source), self._key(target))
        self._system.delete_file(self._key(source))

    def replace(self, source: str, target: str) -> None:
        self.move(source, target)

    def delete(self, path: str) -> None:
        if kind := self.kind(path):
            with suppress(FileNotFoundError):
                (self._system.delete_dir if kind == "folder" else self._system.delete_file)(self._key(path))

    def _list(self, folder: str, *, recursive: bool) -> list[fs.FileInfo]:
        return self._system.get_file_info(fs.FileSelector(self._key(folder), True, recursive))

    def _key(self, path: str) -> str:
        return self._bucket + without_origin(path)

    def _uri(self, info: fs.FileInfo) -> str:
        return self._origin + info.path.removeprefix(self._bucket)
