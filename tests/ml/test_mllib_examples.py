"""The examples in MLlib's documentation of the estimator. The docstring is read from the installed pyspark."""

import doctest
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyspark
import pytest
from pyspark.ml import classification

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
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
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
    print(
        name,
        family,
        *(m.summary.objectiveHistory[-1] for m in (ours, stopped, converged)),
        *(m.summary.totalIterations for m in (ours, converged)),
        *(np.count_nonzero(m.coefficientMatrix.toArray()) for m in (ours, stopped, converged)),
        ours.summary.accuracy,
        stopped.summary.accuracy,
    )
    assert ours.summary.objectiveHistory[-1] == pytest.approx(converged.summary.objectiveHistory[-1], abs=1e-8)
    assert ours.summary.objectiveHistory[-1] < stopped.summary.objectiveHistory[-1]
    mine, expected = ours.coefficientMatrix.toArray(), converged.coefficientMatrix.toArray()
    np.testing.assert_array_equal(mine == 0, expected == 0)
    np.testing.assert_allclose(mine, expected, atol=1e-5)
    assert ours.summary.accuracy == converged.summary.accuracy
    frame.unpersist()
