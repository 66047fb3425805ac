"""The examples in MLlib's documentation of the estimator. The docstring is read from the installed pyspark."""

import doctest
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyspark
import pytest
from pyspark.ml import Pipeline, classification
from pyspark.ml.feature import HashingTF, Tokenizer

from logit_spark.ml import LogisticRegression, LogisticRegressionModel

SPARK_HOME = Path(pyspark.__file__).parent


def sample(spark, name):
    return spark.read.format("libsvm").load(str(SPARK_HOME / "data" / "mllib" / f"sample_{name}_data.txt"))


@pytest.mark.core
def test_the_docstring_of_mllibs_estimator_holds_for_ours(spark, tmp_path):
    text = classification.LogisticRegression.__doc__.replace('"data/mllib', f'"{SPARK_HOME}/data/mllib')
    text = text.replace("Method setParams forces keyword arguments.", "...")
    names = {
        "LogisticRegression": LogisticRegression,
        "LogisticRegressionModel": LogisticRegressionModel,
        "spark": spark,
        "sc": SimpleNamespace(parallelize=lambda rows: SimpleNamespace(toDF=lambda: spark.createDataFrame(rows))),
        "temp_path": str(tmp_path),
    }
    examples = doctest.DocTestParser().get_doctest(text, names, "LogisticRegression", None, 0)
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples)
    assert result.attempted > 40
    assert result.failed == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "family"), [("libsvm", "auto"), ("libsvm", "multinomial"), ("multiclass_classification", "auto")]
)
def test_the_guides_examples_give_what_mllib_converges_to(spark, mllib, name, family):
    """The guide stops MLlib after 10 iterations, short of the optimum that we reach within them."""
    frame, params = sample(spark, name).cache(), {"regParam": 0.3, "elasticNetParam": 0.8, "family": family}
    ours = LogisticRegression(maxIter=10, **params).fit(frame)
    stopped = mllib.LogisticRegression(maxIter=10, **params).fit(frame)
    converged = mllib.LogisticRegression(maxIter=1000, tol=1e-14, **params).fit(frame)
    assert ours.summary.objectiveHistory[-1] == pytest.approx(converged.summary.objectiveHistory[-1], abs=1e-8)
    assert ours.summary.objectiveHistory[-1] < stopped.summary.objectiveHistory[-1]
    mine, expected = ours.coefficientMatrix.toArray(), converged.coefficientMatrix.toArray()
    np.testing.assert_array_equal(mine == 0, expected == 0)
    np.testing.assert_allclose(mine, expected, atol=1e-5)
    assert ours.summary.accuracy == converged.summary.accuracy
    frame.unpersist()


@pytest.mark.slow
def test_a_few_texts_with_very_many_hashed_features(spark, mllib):
    texts = [("late parcel refund", 1), ("quick parcel", 0), ("refund now please", 1), ("all fine now", 0)]
    frame = spark.createDataFrame(texts, ["text", "label"]).coalesce(1)
    stages = [Tokenizer(inputCol="text", outputCol="words"), HashingTF(inputCol="words", outputCol="features")]
    ours, theirs = (
        Pipeline(stages=[*stages, lr]).fit(frame).transform(frame).select("probability").collect()
        for lr in (LogisticRegression(regParam=0.001, maxIter=10), mllib.LogisticRegression(regParam=0.001, tol=1e-12))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.slow
def test_separated_classes_get_finite_coefficients_and_no_error(spark):
    model = LogisticRegression().fit(sample(spark, "libsvm"))
    assert np.isfinite(model.coefficients.toArray()).all()
    assert model.summary.objectiveHistory[-1] < 1e-8
    assert model.summary.accuracy == model.summary.areaUnderROC == 1
