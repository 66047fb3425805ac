from types import SimpleNamespace

import numpy as np
import pytest
from pyspark.ml import classification
from pyspark.ml.linalg import Vectors

from logit_spark.spark.session import is_connect


@pytest.fixture(scope="session")
def mllib(spark):
    """MLlib's own module of classifiers."""
    if is_connect(spark) and spark.version < "4":
        pytest.skip("MLlib needs Spark 4 under Spark Connect")
    return classification


@pytest.fixture(scope="session")
def rows(spark):
    """300 weighted rows of five badly scaled features, the last constant, with labels of two and of three classes."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((300, 5)) * (rng.random((300, 5)) < 0.7)
    x = z * [1, 4, 0.3, 1, 0] + [0, 3, 0, 0, 2]
    margins = z @ np.array([[0, 1, -1], [0, -0.7, 0.2], [0, 0.1, 1], [0, 0, 0], [0, 0, 0]]) + rng.gumbel(size=(300, 3))
    three, weight = margins.argmax(axis=1), rng.uniform(0.2, 3, 300)
    labels = {"label": (three == 1) * 1, "three": three, "from_one": three + 1, "with_gap": (three == 1) * 2}
    vectors = [Vectors.dense(row) if row.all() else Vectors.sparse(5, np.flatnonzero(row), row[row != 0]) for row in x]
    data = zip(vectors, weight.tolist(), *(each.tolist() for each in labels.values()), strict=True)
    frame = spark.createDataFrame(list(data), ["features", "w", *labels]).coalesce(1).cache()
    yield SimpleNamespace(frame=frame, x=x, weight=weight, labels=labels)
    frame.unpersist()
