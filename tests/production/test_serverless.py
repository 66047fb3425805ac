"""Features on Spark with caching and configuration refused, against the same work on the driver."""

import pytest
from numpy.testing import assert_allclose
from pyspark.ml.linalg import Vectors

from logit_spark import fit, reference
from logit_spark.ml import LogisticRegression, LogisticRegressionModel

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("serverless")]

FITS = {
    "multinomial": {"label": "k", "family": "multinomial", "cov_type": "robust"},
    "tuned": {"reg_param": [0.03, 0.003], "elastic_net_param": 1, "folds": 2, "validation": 0.2},
    "squared hinge": {"loss": "squared_hinge", "reg_param": 0.01, "weight": "w", "bounds": {"a": (0, 0.1)}},
    "firth": {"firth": True, "offset": "o"},
}


@pytest.mark.parametrize("name", FITS)
def test_fits(spark, mixed, name):
    options = {"label": "y", "features": ["a", "b", "plan"], "tol": 1e-13} | FITS[name]
    found, expected = fit(spark.createDataFrame(mixed), sample_rows=600, **options), fit(mixed, **options)
    assert found.convergence.mode == "streamed"
    columns = ["estimate", "std_error"]
    assert_allclose(found.coefficients[columns], expected.coefficients[columns], atol=1e-5)


def test_a_checkpoint_resumes(spark, t, tmp_path, caplog):
    frame, options = spark.createDataFrame(t), {"sample_rows": 0, "checkpoint": str(tmp_path), "tol": 1e-14}
    fit(frame, "y", max_iter=2, allow_unconverged=True, **options)
    with caplog.at_level("INFO", "logit_spark"):
        model = fit(frame, "y", **options)
    assert "Resuming" in caplog.text
    assert_allclose(model.estimates[0], reference.fit(t[["x1", "x2"]].to_numpy(), t.y), atol=1e-6)


def test_evaluation_and_reason_codes(spark, t):
    model, frame = fit(t, "y"), spark.createDataFrame(t)
    found, expected = model.evaluate(frame), model.evaluate(t)
    assert (found.auc, found.log_loss) == pytest.approx((expected.auc, expected.log_loss))
    assert found.drift.equals(expected.drift)
    assert [row.reason_1 for row in model.explain(frame).collect()] == model.explain(t).reason_1.tolist()


def test_the_drop_in(spark, t, tmp_path):
    frame = spark.createDataFrame(
        [(Vectors.dense(x1, x2), y) for x1, x2, y in t.values.tolist()], ["features", "label"]
    )
    model, expected = LogisticRegression(tol=1e-12).fit(frame), fit(t, "y")
    assert model.summary.areaUnderROC == pytest.approx(expected.evaluate(t).auc, abs=1e-4)
    model.save(str(tmp_path / "model"))
    scored = LogisticRegressionModel.load(str(tmp_path / "model")).transform(frame).collect()
    assert_allclose([row.probability[1] for row in scored], expected.transform(t).probability, atol=1e-6)
