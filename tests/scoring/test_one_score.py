"""Trained from any source, a model gives each row one score by every route, or refuses by name."""

import os

import pandas as pd
import polars
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logit_spark
from tests.scoring import random_tables
from tests.scoring.awkward import assert_same_scores, collected
from tests.scoring.scorers import from_sql_columns, in_duckdb, in_onnxruntime

FIRST = int(os.getenv("LOGIT_SPARK_TEST_SEED", "0"))


def seeds(start, count):
    return pytest.mark.parametrize("seed", range(FIRST + start, FIRST + start + count))


def as_parquet(table, path):
    table.to_parquet(path, coerce_timestamps="us")
    return path


def as_frame(spark, table, path):
    """Spark's own reader has no durations, so they go as microseconds."""
    stored = table.assign(wait=(table.wait / pd.Timedelta("1us")).astype("Int64"), grade=table.grade.astype(float))
    frame = spark.read.parquet(str(as_parquet(stored, path)))
    return (
        frame.selectExpr("*", "make_dt_interval(0, 0, 0, wait / 1000000) span")
        .drop("wait")
        .withColumnRenamed("span", "wait")
    )


def trained(seed, folder, spark=None):
    """From one of several sources, by the seed."""
    table, options = random_tables.table(seed), random_tables.options(seed)
    sources = [
        lambda: table,
        lambda: as_parquet(table, folder / "train.parquet"),
        lambda: pa.Table.from_pandas(table),
        lambda: (
            table.assign(wait=table.wait.dt.total_seconds()).to_csv(folder / "train.csv", index=False)
            or folder / "train.csv"
        ),
    ]
    if spark:
        sources += [lambda: as_frame(spark, table, folder / "train.parquet")] * 2
        options |= {"sample_rows": 0, "num_partitions": 2} if seed % 2 else {}
    logit_spark.fit(sources[seed % len(sources)](), categorical=["grade"], **options).save(folder / "model")
    return logit_spark.load(folder / "model")


def assert_same_or_refused(score, model, expected):
    """Only hashing is beyond the exports."""
    if "hash(" in model.options["formula"]:
        with pytest.raises(logit_spark.LogitSparkError, match="cannot express the hashed column 'plan'"):
            score()
    else:
        assert_same_scores(score(), expected)


def with_trained_types(rows, model):
    """An export reads columns as training had them, and a CSV file has seconds for a duration."""
    return rows.assign(wait=rows.wait.dt.total_seconds()) if model.schema.is_text_file else rows


@seeds(0, 16)
def test_without_spark(seed, tmp_path):
    model, rows = trained(seed, tmp_path), random_tables.new_rows(seed)
    expected = model.transform(rows)
    arrow, stored = pa.Table.from_pandas(rows), with_trained_types(rows, model)
    assert_same_scores(model.transform(arrow).to_pandas(), expected)
    assert_same_scores(
        model.transform(polars.from_arrow(arrow.set_column(8, "grade", arrow["grade"].cast("double")))).to_pandas(),
        expected,
    )
    assert_same_scores(pd.DataFrame(map(model.transform, arrow[:8].to_pylist())), expected[:8])
    assert_same_scores(model.transform(pd.read_parquet(as_parquet(rows, tmp_path / "rows.parquet"))), expected)
    assert_same_or_refused(lambda: in_onnxruntime(model, stored), model, expected)
    table = pa.Table.from_pandas(stored)
    assert_same_or_refused(
        lambda: from_sql_columns(in_duckdb(model.export("sql", dialect="duckdb"), table), model), model, expected
    )


@seeds(100, 4)
def test_every_source_gives_one_model(seed, tmp_path):
    reference = logit_spark.fit(random_tables.table(seed), categorical=["grade"], **random_tables.options(seed))
    rows = random_tables.new_rows(seed)
    assert_same_scores(trained(seed, tmp_path).transform(rows), reference.transform(rows), 1e-7)


def check_in_spark(spark, seed, folder):
    model, rows = trained(seed, folder, spark), random_tables.new_rows(seed)
    expected, frame = model.transform(rows), as_frame(spark, rows, folder / "frame.parquet")
    rows.assign(wait=rows.wait.dt.total_seconds()).to_csv(folder / "rows.csv", index=False)
    for data in (frame, as_parquet(rows, folder / "rows.parquet"), folder / "rows.csv"):
        assert_same_scores(collected(model.transform(data).select("row_id", *list(expected)[-3:])), expected)
    if not model.schema.is_text_file:
        frame.createOrReplaceTempView("data")
        scored = spark.sql(model.export("sql")).drop("wait", "at", "seen")
        assert_same_scores(from_sql_columns(collected(scored), model), expected)
    table = random_tables.table(seed)
    losses = [model.evaluate(data).log_loss for data in (table, as_frame(spark, table, folder / "again.parquet"))]
    assert_allclose(*losses, rtol=1e-9)


@pytest.fixture
def spark_in_adelaide(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Australia/Adelaide")
    yield spark
    spark.conf.set("spark.sql.session.timeZone", before)


@pytest.mark.core
@seeds(202, 3)
def test_in_spark(spark_in_adelaide, seed, tmp_path):
    check_in_spark(spark_in_adelaide, seed, tmp_path)


@pytest.mark.slow
@seeds(300, 12)
def test_in_spark_on_more_tables(spark_in_adelaide, seed, tmp_path):
    check_in_spark(spark_in_adelaide, seed, tmp_path)


@pytest.mark.slow
@seeds(400, 6)
def test_in_mlflow(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    from mlflow.pyfunc import load_model

    model, rows = trained(seed, tmp_path), random_tables.new_rows(seed)
    model.export("mlflow", tmp_path / "mlflow")
    assert_same_scores(load_model(str(tmp_path / "mlflow")).predict(rows), model.transform(rows))
