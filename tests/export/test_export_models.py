import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LogisticRegressionModel
from pyspark.ml.linalg import DenseMatrix, Vectors

import logit_spark
from logit_spark.errors import SetupError
from logit_spark.spark.private import jvm_model
from logit_spark.spark.session import is_connect
from tests.scoring import awkward
from tests.scoring.awkward import assert_same_scores
from tests.scoring.scorers import in_onnxruntime


@pytest.fixture
def vectors(t):
    return pd.DataFrame({"v": list(t[["x1", "x2"]].to_numpy()), "y": t.y, "kind": t.index % 3})


@pytest.mark.parametrize("name", awkward.WITHOUT_SPARK)
def test_onnx(name):
    model, rows = awkward.model(name), awkward.new_rows()
    assert_same_scores(in_onnxruntime(model, rows), model.transform(rows))


def test_onnx_of_vectors_with_missing_entries(vectors):
    vectors["v"] = [np.array([np.nan, v[1]]) if row % 9 == 0 else v for row, v in enumerate(vectors.v)]
    model = logit_spark.fit(vectors, label="y", features=["v"])
    assert_same_scores(in_onnxruntime(model, vectors), model.transform(vectors))


@pytest.mark.core
@pytest.mark.parametrize(("label", "family"), [("y", "binomial"), ("kind", "multinomial")])
def test_mllib(spark, tmp_path, vectors, label, family):
    if is_connect(spark) and spark.version < "4":
        pytest.skip("MLlib runs under Spark Connect from 4.0")
    model = logit_spark.fit(vectors, label=label, family=family, features=["v"])
    model.export("mllib", tmp_path / "mllib")
    frame, expected = spark.createDataFrame([(Vectors.dense(v),) for v in vectors.v], ["v"]), model.transform(vectors)
    loaded = LogisticRegressionModel.load(str(tmp_path / "mllib"))
    for exported in [loaded] if is_connect(spark) else [loaded, model.export("mllib")]:
        scored = exported.transform(frame).collect()
        probability = np.array([row.probability for row in scored])[
            :, slice(None) if model.family.has_margin_per_class else 1
        ]
        np.testing.assert_allclose(probability, awkward.matrix(expected.probability), atol=1e-12)
        assert [row.prediction for row in scored] == expected.prediction.tolist()


def test_the_jvm_model_has_the_coefficients_that_it_was_given(spark):
    if is_connect(spark):
        pytest.skip("Spark Connect has no JVM to reach")
    matrix = DenseMatrix(1, 2, [1.0, -2.0], isTransposed=True)
    model = jvm_model("given", matrix, Vectors.dense(0.5), 2, is_multinomial=False)
    assert model.predictRaw(Vectors.dense(3, 1)).tolist() == [-1.5, 1.5]


def test_what_a_format_cannot_express_is_named(vectors):
    pytest.importorskip("onnx")
    for model, to, message in [
        (awkward.model("hinge"), "mllib", "the column 'x'"),
        (awkward.model("hashed"), "onnx", "the hashed column 'plan'"),
        (logit_spark.fit(vectors, label="y", features=["v"]), "sql", "the vector column 'v'"),
        (logit_spark.fit(vectors, label="y", features=["v"], offset="kind"), "mllib", "the offset 'kind'"),
    ]:
        with pytest.raises(logit_spark.LogitSparkError, match=message):
            model.export(to)


@pytest.mark.parametrize("to", ["onnx", "mlflow"])
def test_a_missing_extra_is_named(monkeypatch, to):
    monkeypatch.setitem(sys.modules, to, None)
    with pytest.raises(SetupError, match=rf"\.\[{to}\]"):
        awkward.model("hinge").export(to)


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("mlflow")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "multinomial", "expression"])
def test_mlflow_folder_scores_in_a_process_with_no_spark(mlflow, tmp_path, name):
    model, rows = awkward.model(name), awkward.new_rows()
    model.export("mlflow", tmp_path / "model")
    assert not list(tmp_path.rglob("*.pkl")) and list(tmp_path.rglob("report.html"))
    rows.to_parquet("rows.parquet")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pyspark', 'sqlglot', 'formulaic', 'clevercsv']));"
        "import mlflow.pyfunc, pandas;"
        "mlflow.pyfunc.load_model('model').predict(pandas.read_parquet('rows.parquet')).to_parquet('scores.parquet');"
        "assert '/model/code/' in sys.modules['logit_spark'].__file__"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert_same_scores(pd.read_parquet("scores.parquet"), model.transform(rows))


@pytest.mark.slow
def test_mlflow_run_has_parameters_metrics_report_and_signature(mlflow, t):
    pytest.importorskip("alembic")
    model = logit_spark.fit(t, label="y", reg_param=0.25, validation=0.3)
    info = model.export("mlflow")
    run = mlflow.get_run(info.run_id)
    assert run.info.status == "FINISHED" and "0.25" in run.data.params["reg_param"]
    assert run.data.metrics["validation_auc"] == model.validation.auc
    assert "model_report/report.html" in [
        each.path for each in mlflow.MlflowClient().list_artifacts(info.run_id, "model_report")
    ]
    assert info.signature.inputs.input_names() == ["x1", "x2"]
