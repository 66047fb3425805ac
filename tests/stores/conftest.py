"""Real stores on loopback. The first use installs them: see programs.py. Mark every test that uses one `slow`.

    def count(spark, uri):  # At the top of the module, since it runs in another process.
        return spark.read.parquet(uri).count()

    def test_rows(store, on_driver, tmp_path):
        uri = store.upload(tmp_path / "table", "test_rows/table")
        assert on_driver(count, uri) == 3

`hdfs`, `s3`        A store: `root`, `settings`, `upload(local, path)` and `download(path, local)`. All tests share it.
                    Also `hdfs.shell("-chmod", ...)`; `s3.files` for pyarrow, and `s3.environment` for other clients.
`store`             Each of the two in turn.
`store_settings`    The Spark settings that reach both. Give them to a `Driver` or to `submit`, with `s3.environment`.
`on_driver`         Calls `function(spark, *arguments)` on a classic driver that reaches both.
`on_client`         The same on a Spark Connect client that reaches neither, of a server that reaches both.
`connect_url`       That server's address.
`submit_job`        `submit_job("train", *arguments)` runs a script of jobs/ on two executors, and gives its output.
"""

import sys
from functools import partial

import pytest

from tests.cluster.standalone import Driver, bare_python, submit
from tests.stores import servers


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with servers.hdfs_server(tmp_path_factory.mktemp("hdfs")) as store:
        yield store


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with servers.s3_server(tmp_path_factory.mktemp("s3")) as store:
            yield store


@pytest.fixture(scope="session", params=["hdfs", "s3"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def store_settings(hdfs, s3):
    return hdfs.settings | s3.settings


@pytest.fixture(scope="session")
def on_driver(tmp_path_factory, store_settings, s3):
    settings = store_settings | {"spark.master": "local[2]"}
    driver = Driver(tmp_path_factory.mktemp("driver"), sys.executable, settings, s3.environment)
    yield driver
    driver.stop()


@pytest.fixture(scope="session")
def connect_url(tmp_path_factory, store_settings):
    with servers.connect_server(tmp_path_factory.mktemp("connect"), store_settings) as url:
        yield url


@pytest.fixture(scope="session")
def on_client(tmp_path_factory, connect_url):
    # If it tried S3 by itself, it would find a closed port on loopback and not Amazon.
    nowhere = servers.S3(f"http://127.0.0.1:{servers.free_port()}").environment
    client = Driver(tmp_path_factory.mktemp("client"), sys.executable, {"spark.remote": connect_url}, nowhere)
    yield client
    client.stop()


@pytest.fixture(scope="session")
def submit_job(tmp_path_factory, store_settings, s3):
    python = bare_python(tmp_path_factory.mktemp("python"))
    return partial(submit, "local-cluster[2,1,1024]", python, settings=store_settings, environment=s3.environment)
