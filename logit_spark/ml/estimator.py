"""The estimator: MLlib's Params in, our fit, MLlib's model out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.sql import DataFrame

from logit_spark.engine.table import FrameTable
from logit_spark.errors import OneClassError, OptionError, suggestion
from logit_spark.ml.coefficients import Coefficients
from logit_spark.ml.model import LogisticRegressionModel
from logit_spark.ml.params import LogisticParams
from logit_spark.ml.persistence import Saveable
from logit_spark.ml.training import class_count, family_of, fit_candidates
from logit_spark.model.result import FitResult

log = logging.getLogger("logit_spark")


def _setter(name: str) -> Callable[[Any, Any], Any]:
    def set_param(self: Any, value: Any) -> Any:
        return self._set(**{name: value})

    set_param.__doc__ = f"Sets the value of :py:attr:`{name}`."
    return set_param


class LogisticRegression(LogisticParams, ProbabilisticClassifier, Saveable):
    """Takes the keywords of `pyspark.ml.classification.LogisticRegression`; `explainParams()` lists them.

    >>> from pyspark.ml.linalg import Vectors
    >>> from logit_spark.ml import LogisticRegression
    >>> rows = [(label, Vectors.dense(x)) for label, x in [(0, 1), (0, 3), (1, 2), (1, 4)]]
    >>> fitted = LogisticRegression(regParam=0.1).fit(spark.createDataFrame(rows, ["label", "features"]))
    >>> fitted.numClasses, bool(fitted.coefficients[0] > 0)
    (2, True)
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set Params by keyword. One given as None is left as it is."""
        known = [param.name for param in self.params]
        if unknown := [name for name in params if name not in known]:
            raise OptionError(f"There is no Param {unknown[0]!r}. {suggestion(unknown[0], known)}")
        self._set(**{name: value for name, value in params.items() if value is not None})
        self._checkThresholdConsistency()
        return self

    setAggregationDepth = _setter("aggregationDepth")
    setElasticNetParam = _setter("elasticNetParam")
    setFamily = _setter("family")
    setFitIntercept = _setter("fitIntercept")
    setLowerBoundsOnCoefficients = _setter("lowerBoundsOnCoefficients")
    setLowerBoundsOnIntercepts = _setter("lowerBoundsOnIntercepts")
    setMaxBlockSizeInMB = _setter("maxBlockSizeInMB")
    setMaxIter = _setter("maxIter")
    setRegParam = _setter("regParam")
    setStandardization = _setter("standardization")
    setTol = _setter("tol")
    setUpperBoundsOnCoefficients = _setter("upperBoundsOnCoefficients")
    setUpperBoundsOnIntercepts = _setter("upperBoundsOnIntercepts")
    setWeightCol = _setter("weightCol")

    def _fit(self, dataset: DataFrame) -> LogisticRegressionModel:
        return _fit_together([self], dataset)[0]

    def fitMultiple(
        self, dataset: DataFrame, paramMaps: Sequence[dict]
    ) -> Iterator[tuple[int, LogisticRegressionModel]]:
        """Maps that differ only in the penalty, standardization, thresholds or output columns share their passes."""
        estimators = [self.copy(each) for each in paramMaps]
        groups: dict[str, list[int]] = {}
        # The strongest penalty first, since each fit starts from the one before.
        for index in sorted(range(len(estimators)), key=lambda index: -estimators[index].getRegParam()):
            groups.setdefault(estimators[index]._passes_key(), []).append(index)
        models: dict[int, LogisticRegressionModel] = {}
        for indices in groups.values():
            models.update(zip(indices, _fit_together([estimators[index] for index in indices], dataset), strict=True))
        # Threads may share a list's iterator, which is not true of a generator.
        return iter(sorted(models.items()))

    def _passes_key(self) -> str:
        """Equal for estimators that can be fitted from the same passes."""
        shared = replace(self._options(), reg_param=None, elastic_net_param=(0.0,), standardize=True)
        return repr((shared, self.getFeaturesCol(), self.getLabelCol(), self._given("weightCol"), self._family()))

    def _model(self, coefficients: Coefficients, history: Sequence[float], data: DataFrame) -> LogisticRegressionModel:
        self._check_bounds(*coefficients.matrix.shape)
        self._check_thresholds(coefficients.classes)
        # With the estimator's uid, as in MLlib, so that the estimator's Params can be passed to `transform`.
        model = self._copyValues(LogisticRegressionModel(coefficients)._resetUid(self.uid))
        return model._trained_on(data, history)


def _fit_together(estimators: Sequence[LogisticRegression], dataset: DataFrame) -> list[LogisticRegressionModel]:
    first, options = estimators[0], [each._options() for each in estimators]
    frame = dataset.select(first._features(dataset).alias("features"), *first._label_and_weight(dataset))
    declared = _declared_classes(dataset, first.getLabelCol())
    try:
        results = fit_candidates(FrameTable(frame), options, auto_family=not first._family(), fewest_classes=declared)
    except OneClassError as error:
        if options[0].bounds or not options[0].fit_intercept:
            raise
        log.warning("Every label is %s, so the model always predicts it.", error.value)
        certain = _certain_of(cast(float, error.value), frame, first._family(), declared)
        return [each._model(certain, [0.0], dataset) for each in estimators]
    for result in results:
        for finding in result.findings:
            if finding.kind == "unconverged":
                log.warning(finding.message)
    fitted = zip(estimators, results, strict=True)
    return [each._model(_coefficients(result), result.convergence.history, dataset) for each, result in fitted]


def _declared_classes(dataset: DataFrame, label: str) -> int:
    """The classes in the label's metadata, which StringIndexer writes. A fold may lack some of them."""
    attribute = dataset.select(label).schema[0].metadata.get("ml_attr", {})
    return attribute.get("num_vals", len(attribute.get("vals", ())))


def _coefficients(result: FitResult) -> Coefficients:
    # The last column of the design flags a missing vector.
    return Coefficients(
        result.estimates[:, 1:-1], result.estimates[:, 0], len(result.classes), result.family.has_margin_per_class
    )


def _certain_of(label: float, frame: DataFrame, family: str | None, declared: int) -> Coefficients:
    """MLlib's answer to a table of one class: no effects, and an infinite intercept."""
    classes = class_count([label], declared)
    width = len(frame.dropna().head(1)[0].features)
    is_multinomial = family_of(family, classes) == "multinomial"
    if is_multinomial:
        intercepts = np.where(np.arange(classes) == label, np.inf, 0)
    else:
        intercepts = np.array([np.inf if label else -np.inf])
    return Coefficients(np.zeros((len(intercepts), width)), intercepts, classes, is_multinomial)
