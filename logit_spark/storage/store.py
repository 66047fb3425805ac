"""What every store offers: the driver's disk, Hadoop's file systems, and what only Spark's readers reach."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from logit_spark.storage.paths import is_hidden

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
        """The file at a path, or every file below it. Empty if nothing is there."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A whole file."""

    def walk_all(self, paths: Sequence[str]) -> list[Entry]:
        """The `walk` of each of some paths."""
        return [entry for path in paths for entry in self.walk(path)]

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

    def _walk_each(self, folder: str, names: Sequence[str]) -> list[Entry]:
        entries = []
        for name in names:
            try:
                entries += self.walk(f"{folder}/{name}")
            except OSError:
                if not is_hidden(name):  # Another run's draft is private, and may go at any moment.
                    raise
        return entries


class WritableStore(Store):
    """A store whose files this process can write, move and delete. The defaults suit an object store."""

    has_folders = False
    """Whether folders are real, and they and their files have permissions."""

    exchanges = False
    """Whether `exchange` is worth trying."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Write a file, and any folder above it."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Move a file to a new name, and make any folder above that."""

    @abstractmethod
    def replace(self, source: str, target: str) -> None:
        """Move a small file over another. A reader gets one or the other, whole."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there."""

    def make_private(self, folder: str) -> None:
        """Make a new folder that no other user can enter."""

    def copy_access(self, old: str, new: str) -> None:
        """Give `new` the mode, group, owner and ACL of `old`. Where one cannot be given, access is narrower."""

    def rename_folder(self, source: str, target: str) -> bool:
        """Rename a folder in one step, if the store can and no output is there."""
        return False

    def exchange(self, one: str, other: str) -> bool:
        """Exchange two folders in one step, if the store can."""
        return False


def without_group(mode: int) -> int:
    """The mode for a file that has lost its group. That group's members now count as others."""
    others = mode & (mode >> 3) & 0o7
    return mode & ~0o2077 | others
