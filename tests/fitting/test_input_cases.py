"""Inputs that break logistic regression tools, fitted on the driver."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit, reference


def peer(table, columns, **keywords):
    return sm.GLM(table.y, sm.add_constant(table[columns].astype(float)), sm.families.Binomial(), **keywords).fit(
        tol=1e-13
    )


def coefficients(table, **options):
    return fit(table, label="y", **options).coefficients


def noted(found):
    return found.note[found.note != ""].to_dict()


def test_a_missing_number_takes_the_mean_and_an_indicator(t):
    t.loc[::9, "x1"] = np.nan
    found = coefficients(t)
    assert list(found.index) == ["(Intercept)", "x1", "x1=(missing)", "x2"]
    filled = t.assign(x1=t.x1.fillna(t.x1.mean()), flag=t.x1.isna())
    assert_allclose(found.estimate, peer(filled, ["x1", "flag", "x2"]).params, rtol=1e-9)
    assert_allclose(coefficients(t, missing="drop").estimate, peer(t.dropna(), ["x1", "x2"]).params, rtol=1e-9)
    with pytest.raises(LogitSparkError, match=r"missing in 'x1' \(45 rows\)"):
        coefficients(t, missing="error")


@pytest.mark.parametrize("padding", [0, 20], ids=["dense", "sparse"])
def test_missing_values_inside_a_vector_follow_the_same_rule(t, padding):
    t.loc[::9, "x1"] = np.nan
    vectors = t[["y"]].assign(v=[[a, b] + [0.0] * padding for a, b in zip(t.x1, t.x2, strict=True)])
    found = coefficients(vectors).estimate[["(Intercept)", "v[0]", "v[0]=(missing)", "v[1]"]]
    assert_allclose(found, coefficients(t).estimate, rtol=1e-9)


def test_a_missing_vector_gets_an_indicator(t):
    vectors = t[["y"]].assign(
        v=[None if row % 9 == 0 else list(each) for row, each in enumerate(t[["x1", "x2"]].values)]
    )
    found = coefficients(vectors).estimate
    assert_allclose(found[["v[0]", "v[1]"]], peer(t[t.index % 9 > 0], ["x1", "x2"]).params[1:], rtol=1e-9)
    assert np.isfinite(found["v=(missing)"])


def test_an_infinity_is_named(t):
    t.loc[5, "x2"] = -np.inf
    with pytest.raises(LogitSparkError, match="'x2' holds an infinity"):
        coefficients(t)
    with pytest.raises(LogitSparkError, match="'v' holds an infinity"):
        coefficients(t[["y"]].assign(v=list(t[["x1", "x2"]].values)))


def test_vectors_of_two_lengths_are_refused(t):
    with pytest.raises(LogitSparkError, match="'v' has vectors of lengths 1 and 2"):
        coefficients(t.assign(v=[[1.0]] + [[1.0, 2.0]] * 399))


def test_dropping_rows_ignores_the_gaps_of_an_identifier(t):
    cabins = [f"C{row}" if row % 3 == 0 else None for row in range(400)]
    model = fit(t.assign(cabin=cabins), label="y", missing="drop")
    assert (model.account.rows_used, list(model.account.columns_left_out)) == (400, ["cabin"])


@pytest.mark.parametrize(("shift", "scale"), [(1, 0.03), (1.7e9, 60)])
def test_shifting_a_column_leaves_the_probabilities(t, shift, scale):
    moved, expected = t.assign(x1=shift + scale * t.x1), peer(t, ["x1", "x2"])
    model = fit(moved, label="y")
    assert_allclose(model.transform(moved).probability, expected.fittedvalues, atol=1e-7)
    assert model.coefficients.std_error["x1"] * scale == pytest.approx(expected.bse["x1"], rel=1e-7)


def test_a_rare_flag_and_a_tiny_column_reach_the_reference_optimum():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(5000) < 5, 1e-4 * rng.standard_normal(5000), rng.standard_normal(5000)])
    table = pd.DataFrame(x, columns=["flag", "tiny", "x"]).assign(y=rng.logistic(size=5000) < x @ [2, 1e4, 1])
    model = fit(table, label="y", reg_param=1e-6, standardize=False)
    assert_allclose(
        model.coefficients.estimate, reference.fit(x, table.y, reg_param=1e-6, standardize=False), rtol=1e-8
    )
    assert model.convergence.iterations <= 7


def test_a_column_of_ones(t):
    expected = peer(t, ["x1", "x2"]).params
    assert_allclose(coefficients(t.assign(one=1), fit_intercept=False).estimate[["one", "x1", "x2"]], expected)
    found = coefficients(t.assign(one=1, tenth=0.1))
    assert noted(found) == {"one": "constant", "tenth": "constant"}
    assert_allclose(found.estimate, [*expected, 0, 0])


def test_complete_separation_names_that_term_alone(t):
    model = fit(t.assign(y=t.x1 > 0), label="y")
    assert noted(model.coefficients) == {"x1": "separated"}
    # The optimum under a normal prior with deviation 2.5 per deviation of x1.
    slope = model.coefficients.estimate["x1"]
    residuals = (t.x1 > 0) - model.transform(t).probability
    assert residuals @ t.x1 == pytest.approx(slope * t.x1.var() / 2.5**2)
    assert np.isnan(model.coefficients.std_error["x1"])


@pytest.mark.parametrize("level", ["a", "n", "z"])
def test_a_small_pure_level_is_separated_wherever_it_sorts(t, level):
    t["c"] = np.where(t.index % 2, "m", "p")
    t.loc[t.index[t.y == 1][:5], "c"] = level
    found = coefficients(t)
    assert noted(found) == {f"c={level}": "separated"}
    assert 2 < found.estimate[f"c={level}"] < 5
    assert found.std_error.isna().sum() == 1


@pytest.mark.parametrize("tol", [None, 1e-20])
def test_a_separating_combination_is_found(t, tol):
    rare = t.index < 12
    table = t.assign(u=np.cos(t.index), v=np.cos(t.index) + rare * (2 * t.y - 1))
    model = fit(table, label="y", tol=tol)
    assert noted(model.coefficients) == {"u": "separated", "v": "separated"}
    assert model.coefficients.estimate.abs().max() < 10


def test_a_strong_effect_is_not_taken_for_separation(t):
    t["y"] = (t.x1 + t.x2 + 0.05 * np.random.default_rng(0).logistic(size=400) > 0).astype(int)
    assert_allclose(coefficients(t).estimate, peer(t, ["x1", "x2"]).params, rtol=1e-8)


def test_the_later_terms_of_a_redundant_set_go(t):
    dummies = {f"d{level}": (t.index % 3 == level) * 1 for level in range(3)}
    table = t.assign(copy=t.x1, total=t.x1 + t.x2, **dummies)
    found = coefficients(table)
    assert noted(found) == dict.fromkeys(["copy", "total", "d2"], "redundant")
    assert (found.estimate[found.note != ""] == 0).all()
    assert_allclose(found.std_error.dropna(), peer(table, ["x1", "x2", "d0", "d1"]).bse, rtol=1e-7)


def test_weights_are_repeats(t):
    t["w"] = t.index % 3
    repeated = t.loc[t.index.repeat(t.w)].drop(columns="w")
    model = fit(t, label="y", weight="w")
    pd.testing.assert_frame_equal(model.coefficients, coefficients(repeated), rtol=1e-8)
    assert model.account.rows_left_out == {"zero weight": 134}
    assert len(model.transform(t.drop(columns="w"))) == 400


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_weight_is_refused(t, bad):
    with pytest.raises(LogitSparkError, match="The weight 'w'"):
        coefficients(t.assign(w=[bad] + [1] * 399), weight="w")


def test_other_numeric_types_fit_as_doubles_do(t):
    typed = t.assign(
        x1=[Decimal(f"{x:.3f}") for x in t.x1],
        x2=t.x2.astype("float32"),
        s=(t.index % 7).astype("int16"),
        b=t.x1**2 > 1,
    )
    assert_allclose(coefficients(typed).estimate, peer(typed, ["x1", "x2", "s", "b"]).params, rtol=1e-9)


def test_dates_become_weekday_month_and_hour(t):
    moments = pd.Timestamp("2024-01-01 00:30", tz="UTC") + pd.to_timedelta(t.index * 12 % 1400, "h")
    table = t.assign(at=moments.tz_convert("Asia/Tokyo"), on=[datetime.date(2023, 3, 6 + row % 2) for row in t.index])
    terms = set(coefficients(table).index)
    assert {"at.weekday=7", "at.month=2", "at.hour=12", "on.weekday=2"} <= terms
    assert not {"at.hour=9", "at.hour=21"} & terms


def test_default_features_leave_out_identifiers_and_roles(t):
    table = t.assign(customer_id=t.index, note=[f"n{row}" for row in t.index], paid=t.index * 7 % 400, w=1, blob=b"\0")
    model = fit(table, label="y", weight="w")
    assert list(model.coefficients.index) == ["(Intercept)", "x1", "x2", "paid"]
    assert set(model.account.columns_left_out) == {"customer_id", "note", "w", "blob"}
    assert "customer_id" in coefficients(table, features=["x1", "customer_id"]).index


def test_reference_levels(t):
    t["c"] = np.array(["b", "A", "c", None])[t.index % 4]
    assert list(coefficients(t, features=["c"]).index[1:]) == ["c=b", "c=c", "c=(missing)"]
    assert list(coefficients(t, features=["c"], reference={"c": "c"}).index[1:]) == ["c=A", "c=b", "c=(missing)"]
    assert len(coefficients(t, features=["c"], fit_intercept=False)) == 4
    assert len(coefficients(t, features=["c"], reg_param=0.1)) == 5
    by_number = coefficients(t.assign(c=np.array([10, 9, 100])[t.index % 3]), features=["c"], categorical=["c"])
    assert list(by_number.index[1:]) == ["c=10", "c=100"]


def test_rare_levels_are_pooled_and_new_ones_get_the_mean_effect(t):
    t["c"] = np.where(t.index < 30, [f"r{row // 3}" for row in t.index], np.where(t.index % 2, "a", "b"))
    model = fit(t, label="y", features=["c"], min_count=4)
    assert list(model.coefficients.index[1:]) == ["c=b", "c=(other)"]
    margins = model.transform(pd.DataFrame({"c": ["r3", "new"]})).margin
    assert margins[0] == pytest.approx(np.log(t.y[:30].mean() / (1 - t.y[:30].mean())))
    assert margins[1] == pytest.approx(model.transform(t).margin.mean())


def levels_table(levels, rows, spread):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, levels, rows), rng.standard_normal(rows)
    y = rng.logistic(size=rows) < x / 2 - 1 + spread * rng.standard_normal(levels)[codes]
    return pd.DataFrame({"x": x, "postcode": [f"p{code}" for code in codes], "y": y})


def test_a_thin_column_is_shrunk_by_about_its_true_spread():
    table = levels_table(300, 9000, 0.4)
    model = fit(table, label="y")
    found = model.coefficients
    assert set(found.note[2:]) == {"penalized"}
    assert found.std_error["x"] > 0
    (finding,) = (each for each in model.findings if each.kind == "shrinkage")
    assert float(finding.message.split("deviation ")[1].split(")")[0]) == pytest.approx(0.4, abs=0.1)
    assert "penalized" not in set(coefficients(table, reg_param=0).note)


def test_six_thousand_levels_fit_and_the_limit_names_the_column():
    model = fit(levels_table(6000, 200_000, 0.3), label="y")
    assert model.coefficients.estimate["x"] == pytest.approx(0.5, abs=0.03)
    (finding,) = (each for each in model.findings if each.kind == "limit")
    assert "5,000" in finding.message
    assert "postcode" in finding.message


def test_too_many_levels_or_terms_are_refused(monkeypatch):
    table = levels_table(6000, 30_000, 0).assign(other=lambda table: table.postcode)
    with pytest.raises(LogitSparkError, match=r"terms; the limit is 33,554,432.*'postcode:other'"):
        fit(table, label="y", formula="postcode:other")
    monkeypatch.setattr("logit_spark.fitting.preparation.MOST_LEVELS", 1000)
    with pytest.raises(LogitSparkError, match=r"'postcode' has about 5,9\d\d levels.*hash\(postcode"):
        fit(table, label="y")


def test_a_fit_that_stops_short_raises_unless_allowed(t):
    with pytest.raises(LogitSparkError, match="did not converge: it reached max_iter=1"):
        fit(t, label="y", max_iter=1)
    model = fit(t, label="y", max_iter=1, allow_unconverged=True)
    assert not model.convergence.converged
    assert model.coefficients.std_error.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reg_parm": 1}, "Did you mean 'reg_param'"),
        ({"features": ["x11"]}, "Did you mean 'x1'"),
        ({"missing": "dorp"}, "Did you mean 'drop'"),
        ({"reg_param": -1}, "at least 0"),
        ({"features": ["x1"], "formula": "x1"}, "not both"),
        ({"firth": True, "reg_param": 0.1}, "firth needs"),
        ({"features": ["x1", "y"]}, "cannot also be a feature"),
        ({"bounds": {"x3": (0, 1)}}, "not a column or term"),
        ({"reference": {"x1": 0}}, "not a category"),
    ],
)
def test_bad_options_are_named(t, options, message):
    with pytest.raises(LogitSparkError, match=message):
        fit(t, label="y", **options)
