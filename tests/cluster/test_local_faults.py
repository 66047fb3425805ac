"""Faults that need no cluster: lost files, changing sources, errors, and checkpoints."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from mishaps import DISTRIBUTED, RESTAGING, assert_right, customers, fit_despite, session_state, watching
from pyspark.sql.functions import udf
from standalone import Driver

import logit_spark
from logit_spark.engine import tree
from logit_spark.engine.envelope import Envelope
from logit_spark.engine.staging import Staging, StagingWriter
from logit_spark.errors import DataChangedError, OptionError
from logit_spark.spark.session import is_connect


@pytest.fixture
def frame(spark):
    return spark.createDataFrame(customers())


def local_folder(spark):
    return Path(spark.range(1).select(udf(lambda _: os.environ["SPARK_LOCAL_DIRS"])("id")).first()[0])


@pytest.fixture(scope="module")
def folder(spark):
    return local_folder(spark)


@pytest.fixture
def staged(spark, folder):
    """Lists the staged files. After the test there may be none, and the session must be as it was."""
    before = None if is_connect(spark) else session_state(spark)
    yield lambda: list(folder.glob("logit_spark-*/*"))
    assert list(folder.glob("logit_spark-*")) == []
    assert before is None or session_state(spark) == before


@pytest.mark.core
def test_a_lost_file_is_staged_again_twice_and_then_the_fit_streams(frame, staged):
    def delete():
        staged()[0].unlink()

    mode, log = fit_despite({3: delete, 5: lambda: os.truncate(staged()[0], 100), 8: delete}, frame)
    assert (mode, log.count(RESTAGING)) == ("streamed", 2)


def test_a_fit_that_ends_does_not_disturb_an_identical_one(frame, staged):
    mode, log = fit_despite({3: lambda: fit_despite({}, frame)}, frame)
    assert (mode, log.count(RESTAGING)) == ("staged", 0)


@pytest.mark.slow
def test_a_pass_goes_on_while_some_tasks_find_their_files(frame, staged, monkeypatch):
    total, outstanding = tree.total, list(range(7))

    def one_task_a_round(pieces, *layout):
        """As on a cluster that runs the other tasks on the wrong executor."""
        if not outstanding:
            return total(pieces, *layout)
        return total(pieces.where(f"slot = {outstanding.pop()}"), *layout).merge(Envelope(away=outstanding.copy()))

    with watching({2: lambda: monkeypatch.setattr(tree, "total", one_task_a_round)}) as log:
        model = logit_spark.fit(frame, label="y", num_partitions=7, sample_rows=1000, tol=1e-16)
    assert_right(model)
    assert (str(log).count("ran away"), log.count(RESTAGING)) == (6, 0)


@pytest.mark.core
def test_a_spark_that_hides_whether_it_encrypts_streams(spark, frame, staged, monkeypatch):
    read = type(spark.conf).get

    def get(conf, key, *default):
        if key == "spark.io.encryption.enabled":
            raise RuntimeError("[CONFIG_NOT_AVAILABLE]")
        return read(conf, key, *default)

    monkeypatch.setattr(type(spark.conf), "get", get)
    found = []
    assert (fit_despite({2: lambda: found.extend(staged())}, frame)[0], found) == ("streamed", [])


def test_a_spark_that_refuses_to_persist_streams(frame, staged, monkeypatch):
    monkeypatch.setattr(type(frame), "persist", mock.Mock(side_effect=RuntimeError("not supported")))
    assert fit_despite({}, frame)[0] == "streamed"


@pytest.mark.parametrize(
    ("is_local", "variable", "free", "has_room"),
    [
        (False, None, 210, True),
        (False, None, 209, False),
        (True, None, 150, True),
        (True, None, 49, False),
        (True, "KUBERNETES_SERVICE_HOST", 150, False),
        (True, "NM_HOST", 150, False),
    ],
)
def test_the_room_that_a_file_of_30_needs_for_10_more(monkeypatch, tmp_path, is_local, variable, free, has_room):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1000, free=free))
    if variable:
        monkeypatch.setenv(variable, "set")
    assert Staging("token", is_local).has_room(tmp_path, 30, 10) == has_room


def test_an_interrupt_leaves_nothing(frame, staged):
    def interrupt():
        assert staged()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_despite({2: interrupt}, frame)


def test_an_error_in_one_partition_leaves_nothing(frame, staged):
    def fail_at_the_end(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().partitionId() == 1:
            raise OSError("a lasting fault")

    with pytest.raises(Exception, match="a lasting fault"):
        logit_spark.fit(frame.repartition(2).mapInArrow(fail_at_the_end, frame.schema), **DISTRIBUTED)


def test_only_our_own_old_folders_expire(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    old, recent, users = (tmp_path / f"logit_spark-{name}" for name in ("a" * 32, "b" * 32, "1.0"))
    for each in (old, recent, users):
        each.mkdir()
    for each in (old, users):
        os.utime(each, (0, 0))
    StagingWriter(Staging("c" * 32, is_local=True), 0).finish()
    assert (old.exists(), recent.exists(), users.exists()) == (False, True, True)


def coin_flips(frame):
    return frame.where(udf(lambda: os.urandom(1)[0] < 128, "boolean").asNondeterministic()())


def test_a_random_filter_is_read_once_when_staged(frame, staged):
    model = logit_spark.fit(coin_flips(frame), label="y", sample_rows=500)
    assert model.convergence.converged
    assert 800 < model.account.rows_used < 1200


def test_a_random_filter_is_refused_when_streamed(frame, serverless):
    with pytest.raises(DataChangedError, match="not deterministic"):
        logit_spark.fit(coin_flips(frame), **DISTRIBUTED)


@pytest.fixture
def source(spark, frame, tmp_path):
    """A catalog table, and a function that appends to it."""
    frame.write.saveAsTable("growing", path=str(tmp_path / "growing"))
    yield spark.table("growing"), lambda: frame.limit(10).write.insertInto("growing")
    spark.sql("drop table growing")


def test_a_source_appended_to_while_staged(source, staged):
    table, append = source
    with pytest.raises(DataChangedError, match=r"2,000 rows, then 2,010"):
        fit_despite({3: append}, table)


def test_a_source_appended_to_while_streamed(source, serverless):
    table, append = source
    with pytest.raises(DataChangedError, match=r"2,000 rows, then 2,010"):
        fit_despite({3: append}, table)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["staged", "streamed"])
def test_a_small_and_a_large_first_result_are_each_counted_once(spark, request, mode):
    levels = 30_000  # Their tally is too large to come with a partition's handle.
    frame = spark.range(0, 2 * levels, 1, 2).selectExpr(
        f"if(id < {levels}, 'a', repeat(sha2(string(id), 512), 8)) as name", "id % 3 as x", "id % 5 = 0 as y"
    )
    if mode == "streamed":
        request.getfixturevalue("serverless")
    with watching() as log:
        model = logit_spark.fit(frame, label="y", features=["name", "x"], min_count=2, sample_rows=1000)
    assert model.account.class_rows == (48_000, 12_000)
    assert str(log).count("reading the table") == {"staged": 1, "streamed": 2}[mode]


def test_a_checkpoint_resumes_its_own_fit_only(tmp_path):
    table, options = customers(), {"label": "y", "checkpoint": str(tmp_path)}
    logit_spark.fit(table, max_iter=2, allow_unconverged=True, **options)
    with watching() as log:
        resumed = logit_spark.fit(table[::-1], **options)
    assert_right(resumed)
    assert any(message.startswith("Resuming") for message in log)
    assert resumed.convergence.iterations < logit_spark.fit(table, label="y").convergence.iterations

    with pytest.raises(OptionError, match="other data"):
        logit_spark.fit(table.assign(x=table.x.where(table.index > 0, 0)), **options)
    with pytest.raises(OptionError, match="other options"):
        logit_spark.fit(table, reg_param=0.1, **options)
    os.truncate(tmp_path / "checkpoint.npz", 100)
    with pytest.raises(OptionError, match="damaged"):
        logit_spark.fit(table, **options)


def fit_with_no_plain_files(spark):
    folder, found = local_folder(spark), []
    mode, _ = fit_despite({2: lambda: found.extend(folder.glob("logit_spark-*"))}, spark.createDataFrame(customers()))
    return mode, found


@pytest.mark.slow
def test_a_spark_that_encrypts_its_disks_streams(tmp_path):
    driver = Driver(tmp_path, sys.executable, {"spark.master": "local[2]", "spark.io.encryption.enabled": "True"})
    try:
        assert driver(fit_with_no_plain_files) == ("streamed", [])
    finally:
        driver.stop()
