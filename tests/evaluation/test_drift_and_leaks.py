"""Drift against the training rows, and columns that give the label away."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import logit_spark
from logit_spark.engine.engines import DriverEngine
from logit_spark.errors import OptionError
from logit_spark.evaluation.assessment import assess


def customers(seed, count=4000):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(40, 10, count),
            "seen": 1.7e9 + 60 * rng.normal(size=count),
            "flag": (rng.random(count) < 0.97).astype(int),
            "plan": rng.choice(["a", "b", "c"], count, p=[0.5, 0.3, 0.2]),
            "vector": list(rng.normal(size=(count, 3))),
        }
    )
    return table.assign(y=(rng.random(count) < 1 / (1 + np.exp((40 - table.age) / 10))).astype(int))


def messages(model, kind):
    return " ".join(finding.message for finding in model.findings if finding.kind == kind)


@pytest.fixture(scope="module")
def model():
    return logit_spark.fit(customers(0), "y")


def test_fresh_rows_do_not_drift(model):
    drift = model.evaluate(customers(1)).drift
    assert set(drift.index) == {"(score)", "age", "seen", "flag", "plan", "vector[0]", "vector[1]", "vector[2]"}
    assert drift.psi.max() < 0.03
    assert not model.evaluate(customers(2, count=25)).drift.drifted.any()


@pytest.mark.parametrize(
    ("change", "drifted"),
    [
        ({"age": lambda t: t.age + 10}, {"age", "(score)"}),
        ({"seen": lambda t: t.seen + 60}, {"seen"}),
        ({"seen": lambda t: t.seen.mask(t.index % 5 == 0)}, {"seen"}),
        ({"flag": lambda t: t.index % 2}, {"flag"}),
        ({"plan": lambda t: t.plan.replace("c", "new")}, {"plan"}),
        ({"vector": lambda t: [v * [1, 3, 1] for v in t.vector]}, {"vector[1]"}),
    ],
)
def test_the_changed_column_is_named_without_labels(model, change, drifted):
    evaluation = model.evaluate(customers(1).drop(columns="y").assign(**change))
    assert set(evaluation.drift.index[evaluation.drift.drifted]) == drifted
    assert all(name in repr(evaluation) and name in evaluation.findings[0].message for name in drifted)


def test_the_index_follows_its_definition(model):
    before, after = (
        customers(0),
        customers(1).assign(plan=np.resize(["a", "b", "c", "c"], 4000), age=lambda t: t.age + 5),
    )
    edges = np.r_[-np.inf, model.assessment["baseline"]["numbers"]["edges"][0], np.inf]
    np.testing.assert_allclose([(before.age <= edge).mean() for edge in edges], np.linspace(0, 1, 11), atol=0.04)
    for name, binned in {"plan": lambda t: t.plan, "age": lambda t: pd.cut(t.age, edges)}.items():
        old, new = (binned(table).value_counts(normalize=True).sort_index() for table in (before, after))
        assert model.evaluate(after).drift.psi[name] == pytest.approx(((new - old) * np.log(new / old)).sum(), abs=1e-5)


def test_blank_labels_give_drift_alone(model):
    evaluation = model.evaluate(customers(1).assign(y=np.nan))
    assert (evaluation.rows, evaluation.auc, evaluation.metrics) == (4000, None, {})
    with pytest.raises(OptionError, match="no labels"):
        evaluation.confusion()


def test_a_long_tail_of_levels_is_not_drift_and_takes_no_room():
    def table(seed):
        return customers(seed, 6000)[["age", "y"]].assign(shop=np.random.default_rng(seed).zipf(1.25, 6000).astype(str))

    model = logit_spark.fit(table(0), "y", features=["age", "shop"], reg_param=0.01)
    assert model.evaluate(table(1)).drift.psi["shop"] < 0.05
    assert len(json.dumps(model.assessment)) < 15_000
    assert not messages(model, "leak")


def test_the_baseline_holds_no_cell():
    table = customers(0)[["age", "y"]].assign(
        salary=np.random.default_rng(0).integers(20_000, 90_000, 4000) // 100 * 100
    )
    edges = logit_spark.fit(table, "y").assessment["baseline"]["numbers"]["edges"]
    assert not set(np.ravel(edges)) & {*table.age, *table.salary}


def test_held_out_rows_that_differ_are_a_finding(spark):
    table = customers(0, 1500)[["age", "seen", "y"]]
    model = logit_spark.fit(spark.createDataFrame(table), "y", validation="seen > 1700000030")
    assert "seen (PSI" in messages(model, "drift")
    assert "age" not in messages(model, "drift")


@pytest.mark.parametrize(
    "leak",
    [
        lambda t, noise: t.y + 0.2 * noise,
        lambda t, noise: np.where(t.y == 1, noise, np.nan),
        lambda t, noise: np.where(t.y == 1, 0.01 * noise, noise + np.sign(noise)),
        lambda t, noise: np.where(t.y == 1, "closed", np.where(noise > 0, "open", "new")),
    ],
    ids=["noisy copy", "missing for one class", "not monotone", "category"],
)
@pytest.mark.parametrize("positives", [2000, 25])
def test_a_leak_is_named(leak, positives):
    table = customers(0)[["age", "plan"]].assign(y=(np.arange(4000) < positives).astype(int))
    table["after"] = leak(table, np.random.default_rng(1).normal(size=4000))
    found = messages(logit_spark.fit(table, "y", reg_param=0.01), "leak")
    assert "after (AUC" in found
    assert "age" not in found


def test_an_empty_sample_leaves_no_baseline(model):
    assessment, findings = assess(model, DriverEngine([]), False, DriverEngine([]))
    evaluation = replace(model, assessment=assessment).evaluate(customers(1))
    assert (findings, evaluation.drift, evaluation.auc) == ([], None, model.evaluate(customers(1)).auc)


def test_an_honest_model_has_no_findings(model):
    assert model.findings == ()
