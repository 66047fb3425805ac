"""Fails each store operation of a write in turn. The tests of the disk, of HDFS and of S3 share it."""

import itertools
import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import logit_spark
from logit_spark.cli.promotion import carry_out, decide
from logit_spark.errors import LogitSparkError
from logit_spark.storage.access import for_output
from logit_spark.storage.journal import draft_inside, recover
from logit_spark.storage.outputs import Folder, as_output_errors, files_in
from logit_spark.storage.paths import is_visible
from logit_spark.storage.writers import is_vacant, read_file, write_folder

CHANGES = ("write", "move", "replace", "delete", "make_private", "copy_access", "rename_folder", "exchange")
OPERATIONS = (*CHANGES, "kind", "glob", "walk", "read")
MOST_OPERATIONS = 200
MANNERS = ("once", "after it took effect", "from then on")


@contextmanager
def failing(kind, operations, step, manner):
    """The operation of this number fails. "From then on" nothing more reaches the store, as after a kill."""
    state, count, nesting = SimpleNamespace(fired=False), itertools.count(), threading.local()

    def guarded(name, real):
        def operation(*arguments):
            if getattr(nesting, "inside", False):
                return real(*arguments)
            is_due = name in operations and next(count) == step
            state.fired |= is_due
            if (is_due and manner == "once") or (state.fired and manner == "from then on"):
                raise OSError("on purpose")
            nesting.inside = True
            try:
                result = real(*arguments)
            finally:
                nesting.inside = False
            if is_due:
                raise OSError("on purpose")
            return result

        return operation

    with ExitStack() as stack:
        for name in OPERATIONS:
            stack.enter_context(patch.object(kind, name, guarded(name, getattr(kind, name))))
        yield state


class Save:
    """Each scenario writes numbered generations, and says which a reader finds."""

    may_repeat = True

    def __init__(self, path):
        self.path = path
        self.store, self.place = for_output(path)

    def write(self, generation):
        write_folder(self.path, dict.fromkeys(("model.json", "metrics.json"), b"%d" % generation), overwrite=True)

    def seen(self):
        return int(read_file(f"{self.path}/model.json"))

    def after(self, seen, generation):
        return generation

    def on_store(self):
        """What a reader finds that knows nothing of journals."""
        names = (entry.path.removeprefix(f"{self.place}/") for entry in self.store.walk(self.place))
        return {name: self.store.read(f"{self.place}/{name}") for name in names if is_visible(name)}


class Promotion(Save):
    def __init__(self, path, table):
        super().__init__(path)
        model = logit_spark.fit(table, "y")
        self.models = [replace(model, estimates=model.estimates * scale, assessment={}) for scale in (1, 0.5)]
        self.decisions = []
        for number in (0, 1):
            self.models[number].save(f"{path}-{number}")
        self.models[0].save(path)
        for number in (1, 0):
            self.decisions.insert(0, decide(table, f"{path}-{number}", path, "log_loss", 9, {}))
            carry_out(self.decisions[0])

    def write(self, generation):
        with patch("logit_spark.report.folder.report_html", return_value=""):  # It is slow to draw.
            carry_out(self.decisions[generation % 2])

    def seen(self):
        return [model.estimates[0, 1] for model in self.models].index(logit_spark.load(self.path).estimates[0, 1])

    def after(self, seen, generation):
        return generation % 2


class Scores(Save):
    """Writes files as Spark would, which takes a hundredth of the time."""

    def drafting(self, generation):
        return Folder(self.store, self.place).replacing(overwrite=True)

    def names(self, generation):
        return [f"part-{number}-{generation}" for number in (0, 1)]

    def write(self, generation):
        with as_output_errors(self.path), self.drafting(generation) as draft:
            for name in [*self.names(generation), "_SUCCESS"]:
                self.store.write(f"{draft}/{name}", json.dumps(generation).encode())

    def seen(self):
        return set(filter(is_visible, files_in(self.store, self.place)))

    def after(self, seen, generation):
        return set(self.names(generation))


class Append(Scores):
    may_repeat = False

    def drafting(self, generation):
        return Folder(self.store, self.place).adding(overwrite=False, is_partitioned=False)

    def after(self, seen, generation):
        return seen | set(self.names(generation))


class Partitions(Scores):
    def drafting(self, generation):
        return Folder(self.store, self.place).adding(overwrite=True, is_partitioned=True)

    def names(self, generation):
        return [f"day={day}/part-{generation}" for day in range(0 if generation == 0 else 1, 3)]

    def after(self, seen, generation):
        return {"day=0/part-0", *self.names(generation)}


def fail_each_operation(scenario, manner, operations=OPERATIONS, check_access=lambda: None):
    """Gives the number of operations. The scenario has written its generation 0."""
    for step in range(MOST_OPERATIONS):
        # So that every run has the same operations.
        recover(scenario.store, scenario.place)
        for draft in scenario.store.glob(draft_inside(scenario.place, "*")):
            scenario.store.delete(draft)
        earlier, files = scenario.seen(), scenario.on_store() if manner != "from then on" else None
        wanted, is_done = scenario.after(earlier, step + 1), False
        with failing(type(scenario.store), operations, step, manner) as state, suppress(LogitSparkError):
            scenario.write(step + 1)
            is_done = True
        found = scenario.seen()
        check_access()
        if is_done or found != earlier:
            assert found == wanted, step
            assert is_done or scenario.may_repeat, step
        elif files:
            assert scenario.on_store() == files, step
        if not is_done:
            scenario.write(step + 1)
            assert scenario.seen() == wanted, step
        if isinstance(scenario, Scores):
            assert scenario.on_store().keys() == wanted, step
        elif not isinstance(scenario, Promotion):
            assert set(scenario.on_store().values()) == {b"%d" % wanted}, step
        if not state.fired:
            check_access()
            return step
    raise AssertionError("The operations do not end")


def fail_each_operation_of_a_first_save(folder, operations=OPERATIONS):
    """A killed first save leaves a whole model or a vacant place, and needs no --overwrite to be repeated."""
    files = dict.fromkeys(("model.json", "metrics.json"), b"first")
    for step in range(MOST_OPERATIONS):
        path = f"{folder}/{step}"
        kind = type(for_output(path).store)
        with failing(kind, operations, step, "from then on") as state, suppress(LogitSparkError):
            write_folder(path, files, overwrite=False)
        if is_vacant(path):
            write_folder(path, files, overwrite=False)
        assert Save(path).on_store() == files, step
        if not state.fired:
            return step
    raise AssertionError("The operations do not end")
