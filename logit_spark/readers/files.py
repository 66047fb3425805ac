"""The files of one table, as `listing` found them. Every reader takes them from here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa

from logit_spark.errors import DataError, LimitError
from logit_spark.spark.session import spark_session
from logit_spark.storage.locations import locate
from logit_spark.storage.paths import base_name, escaped, is_hidden, without_origin

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LOCAL_BYTES = 64 << 20
"""Files on the driver's disk up to this size in all are read without Spark."""

WHOLE_BYTES = 512 << 20
"""The most that is taken of a format that must be read whole, such as a workbook."""

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".deflate": None, ".snappy": None}
_USUAL_COMPRESSION_RATIO = 5


@dataclass(frozen=True)
class File:
    """One file of a table."""

    uri: str
    """As Spark takes it, and not percent-encoded."""
    size: int
    folders: Mapping[str, str | None] = field(default_factory=dict)
    """What the folders named column=value above it say."""
    content: bytes | None = None
    """The bytes of a file that came out of another, and is in no store."""

    @property
    def path(self) -> str:
        """Without the scheme and the host."""
        return without_origin(self.uri)

    @property
    def compression(self) -> str:
        """The extension of the compression, if there is any."""
        suffix = PurePosixPath(self.path.lower()).suffix
        return suffix if suffix in COMPRESSIONS else ""

    @property
    def extension(self) -> str:
        """In lower case, and without that of the compression."""
        return PurePosixPath(self.path.lower().removesuffix(self.compression)).suffix

    def source(self) -> str | pa.BufferReader:
        """What pyarrow opens, for a file that is in memory or on this machine's disk."""
        return self.path if self.content is None else pa.BufferReader(self.content)

    def stream(self) -> pa.NativeFile:
        """The same, decompressed."""
        return pa.input_stream(self.source(), compression=COMPRESSIONS.get(self.compression))

    def read(self) -> bytes:
        """All its bytes, decompressed, from any store."""
        if self.content is None and not self.uri.startswith("file:"):
            store, path = locate(self.uri)
            return File(self.uri, self.size, content=store.read(path)).read()
        with self.stream() as stream:
            return stream.read()


@dataclass(frozen=True)
class Files:
    """Every file of a table that is neither empty nor hidden."""

    name: str
    """What the user called the table."""
    all: Sequence[File]
    on_driver: bool
    """Whether the driver has them on its own disk, or in memory."""
    roots: Sequence[str] = ()
    """Paths under which Spark finds these files and no others, if there are such."""
    given_columns: frozenset[str] = frozenset()
    """The columns of the folders at or above the paths given."""
    declared: pa.Schema | None = None
    """The schema that a table format keeps apart from its files."""

    @property
    def are_held(self) -> bool:
        """Whether they are in memory alone, out of Spark's reach."""
        return self.all[0].content is not None

    @property
    def are_small(self) -> bool:
        """Whether the driver should read them itself."""
        sizes = (file.size * (_USUAL_COMPRESSION_RATIO if file.compression else 1) for file in self.all)
        return self.are_held or (self.on_driver and sum(sizes) <= LOCAL_BYTES)

    def spark_paths(self, some: Sequence[File] | None = None) -> list[str]:
        """What makes Spark read these files, or some of them."""
        some = self.all if some is None else some
        if hidden := next((file for file in some if is_hidden(base_name(file.path))), None):
            raise DataError(f"Spark skips a file named like {hidden.path}. Rename it.")
        paths = self.roots if self.roots and len(some) == len(self.all) else [file.uri for file in some]
        return list(map(escaped, paths))

    def whole_frame(self) -> DataFrame:
        """A row for each file, with its `path` and all its `content`. It has Spark's credentials, on any store."""
        reader = spark_session().read.format("binaryFile").option("recursiveFileLookup", True)
        return reader.load(self.spark_paths()).select("path", "content")


def whole_files(batches: Iterable[pa.RecordBatch]) -> Iterator[File]:
    """The files in the batches of `Files.whole_frame`."""
    for batch in batches:
        for uri, cell in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            content = cell.as_buffer()
            yield File(uri, content.size, content=content)


def refuse_too_large(name: str, size: int, way_out: str = "Save it as Parquet or CSV.") -> None:
    """Hold a format that must be read whole to its limit."""
    if size > WHOLE_BYTES:
        raise LimitError(
            f"{name} has {size >> 20:,} MB, and the limit for its format is {WHOLE_BYTES >> 20}. {way_out}"
        )
