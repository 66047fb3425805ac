import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from logit_spark.engine.staging import MANAGER_VARIABLES
from tests.cluster.processes import free_port
from tests.skips import NO_DATASETS

pytest_plugins = ["pytester", "tests.postgres", "tests.skips"]
# Under a cluster manager, staging would depend on how full this machine's disk is.
for name in MANAGER_VARIABLES:
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for the whole run: classic, or Spark Connect if LOGIT_SPARK_TEST_CONNECT is set."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # Where OpenBLAS is installed, its threaded LAPACK can crash the JVM in MLlib's bounded solver.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    builder = SparkSession.builder.config(
        map={
            "spark.driver.memory": "2g",
            "spark.driver.maxResultSize": "64m",
            "spark.log.level": "OFF",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
    )
    connect = os.getenv("LOGIT_SPARK_TEST_CONNECT")
    session = connect_session(builder) if connect else builder.master("local[2]").getOrCreate()
    yield session
    session.stop()


def connect_session(builder):
    """On a free port, so that two runs can share a machine. Spark's client has no setting for a local server's."""
    from pyspark.sql.connect.client import DefaultChannelBuilder

    port = free_port()
    binding = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    with mock.patch.object(DefaultChannelBuilder, "default_port", return_value=port):
        return builder.config(map=binding).remote("local[2]").getOrCreate()


@pytest.fixture(scope="session")
def datasets():
    """The folder of public data files."""
    if not os.getenv("LOGIT_SPARK_DATASETS"):
        pytest.skip(NO_DATASETS)
    return Path(os.environ["LOGIT_SPARK_DATASETS"]).resolve()


@pytest.fixture
def t():
    """400 rows: x1 and x2 standard normal, y drawn with probability σ(−1 + x1 − 0.5·x2)."""
    rng = np.random.default_rng(0)
    x1, x2 = rng.standard_normal((2, 400))
    y = rng.random(400) < 1 / (1 + np.exp(1 - x1 + 0.5 * x2))
    return pd.DataFrame({"x1": x1, "x2": x2, "y": y.astype(int)})


@pytest.fixture
def serverless(spark, monkeypatch):
    """The rules of serverless compute: caching and configuration calls raise."""

    def refuse(*arguments, **keywords):
        raise RuntimeError("not supported on serverless compute")

    for name in ("persist", "cache", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(type(spark.range(1)), name, refuse)
    read = type(spark.conf).get

    def get(conf, *arguments, **keywords):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("logit_spark")
        return (refuse if is_ours else read)(conf, *arguments, **keywords)

    monkeypatch.setattr(type(spark.conf), "get", get)
    monkeypatch.setattr(type(spark.conf), "set", refuse)


@pytest.fixture
def mixed():
    """2,000 rows of badly scaled numbers, a category, a weight and an offset; y has two classes and k three."""
    rng = np.random.default_rng(1)
    n = 2000
    z = rng.standard_normal((4, n)) + 0.7 * rng.standard_normal(n)
    table = pd.DataFrame({"a": z[0], "b": 300 + 100 * z[1], "c": 0.01 * z[2], "d": z[3]})
    table["plan"] = rng.choice(["basic", "gold", "silver"], n, p=[0.5, 0.2, 0.3])
    table["w"], table["o"] = rng.uniform(0.2, 3, n), 0.3 * rng.standard_normal(n)
    margin = -0.5 + z[0] - 0.7 * z[1] + 0.3 * z[2] + 0.8 * (table.plan == "gold") + table.o
    table["y"] = (rng.logistic(size=n) < margin).astype(int)
    table["k"] = np.argmax(np.array([0 * margin, margin, z[3]]) + rng.gumbel(size=(3, n)), axis=0)
    return table
