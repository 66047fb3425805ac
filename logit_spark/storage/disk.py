"""The driver's own disk, and what is mounted on it."""

import ctypes
import glob
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

from logit_spark.storage.store import Entry, Kind, WritableStore, without_group

_ACLS = ("system.posix_acl_access", "system.posix_acl_default")


class DiskStore(WritableStore):
    """Files that Python opens itself."""

    has_folders = True
    exchanges = sys.platform in ("linux", "darwin")

    def kind(self, path: str) -> Kind:
        try:
            return "folder" if stat.S_ISDIR(os.stat(path).st_mode) else "file"
        except (FileNotFoundError, NotADirectoryError):
            return None

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))

    def walk(self, path: str) -> list[Entry]:
        match self.kind(path):
            case "folder":
                return self._walk_each(path, sorted(os.listdir(path)))
            case "file":
                return [Entry(path, os.path.getsize(path))]
        return []

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def for_spark(self, path: str) -> str:
        return f"file:{path}"

    def write(self, path: str, data: bytes) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.rename(source, target)

    def replace(self, source: str, target: str) -> None:
        os.replace(source, target)

    def delete(self, path: str) -> None:
        if self.kind(path) == "folder":
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def make_private(self, folder: str) -> None:
        Path(folder).mkdir(mode=0o700, parents=True)

    def copy_access(self, old: str, new: str) -> None:
        before = os.stat(old)
        mode = stat.S_IMODE(before.st_mode)
        if os.stat(new).st_gid != before.st_gid:
            try:
                os.chown(new, -1, before.st_gid)
            except OSError:
                mode = without_group(mode)
        _copy_acls(old, new)
        if stat.S_IMODE(os.stat(new).st_mode) != mode:  # Some file systems have one mode for all, and no chmod.
            os.chmod(new, mode)
        if os.stat(new).st_uid != before.st_uid:
            with suppress(OSError):  # Only root may give a file away.
                os.chown(new, before.st_uid, -1)

    def rename_folder(self, source: str, target: str) -> bool:
        try:
            os.rename(source, target)
        except OSError:
            return False
        return True

    def exchange(self, one: str, other: str) -> bool:
        # Python has no call for it.
        libc, paths = ctypes.CDLL(None), (os.fsencode(one), os.fsencode(other))
        here, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS.
        if hasattr(libc, "renameat2"):
            return libc.renameat2(here, paths[0], here, paths[1], exchange) == 0
        return hasattr(libc, "renamex_np") and libc.renamex_np(*paths, exchange) == 0


class MountStore(DiskStore):
    """Databricks' storage, which every machine of a cluster mounts at /Volumes or /dbfs. Objects lie behind it."""

    exchanges = False

    def rename_folder(self, source: str, target: str) -> bool:
        return False

    def for_spark(self, path: str) -> str:
        return path if path.startswith("/Volumes/") else "dbfs:" + path.removeprefix("/dbfs")


def _copy_acls(old: str, new: str) -> None:
    """Linux keeps them as extended attributes. One that `new` merely inherited is removed."""
    if sys.platform != "linux":
        return
    try:
        wanted, inherited = os.listxattr(old), os.listxattr(new)
    except OSError:  # This file system has none.
        return
    for name in _ACLS:
        if name in wanted:
            os.setxattr(new, name, os.getxattr(old, name))
        elif name in inherited:
            os.removexattr(new, name)
