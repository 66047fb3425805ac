"""Reading and writing the files that the driver holds in memory: models, reports, exports and decisions."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from logit_spark.errors import OutputError
from logit_spark.storage import versions
from logit_spark.storage.access import for_driver, for_output
from logit_spark.storage.inputs import refuse_overlap
from logit_spark.storage.outputs import MODEL_FILES, Folder, as_output_errors, files_in, put_file, refuse_to_replace
from logit_spark.storage.store import Kind, Store, WritableStore

PathLike = str | os.PathLike[str]

_PAUSES = (0.05, 0.1, 0.2, 0.4)
"""Seconds between the tries of a read. S3A fails one if the object is replaced meanwhile."""


def read_file(path: PathLike) -> bytes:
    """A whole file, even one that is being replaced."""
    store, place = for_driver(os.fspath(path))
    for pause in _PAUSES:
        try:
            return _read(store, place)
        except (FileNotFoundError, PermissionError):
            raise
        except OSError:
            time.sleep(pause)
    return _read(store, place)


def is_vacant(path: PathLike) -> bool:
    """Whether no model is or was there: there is nothing, an empty folder, or what a failed first save left."""
    with as_output_errors(path):
        store, place = for_driver(os.fspath(path))
        kind = store.kind(place)
        return kind is None or (kind == "folder" and _holds_no_model(files_in(store, place)))


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[Any] = (), kind: Kind = None) -> None:
    """Refuse now, before any work, an output that would be refused later. With no `kind`, either may be there."""
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        _check(store, place, overwrite, inputs, kind, () if kind == "file" else MODEL_FILES)


def write_file(
    path: PathLike, data: bytes, *, overwrite: bool, inputs: Iterable[Any] = (), is_export: bool = False
) -> None:
    """Write one file. An export is for other programs, which would not understand a folder of versions."""
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        if _check(store, place, overwrite, inputs, "file", ()):
            _refuse_export(place, is_export)
            versions.add_versions(store, {place: data})
        else:
            assert isinstance(store, WritableStore)
            put_file(store, place, data, like=place if store.kind(place) else None)


def write_folder(path: PathLike, files: Mapping[str, bytes], *, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Write a folder of files: all of them, or none."""
    is_export = not files.keys() <= MODEL_FILES
    with as_output_errors(path):
        store, place = for_output(os.fspath(path))
        if _check(store, place, overwrite, inputs, "folder", files.keys()):
            _refuse_export(place, is_export)
            versions.add_versions(store, {f"{place}/{name}": data for name, data in files.items()})
            return
        assert isinstance(store, WritableStore)
        with Folder(store, place, files.keys() & MODEL_FILES).replacing(overwrite=overwrite, listed=is_export) as draft:
            for name, data in files.items():
                store.write(f"{draft}/{name}", data)


def _read(store: Store, place: str) -> bytes:
    match store.kind(place):
        case "file":
            return store.read(place)
        case "folder":
            return versions.read_latest(store, place)
    raise FileNotFoundError(place)


def _holds_no_model(present: set[str]) -> bool:
    return all(versions.file_of(name) not in (None, "model.json") for name in _without_markers(present))


def _without_markers(present: set[str]) -> set[str]:
    return {name for name in present if not versions.is_marker(name)}


def _check(
    store: Store, place: str, overwrite: bool, inputs: Iterable[Any], kind: Kind, names: Collection[str]
) -> bool:
    """Refuse an output that may not be written. Returns whether its files are folders of versions."""
    is_direct = isinstance(store, WritableStore)
    found = store.kind(place)
    present = _without_markers(files_in(store, place)) if found == "folder" else set()
    owners = {versions.file_of(f"/{name}") for name in present}
    if found == "folder" and (owners == {""} or (kind == "file" and not is_direct and not present)):
        found = "file" if present else None
    if found and kind not in (None, found):
        raise OutputError(f"{place} is a {found}, and this output is a {kind}. Choose another output.")
    refuse_overlap(place, inputs, names)

    is_versioned = bool(present) and owners <= {"", *(f"/{name}" for name in names)}
    if found == "folder" and isinstance(store, WritableStore) and not is_versioned:
        Folder(store, place, MODEL_FILES.intersection(names)).check(overwrite=overwrite)
        return False
    is_whole = found == "file" or (bool(present) and ("model.json" not in names or not _holds_no_model(present)))
    if is_whole and not overwrite:
        raise refuse_to_replace(place)
    if (present or found == "file") and not (is_versioned or is_direct):
        way_out = "Choose a new folder, or run this command with spark-submit."
        raise versions.out_of_reach(place, "safely replace files that were written another way", way_out)
    return is_versioned or not is_direct


def _refuse_export(place: str, is_export: bool) -> None:
    if is_export:
        raise versions.out_of_reach(place, "write a file by name", "Export to a file: path, and copy it there.")
