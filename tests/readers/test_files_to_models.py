"""From a saved file to coefficients and scores, against statsmodels."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.datasets import dump_svmlight_file

import logit_spark
from logit_spark.options import ReadOptions
from logit_spark.readers import files
from logit_spark.readers.sources import read_table
from logit_spark.scoring.tables import request_for


def expected(features, labels):
    return sm.Logit(labels, sm.add_constant(features.astype(float))).fit(disp=0)


def estimates(data, **options):
    return logit_spark.fit(data, **{"label": "y", "tol": 1e-14} | options).coefficients["estimate"]


@pytest.mark.parametrize("form", ["csv", "parquet", "libsvm"])
@pytest.mark.core
def test_workers_decode_files_straight_into_a_fit(spark, tmp_path, monkeypatch, t, form):
    monkeypatch.setattr(files, "LOCAL_BYTES", 0)
    t = t.rename(columns={"y": "label"})
    if form == "csv":
        t[:150].to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
        t[150:][["label", "x2", "x1"]].to_csv(tmp_path / "b.csv.gz", index=False, sep=";", decimal=",")
    elif form == "parquet":
        t.to_parquet(tmp_path / "a.parquet", row_group_size=90)
    else:
        dump_svmlight_file(t[["x1", "x2"]], t["label"], str(tmp_path / "a"))
    fitted = estimates(tmp_path, label="label", sample_rows=0)
    np.testing.assert_allclose(fitted, expected(t[["x1", "x2"]], t["label"]).params, atol=1e-6)


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_indices_mean_what_the_file_says(spark, tmp_path, t, first):
    dump_svmlight_file(t[["x1", "x2"]], t["y"], str(tmp_path / "train"), zero_based=first == 0)
    model = logit_spark.fit(tmp_path / "train", label="label", tol=1e-14)
    intercept, *slopes = expected(t[["x1", "x2"]], t["y"]).params
    terms = [f"features[{first}]", f"features[{first + 1}]"]
    np.testing.assert_allclose(model.coefficients["estimate"][terms], slopes, atol=1e-6)
    (tmp_path / "score").write_text(f"1 {first}:2\n" if first else f"1 {first}:2 99:5\n")
    assert model.transform(tmp_path / "score").first().margin == pytest.approx(intercept + 2 * slopes[0], abs=1e-5)


def test_a_pandas_categorical_of_numbers_is_a_category(t):
    t["rank"] = pd.Categorical(np.arange(400) % 3 + 1)
    design = pd.get_dummies(t.drop(columns="y"), drop_first=True)
    fitted = estimates(t.astype({"y": "category"}))
    assert list(fitted.index[-2:]) == ["rank=2", "rank=3"]
    np.testing.assert_allclose(fitted, expected(design, t["y"]).params, atol=1e-6)


def test_a_model_from_a_dataframe_scores_a_file_of_codes(spark, tmp_path, t):
    t["code"] = ["007", "A1"] * 200
    reference = expected(pd.get_dummies(t.drop(columns="y"), drop_first=True), t["y"])
    (tmp_path / "one.csv").write_text("0.5,1,007\n")
    scored = logit_spark.fit(t, label="y", tol=1e-14).transform(tmp_path / "one.csv").first()
    assert scored.code == "007"
    assert scored.probability == pytest.approx(reference.predict([1, 0.5, 1, 0])[0], abs=1e-6)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_row_numbers_that_pandas_saved_are_no_feature(tmp_path, t, form):
    t = t.sort_values("y", ignore_index=True)
    getattr(t, f"to_{form}")(tmp_path / f"t.{form}", index=True)
    np.testing.assert_allclose(estimates(tmp_path), expected(t[["x1", "x2"]], t["y"]).params, atol=1e-6)


def test_codes_that_are_one_number_stay_apart(tmp_path, t):
    t["code"] = ["1.1", "1.10", "1.2", "1.2"] * 100
    t.to_csv(tmp_path / "t.csv", index=False)
    reference = expected(pd.get_dummies(t.drop(columns="y"), drop_first=True), t["y"])
    np.testing.assert_allclose(estimates(tmp_path, categorical="code"), reference.params, atol=1e-6)


def test_a_file_read_by_pandas_scores_as_the_file_was_fitted(tmp_path, t):
    features = t[["x1", "x2"]].assign(gold=[0, 1] * 200, monday=[0, 0, 1, 1] * 100, gap=t.index % 7 == 0)
    saved = t.assign(
        x1=t["x1"].mask(features["gap"], -999.0),
        x2=(100 * t["x2"]).map("{}%".format),
        plan=[" basic", " gold"] * 200,
        opened=np.where(features["monday"], "22 Jan 2024", "23 Jan 2024"),
    )
    saved.to_csv(tmp_path / "t.csv", index=False)
    model = logit_spark.fit(tmp_path, label="y", null_values=[-999], tol=1e-14)
    reference = expected(features.assign(x1=t["x1"].mask(features["gap"], 0)), t["y"])
    np.testing.assert_allclose(model.transform(saved)["probability"], reference.predict(), atol=1e-6)
    undated = model.transform(saved[:1].assign(opened=np.nan))["margin"]
    assert undated[0] == model.transform(saved[:1].assign(opened=pd.NaT))["margin"][0]


def test_a_column_named_like_part_of_a_date_is_refused(t):
    t["opened"], t["opened.month"] = pd.Timestamp("2024-01-31"), ["a", "b"] * 200
    with pytest.raises(logit_spark.LogitSparkError, match=r"both give a feature named 'opened\.month'"):
        logit_spark.fit(t, label="y")


def test_empty_text_is_reported(t):
    t = t.assign(empty=pd.array([None] * 400, "string"))
    assert logit_spark.fit(t, label="y").account.columns_left_out == {"empty": "it has no values"}


def test_a_file_keeps_the_untidy_levels_of_a_dataframe(tmp_path, t):
    t = t.assign(region=["NA", " EU", "Asia ", None] * 100, plan=["a", None] * 200)
    model = logit_spark.fit(t, label="y")
    (tmp_path / "t.csv").write_text("region,plan,x1\nNA,NA,NA\nEU,a,1\n Asia,a,2\n,a,3\n")
    table = read_table(tmp_path, request_for(model, ReadOptions()))
    assert table.local(["region", "plan", "x1"]).to_pydict() == {
        "region": ["NA", " EU", "Asia ", None],
        "plan": [None, "a", "a", "a"],
        "x1": [None, 1, 2, 3],
    }


@pytest.mark.parametrize("first", [10**17, 10**25])
@pytest.mark.parametrize("kind", [int, Decimal])
@pytest.mark.parametrize("term", ["C(code)", "hash(code, 1000)"])
def test_long_codes_stay_apart_from_pandas_to_a_file(tmp_path, t, first, kind, term):
    t["code"] = [kind(first + row % 2) for row in range(400)]
    model = logit_spark.fit(t, formula=f"y ~ x1 + {term}", tol=1e-14)
    t.to_csv(tmp_path / "t.csv", index=False)
    reference = expected(t[["x1"]].assign(second=t.index % 2), t["y"])
    assert model.evaluate(tmp_path / "t.csv").log_loss == pytest.approx(-reference.llf / 400, abs=1e-9)


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_padding_and_no_break_spaces_in_a_file_make_no_new_level(tmp_path, t, name):
    typed = t.assign(city=["New York", " New York ", "New\u00a0York", "Oslo", "n/a"] * 80)
    if name == "t.csv":
        typed.to_csv(tmp_path / name, index=False)
    else:
        typed.to_json(tmp_path / name, orient="records", lines=True, double_precision=15)
    reference = expected(t[["x1", "x2"]].assign(oslo=t.index % 5 == 3, none=t.index % 5 == 4), t["y"])
    model = logit_spark.fit(tmp_path / name, "y", tol=1e-14)
    assert list(model.coefficients.index[3:]) == ["city=Oslo", "city=(missing)"]
    np.testing.assert_allclose(model.transform(typed).probability, reference.predict(), atol=1e-6)


def test_numbers_like_excels_dates_can_be_asked_for(tmp_path, t):
    t.assign(x1=t.x1 + 45_000).rename(columns={"x1": "start_date"}).to_csv(tmp_path / "t.csv", index=False)
    slopes = estimates(tmp_path, features=["start_date", "x2"])[1:]
    np.testing.assert_allclose(slopes, expected(t[["x1", "x2"]], t["y"]).params[1:], atol=1e-6)
