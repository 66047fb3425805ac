"""Folders whose log says which files are live: Delta, Hudi and Iceberg tables, and streaming sinks."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from logit_spark.errors import DataError
from logit_spark.storage.paths import base_name, loosely
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import Store

# In order of precedence: a Delta table may keep Hudi's or Iceberg's metadata too.
_LOGS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata": "iceberg", "_spark_metadata": "sink"}
_DESCRIPTIONS = {
    "delta": "a Delta table",
    "hudi": "a Hudi table",
    "iceberg": "an Iceberg table",
    "sink": "a stream's output",
}
_IN_LOG = re.compile(r"(.*?)/(?:(_delta_log|\.hoodie|_spark_metadata)/|(metadata)/[^/]*\.metadata\.json(?:\.gz)?$)")


@dataclass(frozen=True)
class TableFolder:
    """A folder with a log. It also holds rows that were deleted, replaced or never committed."""

    store: Store = field(compare=False)
    path: str
    format: str
    """delta, hudi, iceberg or sink."""

    @property
    def description(self) -> str:
        """What messages call it."""
        return _DESCRIPTIONS[self.format]

    def refusal(self) -> DataError:
        """The error for a path that would read its files directly, ignoring the log."""
        return DataError(
            f"{self.path} is {self.description}, whose folder also holds rows that were "
            f"deleted or replaced. Give {self.path} alone as the data, and pick rows with where."
        )


def folders_among(store: Store, folders: Sequence[str]) -> list[TableFolder]:
    """Those of some folders that have a log, by asking the store."""
    logs = store.existing([f"{folder}/{log}" for folder in folders for log in _LOGS])
    # Only Iceberg's metadata files make a folder called metadata a log.
    inside = (
        store.glob(f"{loosely(log)}/*.metadata.json*") if log.endswith("/metadata") else [f"{log}/"] for log in logs
    )
    return folders_in(store, [path for paths in inside for path in paths])


def folders_in(store: Store, paths: Iterable[str]) -> list[TableFolder]:
    """The folders whose logs are among some files, the deepest first."""
    logs = {(match[1], match[2] or match[3]) for path in paths if (match := _IN_LOG.match(path))}
    folders = sorted({folder for folder, _ in logs}, reverse=True)
    formats = (next(name for log, name in _LOGS.items() if (folder, log) in logs) for folder in folders)
    return [TableFolder(store, folder, name) for folder, name in zip(folders, formats, strict=True)]


def committed_names(sink: TableFolder) -> set[str]:
    """The names of the files in a streaming sink's log. They are unique, and outlast a move of the folder."""
    if isinstance(sink.store, ServerStore):
        return set(map(base_name, sink.store.logged(sink.path)))
    batches = {}
    for entry in sink.store.walk(f"{sink.path}/_spark_metadata"):
        if match := re.search(r"/(\d+)(\.compact)?$", entry.path):
            batches[int(match[1]), bool(match[2])] = entry.path
    # A compacted batch repeats all the earlier ones.
    start = max((number for number, is_compact in batches if is_compact), default=0)
    logs = (sink.store.read(path) for (number, _), path in batches.items() if number >= start)
    actions = (json.loads(line) for log in logs for line in log.splitlines()[1:])
    return {unquote(base_name(action["path"])) for action in actions if action["action"] == "add"}
