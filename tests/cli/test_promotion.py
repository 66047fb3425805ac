import shutil
from pathlib import Path

import pytest
from sklearn.metrics import log_loss

import logit_spark


@pytest.fixture
def gate(run, t):
    """Save a good and a weak model, and gate one of them."""
    logit_spark.fit(t, "y").save("good")
    logit_spark.fit(t, "y", features=["x2"]).save("weak")

    def run_gate(candidate, flags="", status=0):
        line = f"gate t.csv --candidate {candidate} --serving serving --output decision.json --overwrite --json"
        return run(f"{line} {flags}", status)

    return run_gate


@pytest.fixture
def promote(run):
    return lambda status=0: run("promote --decision decision.json", status)


def serving_terms():
    return list(logit_spark.load("serving").coefficients.index[1:])


def test_the_first_model_and_a_better_one_are_promoted(gate, promote, t):
    assert gate("weak").json["serving_value"] is None
    promote()
    assert serving_terms() == ["x2"]

    decision = gate("good").json
    assert decision["serving_value"] == pytest.approx(log_loss(t.y, logit_spark.load("weak").transform(t).probability))
    assert "Promoted" in promote().out
    assert serving_terms() == ["x1", "x2"]

    assert "already" in promote().out
    assert gate("good").json["accepted"]


@pytest.mark.parametrize("metric", ["log_loss", "brier", "auc", "average_precision", "accuracy"])
def test_a_worse_model_is_rejected(gate, promote, metric):
    shutil.copytree("good", "serving")
    assert not gate("weak", f"--metric {metric}").json["accepted"]
    assert "unchanged" in promote().out
    assert serving_terms() == ["x1", "x2"]
    assert "Rejected" in gate("weak", f"--metric {metric} --fail-if-rejected", 3).cause
    assert gate("weak", f"--metric {metric} --tolerance 0.5").json["accepted"]


@pytest.mark.parametrize("changed", ["good", "serving"])
def test_a_stale_decision_is_refused(gate, promote, changed):
    gate("good")
    shutil.copytree("weak", changed, dirs_exist_ok=True)
    assert "changed since the gate" in promote(1).cause


def test_the_decision_names_the_models_in_full(gate):
    decision = gate("good").json
    assert [decision["candidate"], decision["serving"]] == [
        Path(name).resolve().as_uri() for name in ("good", "serving")
    ]


def test_a_damaged_model_in_service_is_not_taken_for_a_first_run(gate):
    shutil.copytree("good", "serving")
    Path("serving/model.json").write_text("{")
    assert "damaged" in gate("weak", status=1).cause


def test_only_nothing_or_an_empty_folder_is_a_first_run(gate, run):
    line = "gate t.csv --candidate weak --output other.json --overwrite --serving"
    assert "Rejected" in run(f"{line} good/model.json").out
    Path("good/model.json").unlink()
    assert "no model at good" in run(f"{line} good", 1).cause
    Path("serving").mkdir()
    assert gate("weak").json["serving_value"] is None
    assert "starting cold" in run("train t.csv --label y --output new --warm-start serving --warm-start-optional").err


def test_a_decision_or_checkpoint_is_kept_out_of_a_models_folder(gate, run):
    assert "outside" in run("gate t.csv --candidate good --serving s --output s/decision.json", 1).cause
    assert "outside" in run("train t.csv --label y --output new --checkpoint new/steps", 1).cause


def test_models_of_different_tasks_or_rows_are_not_compared(gate, t):
    logit_spark.fit(t, "y", positive=0).save("serving")
    assert "classes" in gate("good", status=1).cause

    logit_spark.fit(t, "y", missing="drop").save("serving", overwrite=True)
    t.assign(x1=t.x1.mask(t.index < 10)).to_csv("t.csv", index=False)
    assert "390" in gate("good", status=1).cause
