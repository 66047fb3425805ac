"""The rules for replacing an output: never an input, never someone else's files, and never in part."""

import glob
import json
import os
import posixpath
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any

from logit_spark.errors import OutputError
from logit_spark.storage.paths import disk_path, is_uri, uri_path, without_braces
from logit_spark.storage.stores import Kind, Store, swapped

MODEL_FILES = frozenset({"model.json", "coefficients.csv", "metrics.json", "report.html"})
_MANIFEST = "_logit_spark"
"""Lists the files that we wrote, in any folder but a model's. Readers of tables skip names that start with _."""


def write_manifest(store: Store, folder: str) -> None:
    store.write(f"{folder}/{_MANIFEST}", json.dumps(sorted(store.files(folder))).encode())


def input_names(inputs: Iterable[Any]) -> Iterator[str]:
    """The paths and table names among the inputs, which may be DataFrames or lists too."""
    for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if isinstance(item, list | tuple):
            yield from input_names(item)
        elif isinstance(item, str | os.PathLike):
            yield os.fspath(item)


class Output:
    """One place to write. `names` are the files of a model's folder that the new output replaces."""

    def __init__(
        self,
        store: Store,
        place: str,
        overwrite: bool,
        inputs: Iterable[Any],
        kind: Kind = None,
        names: Collection[str] = MODEL_FILES,
    ) -> None:
        self.store, self._overwrite, self._kind, self._names = store, overwrite, kind, names
        self._place = os.path.realpath(place) if place.startswith("/") else place
        self._inputs = list(input_names(inputs))

    def _beside(self, role: str) -> str:
        folder, name = posixpath.split(self._place)
        return posixpath.join(folder, f".{name}.logit_spark-{role}")

    def check(self) -> None:
        store, place = self.store, self._place
        if not store.kind(place) and store.kind(self._beside("previous")):
            store.move(self._beside("previous"), place)  # An earlier run was killed between its two renames.
        if (kind := store.kind(place)) is None:
            return
        present = store.files(place) if kind == "folder" else []
        if kind == "folder" and not present and self._kind != "file":
            return
        if read := next(filter(self._overlaps, self._inputs), None):
            raise OutputError(f"Replacing {place} would delete the input {read}. Choose another output.")
        if self._kind not in (None, kind):
            raise OutputError(f"{place} is a {kind}, and this output is a {self._kind}. Choose another output.")
        ours = set(self._names) & MODEL_FILES
        if _MANIFEST in present:
            with suppress(ValueError, TypeError):
                ours = {_MANIFEST, *json.loads(store.read(f"{place}/{_MANIFEST}"))}
        # Hadoop keeps a checksum beside each file on a local disk.
        if foreign := sorted(set(present) - ours - {f".{name}.crc" for name in ours}):
            raise OutputError(
                f"{place} holds {foreign[0]}, which is not part of this output, so it is not replaced even with "
                "--overwrite. Choose a new or empty folder."
            )
        if not self._overwrite:
            raise OutputError(f"{place} exists. Add --overwrite (overwrite=True) to replace it.")

    def _overlaps(self, read: str) -> bool:
        """Whether an input is the output, lies in it or holds it."""
        place = uri_path(self._place) if is_uri(self._place) else self._place
        if is_uri(read) and not read.startswith("file:"):
            # pyarrow counts the bucket as part of the path.
            paths = [uri_path(read), read.partition("://")[2]]
        else:
            matches = [found for each in without_braces(disk_path(read)) for found in glob.glob(each)]
            paths = [read, *map(os.path.realpath, matches)]
        parts = place.rstrip("/").split("/")
        return any(
            all(a == b or fnmatchcase(a, b) for a, b in zip(parts, path.rstrip("/").split("/"), strict=False))
            for path in paths
            if "/" in path and path.startswith("/") == place.startswith("/")
        )

    @contextmanager
    def draft(self) -> Iterator[str]:
        """A hidden path to write at, which takes the output's place if all goes well."""
        self.check()
        store, place = self.store, self._place
        draft, previous = self._beside(f"draft-{uuid.uuid4().hex[:8]}"), self._beside("previous")
        try:
            yield draft
            self.check()  # The place may have changed during a long write.
            if swapped(store, draft, place):
                return
            store.delete(previous)
            if store.kind(place):
                store.move(place, previous)
            store.move(draft, place)
            store.delete(previous)
        finally:
            if not store.kind(place) and store.kind(previous):
                store.move(previous, place)
            store.delete(draft)
