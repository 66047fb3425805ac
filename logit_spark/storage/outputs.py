"""Replacing an output: never someone else's files, never in part, and never with wider access."""

import json
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from logit_spark.errors import OutputError
from logit_spark.storage import journal
from logit_spark.storage.paths import ancestors, base_name, is_hidden, parent, without_origin
from logit_spark.storage.store import Store, WritableStore

MODEL_FILES = frozenset({"model.json", "coefficients.csv", "metrics.json", "report.html"})
MANIFEST = "_logit_spark"
"""Lists the files that we wrote, in any folder but a model's. Readers of tables skip names that start with _."""


def files_in(store: Store, folder: str) -> set[str]:
    """The files of an output, relative to it, without what an unfinished write has left."""
    entries = store.walk(folder)
    paths = {entry.path for entry in entries} - journal.uncommitted(store, entries)
    names = (without_origin(path).removeprefix(f"{without_origin(folder)}/") for path in paths)
    return {name for name in names if not journal.is_working_file(name)}


def refuse_to_replace(place: str) -> OutputError:
    """The error for an output that is there, and was not to be replaced."""
    return OutputError(f"{place} exists. Add --overwrite (overwrite=True) to replace it.")


def wrong_kind(place: str, found: str, wanted: str) -> OutputError:
    """The error for a file in the place of a folder, or the reverse."""
    return OutputError(f"{place} is a {found}, and this output is a {wanted}. Choose another output.")


@contextmanager
def as_output_errors(path: object) -> Iterator[None]:
    """Raise a store's failure in one line."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error}") from None
    except Exception as error:
        cause = str(getattr(error, "java_exception", ""))
        if not cause.startswith(("java.io.", "java.nio.", "org.apache.hadoop.")):
            raise
        raise OutputError(f"{path} cannot be written: {cause.splitlines()[0]}") from None


def put_file(store: WritableStore, path: str, data: bytes, like: str | None = None) -> None:
    """Write one file so that it appears whole, with the access of the file `like`."""
    with _private(store, journal.draft_beside(path, _new_run())) as draft:
        store.write(f"{draft}/new", data)
        if like and store.has_folders:
            store.copy_access(like, f"{draft}/new")
        store.replace(f"{draft}/new", path)


class Folder:
    """An output folder. `unlisted` are the files that are ours there if it has no manifest."""

    def __init__(self, store: WritableStore, place: str, unlisted: Collection[str] = ()) -> None:
        self._store, self._place, self._unlisted = store, place, unlisted

    def check(self, *, overwrite: bool) -> set[str]:
        """Refuse to replace the whole folder, unless that is allowed. Returns its files."""
        journal.recover(self._store, self._place)
        present = files_in(self._store, self._place)
        self._require_ours(self._place, present)
        if present - {MANIFEST} and not overwrite:
            raise refuse_to_replace(self._place)
        return present

    @contextmanager
    def replacing(self, *, overwrite: bool, listed: bool = True) -> Iterator[str]:
        """A hidden folder to write, which then replaces the whole output."""
        store = self._store
        may_exchange = bool(self.check(overwrite=overwrite)) and store.exchanges
        with self._draft(may_exchange=may_exchange) as draft:
            yield f"{draft}/new"
            if listed:
                self._list(f"{draft}/new", _names(store, f"{draft}/new"))
            old = self.check(overwrite=overwrite)  # It may have changed during a long write.
            self._publish(draft, old, present=old, may_exchange=may_exchange)

    @contextmanager
    def adding(self, *, overwrite: bool, is_partitioned: bool) -> Iterator[str]:
        """A hidden folder to write, whose files then join those of the same folders, or replace them."""
        store, place = self._store, self._place
        with self._draft(may_exchange=False) as draft:
            yield f"{draft}/new"
            written = _by_folder(_names(store, f"{draft}/new"))
            if is_partitioned:  # Runs for different days share no file, not even _SUCCESS.
                for name in written.pop("", ()):
                    store.delete(f"{draft}/new/{name}")
            if written:
                journal.recover(store, place, [place + leaf for leaf in written])
            present = files_in(store, place)
            there, old = _by_folder(present), set()
            for leaf, names in written.items():
                before = there.get(leaf, set())
                if overwrite:
                    self._require_ours(place + leaf, before)
                else:
                    names = names | self._ours(place + leaf, before)
                    before = before & {MANIFEST, *written[leaf]}
                self._list(f"{draft}/new{leaf}", names)
                old |= {f"{leaf}/{name}"[1:] for name in before}
            self._publish(draft, old, present, may_exchange=False)

    @contextmanager
    def _draft(self, *, may_exchange: bool) -> Iterator[str]:
        """Inside the output unless it may take the output's place, since the user may have no right to write above."""
        store, place = self._store, self._place
        run = _new_run()
        inside, beside = journal.draft_inside(place, run), journal.draft_beside(place, run)
        with _private(store, beside if store.has_folders and not store.kind(place) else inside) as draft:
            # The rename fails where an exchange would: at a mount point, or under a folder that is read-only.
            if may_exchange and store.rename_folder(draft, beside):
                with _temporary(store, beside):
                    yield beside
            else:
                yield draft

    def _publish(self, draft: str, old: set[str], present: set[str], *, may_exchange: bool) -> None:
        store, place, source = self._store, self._place, f"{draft}/new"
        if store.has_folders and not store.kind(place) and store.rename_folder(source, place):
            return
        new = _names(store, source)
        if store.has_folders:
            for name, like in access_sources(new, present).items():
                store.copy_access(f"{place}/{like}", f"{source}/{name}")
        if may_exchange and old and parent(draft) != place:
            for folder in sorted(_folders(new) & _folders(old), reverse=True):
                store.copy_access(place + folder, source + folder)
            if store.exchange(source, place):
                return
        if new:
            journal.move_in(store, draft, place, new, old)

    def _list(self, folder: str, names: set[str]) -> None:
        self._store.write(f"{folder}/{MANIFEST}", json.dumps(sorted(names - {MANIFEST})).encode())

    def _ours(self, folder: str, present: set[str]) -> set[str]:
        if MANIFEST in present:
            with suppress(ValueError, TypeError):
                return {MANIFEST, *json.loads(self._store.read(f"{folder}/{MANIFEST}"))}
        return set(self._unlisted)

    def _require_ours(self, folder: str, present: set[str]) -> None:
        ours = self._ours(folder, present)
        # Hadoop keeps a checksum beside each file on a local disk.
        if foreign := sorted(present - ours - {f".{name}.crc" for name in ours}):
            raise OutputError(
                f"{folder} holds {foreign[0]}, which is not part of this output, so it is not replaced even with "
                "--overwrite. Choose a new or empty folder."
            )


def access_sources(new: Collection[str], old: Collection[str]) -> dict[str, str]:
    """The old file whose access each new one takes: its namesake, else one of its folder, else any."""
    visible = sorted(name for name in old if not is_hidden(base_name(name)))
    if not visible:
        return {}
    by_folder = {parent(name): name for name in visible}
    return {name: name if name in old else by_folder.get(parent(name), visible[-1]) for name in new}


@contextmanager
def _private(store: WritableStore, draft: str) -> Iterator[str]:
    with _temporary(store, draft):
        if store.has_folders:
            store.make_private(draft)
        yield draft


@contextmanager
def _temporary(store: WritableStore, draft: str) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(OSError):  # It is hidden, and no reason to report a finished write as failed.
            store.delete(draft)


def _new_run() -> str:
    return uuid.uuid4().hex[:12]


def _names(store: Store, folder: str) -> set[str]:
    return {entry.path.removeprefix(f"{folder}/") for entry in store.walk(folder)}


def _by_folder(names: set[str]) -> dict[str, set[str]]:
    """The names of the files in each folder. A folder is "" or starts with a slash."""
    found: dict[str, set[str]] = {}
    for name in names:
        found.setdefault(parent(f"/{name}"), set()).add(base_name(name))
    return found


def _folders(names: set[str]) -> set[str]:
    return {folder for leaf in _by_folder(names) for folder in ancestors(leaf)}
