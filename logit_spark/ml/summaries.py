"""MLlib's summaries. Nothing is computed until it is asked for: one job for the classes, one for the curves."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logit_spark.data.inputs import Use
from logit_spark.data.missing import MissingRule
from logit_spark.data.reader import Reader
from logit_spark.engine.open_table import Layout, open_table
from logit_spark.engine.table import FrameTable
from logit_spark.errors import DataError
from logit_spark.evaluation.margin_reader import named_classes
from logit_spark.evaluation.metrics import Measure
from logit_spark.evaluation.ranking import Ranking
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.readers.columns import Columns
from logit_spark.spark.session import translate_spark_errors

if TYPE_CHECKING:
    from logit_spark.ml.model import LogisticRegressionModel

_RANKED: dict[str, Use] = {"score": "number", "weight": "number", "label": "category"}
_CURVE_POINTS = 1000
"""As in MLlib, a curve is thinned once it has twice this many points."""


class LogisticRegressionSummary:
    """Metrics of the predicted classes. Lists by label follow `labels`."""

    def __init__(self, model: LogisticRegressionModel, dataset: DataFrame, columns: dict[str, str]) -> None:
        self._model, self._dataset, self._columns = model, dataset, columns
        self.featuresCol, self.labelCol = columns["featuresCol"], columns["labelCol"]
        self.probabilityCol, self.predictionCol = columns["probabilityCol"], columns["predictionCol"]
        self.weightCol = columns["weightCol"] or "weightCol"

    @cached_property
    def predictions(self) -> DataFrame:
        return self._model.copy()._set(**self._columns).transform(self._dataset)

    def _labelled(self, frame: DataFrame, score: F.Column) -> DataFrame:
        """The columns label, weight and score. As in MLlib, a table with no weight column has weights of 1."""
        has_weight = self._columns["weightCol"] in frame.columns
        params = self._model.copy()._set(labelCol=self.labelCol, weightCol=self.weightCol if has_weight else "")
        labelled = frame.select(*params._label_and_weight(frame), score.alias("score"))
        return labelled if has_weight else labelled.withColumn("weight", F.lit(1.0))

    @cached_property
    def _by_label(self) -> pd.DataFrame:
        """For each label, the weight of the rows that have it, are predicted it, and both."""
        with translate_spark_errors():
            rows = self._labelled(self.predictions, F.col(self.predictionCol))
            cells = rows.groupBy("label", "score").agg(F.sum("weight")).collect()
        table = pd.DataFrame(cells, columns=["label", "predicted", "weight"])
        if table.empty or table.isna().any(axis=None):
            raise DataError("A summary needs at least one row, and a label and a weight in every row.")
        actual, predicted = (table.groupby(name).weight.sum() for name in ("label", "predicted"))
        right = table[table.label == table.predicted].groupby("label").weight.sum()
        return pd.DataFrame({"actual": actual, "predicted": predicted, "right": right}, actual.index).fillna(0.0)

    def _weighted(self, by_label: list[float]) -> float:
        return float(np.average(by_label, weights=self._by_label.actual))

    @property
    def labels(self) -> list[float]:
        return self._by_label.index.tolist()

    @property
    def recallByLabel(self) -> list[float]:
        return _ratio(self._by_label.right, self._by_label.actual).tolist()

    @property
    def precisionByLabel(self) -> list[float]:
        return _ratio(self._by_label.right, self._by_label.predicted).tolist()

    @property
    def falsePositiveRateByLabel(self) -> list[float]:
        table = self._by_label
        return ((table.predicted - table.right) / (table.actual.sum() - table.actual)).tolist()

    def fMeasureByLabel(self, beta: float = 1.0) -> list[float]:
        return _f_measure(np.array(self.precisionByLabel), np.array(self.recallByLabel), beta).tolist()

    @property
    def weightedRecall(self) -> float:
        return self._weighted(self.recallByLabel)

    @property
    def weightedPrecision(self) -> float:
        return self._weighted(self.precisionByLabel)

    @property
    def weightedFalsePositiveRate(self) -> float:
        return self._weighted(self.falsePositiveRateByLabel)

    def weightedFMeasure(self, beta: float = 1.0) -> float:
        return self._weighted(self.fMeasureByLabel(beta))

    truePositiveRateByLabel = recallByLabel
    accuracy = weightedTruePositiveRate = weightedRecall


class LogisticRegressionTrainingSummary(LogisticRegressionSummary):
    """The summary on the training rows, with the objective at each iteration."""

    def __init__(
        self, model: LogisticRegressionModel, dataset: DataFrame, columns: dict[str, str], history: Sequence[float]
    ) -> None:
        super().__init__(model, dataset, columns)
        self.objectiveHistory, self.totalIterations = list(history), len(history) - 1


class BinaryLogisticRegressionSummary(LogisticRegressionSummary):
    """Adds the curves over all thresholds, each from the highest threshold down."""

    @property
    def scoreCol(self) -> str:
        return self.probabilityCol

    @cached_property
    def _ranking(self) -> Ranking:
        positive = vector_to_array(F.col(self.probabilityCol))[1]
        # Log odds beyond ±745 are those of a probability of exactly 0 or 1.
        log_odds = (
            F.when(positive == 0, -750.0).when(positive == 1, 750.0).otherwise(F.log(positive) - F.log1p(-positive))
        )
        table = FrameTable(self._labelled(self.predictions, log_odds))
        score, weight, label = (Columns(table).role(name, name, use) for name, use in _RANKED.items())
        reader = Reader((score,), label, weight=weight, missing=MissingRule("drop"))
        classes_of = partial(named_classes, {"0": 0}, 1)  # Any label but 0 is 1.
        measure = Measure(BinaryLogistic(), attrgetter("numbers"), 1, classes_of)
        with open_table(table, reader, measure, Layout()) as opened:
            if not opened.result.rows or opened.counts.left_out["no label"] or opened.counts.missing["score"]:
                raise DataError("A summary needs at least one row, and a label and features in every row.")
            return measure.rankings(opened.result, opened.engine.run)[0]

    @cached_property
    def _points(self) -> dict[str, np.ndarray]:
        ranking = self._ranking
        step = max(len(ranking) // _CURVE_POINTS, 1)
        bins = np.append(np.arange(len(ranking) - step, 0, -step), 0)
        false, true = ranking.above[:, bins]
        precision, recall = true / (true + false), _ratio(true, true[-1])
        return {
            "threshold": BinaryLogistic().inverse_link(ranking.low[bins]),
            "FPR": _ratio(false, false[-1]),
            "precision": precision,
            "recall": recall,
            "F-Measure": _f_measure(precision, recall, 1.0),
        }

    def _curve(self, columns: dict[str, np.ndarray]) -> DataFrame:
        return self._dataset.sparkSession.createDataFrame(np.column_stack([*columns.values()]).tolist(), [*columns])

    def _by_threshold(self, name: str) -> DataFrame:
        return self._curve({"threshold": self._points["threshold"], name: self._points[name]})

    @property
    def areaUnderROC(self) -> float:
        # With one class, MLlib's curve runs along an edge of the square.
        return self._ranking.auc() if self._ranking.has_both_classes else float(self._points["recall"][-1])

    @property
    def roc(self) -> DataFrame:
        return self._curve({"FPR": np.r_[0, self._points["FPR"], 1], "TPR": np.r_[0, self._points["recall"], 1]})

    @property
    def pr(self) -> DataFrame:
        precision = self._points["precision"]
        return self._curve({"recall": np.r_[0, self._points["recall"]], "precision": np.r_[precision[0], precision]})

    @property
    def fMeasureByThreshold(self) -> DataFrame:
        return self._by_threshold("F-Measure")

    @property
    def precisionByThreshold(self) -> DataFrame:
        return self._by_threshold("precision")

    @property
    def recallByThreshold(self) -> DataFrame:
        return self._by_threshold("recall")


class BinaryLogisticRegressionTrainingSummary(BinaryLogisticRegressionSummary, LogisticRegressionTrainingSummary):
    """The training summary of a model of two classes."""


def _ratio(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """0 where the whole is 0."""
    return np.asarray(part) / np.where(whole == 0, 1, whole)


def _f_measure(precision: np.ndarray, recall: np.ndarray, beta: float) -> np.ndarray:
    return _ratio((1 + beta**2) * precision * recall, beta**2 * precision + recall)
