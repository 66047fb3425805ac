"""Wide models under Spark Connect, on a server that takes messages of 4 MB in place of 128."""

import sys

import numpy as np
import pytest
from pyspark.ml.linalg import SparseVector, VectorUDT
from pyspark.sql.functions import udf

import logit_spark
from logit_spark.errors import LimitError
from logit_spark.ml import LogisticRegressionModel
from logit_spark.ml.coefficients import Coefficients
from tests.cluster.mishaps import watching
from tests.cluster.standalone import Driver
from tests.stores.servers import connect_server

pytestmark = pytest.mark.slow

WIDTH = 1_000_000
REFUSAL = r"at most 4 MB, and this one needs \d+ MB. Use classic Spark"


@pytest.fixture(scope="module")
def on_client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connect")
    with connect_server(folder, {"spark.connect.grpc.maxInboundMessageSize": "4m"}) as url:
        client = Driver(folder, sys.executable, {"spark.remote": url})
        yield client
        client.stop()


def wide_rows(spark, entries):
    """200 rows, each with so many entries that no other row has."""
    width = WIDTH

    def vector(row):
        return SparseVector(width, row * entries + np.arange(entries), np.random.default_rng(row).random(entries))

    rows = spark.range(0, 200, 1, 2)
    return rows.select(udf(vector, VectorUDT(), useArrow=False)("id").alias("features"), (rows.id % 2).alias("y"))


def mostly_zeros(spark):
    frame = wide_rows(spark, 3)
    model = logit_spark.fit(frame, label="y", reg_param=0.1, sample_rows=0, tol=1e-10)
    table = frame.toPandas()
    expected = logit_spark.fit(table, label="y", reg_param=0.1, tol=1e-10)
    assert model.convergence.mode == "staged"
    np.testing.assert_allclose(model.estimates, expected.estimates, atol=1e-4)
    np.testing.assert_allclose(model.transform(frame).toPandas().margin, model.transform(table).margin, atol=1e-12)


def test_a_wide_model_that_is_mostly_zeros_fits_and_scores(on_client):
    on_client(mostly_zeros)


def fit_too_wide(spark):
    with watching() as log, pytest.raises(LimitError, match=REFUSAL):
        logit_spark.fit(wide_rows(spark, 5000), label="y", reg_param=0.1, sample_rows=0)
    assert [line for line in log if line.startswith("Pass ")] == ["Pass 1: reading the table"]


def test_a_fit_that_is_too_wide_is_refused_once_the_table_is_read(on_client):
    on_client(fit_too_wide)


def score_too_wide(spark):
    frame = wide_rows(spark, 5000)
    model = logit_spark.fit(frame.toPandas(), label="y", reg_param=0.1)
    numbers = Coefficients(model.estimates[:, 1:-1], model.estimates[:, 0], 2, is_multinomial=False)
    for score in (model.transform, model.evaluate, model.explain, LogisticRegressionModel(numbers).transform):
        with pytest.raises(LimitError, match=REFUSAL):
            score(frame)


def test_scoring_by_a_model_that_is_too_wide_is_refused(on_client):
    on_client(score_too_wide)
