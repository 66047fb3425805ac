"""What every store offers: the driver's disk, Hadoop's file systems, and what only Spark's readers reach."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

Kind = Literal["file", "folder"] | None


class Entry(NamedTuple):
    """A file, under its full path."""

    path: str
    size: int


class Store(ABC):
    """A file system. Its paths are absolute, and are not percent-encoded."""

    lists_hidden = True
    """Whether `walk` gives the files that Spark takes for hidden."""

    @abstractmethod
    def kind(self, path: str) -> Kind:
        """What is at a path, if anything."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]:
        """The files and folders that a pattern with no braces matches."""

    @abstractmethod
    def walk(self, path: str) -> list[Entry]:
        """The file at a path, or every file below it. None if nothing is there."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A whole file."""

    def existing(self, paths: Sequence[str]) -> list[str]:
        """Those of some paths that exist. One that the user may not look at does not."""
        found = []
        for path in paths:
            try:
                found += [path] if self.kind(path) else []
            except OSError:
                continue
        return found

    def for_spark(self, path: str) -> str:
        """The path as Spark's readers and writers take it."""
        return path
