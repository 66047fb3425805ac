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
