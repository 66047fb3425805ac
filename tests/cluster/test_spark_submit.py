"""The scripts in jobs/, run by spark-submit on real executors."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mishaps import RESTAGING, assert_right, customers
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from standalone import ENVIRONMENT, ROOT, submit

import logit_spark

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("csv", "parquet"):
        Path(kind).mkdir()
        for part in range(2):
            getattr(customers()[part::2], f"to_{kind}")(f"{kind}/{part}.{kind}", index=False)


def check_trains(run, data):
    log = run("train", data, "--label=y", "--sample-rows=0", "--tol=1e-16", "--output=model")
    model = logit_spark.load("model")
    assert_right(model)
    assert model.convergence.mode == "staged"
    assert RESTAGING not in log


def check_scores(run, data):
    run("score", data, "--model=model", "--output=scores")
    scores, estimates = pd.read_parquet("scores"), logit_spark.load("model").coefficients.estimate
    assert_allclose(np.sort(scores.x), np.sort(customers().x))
    expected = estimates["(Intercept)"] + estimates["x"] * scores.x + estimates["plan=gold"] * (scores.plan == "gold")
    assert_allclose(scores.margin, expected, atol=1e-12)
    return scores


def test_local_cluster_trains_and_scores(workers_python):
    run = partial(submit, "local-cluster[2,1,1024]", workers_python)
    check_trains(run, "parquet")
    check_scores(run, "parquet")


def test_the_workers_python_lacks_the_package(workers_python):
    program = "import numpy, scipy.sparse, pandas, pyarrow; import logit_spark"
    done = subprocess.run([workers_python, "-c", program], env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert "No module named 'logit_spark'" in done.stderr


def test_a_standalone_cluster_trains_scores_and_evaluates_a_csv_folder(cluster):
    run = partial(submit, cluster.url, cluster.python)
    check_trains(run, "csv")
    scores = check_scores(run, "csv")
    run("evaluate", "csv", "--model=model", "--output=evaluation")
    metrics = json.loads(Path("evaluation/metrics.json").read_text())
    assert metrics["auc"] == pytest.approx(roc_auc_score(scores.y, scores.margin), abs=1e-6)


def test_the_package_as_a_py_files_zip(cluster):
    package = Path(shutil.make_archive("package", "zip", ROOT, "logit_spark")).resolve()
    check_trains(partial(submit, cluster.url, cluster.python, package=package), "parquet")
