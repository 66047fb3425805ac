import zlib

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit, load
from logit_spark.terms.formula import names_in


@pytest.fixture
def table(mixed):
    return mixed[["a", "b", "d", "plan", "y"]].assign(size=mixed.index % 4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ a*b", None),
        ("y ~ plan*a", None),
        ("y ~ plan:a", None),
        ("y ~ plan*C(size)", None),
        ("y ~ plan:C(size) + plan", None),
        ("y ~ plan + C(size) - 1", None),
        ("y ~ . - d", "y ~ a + b + plan + size"),
        ("y ~ bins(a, 4)", "y ~ pd.qcut(a, 4)"),
    ],
)
def test_formulas_give_the_fit_that_statsmodels_gives(table, ours, theirs):
    peer = smf.logit(theirs or ours, table).fit(disp=0, tol=1e-12)
    model = fit(table, formula=ours)
    assert len(model.coefficients) == len(peer.params)
    assert_allclose(np.sort(model.coefficients.estimate), np.sort(peer.params), rtol=1e-6, atol=1e-9)
    assert_allclose(model.transform(table).probability, peer.predict(), atol=1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("y ~ bs(a, df=6)", "y ~ bs(a, {})"), ("y ~ bs(b, 4, degree=2)*plan", "y ~ bs(b, degree=2, {})*plan")],
)
def test_splines_are_patsys_but_for_rounded_knots(table, ours, theirs):
    model = fit(table, formula=ours)
    low, *inner, high = sorted(set(model.design.terms[0].knots))
    knots = f"knots={inner}, lower_bound={low}, upper_bound={high}"
    with_our_knots, with_its_own = (smf.logit(f, table).fit(disp=0, tol=1e-12) for f in (theirs.format(knots), ours))
    assert_allclose(np.sort(model.coefficients.estimate), np.sort(with_our_knots.params), rtol=1e-6, atol=1e-9)
    assert_allclose(model.transform(table).probability, with_its_own.predict(), atol=2e-4)


def test_term_names(table):
    found = fit(table.rename(columns={"a": "unit price"}), label="y", formula="plan*`unit price` + bs(b, 3) + C(size)")
    assert {"plan=gold:unit price", "bs(b)[3]", "size=1"} <= set(found.coefficients.index)


def test_knots_and_edges_are_saved_and_hold_beyond_the_training_range(table, tmp_path):
    model = fit(table, formula="y ~ bs(a) + bins(b, 5)")
    model.save(tmp_path / "model")
    assert_allclose(
        load(tmp_path / "model").transform(table[7:8]).margin, model.transform(table).margin[7:8], rtol=1e-13
    )
    ends = pd.DataFrame({"a": [table.a.max() + 0.1 * np.ptp(table.a), 1e6], "b": [table.b.max(), 1e9]})
    assert model.transform(ends).margin.nunique() == 1


def test_hashing_equals_a_category_of_the_buckets(table):
    table["user"] = [f"u{row % 700}" for row in table.index]
    table["bucket"] = [zlib.crc32(user.encode()) % 16 for user in table.user]
    hashed, plain = (fit(table, formula=formula, reg_param=0.01) for formula in ("y ~ hash(user, 16)", "y ~ C(bucket)"))
    assert_allclose(hashed.coefficients.estimate, plain.coefficients.estimate, atol=1e-12)
    assert_allclose(hashed.transform(table).margin, plain.transform(table).margin, atol=1e-12)


def test_an_unseen_level_within_an_interaction_gets_the_mean_effect(table):
    model = fit(table, formula="y ~ plan*a")
    margins = model.transform(pd.DataFrame({"plan": ["basic", "gold", "silver", "new"], "a": 1.5})).margin
    assert margins[3] == pytest.approx(margins[:3] @ table.plan.value_counts(normalize=True).sort_index().to_numpy())


@pytest.mark.core
def test_sql_expressions_and_a_label_condition(spark, table):
    frame = spark.createDataFrame(table.rename(columns={"d": "d d"}))
    formula = """. - a - b + I(size^2 + 1) + log(abs(`d d`)) + sql("case when a > 0 then 'up' else 'down' end")"""
    model = fit(frame, label="y = 1 and plan != 'month'", formula=formula, where="b > 100")
    kept = table[table.b > 100]
    peer = smf.logit("y ~ d + size + I(size**2 + 1) + np.log(abs(d)) + I(1 * (a > 0))", kept).fit(disp=0, tol=1e-12)
    assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-7)
    assert (model.positive_label, set(model.account.columns_left_out)) == (True, {"y", "plan"})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + (b", "cannot be read"),
        ("y ~ plna", "Did you mean 'plan'"),
        ("y ~ . - plna", "Did you mean 'plan'"),
        ("y ~ bs(plan)", "cannot use bs"),
        ("y ~ bins(a, __import__('os').getpid())", "cannot use bins"),
        ("y ~ 2:a", "bare number"),
    ],
)
def test_bad_formulas_are_named(table, formula, message):
    with pytest.raises(LogitSparkError, match=message):
        fit(table, formula=formula)


def test_the_names_of_a_formula_include_those_taken_away():
    assert names_in("y ~ . - typo + `a b`:c + log(d) - 1") == ["typo", "a b", "c"]


def test_a_formula_of_several_parts_is_refused(table):
    with pytest.raises(LogitSparkError, match="several parts"):
        fit(table, formula="y ~ a | b")
