"""A failure at each store operation in turn, on the disk: with its one-step renames, and without."""

import pytest

from logit_spark.errors import OutputError
from logit_spark.storage import journal
from logit_spark.storage.disk import DiskStore
from logit_spark.storage.outputs import Folder, files_in
from tests.storage import failures
from tests.storage.failures import MANNERS, Append, Partitions, Promotion, Save, Scores


@pytest.fixture(params=["in one step", "file by file"])
def either_way(request, monkeypatch):
    if request.param == "file by file":
        monkeypatch.setattr(DiskStore, "exchanges", False)
        monkeypatch.setattr(DiskStore, "rename_folder", lambda *arguments: False)


def restricted(folder):
    """Make an output private, and give a check that no other user can read any of it, in a draft or not."""
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o750 if path.is_dir() else 0o600)

    def readable(path):
        if path.stat().st_mode & 0o077 == 0:
            return set()
        return set().union(*map(readable, path.iterdir())) if path.is_dir() else {path.name}

    def check():
        assert folder.stat().st_mode & 0o777 == 0o750
        for path in [folder, *folder.parent.glob(".*")]:
            assert readable(path) <= {"plan", "committed"}

    return check


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("kind", [Save, Scores, Append, Partitions])
def test_the_earlier_output_stays_whole_and_private(tmp_path, kind, manner):
    scenario = kind(str(tmp_path / "out"))
    scenario.write(0)
    assert failures.fail_each_operation(scenario, manner, check_access=restricted(tmp_path / "out")) > 10


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("manner", [*(pytest.param(each, marks=pytest.mark.slow) for each in MANNERS[:2]), MANNERS[2]])
def test_a_promotion(tmp_path, t, manner):
    scenario = Promotion(str(tmp_path / "out"), t)
    assert failures.fail_each_operation(scenario, manner, check_access=restricted(tmp_path / "out")) > 10


@pytest.mark.usefixtures("either_way")
def test_a_first_save(tmp_path):
    assert failures.fail_each_operation_of_a_first_save(tmp_path) > 5


def write_day(store, root, day, name):
    with Folder(store, root).adding(overwrite=True, is_partitioned=True) as draft:
        store.write(f"{draft}/day={day}/{name}", b"rows")


@pytest.fixture
def before_commit(monkeypatch):
    """Run something once, when a write has moved its files in and is about to commit."""

    def arrange(action):
        move, actions = DiskStore.move, [action]

        def act_and_move(store, source, target):
            if target.endswith("/committed") and actions:
                actions.pop()()
            move(store, source, target)

        monkeypatch.setattr(DiskStore, "move", act_and_move)

    return arrange


def test_runs_for_two_days_do_not_disturb_each_other(tmp_path, before_commit):
    store, root = DiskStore(), str(tmp_path)
    write_day(store, root, 1, "old")
    before_commit(lambda: write_day(store, root, 2, "other"))
    write_day(store, root, 1, "new")
    assert files_in(store, root) == {"day=1/new", "day=2/other", "day=1/_logit_spark", "day=2/_logit_spark"}


def test_of_two_runs_for_one_day_one_fails_and_the_other_is_whole(tmp_path, before_commit):
    store, root = DiskStore(), str(tmp_path)
    write_day(store, root, 1, "old")
    before_commit(lambda: write_day(store, root, 1, "other"))
    with pytest.raises(FileNotFoundError):
        write_day(store, root, 1, "new")
    assert [entry.path for entry in store.walk(root)] == [f"{root}/day=1/_logit_spark", f"{root}/day=1/other"]


def test_a_reader_of_one_day_skips_what_a_run_for_the_root_has_not_committed(tmp_path, before_commit):
    store, root, found = DiskStore(), str(tmp_path / "a [b]"), []
    write_day(store, root, 1, "old")
    before_commit(lambda: found.append(journal.uncommitted(store, store.walk(f"{root}/day=1"))))
    write_day(store, root, 1, "new")
    assert found == [{f"{root}/day=1/new"}]


def test_a_folder_of_other_outputs_is_not_replaced(tmp_path):
    Scores(str(tmp_path / "a")).write(0)
    with pytest.raises(OutputError, match="not part of this output"):
        Scores(str(tmp_path)).write(0)
