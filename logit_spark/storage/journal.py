"""Changes the files of a folder all or not at all, on a store that can only move one file at a time.

A plan is written first, and the new files are moved in beside the old. One more move commits them, and only then do
the old files go. Whoever finds the plan of a run that died undoes it or, if it was committed, finishes it.
"""

import json
import posixpath
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from logit_spark.storage.paths import base_name, loosely, parent, table_root
from logit_spark.storage.store import Entry, Store, WritableStore

_PREFIX = "_logit_spark.journal-"
_DRAFT = ".logit_spark-draft-"
_LAST = ("model.json", "_SUCCESS")
"""The files that readers wait for."""
_MOVES_AT_ONCE = 8


class Plan(NamedTuple):
    """The files that a change touches. Their names are relative to `output`, and that to its table's root."""

    output: str
    added: list[str]
    replaced: list[str]
    removed: list[str]


def draft_inside(place: str, run: str) -> str:
    """Where a run drafts the files that it moves in one by one."""
    return f"{place}/{_DRAFT}{run}"


def draft_beside(place: str, run: str) -> str:
    """Where a run drafts an output that takes its place in one step."""
    return f"{parent(place)}/.{base_name(place)}{_DRAFT}{run}"


def is_working_file(name: str) -> bool:
    """Whether a path is part of a draft or a journal, and so of no output."""
    return _PREFIX in name or _DRAFT in name


def uncommitted(store: Store, entries: list[Entry]) -> set[str]:
    """Of the files of a walk, those that an unfinished write has left and that are no part of the table."""
    paths = {entry.path for entry in entries}
    if not paths:
        return set()
    journals = {parent(path) for path in paths if base_name(parent(path)).startswith(_PREFIX)}
    partitions = {folder for folder in map(parent, paths) if "=" in base_name(folder)}
    for root in set(map(table_root, {parent(posixpath.commonprefix(list(paths))), *partitions})):
        with suppress(Exception):  # The user may have no right to list it, and each store refuses in its own way.
            journals |= set(journals_of(store, root))
    strays = set()
    for journal in journals:
        if plan := _plan(store, journal):
            names = plan.removed if store.kind(f"{journal}/committed") else plan.added
            strays |= {f"{parent(journal)}{plan.output}/{name}" for name in names}
    return strays & paths


def recover(store: WritableStore, place: str, folders: Collection[str] = ()) -> None:
    """Settle what earlier runs left in an output, or only in some of its folders. Runs for other days go on."""
    prefixes = tuple(f"{folder}/" for folder in folders or [place])
    for journal in journals_of(store, place):
        has_begun = store.existing([f"{journal}/committed", f"{journal}/.old"])
        if plan := _plan(store, journal):
            names = [*plan.added, *plan.replaced, *plan.removed]
            if any(f"{parent(journal)}{plan.output}/{name}".startswith(prefixes) for name in names):
                _Change(store, journal, plan).settle()
        elif has_begun:  # Its run finished the change, and died before deleting the journal.
            with suppress(OSError):
                store.delete(journal)


def move_in(store: WritableStore, draft: str, place: str, new: set[str], old: set[str]) -> None:
    """Put the files under a draft's `new` in the place of an output's `old` ones."""
    root, run = table_root(place), draft.rpartition(_DRAFT)[2]
    plan = Plan(place.removeprefix(root), sorted(new - old), sorted(new & old), sorted(old - new))
    _Change(store, f"{root}/{_PREFIX}{run}", plan).carry_out(draft)


def journals_of(store: Store, folder: str) -> list[str]:
    """Journals are kept at a table's root, so that a run for the root and a run for one day find each other's."""
    root = table_root(folder)
    return [f"{root}/{base_name(found)}" for found in store.glob(f"{loosely(root)}/{_PREFIX}*")]


def _plan(store: Store, journal: str) -> Plan | None:
    try:
        return Plan(**json.loads(store.read(f"{journal}/plan")))
    except FileNotFoundError:
        return None


class _Change:
    """One run's change to an output."""

    def __init__(self, store: WritableStore, journal: str, plan: Plan) -> None:
        self._store, self._journal, self._plan = store, journal, plan
        self._place = parent(journal) + plan.output

    def carry_out(self, draft: str) -> None:
        """Make the change. Once it is committed, a failure counts only while it leaves old files in view."""
        try:
            self._begin(draft)
            self._bring_in(f"{draft}/new")
            self._store.move(f"{draft}/committed", f"{self._journal}/committed")
            self._remove_old()
        except BaseException as error:
            if not (self.settle() and isinstance(error, OSError)):
                raise
        with suppress(OSError):
            self._close()

    def settle(self) -> bool:
        """Finish the change if it was committed, else undo it. Returns whether it stands."""
        store, run = self._store, base_name(self._journal).removeprefix(_PREFIX)
        # Without its draft, a run that is in fact alive can neither move a file nor commit.
        store.delete(draft_inside(self._place, run))
        if store.has_folders:
            store.delete(draft_beside(self._place, run))
        is_committed = bool(store.kind(f"{self._journal}/committed"))
        if is_committed:
            self._remove_old()
        elif store.kind(f"{self._journal}/plan"):  # Else it never began, or has just been finished.
            self._undo()
        self._close()
        return is_committed

    def _begin(self, draft: str) -> None:
        store, journal = self._store, self._journal
        store.write(f"{draft}/committed", b"committed")  # Spark's readers do not see an empty file.
        store.write(f"{draft}/plan", json.dumps(self._plan._asdict()).encode())
        store.move(f"{draft}/plan", f"{journal}/plan")
        if store.has_folders and self._plan.replaced:
            store.make_private(f"{journal}/.old")
        for name in self._plan.replaced:
            store.write(f"{draft}/copy", store.read(f"{self._place}/{name}"))
            if store.has_folders:
                store.copy_access(f"{self._place}/{name}", f"{draft}/copy")
            store.move(f"{draft}/copy", f"{journal}/.old/{name}")

    def _bring_in(self, source: str) -> None:
        store, plan = self._store, self._plan

        def bring(name: str) -> None:
            (store.replace if name in plan.replaced else store.move)(f"{source}/{name}", f"{self._place}/{name}")

        with ThreadPoolExecutor(_MOVES_AT_ONCE) as threads:  # On an object store each move is a copy.
            list(threads.map(bring, [name for name in plan.added if name not in _LAST]))
        for name in plan.replaced:
            if name not in _LAST:
                bring(name)
        for name in _LAST:
            if name in plan.added or name in plan.replaced:
                bring(name)

    def _remove_old(self) -> None:
        for name in self._plan.removed:
            self._store.delete(f"{self._place}/{name}")

    def _undo(self) -> None:
        for name in sorted(self._plan.added, key=lambda name: name not in _LAST):
            self._store.delete(f"{self._place}/{name}")
        for name in self._plan.replaced:
            if self._store.kind(f"{self._journal}/.old/{name}"):
                self._store.replace(f"{self._journal}/.old/{name}", f"{self._place}/{name}")

    def _close(self) -> None:
        self._store.delete(f"{self._journal}/plan")  # First, or a committed change could pass for one to undo.
        self._store.delete(self._journal)
