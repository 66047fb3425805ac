from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import logit_spark
from tests.scoring import awkward


@pytest.fixture
def plans(t):
    return t.assign(plan=np.resize([1, 2, 2, 30], len(t)))


def test_probabilities_are_those_of_statsmodels(plans):
    plans["o"] = plans.x2 / 3
    model = logit_spark.fit(plans, label="y", features=["x1", "plan"], categorical=["plan"], offset="o", tol=1e-14)
    peer = smf.glm("y ~ x1 + C(plan)", plans, offset=plans.o, family=sm.families.Binomial()).fit()
    scored = model.transform(plans.drop(columns="y"))
    np.testing.assert_allclose(scored.probability, peer.fittedvalues, atol=1e-7)
    assert scored.prediction.tolist() == (peer.fittedvalues > 0.5).astype(int).tolist()


def test_multinomial_probabilities_are_those_of_statsmodels(t):
    t["y"] += t.x2 + np.resize([-2, 0, 2], len(t)) > 1
    scored = logit_spark.fit(t, label="y", family="multinomial", tol=1e-14).transform(t)
    expected = smf.mnlogit("y ~ x1 + x2", t).fit(disp=0).predict()
    np.testing.assert_allclose(np.stack(scored.probability), expected, atol=1e-7)
    assert scored.prediction.tolist() == expected.argmax(axis=1).tolist()


def test_index_and_columns_are_kept_and_the_input_is_untouched(t):
    rows = t.set_axis(np.resize([7, 7, 3], len(t)))
    scored = logit_spark.fit(t, label="y").transform(rows)
    assert list(scored) == ["x1", "x2", "y", "margin", "probability", "prediction"]
    pd.testing.assert_frame_equal(scored.iloc[:, :3], rows)


@pytest.mark.parametrize("name", awkward.WITHOUT_SPARK)
def test_a_score_depends_on_its_own_row_alone(name):
    model, rows = awkward.model(name), awkward.new_rows().head(12)
    one_by_one = pd.concat([model.transform(rows.iloc[[row], ::-1]) for row in range(len(rows))])
    awkward.assert_same_scores(one_by_one, model.transform(rows), 1e-12)
    assert len(model.transform(rows.head(0))) == 0


def test_a_new_level_takes_the_mean_effect_and_levels_score_from_any_type(plans):
    model = logit_spark.fit(plans, label="y", features=["plan"], categorical=["plan"])
    expected = model.transform(plans).margin
    for levels in (plans.plan.astype(float), plans.plan.astype(str), plans.plan.astype("category")):
        np.testing.assert_array_equal(model.transform(plans.assign(plan=levels)).margin, expected)
    np.testing.assert_allclose(model.transform(pd.DataFrame({"plan": [4, np.nan]})).margin, expected.mean())


def test_a_margin_of_zero_is_negative(t):
    model = logit_spark.fit(t, label="y")
    scored = replace(model, estimates=0 * model.estimates).transform(t)
    assert set(scored.prediction) == {0} and set(scored.probability) == {0.5}


def test_the_hinge_has_no_probability():
    assert list(awkward.model("hinge").transform(awkward.new_rows()))[-2:] == ["margin", "prediction"]


def test_drop_scores_null_and_error_raises(t):
    rows = pd.DataFrame({"x1": [0.0, 1.0], "x2": [np.nan, 1.0]})
    scored = logit_spark.fit(t, label="y", missing="drop").transform(rows)
    assert scored.iloc[:, 2:].isna().to_numpy().tolist() == [[True] * 3, [False] * 3]
    with pytest.raises(logit_spark.LogitSparkError, match="'x2' has a missing value"):
        logit_spark.fit(t, label="y", missing="error").transform(rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x1": [np.inf], "x2": [0]}, "'x1' holds an infinity"),
        ({"x1": [0], "X2": [0]}, "no column 'x2'.*'X2'"),
        ({"x1": ["high"], "x2": [0]}, "'x1'.*'high', which is not a number"),
        ({"x1": [[1.0]], "x2": [0]}, "'x1' holds list"),
        ({"x1": [0], "x2": [0], "margin": [0]}, "'margin'.*prefix"),
    ],
)
def test_bad_rows_are_named(t, rows, message):
    with pytest.raises(logit_spark.LogitSparkError, match=message):
        logit_spark.fit(t, label="y").transform(pd.DataFrame(rows))


def test_prefix_avoids_a_clash_and_no_weight_is_needed(t):
    model = logit_spark.fit(t.assign(w=2), label="y", weight="w")
    twice = model.transform(model.transform(t), prefix="again_")
    assert twice.again_margin.equals(twice.margin)


@pytest.mark.parametrize("name", awkward.WITHOUT_SPARK)
def test_base_and_contributions_add_up_to_the_margin(name):
    model = awkward.model(name)
    rows = model.explain(model.transform(awkward.new_rows()), top=None)
    contributions, margins = rows.filter(like="contribution_"), awkward.matrix(rows.margin)
    total = rows.base + contributions.sum(axis=1)
    np.testing.assert_allclose(total, margins.max(axis=1) if model.family.has_margin_per_class else margins, atol=1e-12)
    assert not (np.diff(contributions.abs(), axis=1) > 0).any()
    if model.family.has_margin_per_class:
        assert rows.explained_class.equals(rows.prediction)


def test_a_contribution_is_the_slope_times_the_distance_from_the_mean(t):
    model = logit_spark.fit(t, label="y")
    shares = (t[["x1", "x2"]] - t[["x1", "x2"]].mean()) * model.coefficients.estimate[["x1", "x2"]]
    rows = model.explain(t, top=1)
    assert list(rows)[3:] == ["base", "reason_1", "contribution_1"]
    assert rows.reason_1.tolist() == shares.abs().idxmax(axis=1).tolist()
    np.testing.assert_allclose(rows.contribution_1, np.where(rows.reason_1 == "x1", shares.x1, shares.x2))
    with pytest.raises(logit_spark.LogitSparkError, match="top must be"):
        model.explain(t, top=0)
