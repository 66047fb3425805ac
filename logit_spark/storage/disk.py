"""The driver's own disk, and what is mounted on it."""

import glob
import os
import stat
from pathlib import Path

from logit_spark.storage.store import Entry, Kind, Store


class DiskStore(Store):
    """Files that Python opens itself."""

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
                return [entry for name in sorted(os.listdir(path)) for entry in self.walk(f"{path}/{name}")]
            case "file":
                return [Entry(path, os.path.getsize(path))]
        return []

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def for_spark(self, path: str) -> str:
        return f"file:{path}"


class MountStore(DiskStore):
    """Databricks' storage, which every machine of a cluster mounts at /Volumes or /dbfs."""

    def for_spark(self, path: str) -> str:
        return path if path.startswith("/Volumes/") else "dbfs:" + path.removeprefix("/dbfs")
