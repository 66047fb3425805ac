"""Which files are the table. It is decided here alone, for every store, session and format."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from logit_spark.errors import DataError
from logit_spark.readers.files import File, Files
from logit_spark.storage.disk import DiskStore
from logit_spark.storage.journal import uncommitted
from logit_spark.storage.locations import locate
from logit_spark.storage.paths import (
    ancestors,
    base_name,
    is_glob,
    is_hidden,
    is_visible,
    parent,
    without_braces,
    without_origin,
)
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import Entry, Store
from logit_spark.storage.table_formats import TableFolder, committed_names, folders_among, folders_in

_MANY_ROOTS = 32
"""Past this many paths, Spark's parallel listing is quicker than a walk of each."""
_PROBED_FOLDERS = 24
_TABLE_DATA = (".parquet", ".orc", ".avro")


@dataclass(frozen=True)
class Roots:
    """The files and folders that the user's paths and globs name in one store."""

    store: Store
    paths: Sequence[str]

    @property
    def folders(self) -> set[tuple[str, str | None]]:
        """What the folders named column=value at or above them say."""
        return {pair for path in self.paths for pair in folder_values(path).items()}


def folder_values(folder: str) -> dict[str, str | None]:
    """What each part named column=value of a folder's path says."""
    pairs = (map(unquote, part.split("=", 1)) for part in without_origin(folder).split("/") if "=" in part[1:])
    return {name: None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value for name, value in pairs}


def find_roots(paths: Sequence[str]) -> list[Roots]:
    """What the paths name. A name that exists is never taken for a glob."""
    stores: dict[str, Store] = {}
    found: dict[str, list[str]] = defaultdict(list)
    for given in paths:
        store, path = locate(given)
        matches = [path]
        if is_glob(path) and not store.kind(path):
            matches = [match for pattern in without_braces(path) for match in _matches(store, pattern)]
        if not matches:
            raise DataError(f"There is no file or folder {given!r}.")
        origin = store.for_spark(path).removesuffix(without_origin(store.for_spark(path)))
        stores.setdefault(origin, store)
        found[origin] += map(_past_links, matches) if isinstance(store, DiskStore) else matches
    return [Roots(stores[origin], list(dict.fromkeys(roots))) for origin, roots in found.items()]


def _past_links(path: str) -> str:
    """A link may lead into a Delta table. A file keeps its own name, which tells its format."""
    if os.path.isdir(path):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(os.path.dirname(path)), base_name(path))


def _matches(store: Store, pattern: str) -> list[str]:
    """A wildcard matches no hidden name, though the user may spell one out."""
    spelt_out = set(pattern.split("/"))
    matches = store.glob(pattern)
    return [path for path in matches if not any(is_hidden(part) for part in set(path.split("/")) - spelt_out)]


def enclosing_folders(roots: Roots) -> list[TableFolder]:
    """The table formats and streaming sinks that these paths are, or lie in, the nearest first."""
    # Of many paths, the listing shows which are tables themselves.
    own = 0 if len(roots.paths) == 1 else 1
    folders = dict.fromkeys(folder for path in roots.paths for folder in ancestors(path)[own:])
    return folders_among(roots.store, _spread(list(folders), len(ancestors(roots.paths[0]))))


def list_files(name: str, roots: Sequence[Roots], enclosing: Sequence[TableFolder]) -> Files:
    """The files below the roots, at any depth, that a finished write left there."""
    files: list[File] = []
    spelt: dict[str, str] = {}
    spark_agrees = True
    for each in roots:
        entries, are_sparks = _entries(each, enclosing)
        spark_agrees &= are_sparks
        for entry in entries:
            uri = each.store.for_spark(entry.path)
            # As in Spark, case does not tell columns apart.
            folders = folder_values(parent(uri)).items()
            files.append(
                File(uri, entry.size, {spelt.setdefault(key.casefold(), key): value for key, value in folders})
            )
    if not files:
        raise DataError(f"{name} is empty: it has no rows.")
    spark_roots = [each.store.for_spark(path) for each in roots for path in each.paths] if spark_agrees else []
    given = {(spelt.get(key.casefold(), key), value) for each in roots for key, value in each.folders}
    below = {key for file in files for key, value in file.folders.items() if (key, value) not in given}
    columns = frozenset(key for key, _ in given) - below
    return Files(name, files, all(map(is_on_driver, roots)), spark_roots, columns)


def is_on_driver(roots: Roots) -> bool:
    """Whether the paths are on the driver's own disk, and not on a mount of some other store."""
    return isinstance(roots.store, DiskStore) and roots.store.for_spark(roots.paths[0]).startswith("file:")


def _entries(roots: Roots, enclosing: Sequence[TableFolder]) -> tuple[list[Entry], bool]:
    """The table's files under some roots, and whether Spark would find just those there."""
    store, paths = roots.store, set(roots.paths)
    if len(paths) > _MANY_ROOTS and not isinstance(store, DiskStore):
        store = ServerStore()
    everything = sorted(set(store.walk_all(roots.paths)))
    root_of = {entry: next(path for path in ancestors(entry.path) if path in paths) for entry in everything}
    for path in sorted(paths - set(root_of.values())):
        if not store.kind(path):
            raise DataError(f"There is no file or folder {path!r}.")
    visible = [entry for entry in everything if is_visible(entry.path.removeprefix(root_of[entry]))]

    if store.lists_hidden:
        inner = folders_in(roots.store, [entry.path for entry in everything])
    else:
        above = ((folder, root_of[entry]) for entry in visible for folder in ancestors(parent(entry.path)))
        folders = sorted({folder for folder, root in above if folder.startswith(root)})
        inner = folders_among(roots.store, _spread(folders, 0))
    tables = list(dict.fromkeys([*enclosing, *inner]))
    unwanted = uncommitted(store, everything)
    kept = [entry for entry in visible if entry.size and entry.path not in unwanted]
    for table in tables:
        kept = _without_leftovers(kept, table)
    are_nested = any(paths.intersection(ancestors(path)[1:]) for path in paths)
    return kept, len(kept) == len(visible) and not (tables or are_nested)


def _spread(folders: list[str], first: int) -> list[str]:
    """The first few folders and a sample of the others: each costs a store several requests."""
    others = folders[first:]
    return folders[:first] + others[:: len(others) // _PROBED_FOLDERS + 1]


def _without_leftovers(entries: list[Entry], table: TableFolder) -> list[Entry]:
    """Without what a streaming sink never committed. The files of a table format cannot be read apart from it."""
    inside = {entry for entry in entries if entry.path.startswith(f"{table.path}/")}
    if table.format == "sink":
        committed = committed_names(table)
        return [entry for entry in entries if entry not in inside or base_name(entry.path) in committed]
    if any(entry.path.endswith(_TABLE_DATA) for entry in inside):
        raise table.refusal()
    return entries
