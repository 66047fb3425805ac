"""Staged blocks on an executor's local disk: a private folder for each fit, and a file for each task."""

import mmap
import os
import pickle
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO

from logit_spark.data.rows import Rows
from logit_spark.spark import serialization

_PREFIX = "logit_spark-"
_ANY_TOKEN = "[0-9a-f]" * 32  # The temporary folder may hold a user's logit_spark-1.0 too.
_ALIGNMENT = 64
_EXPIRY_SECONDS = 24 * 3600
_FREE_SHARE = 0.2
"""At 90% use of a disk, before any write fails, YARN fails the node and Kubernetes evicts the pod."""
MANAGER_VARIABLES = ("NM_HOST", "KUBERNETES_SERVICE_HOST")
"""Set in the containers of YARN and of Kubernetes."""


class FileGoneError(Exception):
    """A staged file cannot be read whole from here."""


@dataclass(frozen=True)
class StagedFile:
    """One partition's blocks on an executor's disk."""

    path: str
    size: int
    executor: str

    @property
    def is_elsewhere(self) -> bool:
        """Whether another executor than this one wrote it."""
        return self.executor != _executor()

    def blocks(self) -> Iterator[Rows]:
        """Read the blocks back. Raises `FileGoneError` if the file is missing or damaged."""
        try:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size != self.size:
                    raise FileGoneError
                os.utime(Path(self.path).parent)  # In use, so not expired.
                while file.tell() < self.size:
                    yield _read_block(file)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise FileGoneError from error


@dataclass(frozen=True)
class Staging:
    """Where a fit may stage its rows."""

    token: str
    is_local: bool
    """Spark runs on one machine, such as a laptop, whose disk may always be nearly full."""

    def has_room(self, folder: Path, file_bytes: int, more_bytes: int) -> bool:
        """Whether a file in `folder` may grow by `more_bytes` and leave enough of the disk free."""
        disk = shutil.disk_usage(folder)
        is_managed = not self.is_local or any(name in os.environ for name in MANAGER_VARIABLES)
        must_stay_free = _FREE_SHARE * disk.total if is_managed else file_bytes + more_bytes
        return disk.free - more_bytes >= must_stay_free


class StagingWriter:
    """Writes blocks for as long as the disk has room. With no `staging`, or once it fails, it writes nothing."""

    def __init__(self, staging: Staging | None, slot: int) -> None:
        self._staging = staging
        self._file: IO[bytes] | None = None
        if staging:
            with suppress(OSError):
                roots = _local_folders()
                _remove_expired(roots)
                folder = roots[slot % len(roots)] / f"{_PREFIX}{staging.token}"
                folder.mkdir(mode=0o700, exist_ok=True)
                self._file = open(folder / f"{slot}-{uuid.uuid4().hex}", "xb")  # noqa: SIM115

    def write(self, rows: Rows) -> None:
        """Append a block, or discard the file if the disk cannot take it."""
        if not (self._staging and self._file):
            return
        with suppress(OSError):
            if self._staging.has_room(Path(self._file.name).parent, self._file.tell(), rows.nbytes):
                _write_block(rows, self._file)
                self._file.flush()
                return
        self.discard()

    def discard(self) -> None:
        """Delete the file, and write no more."""
        if self._file:
            Path(self._file.name).unlink(missing_ok=True)
            with suppress(OSError):
                self._file.close()
            self._file = None

    def finish(self) -> StagedFile | None:
        """Close the file and describe it. None if it was discarded or never made."""
        if not self._file:
            return None
        with self._file as file:
            return StagedFile(file.name, file.tell(), _executor())


def _write_block(rows: Rows, file: IO[bytes]) -> None:
    """A header, and from the next page on the arrays, each aligned for the processor."""
    buffers: list[pickle.PickleBuffer] = []
    pickle.dump((serialization.dumps(rows, buffers), [len(buffer.raw()) for buffer in buffers]), file)
    file.write(bytes(-file.tell() % mmap.ALLOCATIONGRANULARITY))
    for buffer in buffers:
        file.write(buffer.raw())
        file.write(bytes(-file.tell() % _ALIGNMENT))


def _read_block(file: IO[bytes]) -> Rows:
    """Memory-map one block. The whole file is not mapped, since maps count towards a worker's memory limit."""
    skeleton, sizes = pickle.load(file)
    *starts, length = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    offset = file.tell() + -file.tell() % mmap.ALLOCATIONGRANULARITY
    view = memoryview(mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset))
    file.seek(offset + length)
    return serialization.loads(
        skeleton, buffers=[view[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    )


def remove_staged(token: str) -> None:
    """Remove a fit's folders from this executor, with whatever failed and speculative tasks left in them."""
    for root in _local_folders():
        shutil.rmtree(root / f"{_PREFIX}{token}", ignore_errors=True)


def _remove_expired(roots: list[Path]) -> None:
    """No job is sure to reach every executor, so later fits clear what earlier ones missed."""
    for folder in (folder for root in roots for folder in root.glob(f"{_PREFIX}{_ANY_TOKEN}")):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _EXPIRY_SECONDS:
                shutil.rmtree(folder)


def _local_folders() -> list[Path]:
    return [Path(folder) for folder in (os.getenv("SPARK_LOCAL_DIRS") or tempfile.gettempdir()).split(",")]


def _executor() -> str:
    return f"{socket.gethostname()}:{os.getenv('SPARK_LOCAL_DIRS')}"
