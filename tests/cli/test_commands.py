import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import logit_spark
from logit_spark.cli import equivalence
from logit_spark.cli.main import task


@pytest.fixture
def peer(t):
    return smf.logit("y ~ x1 + x2", t).fit(disp=False)


@pytest.fixture
def trained(run):
    return run("train t.csv --label y --output model")


def test_train_prints_the_summary_and_writes_the_folder(trained):
    assert "(Intercept)" in trained.out
    assert trained.err.count("Read t.csv") == 1
    assert "Saved" in trained.err
    assert "Saved" not in trained.out
    files = {path.name for path in Path("model").iterdir()}
    assert files == {"model.json", "coefficients.csv", "metrics.json", "report.html"}


def test_train_as_json(run, peer):
    table = pd.DataFrame(run("train t.csv --label y --output model --json").json["coefficients"])
    assert_allclose(table[["estimate", "std_error"]].T, [peer.params, peer.bse], atol=1e-6)


def test_output_is_replaced_only_with_overwrite_and_never_the_input(run, trained):
    assert "--overwrite" in run("train t.csv --label y --output model", 1).cause
    run("train t.csv --label y --output model --overwrite --features x1 --warm-start model")
    assert len(logit_spark.load("model").coefficients) == 2
    assert "input" in run("train t.csv --label y --output . --overwrite", 1).cause


def test_a_failed_fit_writes_nothing(run):
    assert "Did you mean 'x1'" in run("train t.csv --label y --features x11 --output model", 1).cause
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_a_missing_warm_start_is_an_error_unless_optional(run):
    assert "no model" in run("train t.csv --label y --output model --warm-start old", 1).cause
    assert "starting cold" in run("train t.csv --label y --output model --warm-start old --warm-start-optional").err


def test_bad_sql_is_one_line(run, spark):
    assert "x9" in run("train t.csv --label y --where 'x9 > 0' --output model", 1).cause


@pytest.mark.core
def test_labels(run, spark, t, tmp_path):
    result = run(f"labels {tmp_path}/t.csv --label y --formulation signed --output {tmp_path}/out --json").json
    assert result["column"] == "signed_label"
    written = pd.read_parquet("out")
    assert len(written) == len(t)
    assert (written.signed_label == 2 * written.y - 1).all()


@pytest.mark.core
def test_score_counts_missing_values_and_new_levels(run, spark, t, tmp_path):
    t.assign(plan=np.resize(["a", "b"], len(t))).to_csv("t.csv", index=False)
    run(f"train {tmp_path}/t.csv --label y --output model")
    new = pd.DataFrame({"id": range(4), "x1": [0.5, None, 1, 2], "x2": 1.0, "plan": ["a", "b", "new", "newer"]})
    new.to_csv("new.csv", index=False)
    counts = run(f"score {tmp_path}/new.csv --model model --output {tmp_path}/scores --output-format csv --json").json
    assert (counts["rows"], counts["rows_with_missing"], counts["rows_with_new_levels"]) == (4, 1, 2)
    written = spark.read.csv(f"{tmp_path}/scores", header=True, inferSchema=True).toPandas().sort_values("id")
    assert_allclose(written.probability, logit_spark.load("model").transform(new).probability)


def test_evaluate(run, trained, t, peer):
    result = run("evaluate t.csv --model model --output evaluation --json").json
    assert result["auc"] == pytest.approx(roc_auc_score(t.y, peer.predict()), abs=1e-6)
    assert {"metrics.json", "report.html"} <= {path.name for path in Path("evaluation").iterdir()}


def test_export(run, trained, t, peer):
    run("export --model model --to sql --dialect duckdb --table t --output model.sql")
    connection = duckdb.connect()
    connection.register("t", t)
    assert_allclose(connection.sql(Path("model.sql").read_text()).df().probability, peer.predict(), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--reg-param 0.1",
        "--reg-param 0.1 --no-standardize",
        "--no-fit-intercept",
        "--missing drop",
        "--weight w",
        "--reg-param 0.1 --formula plan*x2",
    ],
)
def test_equivalence_on_an_untidy_table(run, t, options):
    plan = np.resize(np.array(["a", "b", "c", None]), len(t))
    plan[np.flatnonzero(t.y)[:5]] = "separated"
    untidy = t.assign(x1=(1e6 + 60 * t.x1).mask(t.index % 9 == 0), copy=t.x2, plan=plan, w=t.index % 3, o=t.x1 / 2)
    untidy.to_csv("t.csv", index=False)
    result = run(f"equivalence t.csv --label y --offset o {options} --json").json
    assert result["passed"]
    assert result["reference_terms"] >= 5
    assert result["reference_rows"] == result["rows"]


def test_equivalence_fails_on_an_unfinished_fit(run):
    failed = run("equivalence t.csv --label y --max-iter 1 --allow-unconverged", 1)
    assert "signed and reference" in failed.out
    assert "beyond the tolerance" in failed.cause


@pytest.mark.core
def test_equivalence_samples_a_large_table(run, spark, monkeypatch, tmp_path):
    monkeypatch.setattr(equivalence, "MOST_ROWS", 150)
    result = run(f"equivalence {tmp_path}/t.csv --label y --where 'x1 < 2' --json").json
    assert result["passed"]
    assert 100 < result["reference_rows"] < 200 < result["rows"] < 400


def test_the_wheel_task_returns_none_or_raises(run):
    assert task(["train", "t.csv", "--label", "y", "--output", "model"]) is None
    for mistake in (["train", "t.csv", "--label", "y", "--output", "model"], ["train", "--lable"]):
        with pytest.raises(logit_spark.LogitSparkError):
            task(mistake)


@pytest.mark.parametrize(
    ("command", "output", "message"),
    [
        ("train --label y", "t.csv", "is a file"),
        ("labels --label y", "t.csv", "is a file"),
        ("score --model model", "t.csv", "is a file"),
        ("evaluate --model model", "t.csv", "is a file"),
        ("gate --candidate new --serving old", "empty", "is a folder"),
    ],
)
def test_an_output_of_the_wrong_kind_is_refused_before_the_data_is_read(run, command, output, message):
    Path("empty").mkdir()
    assert message in run(f"{command} absent.csv --output {output} --overwrite", 1).cause


@pytest.mark.core
def test_score_replaces_one_day_and_appends(run, spark, t, tmp_path):
    logit_spark.fit(t, "y").save("model")
    t.assign(day=np.resize(["a", "b"], len(t))).to_parquet("days.parquet")
    score = f"score {tmp_path}/days.parquet --model model --output {tmp_path}/scores --partition-by day --json"
    assert run(score).json["rows"] == 400
    replaced = run(f"{score} --overwrite --where \"day = 'b' and x1 > 0\"").json["rows"]
    assert replaced == (t.x1[1::2] > 0).sum()
    assert run(f"{score} --append --where \"day = 'a'\"").json["rows"] == 200
    assert pd.read_parquet("scores").day.value_counts().to_dict() == {"a": 400, "b": replaced}
    assert "not both" in run(f"{score} --append --overwrite", 1).cause


@pytest.mark.parametrize(
    "line",
    [
        "train lake --label y --output lake/model",
        "labels lake --label y --output lake/labelled",
        "score lake --model model --output lake/scores",
        "score 'lake/*/*.parquet' --model model --output lake/scores",
        "score lake --model model --output model/scores",
        "evaluate lake --model model --output lake/evaluation",
        "export --model model --to sql --output model/model.sql",
        "gate lake --candidate model --serving serving --output lake/decision.json",
    ],
)
def test_an_output_within_an_input_is_refused(run, tmp_path, line):
    Path("lake").mkdir()
    in_full = re.sub(r"\b(lake|(?<=[ ])model)\b", rf"{tmp_path}/\1", line)
    assert "next run would read" in run(in_full, 1).cause
    assert sorted(path.name for path in Path().rglob("*")) == ["lake", "t.csv"]


@pytest.mark.slow
def test_score_partitions_by_the_column_that_the_inputs_folder_names(run, spark, t, tmp_path):
    logit_spark.fit(t, "y").save("model")
    Path("new/day=a").mkdir(parents=True)
    t.to_parquet("new/day=a/rows.parquet")
    for flags in ("--partition-by day", "--append"):
        run(f"score {tmp_path}/new/day=a --model model --output {tmp_path}/scores {flags}")
    assert pd.read_parquet("scores").day.value_counts().to_dict() == {"a": 800}


@pytest.mark.slow
def test_score_from_csv_to_a_partitioned_table_and_to_partitioned_csv(run, spark, t, tmp_path):
    logit_spark.fit(t, "y").save("model")
    Path("new.csv").write_text("key,day,x1,x2\n001.10,a,1,2\n+447700900123,,3,\n")
    score = f"score {tmp_path}/new.csv --model model --partition-by day --overwrite --json"
    for output in ("--output-table by_day", f"--output {tmp_path}/scores --output-format csv") * 2:
        assert run(f"{score} {output}").json["rows_with_missing"] == 1
    for written in (spark.table("by_day"), spark.read.csv(f"{tmp_path}/scores", header=True)):
        assert sorted(written.select("key", "day").collect()) == [("+447700900123", None), ("001.10", "a")]
    spark.sql("DROP TABLE by_day")
