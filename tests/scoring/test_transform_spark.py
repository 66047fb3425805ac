from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors

import logit_spark
from logit_spark.scoring import native
from logit_spark.scoring.transform import score_counts
from logit_spark.spark.session import translate_spark_errors
from tests.scoring import awkward
from tests.scoring.awkward import assert_same_scores, collected


@pytest.fixture(scope="module")
def rows(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.parquet"
    awkward.new_rows().to_parquet(path, coerce_timestamps="us")
    return spark.read.parquet(str(path))


@pytest.fixture(params=["true", "false"])
def unusual_session(spark, request):
    settings = {"spark.sql.ansi.enabled": request.param, "spark.sql.session.timeZone": "Australia/Adelaide"}
    before = {key: spark.conf.get(key) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    yield spark
    for key, value in before.items():
        spark.conf.set(key, value)


@pytest.mark.core
@pytest.mark.parametrize("name", awkward.OPTIONS)
def test_spark_agrees_with_pandas(rows, name):
    model = awkward.model(name)
    scored = model.transform(rows)
    assert scored.columns[: len(rows.columns)] == rows.columns
    assert_same_scores(collected(scored), model.transform(awkward.new_rows()))


@pytest.mark.parametrize("most_terms", [0, 400], ids=["udf", "sql"])
def test_ansi_mode_and_time_zone_have_no_say(unusual_session, rows, monkeypatch, most_terms):
    monkeypatch.setattr(native, "_MOST_TERMS", most_terms)
    model = awkward.model("plain")
    assert_same_scores(collected(model.transform(rows)), model.transform(awkward.new_rows()))


def test_numbers_and_text_need_no_python(rows, capsys):
    awkward.model("hinge").transform(rows).explain()
    plan = capsys.readouterr().out
    assert "Project" in plan and "Python" not in plan


def test_levels_score_from_any_type(spark, t):
    model = logit_spark.fit(
        t.assign(c=np.resize([1, 2, 2**60 + 1], len(t))), label="y", features=["c"], categorical=["c"]
    )
    expected = model.transform(pd.DataFrame({"c": ["2", None]})).margin
    assert expected[0] != expected[1]
    for kind in ("string", "decimal(5, 2)", "short"):
        frame = spark.sql(f"select cast(c as {kind}) c from values ('2'), (null) as t(c)")
        np.testing.assert_allclose([row.margin for row in model.transform(frame).collect()], expected)

    doubles = spark.sql("select double(c) c from values ('2'), ('nan') as t(c)")
    with pytest.raises(logit_spark.LogitSparkError, match="too few digits"):
        model.transform(doubles)
    short = logit_spark.fit(t.assign(c=np.resize([1, 2, 3], len(t))), label="y", features=["c"], categorical=["c"])
    np.testing.assert_allclose([row.margin for row in short.transform(doubles).collect()], expected)


@pytest.mark.core
def test_vectors_straight_from_parquet(spark, t, tmp_path):
    table = pd.DataFrame({"row_id": t.index, "v": list(t[["x1", "x2"]].to_numpy()), "y": t.y})
    model = logit_spark.fit(table, label="y", features=["v"])
    vectors = [Vectors.dense(1, 2), Vectors.sparse(2, {1: 3}), None, Vectors.dense(np.nan, 1)]
    spark.createDataFrame(list(enumerate(vectors)), ["row_id", "v"]).coalesce(1).write.parquet(str(tmp_path / "v"))
    expected = model.transform(pd.DataFrame({"v": [[1, 2], [0, 3], None, [np.nan, 1]]}))
    assert_same_scores(collected(model.transform(tmp_path / "v")), expected)


@pytest.mark.parametrize(
    ("missing", "x2", "message"),
    [("indicator", "-inf", "'x2' holds an infinity"), ("error", "nan", "'x2' has a missing")],
)
def test_bad_values_are_named_when_the_rows_are_read(spark, t, missing, x2, message):
    frame = spark.range(1).selectExpr("id x1", f"id + double('{x2}') x2")
    scored = logit_spark.fit(t, label="y", missing=missing).transform(frame)
    with pytest.raises(logit_spark.LogitSparkError, match=message), translate_spark_errors():
        scored.collect()


def test_a_clash_in_any_case_and_a_lacking_column_are_refused(spark, t):
    model, frame = logit_spark.fit(t, label="y"), spark.sql("select 1 x1, 2 x2, 3 Margin")
    with pytest.raises(logit_spark.LogitSparkError, match=r"'Margin'.*prefix"):
        model.transform(frame)
    with pytest.raises(logit_spark.LogitSparkError, match="no column 'x2'"):
        model.transform(frame.select("x1"))
    zero = replace(model, estimates=0 * model.estimates).transform(frame, prefix="m.").first()
    assert (zero["m.margin"], zero["m.probability"], zero["m.prediction"]) == (0, 0.5, 0)


@pytest.mark.parametrize("cell", ["007", ""])
def test_a_file_is_read_with_the_types_of_the_model(spark, tmp_path, cell):
    (tmp_path / "new.csv").write_text(f"row_id,plan,x\n0,{cell},1\n1,{cell},2\n")
    model = awkward.model("hinge")
    expected = model.transform(pd.DataFrame({"plan": [cell or None] * 2, "x": [1, 2]}))
    assert_same_scores(collected(model.transform(tmp_path / "new.csv")), expected)


@pytest.mark.parametrize(("line", "entries"), [("1 1:2", [2, 0]), ("1 1:2 2:3 9:4", [2, 3])])
def test_libsvm_indices_mean_what_they_meant_in_training(spark, t, tmp_path, line, entries):
    (tmp_path / "train.libsvm").write_text("".join(f"{y} 1:{a} 2:{b}\n" for a, b, y in t.itertuples(index=False)))
    (tmp_path / "new.libsvm").write_text(line + "\n")
    model = logit_spark.fit(tmp_path / "train.libsvm", label="label")
    expected = model.coefficients.estimate[["(Intercept)", "features[1]", "features[2]"]] @ [1, *entries]
    assert model.transform(tmp_path / "new.libsvm").first().margin == pytest.approx(expected)


@pytest.mark.core
def test_a_stream_is_scored(spark, rows, tmp_path):
    model, source = awkward.model("drop"), rows.inputFiles()[0].rpartition("/")[0]
    writer = model.transform(spark.readStream.schema(rows.schema).parquet(source)).writeStream
    query = writer.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
    query.start(str(tmp_path / "out")).awaitTermination()
    assert_same_scores(collected(spark.read.parquet(str(tmp_path / "out"))), model.transform(awkward.new_rows()))


def test_counts_of_missing_values_and_new_levels(rows):
    table = awkward.new_rows()
    missing = table.x.isna() | table.plan.isna() | (table.plan == "(missing)")
    counts = {"rows": 120, "rows_with_missing": missing.sum(), "rows_with_new_levels": 2}
    assert score_counts(awkward.model("hinge"), rows) == counts


@pytest.mark.core
@pytest.mark.parametrize("name", ["formula", "multinomial"])
def test_spark_explains_as_pandas_does(rows, name):
    model, width = awkward.model(name), len(rows.columns)
    actual = collected(model.explain(rows, top=2)).iloc[:, width:]
    expected = model.explain(awkward.new_rows(), top=2).iloc[:, width:]
    pd.testing.assert_frame_equal(actual.convert_dtypes(), expected.convert_dtypes(), check_dtype=False, atol=1e-12)
