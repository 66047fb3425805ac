import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from numpy.testing import assert_allclose

import logit_spark

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"

pytestmark = pytest.mark.slow


def display(shown):
    """Like Databricks, make a Spark DataFrame or a figure do its work."""
    if hasattr(shown, "sparkSession"):
        assert shown.limit(1000).collect()
    elif hasattr(shown, "savefig"):
        shown.canvas.draw()
    else:
        assert len(shown)


def run_cells(name, namespace):
    header, source = (NOTEBOOKS / f"{name}.py").read_text().split("\n", 1)
    assert header == "# Databricks notebook source"
    for cell in source.split("# COMMAND ----------"):
        if other := re.search(r"# MAGIC %run \./(\w+)", cell):
            run_cells(other[1], namespace)
        exec(cell, namespace)


@pytest.fixture
def run(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    widgets = SimpleNamespace(text=lambda *_: None, get={"model_folder": str(tmp_path / "model")}.get)

    def run_notebook(name):
        given = {
            "spark": spark,
            "display": display,
            "displayHTML": display,
            "dbutils": SimpleNamespace(widgets=widgets),
        }
        run_cells(name, given)
        return SimpleNamespace(**given)

    return run_notebook


def test_quick_start_recovers_the_simulated_effects(run):
    table = logit_spark.load(run("01_quick_start").folder).coefficients
    for term, truth in {"age": -0.03, "support_calls": 0.4, "plan=gold": -0.8}.items():
        assert abs(table.estimate[term] - truth) < 4 * table.std_error[term]


def test_two_formulations_match_the_reference(run):
    estimates = run("02_two_formulations").estimates
    assert_allclose(estimates.signed, estimates.reference, atol=1e-6)
    assert_allclose(estimates.binary, estimates.reference, atol=1e-6)


def test_moving_from_mllib_keeps_the_coefficients(run):
    notebook = run("03_moving_from_mllib")
    assert_allclose(notebook.ours.stages[-1].coefficients, notebook.theirs.stages[-1].coefficients, atol=1e-4)


def test_tuning_and_inference_tell_signal_from_noise(run):
    notebook = run("04_tuning_and_inference")
    assert notebook.tuned.coefficients.estimate["monthly_spend"] == 0
    assert notebook.model.wald_tests.p_value["plan"] < 1e-6 < notebook.model.wald_tests.p_value["region"]
