"""The drop-in under MLflow's autologging, with a real tracking store."""

import subprocess
import sys

import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

from logit_spark.ml import LogisticRegression

pytestmark = pytest.mark.slow

SCORE_WITHOUT_US = """
import sys
sys.modules["logit_spark"] = None
import mlflow.pyfunc, pandas
print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_parquet("rows.parquet")))
"""


@pytest.fixture
def mlflow(spark, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    monkeypatch.setenv("MLFLOW_DFS_TMP", str(tmp_path / "scratch"))
    import mlflow.pyspark.ml  # It reads those variables when it is imported.

    # Inferring requirements would start another Spark for each model.
    monkeypatch.setattr(mlflow.models, "infer_pip_requirements", lambda *_, **__: ["pyspark"])
    monkeypatch.chdir(tmp_path)
    mlflow.pyspark.ml.autolog()
    yield mlflow
    mlflow.pyspark.ml.autolog(disable=True)


def autologged(mlflow, estimator, frame):
    """The fitted model, and the URI of the logged one."""
    model = estimator.fit(frame)
    return model, f"runs:/{mlflow.last_active_run().info.run_id}/model"


def test_a_pipeline_is_logged_and_scores_without_this_package(mlflow, spark, t):
    frame, features = spark.createDataFrame(t), ["x1", "x2"]
    stages = [VectorAssembler(inputCols=features, outputCol="features"), LogisticRegression(labelCol="y", regParam=0.1)]
    model, uri = autologged(mlflow, Pipeline(stages=stages), frame)
    assert mlflow.last_active_run().data.params["LogisticRegression.regParam"] == "0.1"
    assert sorted(mlflow.models.get_model_info(uri).signature.inputs.input_names()) == features
    t[features].to_parquet("rows.parquet")
    printed = subprocess.check_output([sys.executable, "-c", SCORE_WITHOUT_US, uri], text=True)
    assert printed.splitlines()[-1] == str([row.prediction for row in model.transform(frame).collect()])


def test_the_estimator_alone_is_logged_with_the_signature_of_mllibs(mlflow, mllib, rows):
    frame = rows.frame.select("features", "label")
    uris = [autologged(mlflow, kind(maxIter=5), frame)[1] for kind in (LogisticRegression, mllib.LogisticRegression)]
    ours, theirs = (mlflow.models.get_model_info(uri).signature for uri in uris)
    assert ours.inputs.input_names() == ["features"]
    assert ours == theirs


def test_a_list_that_leaves_out_mllibs_model_leaves_out_ours(mlflow, rows, monkeypatch):
    monkeypatch.setattr(mlflow.pyspark.ml, "_log_model_allowlist", {"pyspark.ml.regression.*"})
    LogisticRegression().fit(rows.frame)
    assert "model" not in [
        each.path for each in mlflow.MlflowClient().list_artifacts(mlflow.last_active_run().info.run_id)
    ]
