"""The live files of a Delta table's current version, by the `deltalake` package and with no Delta jars."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from logit_spark.errors import DataError
from logit_spark.readers.files import File, Files
from logit_spark.readers.listing import Roots, folder_values, is_on_driver
from logit_spark.storage.disk import DiskStore
from logit_spark.storage.paths import ancestors, is_uri
from logit_spark.storage.table_formats import TableFolder

# These change nothing in a live file. Deletion vectors and column mapping do, but only once they are used.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "deletionVectors", "columnMapping"}


class NeedsSpark(Exception):
    """The table's files are not simply its rows. The argument says why."""


def live_files(name: str, table: TableFolder, roots: Roots) -> Files:
    """Those at or below the roots."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise NeedsSpark('reading it without them needs the extra: pip install ".[delta]"') from None

    with TemporaryDirectory() as scratch:
        try:
            log = DeltaTable(table.path if isinstance(table.store, DiskStore) else _copied(table, Path(scratch)))
            _require_plain_files(log)
            schema, actions = pa.schema(log.schema().to_arrow()), pa.table(log.get_add_actions(flatten=True))
        except NeedsSpark:
            raise
        except Exception as error:  # The package raises plain exceptions for much that it cannot read.
            raise NeedsSpark(f"deltalake cannot read its log: {str(error).splitlines()[0]}") from None
        partitioned_by = log.metadata().partition_columns

    wanted = set(roots.paths)
    files = [
        File(table.store.for_spark(path), size, folder_values(table.path) | values)
        for path, size, values in _added(table, actions, partitioned_by)
        if not wanted.isdisjoint(ancestors(path))
    ]
    if not files:
        raise DataError(f"{name} has no rows in the current version of the Delta table {table.path}.")
    files.sort(key=lambda file: file.uri)
    given = frozenset(key for key, _ in roots.folders)
    return Files(name, files, is_on_driver(roots), given_columns=given, declared=schema)


def _copied(table: TableFolder, folder: Path) -> str:
    """A local copy of the log's recent part, which comes with Spark's credentials."""
    log = f"{table.path}/_delta_log"
    paths = [entry.path for entry in table.store.walk(log)]
    versions = {path: int(match[1]) for path in paths if (match := re.search(r"/_delta_log/(\d{20})\.[^/]*$", path))}
    checkpoints = sorted({version for path, version in versions.items() if ".checkpoint." in path})
    # From the last checkpoint but one, since the last may be half written.
    start = checkpoints[-2] if len(checkpoints) > 1 else 0
    (folder / "_delta_log").mkdir()
    for path, version in versions.items():
        if version >= start and path.endswith((".json", ".parquet")):
            (folder / "_delta_log" / path.rpartition("/")[2]).write_bytes(table.store.read(path))
    return str(folder)


def _require_plain_files(log: Any) -> None:
    features = set(log.protocol().reader_features or ())
    if unknown := sorted(features - _HARMLESS_FEATURES):
        raise NeedsSpark(f"it uses the feature {unknown[0]}")
    if log.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise NeedsSpark("it uses column mapping")
    if "deletionVectors" in features and _has_deletion_vectors(log):
        raise NeedsSpark("it uses deletion vectors")


def _has_deletion_vectors(log: Any) -> bool:
    try:
        return any(batch.num_rows for batch in log.deletion_vectors())
    except Exception:  # They lie outside a copy of the log, or this release of the package cannot tell.
        return True


def _added(table: TableFolder, actions: pa.Table, columns: Sequence[str]) -> list[tuple[str, int, dict]]:
    """Each live file's path and size, and its partition values as text."""
    if not len(actions):
        return []
    paths = [unquote(path) for path in actions["path"].to_pylist()]
    if any(is_uri(path) or path.startswith("/") for path in paths):
        raise NeedsSpark("its files lie outside its folder, as those of a shallow clone do")
    texts = {name: actions[f"partition.{name}"].cast(pa.string()).to_pylist() for name in columns}
    values = [{name: texts[name][row] for name in columns} for row in range(len(paths))]
    return list(zip([f"{table.path}/{path}" for path in paths], actions["size_bytes"].to_pylist(), values, strict=True))
