"""The fitted model, with the attributes and methods of MLlib's."""

import uuid
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pyspark.ml.classification import ProbabilisticClassificationModel
from pyspark.ml.linalg import DenseVector, Matrix, Vector
from pyspark.ml.util import JavaMLWritable
from pyspark.sql import DataFrame, SparkSession

from logit_spark.errors import DataError, LogitSparkError, OptionError
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.families.multinomial import Multinomial
from logit_spark.ml import summaries
from logit_spark.ml.autologging import allow_autologging
from logit_spark.ml.coefficients import Coefficients
from logit_spark.ml.outputs import OUTPUT_PARAMS, scored_in_python
from logit_spark.ml.params import LogisticParams
from logit_spark.ml.persistence import Saveable
from logit_spark.spark.private import MLLIB_MODEL, jvm_model, released_to_java
from logit_spark.spark.session import is_connect


class LogisticRegressionModel(LogisticParams, ProbabilisticClassificationModel, Saveable, JavaMLWritable):  # type: ignore[misc]
    """Made by `LogisticRegression.fit` or `LogisticRegressionModel.load`. It is saved as MLlib's own model.

    >>> from pyspark.ml.linalg import Vectors
    >>> from logit_spark.ml import LogisticRegression
    >>> rows = [(label, Vectors.dense(x)) for label, x in [(0, 1), (0, 3), (1, 2), (1, 4)]]
    >>> fitted = LogisticRegression().fit(spark.createDataFrame(rows, ["label", "features"]))
    >>> fitted.predict(Vectors.dense(5)), fitted.summary.areaUnderROC
    (1.0, 0.75)
    """

    def __init__(self, numbers: Coefficients) -> None:
        super().__init__()
        self._numbers = numbers
        self._summary: summaries.LogisticRegressionTrainingSummary | None = None
        allow_autologging(type(self))

    def __repr__(self) -> str:
        return f"LogisticRegressionModel: uid={self.uid}, numClasses={self.numClasses}, numFeatures={self.numFeatures}"

    @property
    def numClasses(self) -> int:
        return self._numbers.classes

    @property
    def numFeatures(self) -> int:
        return self._numbers.matrix.shape[1]

    @property
    def coefficientMatrix(self) -> Matrix:
        return self._numbers.ml_matrix()

    @property
    def interceptVector(self) -> Vector:
        return self._numbers.ml_intercepts()

    @property
    def coefficients(self) -> Vector:
        return self._binomial("coefficientMatrix").ml_vector()

    @property
    def intercept(self) -> float:
        return float(self._binomial("interceptVector").intercepts[0])

    def _binomial(self, instead: str) -> Coefficients:
        if self._numbers.is_multinomial:
            raise LogitSparkError(f"A multinomial model has coefficients for each class: use {instead}.")
        return self._numbers

    def predictRaw(self, value: Vector) -> Vector:
        margins = self._margins(value)
        return DenseVector(margins if self._numbers.is_multinomial else np.append(-margins, margins))

    def predictProbability(self, value: Vector) -> Vector:
        # A model of one class has an infinite margin.
        family = Multinomial() if self._numbers.is_multinomial else BinaryLogistic()
        shares = family.probabilities(np.clip(self._margins(value), -1e300, 1e300)[:, None])[:, 0]
        return DenseVector(shares if self._numbers.is_multinomial else np.append(1 - shares, shares))

    def predict(self, value: Vector) -> float:
        self._check_thresholds(self.numClasses)
        shares = self.predictProbability(value).toArray()
        if not self._numbers.is_multinomial:
            return float(shares[1] > self.getThreshold())
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.nanargmax(shares / (self._given("thresholds") or 1)))

    def _margins(self, value: Vector) -> np.ndarray:
        if len(value) != self.numFeatures:
            raise DataError(f"The vector has length {len(value)}, and the model's have length {self.numFeatures}.")
        return self._numbers.matrix @ value.toArray() + self._numbers.intercepts

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._features(dataset)  # Refuses a column that does not hold vectors.
        self._check_thresholds(self.numClasses)
        for param in OUTPUT_PARAMS:
            if (name := self.getOrDefault(param)) in dataset.columns:
                raise OptionError(f"The column {name!r} exists already. Drop it, or give {param} another name.")
        if is_connect(dataset.sparkSession):
            return scored_in_python(self, dataset)
        # The vectors are in the JVM, and need not leave it.
        used = ("featuresCol", "threshold", "thresholds", *OUTPUT_PARAMS)
        return self._in_jvm({name: self.getOrDefault(name) for name in used if self.isSet(name)}).transform(dataset)

    def _in_jvm(self, params: dict[str, Any]) -> Any:
        """MLlib's own model, with these coefficients."""
        matrix, intercepts = self.coefficientMatrix, self.interceptVector
        return jvm_model(self.uid, matrix, intercepts, self.numClasses, self._numbers.is_multinomial)._set(**params)

    @property
    def hasSummary(self) -> bool:
        return self._summary is not None

    @property
    def summary(self) -> Any:
        """The training summary: binary if there are two classes. Its figures are computed when first asked for."""
        if self._summary is None:
            raise LogitSparkError("A loaded model has no training summary. Use evaluate(dataset).")
        return self._summary

    def evaluate(self, dataset: DataFrame) -> Any:
        """The summary of this model on other rows: binary if there are two classes."""
        if not isinstance(dataset, DataFrame):
            raise TypeError(f"dataset must be a DataFrame but got {type(dataset)}.")
        is_binary = self.numClasses <= 2
        kind = summaries.BinaryLogisticRegressionSummary if is_binary else summaries.LogisticRegressionSummary
        return kind(self.copy(), dataset, self._summary_columns())

    def _trained_on(self, dataset: DataFrame, history: Sequence[float]) -> Self:
        binary, other = summaries.BinaryLogisticRegressionTrainingSummary, summaries.LogisticRegressionTrainingSummary
        kind = binary if self.numClasses <= 2 else other
        self._summary = kind(self, dataset, self._summary_columns(), history)
        return self

    def _summary_columns(self) -> dict[str, str]:
        """The columns as they are named now. A summary needs the outputs that `transform` is told to skip."""
        names = {param: self._given(param) or "" for param in ("featuresCol", "labelCol", "weightCol", *OUTPUT_PARAMS)}
        for param in ("probabilityCol", "predictionCol"):
            names[param] = names[param] or f"{param.removesuffix('Col')}_{uuid.uuid4().hex}"
        return names

    def _saved_class(self) -> str:
        is_ours = type(self) is LogisticRegressionModel
        return MLLIB_MODEL if is_ours else super()._saved_class()

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        if self.getAggregationDepth() < 2:  # MLlib would refuse to load it, and only the fit used it.
            del params["aggregationDepth"]
        return params

    def _to_java(self) -> Any:
        """With this and `JavaMLWritable`, a pipeline is saved by the JVM, and so can be loaded from Scala."""
        return released_to_java(self._in_jvm(self._saved_params()))

    def _data(self, spark: SparkSession) -> DataFrame:
        return self._numbers.to_frame(spark)

    @classmethod
    def _restore(cls, spark: SparkSession, data_path: str) -> Self:
        return cls(Coefficients.from_frame(spark.read.parquet(data_path)))
