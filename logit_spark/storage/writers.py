"""Reading and writing the files that the driver holds in memory: models, reports, exports and decisions."""

import os
import time
from collections.abc import Collection, Iterable, Mapping

from logit_spark.errors import OutputError
from logit_spark.storage import versions
from logit_spark.storage.access import for_driver, for_output
from logit_spark.storage.inputs import refuse_overlap
from logit_spark.storage.journal import journals_of
from logit_spark.storage.outputs import MODEL_FILES, Folder, as_output_errors, put_file, refuse_to_replace, wrong_kind
from logit_spark.storage.paths import parent
from logit_spark.storage.store import Kind, Store, WritableStore

PathLike = str | os.PathLike[str]

_PAUSES = (0.05, 0.1, 0.2, 0.4)
"""Seconds between the tries of a read. While a file is replaced, S3A may fail one, and Azure may lack the file."""


def read_file(path: PathLike) -> bytes:
    """A whole file, even one that is being replaced."""
    store, place = for_driver(os.fspath(path))
    for pause in _PAUSES:
        try:
            return _read(store, place)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not journals_of(store, parent(place)):
                raise
        time.sleep(pause)
    return _read(store, place)


def is_vacant(path: PathLike) -> bool:
    """Whether no model is or was there: there is nothing, an empty folder, or what a failed first save left."""
    with as_output_errors(path):
        store, place = for_driver(os.fspath(path))
        if (kind := store.kind(place)) != "folder":
            return kind is None
        held = versions.held_in(store, place)
        return held.all_versioned and "model.json" not in held.names


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[object] = (), kind: Kind = None) -> None:
    """Refuse now, before any work, an output that would be refused later. With no `kind`, either may be there."""
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        if (kind or versions.kind_of(store, place)) == "file":
            _check_file(store, place, overwrite, inputs)
        else:
            _check_folder(store, place, overwrite, inputs, MODEL_FILES)


def write_file(
    path: PathLike, data: bytes, *, overwrite: bool, inputs: Iterable[object] = (), is_export: bool = False
) -> None:
    """Write one file. An export is for other programs, which would not understand a folder of versions."""
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        if direct := _check_file(store, place, overwrite, inputs):
            put_file(direct, place, data, like=place if store.kind(place) else None)
        else:
            _add_versions(store, place, {place: data}, is_export)


def write_folder(path: PathLike, files: Mapping[str, bytes], *, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Write a folder of files: all of them, or none."""
    is_export = not files.keys() <= MODEL_FILES
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        if direct := _check_folder(store, place, overwrite, inputs, files.keys()):
            folder = Folder(direct, place, MODEL_FILES.intersection(files))
            with folder.replacing(overwrite=overwrite, listed=is_export) as draft:
                for name, data in files.items():
                    direct.write(f"{draft}/{name}", data)
        else:
            _add_versions(store, place, {f"{place}/{name}": data for name, data in files.items()}, is_export)


def _read(store: Store, place: str) -> bytes:
    match store.kind(place):
        case "file":
            return store.read(place)
        case "folder":
            return versions.read_latest(store, place)
    raise FileNotFoundError(place)


def _check_file(store: Store, place: str, overwrite: bool, inputs: Iterable[object]) -> WritableStore | None:
    """Returns the store to write with, or None if the file is to be a folder of versions."""
    found = versions.kind_of(store, place)
    if found == "folder":
        raise wrong_kind(place, found, "file")
    refuse_overlap(place, inputs, ())
    if found and not overwrite:
        raise refuse_to_replace(place)
    plain_kind = store.kind(place)
    if isinstance(store, WritableStore):
        return None if plain_kind == "folder" else store
    if plain_kind == "file":
        raise _written_another_way(place)
    return None


def _check_folder(
    store: Store, place: str, overwrite: bool, inputs: Iterable[object], names: Collection[str]
) -> WritableStore | None:
    """Returns the store to write with, or None if the files are to be folders of versions."""
    if store.kind(place) == "file":
        raise wrong_kind(place, "file", "folder")
    refuse_overlap(place, inputs, names)
    held = versions.held_in(store, place)
    is_ours = held.all_versioned and held.names <= set(names)
    if isinstance(store, WritableStore) and not (held.names and is_ours):
        Folder(store, place, MODEL_FILES.intersection(names)).check(overwrite=overwrite)
        return store
    if not is_ours:
        raise _written_another_way(place)
    if ("model.json" in held.names or held.names == set(names)) and not overwrite:
        raise refuse_to_replace(place)
    return None


def _add_versions(store: Store, place: str, files: Mapping[str, bytes], is_export: bool) -> None:
    if is_export:
        raise versions.out_of_reach(place, "write a file by name", "Export to a file: path, and copy it there.")
    versions.add_versions(store, files)


def _written_another_way(place: str) -> OutputError:
    way_out = "Choose a new or empty folder, or run this with spark-submit."
    return versions.out_of_reach(place, "safely replace files that were written another way", way_out)
