"""Writing to real HDFS and S3, from a classic driver, a Spark Connect client and a process with no session."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import logit_spark
from logit_spark.cli.main import task
from logit_spark.errors import OptionError, OutputError
from logit_spark.storage.access import for_driver
from logit_spark.storage.writers import is_vacant, read_file, write_file
from tests.cluster.standalone import ENVIRONMENT, ROOT, Driver
from tests.storage import failures

pytestmark = pytest.mark.slow


@pytest.fixture
def days(t, tmp_path):
    t.assign(day=np.resize(["a", "b"], len(t))).to_parquet(tmp_path / "days.parquet")
    return tmp_path / "days.parquet"


def modes(store, place):
    """Those of an output on HDFS and of its rows or model."""
    paths = [place, *(entry.path for entry in store.walk(place) if "logit_spark" not in entry.path.removeprefix(place))]
    statuses = [store._system.getFileStatus(store._path(path)) for path in paths]
    return {(status.getPermission().toString(), status.getGroup()) for status in statuses}


def fail_each_change(spark, name, uri, table):
    if name == "first save":
        return failures.fail_each_operation_of_a_first_save(uri, failures.CHANGES)
    scenario = failures.Promotion(uri, table) if name == "Promotion" else getattr(failures, name)(uri)
    scenario.write(0)
    store, place = scenario.store, scenario.place
    if store.has_folders:
        for path in [place, *(entry.path for entry in store.walk(place))]:
            mode = store._hadoop.fs.permission.FsPermission("750" if path == place else "640")
            store._system.setPermission(store._path(path), mode)
            store._system.setOwner(store._path(path), None, "risk")

    def check_access():
        assert not store.has_folders or modes(store, place) == {("rwxr-x---", "risk"), ("rw-r-----", "risk")}

    # A kill leaves the undoing to the retry, so this tries both. The disk's tests also fail each operation once.
    return failures.fail_each_operation(scenario, "from then on", failures.CHANGES, check_access)


@pytest.mark.parametrize("name", ["first save", "Promotion", "Scores", "Append", "Partitions"])
def test_a_failure_at_each_operation(store, on_driver, name, t):
    assert on_driver(fail_each_change, name, f"{store.root}/failures/{name}", t) > 3


def save_twice(spark, uri):
    scenario = failures.Save(uri)
    for generation in (1, 2):
        scenario.write(generation)
    return scenario.on_store()


def test_an_acl_on_hdfs_is_kept(hdfs, on_driver):
    uri = f"{hdfs.root}/acl/model"
    on_driver(save_twice, uri)
    hdfs.shell("-setfacl", "-m", "user:ann:r--,group::---,other::---", f"{uri}/model.json")
    before = hdfs.shell("-getfacl", "-R", uri)
    on_driver(save_twice, uri)
    assert hdfs.shell("-getfacl", "-R", uri) == before


def save_through_a_mount_table(spark, folder):
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.writing.link./data", folder)
    return save_twice(spark, "viewfs://writing/data/model")


def test_viewfs(on_driver, tmp_path):
    assert on_driver(save_through_a_mount_table, tmp_path.as_uri()) == {"model.json": b"2", "metrics.json": b"2"}


def load_during_promotions(spark, uri, table):
    promotion = failures.Promotion(uri, table)
    with ThreadPoolExecutor(1) as thread:
        promoting = thread.submit(lambda: [promotion.write(generation) for generation in range(1, 5)])
        found = []
        while not promoting.done():
            found.append(promotion.seen())
        promoting.result()
    return found


def test_a_reader_always_finds_a_whole_model(store, on_driver, t):
    found = on_driver(load_during_promotions, f"{store.root}/reader/serving", t)
    assert set(found) == {0, 1}
    assert len(found) > 8


def count_days(spark, uri):
    return dict(spark.read.parquet(uri).groupBy("day").count().collect())


def daily_cycle(spark, data, root):
    """Gives the rows of each day that are left, and the terms of the model in service."""
    for features in ("x2", "x1,x2"):
        task(["train", data, "--label=y", f"--features={features}", f"--output={root}/candidate", "--overwrite"])
        models = [f"--candidate={root}/candidate", f"--serving={root}/serving"]
        task(["gate", data, *models, f"--output={root}/decision.json", "--overwrite"])
        task(["promote", f"--decision={root}/decision.json"])
    score = ["score", data, f"--model={root}/serving"]
    task([*score, f"--output={root}/scores", "--partition-by=day"])
    task([*score, f"--output={root}/scores", "--append"])
    task([*score, f"--output={root}/scores", "--partition-by=day", "--overwrite", "--where=day = 'a' and y = 1"])
    task([*score, f"--output={root}/scores/day=b", "--overwrite", "--where=day = 'b' and y = 0"])
    return count_days(spark, f"{root}/scores"), list(logit_spark.load(f"{root}/serving").coefficients.index[1:])


def after_the_cycle(t):
    return {"a": t.y[::2].sum(), "b": (1 - t.y[1::2]).sum()}, ["x1", "x2"]


@contextmanager
def default_file_system(spark, uri):
    settings = spark.sparkContext._jsc.hadoopConfiguration()
    before = settings.get("fs.defaultFS")
    settings.set("fs.defaultFS", uri)
    try:
        yield
    finally:
        settings.set("fs.defaultFS", before)


def use_plain_paths(spark, root, local):
    with default_file_system(spark, root):
        found = daily_cycle(spark, "/plain/days.parquet", "/plain/out")
        model = logit_spark.load("/plain/out/serving")
        model.save(f"file:{local}/model")
        gate = ["gate", "/plain/days.parquet", "--candidate=/plain/out/candidate", "--output=/plain/other.json"]
        with pytest.raises(logit_spark.LogitSparkError, match=f"file:{local}/model .* {root}{local}/model "):
            task([*gate, f"--serving={local}/model"])
        with pytest.raises(OptionError, match="default file system"):
            logit_spark.load(f"{local}/model")
        Path(local, "fit.toml").write_text('label = "y"')
        task(["train", "/plain/days.parquet", f"--config={local}/fit.toml", "--output=/plain/configured"])
    return found


def test_a_plain_path_is_on_the_default_file_system(hdfs, on_driver, days, t, tmp_path):
    hdfs.upload(days, "plain/days.parquet")
    assert on_driver(use_plain_paths, hdfs.root, str(tmp_path)) == after_the_cycle(t)
    decision = json.loads(hdfs.shell("-cat", f"{hdfs.root}/plain/out/decision.json"))
    assert decision["serving"] == f"{hdfs.root}/plain/out/serving"
    assert not os.path.exists("/plain")


def refuse_on_the_server(spark, data, root):
    score = ["score", data, f"--model={root}/serving", f"--output={root}/whole"]
    task(score)
    export = ["export", f"--model={root}/serving", "--to=sql", f"--output={root}/model.sql"]
    for arguments in ([*score, "--overwrite"], export):
        with pytest.raises(logit_spark.LogitSparkError, match="Only Spark's server reaches"):
            task(arguments)
    with pytest.raises(OutputError, match="--overwrite"):
        logit_spark.load(f"{root}/serving").save(f"{root}/candidate")
    for_driver(root).store.write_part(f"{root}/first/metrics.json/version-00000001-a", b"{}")
    assert is_vacant(f"{root}/first")
    write_file(f"{root}/bytes", bytes(range(256)) + b"\n", overwrite=False)
    assert read_file(f"{root}/bytes") == bytes(range(256)) + b"\n"
    return count_days(spark, f"{root}/whole")


def save_again(spark, source, target):
    logit_spark.load(source).save(target, overwrite=True)


def load_estimates(spark, uri):
    return logit_spark.load(uri).estimates.tolist()


def test_a_store_that_only_the_connect_server_reaches(hdfs, on_client, on_driver, days, t, tmp_path):
    data, root = hdfs.upload(days, "connect/days.parquet"), f"{hdfs.root}/connect/out"
    assert on_client(daily_cycle, data, root) == after_the_cycle(t)
    assert on_client(refuse_on_the_server, data, root) == {"a": 200, "b": 200}

    assert on_driver(load_estimates, f"{root}/serving") == on_client(load_estimates, f"{root}/candidate")
    other = logit_spark.fit(t, "y", features=["x1"])
    other.save(f"file:{tmp_path}/other")
    on_driver(save_again, f"{tmp_path}/other", f"{root}/serving")
    assert on_client(load_estimates, f"{root}/serving") == other.estimates.tolist()


def test_a_connect_client_with_its_own_keys(s3, connect_url, days, t, tmp_path):
    client = Driver(tmp_path, sys.executable, {"spark.remote": connect_url}, s3.environment)
    try:
        data = s3.upload(days, "keys/days.parquet")
        assert client(daily_cycle, data, f"{s3.root}/keys/out") == after_the_cycle(t)
    finally:
        client.stop()
    assert (s3.download("keys/out/serving", tmp_path / "serving") / "model.json").is_file()


def run(*arguments, environment=None):
    variables = ENVIRONMENT | {"PYTHONPATH": str(ROOT)} | (environment or {})
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_hdfs_with_no_session_yet(hdfs, days):
    data = hdfs.upload(days, "sessionless/days.parquet")
    run("-m", "logit_spark", "train", data, "--label=y", f"--output={hdfs.root}/sessionless/model")
    assert "format_version" in hdfs.shell("-cat", f"{hdfs.root}/sessionless/model/model.json")


WITHOUT_SPARK = """
import sys
from tests.storage import failures

scenario = failures.Save(sys.argv[1])
scenario.write(0)
assert failures.fail_each_operation(scenario, "once", failures.CHANGES) > 3
assert "pyspark" not in sys.modules
"""


def test_s3_with_no_spark(s3):
    run("-c", WITHOUT_SPARK, s3.root.replace("s3a:", "s3:") + "/sparkless/model", environment=s3.environment)
