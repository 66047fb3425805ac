import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for the whole run: classic, or Spark Connect if LOGIT_SPARK_TEST_CONNECT is set."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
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
    session = (builder.remote("local[2]") if connect else builder.master("local[2]")).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def datasets():
    """The folder of public data files."""
    if not os.getenv("LOGIT_SPARK_DATASETS"):
        pytest.skip("LOGIT_SPARK_DATASETS does not name the folder of public data files")
    return Path(os.environ["LOGIT_SPARK_DATASETS"]).resolve()


@pytest.fixture
def t():
    """400 rows: x1 and x2 standard normal, y drawn with probability σ(−1 + x1 − 0.5·x2)."""
    rng = np.random.default_rng(0)
    x1, x2 = rng.standard_normal((2, 400))
    y = rng.random(400) < 1 / (1 + np.exp(1 - x1 + 0.5 * x2))
    return pd.DataFrame({"x1": x1, "x2": x2, "y": y.astype(int)})
