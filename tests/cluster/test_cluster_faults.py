"""Faults in mid-fit, on a standalone cluster whose workers have private disks and lack the package."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from types import SimpleNamespace

import pytest
from mishaps import DISTRIBUTED, RESTAGING, assert_right, customers, fit_despite, session_state, watching
from pyspark.sql.functions import udf
from sklearn.metrics import roc_auc_score
from standalone import Driver

import logit_spark
from tests.cluster.processes import wait_for

pytestmark = pytest.mark.slow

SPECULATION = {"spark.speculation": "true", "spark.speculation.quantile": "0.5"}
SPECULATION |= {"spark.speculation.minTaskRuntime": "15s", "spark.speculation.efficiency.enabled": "false"}


@pytest.fixture(scope="module")
def driver(cluster):
    driver = Driver(cluster.folder, cluster.python, {"spark.master": cluster.url, **SPECULATION})
    yield driver
    driver.stop()


@pytest.fixture
def on_driver(driver, cluster, tmp_path):
    return lambda scenario, *arguments: driver(leaving_no_trace, scenario, cluster.workers, tmp_path, arguments)


def executors(spark):
    """Their host names, by id."""
    known = spark.sparkContext._jsc.sc().statusStore().executorList(True)
    return {each.id(): each.hostPort() for each in map(known.apply, range(known.size())) if each.id() != "driver"}


def running_tasks(spark):
    known = spark.sparkContext._jsc.sc().statusStore().executorList(True)
    return sum(each.activeTasks() for each in map(known.apply, range(known.size())))


def staged(workers):
    return [file for worker in workers for file in worker.staged()]


def leaving_no_trace(spark, scenario, workers, folder, arguments):
    """Run a scenario. Afterwards nothing may be left in the session or on the disks."""
    wait_for(lambda: len(executors(spark)) >= 2)
    frame = spark.createDataFrame(customers()).repartition(2)
    spark.sparkContext.setJobDescription("the user's own")
    before = session_state(spark)
    result = scenario(SimpleNamespace(spark=spark, frame=frame, workers=workers, folder=folder), *arguments)
    assert session_state(spark) == before, (session_state(spark), before)
    assert [worker.staged("") for worker in workers] == [[], []]
    return result


def with_side_effect(frame, effect):
    """The same rows, but each task that reads them first calls `effect` with its context."""

    def unchanged(batches):
        from pyspark import TaskContext

        effect(TaskContext.get())
        yield from batches

    return frame.mapInArrow(unchanged, frame.schema)


def hold_until(release):
    """A function for a task, which waits for a file. It is made here so that it is pickled by value."""

    def hold():
        import time

        while not release.exists():
            time.sleep(0.1)

    return hold


def idle(on):
    def look(_):
        from importlib.machinery import PathFinder

        return str(PathFinder.find_spec("logit_spark"))

    assert on.spark.range(2).select(udf(look)("id")).distinct().collect() == [("None",)]

    def check_disks():
        first, second = (worker.staged() for worker in on.workers)
        assert len(first) == len(second) == 1
        assert first[0].name != second[0].name
        assert first[0].parent.stat().st_mode & 0o777 == 0o700
        assert list(on.workers[0].mount.iterdir()) == []

    mode, log = fit_despite({3: check_disks}, on.frame, aggregation_depth=2)
    assert mode == "staged"
    assert RESTAGING not in log


def test_an_idle_cluster_stages_once_on_private_disks(on_driver):
    on_driver(idle)


def other_features(on):
    table = customers()
    for options in ({"formula": "y ~ bs(x, df=4) + plan", "cov_type": "robust"}, {"reg_param": [0.1, 0.01]}):
        options |= {"label": "y", "validation": 0.2, "tol": 1e-16}
        model = logit_spark.fit(on.frame, sample_rows=0, **options)
        assert model.coefficients.estimate.to_numpy() == pytest.approx(
            logit_spark.fit(table, **options).coefficients.estimate.to_numpy(), abs=1e-6
        )
    scores = model.transform(on.frame).toPandas()
    assert model.evaluate(on.frame).auc == pytest.approx(roc_auc_score(scores.y, scores.margin), abs=1e-6)
    assert_right(logit_spark.fit(on.frame, label="y", sample_rows=500, tol=1e-16))


def test_formulas_tuning_the_pilot_and_scoring_need_no_package_on_the_workers(on_driver):
    on_driver(other_features)


def damaged_file(on, damage):
    mode, log = fit_despite({4: lambda: damage(staged(on.workers)[0])}, on.frame)
    assert (mode, log.count(RESTAGING)) == ("staged", 1)


@pytest.mark.parametrize("damage", [os.remove, partial(os.truncate, length=1000)], ids=["deleted", "truncated"])
def test_a_damaged_staged_file(on_driver, damage):
    on_driver(damaged_file, damage)


def filled_disk(on, share):
    filler = on.workers[0].disk / "filler"

    def fill():
        disk = shutil.disk_usage(filler.parent)
        filler.write_bytes(bytes(disk.free - round((1 - share) * disk.total)))

    # With no shuffle, since Spark itself could not write one to a full disk.
    frame = on.spark.createDataFrame(on.spark.sparkContext.parallelize(customers().to_dict("records"), 2))
    try:
        mode, log = fit_despite({1: fill}, frame)
    finally:
        filler.unlink(missing_ok=True)
    return mode, "too little room" in str(log)


@pytest.mark.parametrize(("share", "mode"), [(0.75, "staged"), (0.81, "streamed"), (1, "streamed")])
def test_a_local_disk_is_not_filled_past_four_fifths(on_driver, share, mode):
    assert on_driver(filled_disk, share) == (mode, mode == "streamed")


def failed_task(on):
    failed = on.folder / "failed"

    def fail_after_the_rows(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().partitionId() == 1 and not failed.exists():
            failed.touch()
            raise OSError("a passing fault")

    assert fit_despite({}, on.frame.mapInArrow(fail_after_the_rows, on.frame.schema))[0] == "staged"
    assert failed.exists()


def test_a_failed_task(on_driver):
    on_driver(failed_task)


def a_day_later(on):
    """A task that is being killed keeps its executor from the sweep. What it leaves must expire."""
    wait_for(lambda: not running_tasks(on.spark))
    for folder in (folder for worker in on.workers for folder in worker.staged("")):
        os.utime(folder, (0, 0))
    fit_despite({}, on.frame)


def speculation(on):
    folder, hold = on.folder, hold_until(on.folder / "never")

    def straggle(task):
        if task.partitionId() == 1:
            is_first = not any(folder.iterdir())
            (folder / f"attempt {task.attemptNumber()}").touch()
            if is_first:
                hold()

    assert fit_despite({}, with_side_effect(on.frame, straggle))[0] == "staged"
    assert (folder / "attempt 1").exists()
    a_day_later(on)


def test_speculation(on_driver):
    on_driver(speculation)


def busy_neighbour(on, patience):
    started, release = on.folder / "started", on.folder / "release"
    hold = hold_until(release)
    occupy = on.spark.range(1, numPartitions=1).select(udf(lambda _: started.touch() or hold())("id"))
    neighbour = threading.Thread(target=occupy.collect)

    def arrive():
        neighbour.start()
        wait_for(started.exists)

    def leave():
        release.touch()
        neighbour.join()

    with watching({3: arrive} | ({6: leave} if patience == "stays" else {})) as log:
        if patience == "leaves":
            threading.Thread(target=lambda: wait_for(lambda: "ran away" in str(log)) and leave()).start()
        try:
            model = logit_spark.fit(on.frame, **DISTRIBUTED)
        finally:
            release.touch()
    assert_right(model)
    assert model.convergence.mode == "staged"
    assert "ran away" in str(log)
    return log.count(RESTAGING)


def test_a_busy_neighbour_that_leaves_is_waited_for(on_driver):
    assert on_driver(busy_neighbour, "leaves") == 0


def test_a_busy_neighbour_that_stays_is_worked_around(on_driver):
    assert on_driver(busy_neighbour, "stays") == 1


def two_fits(on):
    with watching() as log, ThreadPoolExecutor() as threads:
        models = list(threads.map(lambda _: logit_spark.fit(on.frame, **DISTRIBUTED), range(2)))
    for model in models:
        assert_right(model)
    firsts = [number for number, message in enumerate(log) if message.startswith("Pass 1:")]
    assert firsts[1] < min(number for number, message in enumerate(log) if message.startswith("Pass 3:"))


def test_two_fits_at_once(on_driver):
    on_driver(two_fits)


def interrupt(on):
    hold = hold_until(on.folder / "release")
    main = threading.main_thread().ident
    frame = with_side_effect(on.frame, lambda task: task.partitionId() and hold())
    finished = []

    def press_control_c():
        wait_for(lambda: running_tasks(on.spark) == 1 and any(file.stat().st_size for file in staged(on.workers)))
        finished.extend(file for file in staged(on.workers) if file.stat().st_size)
        signal.pthread_kill(main, signal.SIGINT)

    threading.Thread(target=press_control_c).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            logit_spark.fit(frame, **DISTRIBUTED)
        wait_for(lambda: not on.spark.sparkContext.statusTracker().getActiveJobsIds())
    finally:
        (on.folder / "release").touch()
    assert [file.exists() for file in finished] == [False]
    a_day_later(on)


def test_an_interrupt_while_staging_leaves_nothing(on_driver):
    on_driver(interrupt)


def killed_executor(on):
    (victim,) = on.workers[0].executors()
    before = executors(on.spark)

    def kill():
        assert on.workers[0].staged()
        os.kill(victim, signal.SIGKILL)

    assert fit_despite({4: kill}, on.frame)[0] == "staged"
    assert before.keys() - executors(on.spark).keys()
    # A dead executor's folder is Spark's to remove, when the application ends.
    (orphan,) = staged(on.workers)
    orphan.unlink()
    orphan.parent.rmdir()


def test_a_killed_executor(on_driver):
    on_driver(killed_executor)


def killed_driver(on):
    fit_despite({7: lambda: os.kill(os.getpid(), signal.SIGKILL)}, on.frame, checkpoint=str(on.folder))


def resumed(on):
    wait_for(lambda: not staged(on.workers))
    _, log = fit_despite({}, on.frame, checkpoint=str(on.folder))
    _, afresh = fit_despite({}, on.frame)
    assert any(message.startswith("Resuming") for message in log)
    assert str(log).count("Pass ") < str(afresh).count("Pass "), (log, afresh)


def test_a_killed_driver_resumes(driver, on_driver):
    with pytest.raises(BrokenProcessPool):
        on_driver(killed_driver)
    driver.restart()
    on_driver(resumed)


def added_executor(on):
    def welcome():
        (on.folder / "wanted").touch()
        wait_for(lambda: len(executors(on.spark)) == 3)

    assert fit_despite({4: welcome}, on.frame)[0] == "staged"


def test_an_added_executor(cluster, on_driver, tmp_path):
    """This comes last, since the third worker stays."""
    with ThreadPoolExecutor() as threads:
        fit = threads.submit(on_driver, added_executor)
        wait_for(lambda: (tmp_path / "wanted").exists() or fit.done())
        cluster.add_worker("127.0.0.1")
        fit.result()
