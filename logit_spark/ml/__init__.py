"""A drop-in for the logistic regression of `pyspark.ml.classification`."""

from logit_spark.ml.estimator import LogisticRegression
from logit_spark.ml.model import LogisticRegressionModel
from logit_spark.ml.summaries import (
    BinaryLogisticRegressionSummary,
    BinaryLogisticRegressionTrainingSummary,
    LogisticRegressionSummary,
    LogisticRegressionTrainingSummary,
)

__all__ = [
    "BinaryLogisticRegressionSummary",
    "BinaryLogisticRegressionTrainingSummary",
    "LogisticRegression",
    "LogisticRegressionModel",
    "LogisticRegressionSummary",
    "LogisticRegressionTrainingSummary",
]
