"""Files on a store that only Spark's server reaches.

Spark writes folders, and cannot replace one in a single step. So such a file is a folder of its name, which holds
numbered versions. The highest is the file.
"""

import re
import uuid
from collections.abc import Mapping
from typing import NamedTuple

from logit_spark.errors import OutputError
from logit_spark.storage.outputs import files_in, put_file
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import Kind, Store, WritableStore

_VERSION = re.compile(r"/version-(\d{8})-\w+/part-[^/]*$")
_MARKER = re.compile(r"/version-\d{8}-\w+/[._]")


class Held(NamedTuple):
    """The files of a folder, with all the versions of a file as one. A folder of versions holds the file ""."""

    names: set[str]
    all_versioned: bool


def held_in(store: Store, folder: str) -> Held:
    """What a folder holds, apart from the hidden files that Spark leaves beside a version."""
    paths = [f"/{name}" for name in files_in(store, folder) if not _MARKER.search(f"/{name}")]
    return Held({_VERSION.sub("", path)[1:] for path in paths}, all(map(_VERSION.search, paths)))


def kind_of(store: Store, path: str) -> Kind:
    """What is at a path, where a folder of versions is a file."""
    if (kind := store.kind(path)) != "folder":
        return kind
    names = held_in(store, path).names
    if not names and not isinstance(store, WritableStore):
        return None  # Its first version may have failed, and the server cannot remove the folder.
    return "file" if names == {""} else "folder"


def read_latest(store: Store, path: str) -> bytes:
    """The content of a folder of versions."""
    if not (versions := _versions(store, path)):
        raise FileNotFoundError(path)
    return store.read(versions[-1]).removesuffix(b"\n")


def add_versions(store: Store, files: Mapping[str, bytes]) -> None:
    """Add a version of each file, by its full path. A model counts from its model.json, so that is last."""
    for path in sorted(files, key=lambda path: path.endswith("/model.json")):
        earlier = _versions(store, path)
        number = max((int(found) for each in earlier for found in _VERSION.findall(each)), default=0) + 1
        # A run that died may have left an empty folder with this number.
        folder = f"{path}/version-{number:08}-{uuid.uuid4().hex[:8]}"
        if isinstance(store, WritableStore):
            put_file(store, f"{folder}/part-00000", files[path] + b"\n", earlier[-1] if earlier else None)
        else:
            assert isinstance(store, ServerStore)
            store.write_part(folder, files[path])


def out_of_reach(place: str, what: str, way_out: str) -> OutputError:
    """The error for what cannot be done safely through the server."""
    return OutputError(f"Only Spark's server reaches {place}, and it cannot {what}. {way_out}")


def _versions(store: Store, path: str) -> list[str]:
    return sorted(entry.path for entry in store.walk(path) if _VERSION.search(entry.path))
