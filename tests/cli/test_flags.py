import subprocess
import sys
from pathlib import Path

import pytest

import logit_spark

TRAIN = "train t.csv --output model"


def saved_options():
    return logit_spark.load("model").options


def test_flags_win_over_the_config_file(run):
    Path("fit.toml").write_text('label = "y"\nreg_param = 0.5\nfeatures = ["x1"]\nstandardize = false\n')
    run(f"{TRAIN} --config fit.toml --features x1,x2 --standardize")
    assert saved_options().items() >= {"reg_param": [0.5], "features": ["x1", "x2"], "standardize": True}.items()


@pytest.mark.parametrize("flag", ["--no-fit-intercept", "--fit-intercept false", "--fit-intercept=False"])
def test_a_switch_is_turned_off(run, flag):
    run(f"{TRAIN} --label y {flag}")
    assert saved_options()["fit_intercept"] is False


def test_lists_may_be_repeated_and_quoted(run, t):
    t.assign(**{"a, b": t.x1**2}).to_csv("t.csv", index=False)
    run(f"""{TRAIN} --label y --exclude '"a, b"' --exclude x2""")
    assert list(logit_spark.load("model").coefficients.index) == ["(Intercept)", "x1"]


def test_a_negative_number_is_a_value(run, t):
    t.assign(y=2 * t.y - 1).to_csv("t.csv", index=False)
    run(f"{TRAIN} --label y --positive -1")
    assert logit_spark.load("model").positive_label == -1


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("trian absent.csv", 2, "train"),
        ("train absent.csv --output m --label y --reg-parm 1", 2, "--reg-param"),
        ("train absent.csv --output m", 1, "Name the label"),
        ("train absent.csv --output m --label y --loss hing", 1, "Did you mean 'hinge'"),
        ("train absent.csv --output m --label y --firth --reg-param 1", 1, "firth needs"),
        ("train absent.csv --output m --label y --where a --where b", 1, "--where is given 2 times"),
        ("train absent.csv --output m --config absent.toml", 1, "absent.toml does not exist"),
        ("train absent.csv --output m --config t.csv", 1, "not valid TOML"),
        ("train absent.csv --output m --config typo.toml", 1, "Did you mean 'label'"),
        ("train absent.csv --output old --label y", 1, "--overwrite"),
        ("labels absent.csv --output m", 1, "--label"),
        ("score absent.csv --model m", 1, "--output-table"),
        ("score absent.csv --model m --output old", 1, "--overwrite"),
        ("score absent.csv --model m --output s", 1, "no model at m"),
        ("equivalence absent.csv --label y --reg-param auto", 1, "one reg_param"),
        ("promote --decision t.csv", 1, "no decision at t.csv"),
    ],
)
def test_mistakes_are_refused_before_the_data_is_read(run, line, status, cause):
    Path("typo.toml").write_text('lable = "y"')
    Path("old").mkdir()
    Path("old/metrics.json").write_text("{}")
    refused = run(line, status)
    assert cause in refused.cause
    assert refused.out == ""


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "logit_spark", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_no_numerical_library():
    assert {"click", "numpy"} & imported_by("train", "--help") == {"click"}


def test_a_small_file_is_trained_without_spark(run, tmp_path):
    imported = imported_by("train", tmp_path / "t.csv", "--label=y", "--output", tmp_path / "model")
    assert {"numpy", "pyspark"} & imported == {"numpy"}
