"""Files on a store that only Spark's server reaches.

Spark writes folders, and cannot replace one in a single step. So such a file is a folder of its name, which holds
numbered versions. The highest is the file.
"""

import re
import uuid
from collections.abc import Mapping

from logit_spark.errors import OutputError
from logit_spark.storage.outputs import put_file
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import Store, WritableStore

_VERSION = re.compile(r"/version-(\d{8})-\w+/part-[^/]*$")


def file_of(path: str) -> str | None:
    """The file that a path is a version of, if it is one."""
    version = _VERSION.search(path)
    return path[: version.start()] if version else None


def is_marker(path: str) -> bool:
    """Whether a path is one of the hidden files that Spark leaves in a version's folder."""
    return re.search(r"(^|/)version-\d{8}-\w+/[._]", path) is not None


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
            store.write(f"{folder}/_SUCCESS", b"")
            put_file(store, f"{folder}/part-00000", files[path] + b"\n", earlier[-1] if earlier else None)
        else:
            assert isinstance(store, ServerStore)
            store.write_part(folder, files[path])


def out_of_reach(place: str, what: str, way_out: str) -> OutputError:
    """The error for what cannot be done safely through the server."""
    return OutputError(f"Only Spark's server reaches {place}, and it cannot {what}. {way_out}")


def _versions(store: Store, path: str) -> list[str]:
    return sorted(entry.path for entry in store.walk(path) if _VERSION.search(entry.path))
