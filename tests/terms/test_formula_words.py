"""Formulas as users of R and patsy write them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit


@pytest.fixture
def table(mixed):
    return mixed[["a", "b", "d", "plan", "y"]].assign(b=mixed.b.abs() + 1, n=mixed.index % 4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log(b, 2)", "np.log2(b)"),
        ("log(b, base=10)", "np.log10(b)"),
        ("np.log(b) + np.sqrt(b) + np.log1p(n)", None),
        ("factor(n) + as.factor(plan)", "C(n) + C(plan)"),
        ("scale(b)", "scale(b, ddof=1)"),
        ("standardize(b) + center(a)", None),
        ("poly(a, 2, raw=TRUE)", "a + I(a**2)"),
        ("I(a > 1 & d > 0 | n == 2)", "I(1 * ((a > 1) & (d > 0) | (n == 2)))"),
        ("I((a > 0) * b) + I(!(n == 1))", "I((a > 0) * b) + I(1 * (n != 1))"),
        ("I(plan %in% c('gold', 'silver'))", "I(1 * (plan != 'basic'))"),
        ("ifelse(a > 0, d, 0) + pmax(a, 0.5)", "np.where(a > 0, d, 0) + np.maximum(a, 0.5)"),
        ("I((a - 3)^2) + I(b^(1/2)) + I((a / b)^2)", "I((a - 3)**2) + I(b**(1/2)) + I((a / b)**2)"),
        (
            "I((n == 1 | (a > 0)) == (d > 0)) + I((!(n == 2)) * a)",
            "I(1 * (((n == 1) | (a > 0)) == (d > 0))) + I((n != 2) * a)",
        ),
        ("ifelse(n, a, 0) + floor(log10(10^n))", "np.where(n, a, 0) + n"),
        ("a %in% plan", "a:plan"),
        ("Q('a') + I(-d^2)", "a + I(-d**2)"),
    ],
)
def test_words_give_the_coefficients_that_statsmodels_gives(table, ours, theirs):
    peer = smf.logit(f"y ~ {theirs or ours}", table).fit(disp=0, tol=1e-12)
    model = fit(table, formula=f"y ~ {ours}")
    assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-6)
    assert_allclose(model.transform(table).probability, peer.predict(), atol=1e-8)


@pytest.mark.core
@pytest.mark.parametrize("options", [{}, {"sample_rows": 100, "num_partitions": 2}], ids=["driver", "distributed"])
def test_poly_is_orthonormal_over_all_the_rows_as_in_r(spark, table, options):
    # R takes the QR decomposition of the centred powers, and gives each column a positive leading coefficient.
    q, r = np.linalg.qr(np.vander(table.b - table.b.mean(), 4, increasing=True))
    columns = table.assign(**{f"p{k}": q[:, k] * np.sign(r[k, k]) for k in (1, 2, 3)})
    peer = smf.logit("y ~ p1 + p2 + p3", columns).fit(disp=0, tol=1e-12)
    model = fit(table, formula="y ~ poly(b, 3)", tol=1e-14, **options)
    assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-5)


def test_a_natural_spline_is_patsys_and_goes_on_in_a_line(table):
    model = fit(table, formula="y ~ ns(a, 4)")
    low, *inner, high = sorted(set(model.design.terms[0].knots))
    peer = smf.logit(f"y ~ cr(a, knots={inner}, lower_bound={low}, upper_bound={high}) - 1", table).fit(disp=0)
    rows = pd.DataFrame({"a": np.linspace(low - 3, high + 3, 40)})
    assert len(model.coefficients) == 5
    assert_allclose(model.transform(rows).probability, peer.predict(rows), atol=1e-7)


def test_an_offset_and_a_label_in_the_formula(table):
    peer = smf.glm("I(1 * (a > 0)) ~ d", table, offset=np.log(table.b), family=sm.families.Binomial()).fit()
    model = fit(table, formula="I(a^3 > 0 & log(b, 2) > -9) ~ d + offset(log(b))")
    assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-6)
    assert_allclose(model.transform(table).probability, peer.predict(), atol=1e-7)


@pytest.mark.core
@pytest.mark.parametrize("term", ["log(n)", "I(a / n)", "sqrt(n - 1)", "I(log(n) > 1)"])
def test_an_undefined_term_is_named_with_its_rows(spark, table, term):
    for data in (table, spark.createDataFrame(table)):
        with pytest.raises(LogitSparkError, match=r"The term .*n.* is undefined in 500 rows"):
            fit(data, formula=f"y ~ {term}")


@pytest.mark.parametrize("term", ["I(a / nullif(n, 0))", "ifelse(n > 0, log(n), NA)", "coalesce(a / n, 0)"])
def test_a_term_that_sees_to_its_own_zeros_is_fitted(table, term):
    assert fit(table, formula=f"y ~ {term}").account.rows_used == len(table)


def test_a_division_by_zero_in_scoring_follows_the_rule_for_missing_values(table):
    rows = pd.DataFrame({"a": [1.0, np.nan], "b": [0.0, 1.0]})
    models = {rule: fit(table, formula="y ~ I(a / b)", missing=rule) for rule in ("indicator", "drop", "error")}
    assert models["indicator"].transform(rows).margin.nunique() == 1
    assert models["drop"].transform(rows).margin.isna().all()
    with pytest.raises(LogitSparkError, match=r"'I\(a / b\)' has a missing value"):
        models["error"].transform(rows[:1])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lgo(b)", r"no function 'lgo'. Did you mean 'log'\? Its own words are C, factor, .*poly"),
        ("I(scale(a)^2)", "must be a whole factor"),
        ("a:offset(b)", "must be a whole factor"),
        ("offset(a) + offset(b)", "one offset"),
        ("poly(n, 4)", "too high a degree"),
        ("poly(a, 20)", r"It takes poly\(number, degree=1, raw=False\), with a degree up to 10"),
        ("log(bb)", "Did you mean 'b'"),
    ],
)
def test_a_bad_word_is_named(table, term, message):
    with pytest.raises(LogitSparkError, match=message):
        fit(table, formula=f"y ~ {term}")


def test_a_call_is_named_in_the_usual_spacing_unless_that_drops_its_brackets(table):
    names = fit(table, formula="y ~ I(a^2+1) + I((d-3)^2) + log( b ) + log(b)").coefficients.index
    assert list(names[1:]) == ["I(a ^ 2 + 1)", "I((d-3)^2)", "log(b)"]


def test_coefficients_have_distinct_names(table):
    named = table.assign(**{"plan=gold": table.a, "a:d": table.b})
    formula = "y ~ plan + `plan=gold` + a:d + `a:d` + bs(d, 3) + bs(d, 4, degree=1)"
    names = fit(named, formula=formula, reg_param=0.01).coefficients.index
    assert names.is_unique
    assert {"plan=gold", "`plan=gold`", "a:d", "`a:d`", "bs(d)[1]", "bs(d)_2[1]"} <= set(names)


def test_expressions_need_no_spark(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    script = """
import sys
import logit_spark, pandas
model = logit_spark.fit("t.csv", "y = 1 and n in (0, 1, 2)", where="b > 50", validation="d > 1", weight="n + 1",
    formula="log(b) + sql('case when a > 0 then least(a, 1) else 0 end') + plan")
assert len(model.transform(pandas.read_csv("t.csv"), where="plan = 'gold'")) < 2000
assert model.evaluate("t.csv", where="abs(a) < 1").auc > 0.5
assert "pyspark" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
