"""Columns that name rows or people are left out, and no one person's value is saved."""

import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit

ROWS = np.arange(400)


def left_out(table, **options):
    return fit(table, label="y", **options).account.columns_left_out


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ad_id", ROWS % 90),
        ("adId", np.where(ROWS % 7, ROWS % 90, np.nan)),
        ("ACCOUNT_ID", [Decimal(f"{10**17 + row % 90}.0000000000") for row in range(400)]),
        ("user_id", (ROWS + 10**18).astype("uint64")),
        ("zip", 10_000 + ROWS % 90),
        ("account_number", ROWS % 300),
        ("index", ROWS % 200),
        ("sample_index", ROWS),
        ("Unnamed: 0", ROWS % 10),
        ("__index_level_0__", ROWS % 10),
    ],
)
def test_codes_are_left_out_with_the_way_to_keep_them(t, name, values):
    table = t.assign(**{name: values})
    model = fit(table, label="y")
    assert_allclose(model.coefficients.estimate, smf.logit("y ~ x1 + x2", t).fit(disp=0).params, rtol=1e-6)
    assert f"categorical={name!r}" in model.account.columns_left_out[name]
    assert fit(table, label="y", categorical=name).coefficients.index[-1].startswith(f"{name}=")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price_index", 1000 + 7 * ROWS),
        ("body_mass_index", 15 + ROWS % 30),
        ("index", ROWS / 7),
        ("has_id", ROWS % 2),
        ("order_number", ROWS % 100),
        ("NO", ROWS % 300),
        ("paid", ROWS),
    ],
)
def test_a_measure_is_not_left_out_for_its_name(t, name, values):
    assert name in fit(t.assign(**{name: values}), label="y").coefficients.index


def test_a_saved_index_with_repeats(t, tmp_path):
    stacked = pd.concat([t[t.y == k].reset_index(drop=True) for k in (0, 1)])
    stacked.to_csv(tmp_path / "t.csv")
    stacked.to_parquet(tmp_path / "t.parquet")
    stacked.set_index(stacked.index // 50, append=True).to_csv(tmp_path / "two.csv")
    for path in tmp_path.iterdir():
        assert list(fit(path, label="y").coefficients.index) == ["(Intercept)", "x1", "x2"]
    headless = t.assign(x1=ROWS % 50).set_axis(["_c0", "_c1", "y"], axis=1)
    assert not left_out(headless)


def test_identifiers_go_in_spark_too(spark, t):
    frame = spark.createDataFrame(t.assign(n=ROWS)[:48])
    frame = frame.selectExpr("x1", "y", "cast(1e17BD + n % 30 as decimal(38, 10)) ad_id", "concat('Patient ', n) who")
    assert set(left_out(frame, sample_rows=0)) == {"ad_id", "who"}


@pytest.mark.parametrize(
    ("name", "rows", "people", "weight"),
    [("who", 8, 8, 1), ("who", 48, 48, 1), ("who", 48, 30, 1), ("who", 48, 48, 1500), ("surname", 400, 100, 1)],
)
def test_names_are_left_out_at_any_size(t, tmp_path, name, rows, people, weight):
    table = t.assign(**{name: [f"Patient {row % people}" for row in ROWS]}, w=weight, y=ROWS % 2)[:rows]
    model = fit(table, label="y", weight="w")
    model.save(tmp_path / "model")
    assert "identifier" in model.account.columns_left_out[name]
    assert not any("Patient" in path.read_text() for path in (tmp_path / "model").iterdir())


def test_small_categories_and_tables_of_counts_are_kept(t):
    assert not left_out(t[:12].assign(g=list("aaabbbccddef")))
    # Most towns have no events, and so a single row.
    counts = pd.DataFrame({"town": [f"t{n}" for n in [*range(60), *range(15)]], "y": [0] * 60 + [1] * 15, "n": 40})
    assert list(left_out(counts, weight="n")) == ["n"]


@pytest.mark.parametrize("options", [{}, {"formula": "y ~ ."}])
def test_a_fit_that_loses_every_feature_is_refused(t, options):
    table = t[["y"]].assign(note=[f"n{row}" for row in ROWS], ad_id=ROWS % 90, blank=None)
    with pytest.raises(LogitSparkError, match="Every feature is left out") as raised:
        fit(table, label="y", **options)
    assert {"note: it looks", "ad_id: it looks", "blank: it has"} == set(re.findall(r"\w+: it \w+", str(raised.value)))
    with pytest.raises(LogitSparkError, match="blank: it has no values"):
        fit(table[["y", "blank"]], label="y", **options)


@pytest.mark.parametrize("options", [{"features": []}, {"formula": "y ~ 1"}])
def test_an_intercept_alone_can_be_asked_for(t, options):
    model = fit(t.assign(blank=None), label="y", **options)
    assert_allclose(model.coefficients.odds_ratio, [t.y.mean() / (1 - t.y.mean())])


def numbers_in(text):
    found = []
    json.loads(text, parse_float=lambda number: found.append(float(number)))
    return np.array(found)


@pytest.mark.parametrize("formula", ["y ~ salary", "y ~ bs(salary) + bins(salary, 4)"])
@pytest.mark.parametrize("rows", [49, 30_001])
def test_no_salary_or_score_is_saved(tmp_path, formula, rows):
    rng = np.random.default_rng(0)
    salary = rng.lognormal(11, 0.5, rows)
    table = pd.DataFrame({"salary": salary, "y": rng.logistic(size=rows) < np.log(salary) - 11})
    model = fit(table, formula=formula)
    model.save(tmp_path / "model")
    saved, margin = numbers_in((tmp_path / "model/model.json").read_text()), model.transform(table).margin
    assert not np.isin(saved.round(11), np.round([*salary, *margin], 11)).any()
    assert np.abs(saved / salary.max() - 1).min() > 1e-3
    assert np.abs(np.array(model.assessment["training"]["curves"][0]["margin"]) - margin.max()).min() > 1e-3


def test_a_round_value_that_many_share_can_be_an_edge(t):
    model = fit(t.assign(age=20 + ROWS % 41), formula="y ~ bins(age, 2)")
    assert list(model.coefficients.index[1:]) == ["bins(age)=(39, inf]"]
