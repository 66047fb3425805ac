"""What an evaluation found, as figures and pandas tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from logit_spark.data.label import ClassValue
from logit_spark.errors import OptionError, suggestion
from logit_spark.evaluation.curves import coarse, deciles, from_columns, rank_metrics, to_columns
from logit_spark.evaluation.metrics import Measurements
from logit_spark.evaluation.ranking import Ranking
from logit_spark.families.family import Family
from logit_spark.model.json_values import as_json
from logit_spark.model.result import Finding, FitResult

_METRICS = ("auc", "average_precision", "ks", "log_loss", "brier", "accuracy", "best_threshold")
_FIGURES = (*_METRICS, "auc_error_bound")


class _Tables(TypedDict, total=False):
    """An evaluation's tables, under their keys in the JSON. They are arrays when computed, and lists when loaded."""

    drift: dict[str, list]
    confusion: np.ndarray | list[list[float]]
    per_class: Mapping[str, ArrayLike]
    deciles: Sequence[Mapping[str, ArrayLike]]


@dataclass(frozen=True)
class Confusion:
    """The weight of rows by truth and prediction. A row is predicted positive if it is above the threshold.

    >>> counts = model.evaluate("churn.csv").confusion(0.5)
    >>> counts.recall == counts.true_positives / (counts.true_positives + counts.false_negatives)
    True
    """

    threshold: float
    true_negatives: float
    false_positives: float
    false_negatives: float
    true_positives: float
    precision: float
    recall: float
    f1: float
    accuracy: float


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's metrics, curves and drift on some rows. A figure that these rows or this model lack is None.

    >>> evaluation = model.evaluate("churn.csv")
    >>> evaluation.rows, round(evaluation.auc, 1)
    (2000, 0.7)
    """

    classes: tuple[ClassValue, ...]
    _family: Family
    rows: int
    weight: float
    rows_left_out: dict[str, int] = field(default_factory=dict)
    from_sample: bool = False

    auc: float | None = None
    average_precision: float | None = None
    ks: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    accuracy: float | None = None
    best_threshold: float | None = None
    """Where the true positive rate most exceeds the false positive rate."""
    auc_error_bound: float | None = None

    _tables: _Tables = field(default_factory=_Tables)
    _rankings: tuple[Ranking, ...] = ()
    _find_drift: Callable[[], pd.DataFrame | None] | None = None
    """Reads the table again, where the columns were not needed for the metrics."""

    @staticmethod
    def of(
        fitted: FitResult, found: Measurements, rankings: list[Ranking], drift: dict[str, list] | None = None
    ) -> "Evaluation":
        """The evaluation that follows from the result of a `Measure`, with the columns of its drift table if any."""
        family = fitted.family
        tables = _Tables() if drift is None else _Tables(drift=drift)
        figures: dict[str, float] = {}
        if rankings and found.confusion is not None:
            each = [rank_metrics(ranking, family) for ranking in rankings]
            by_class = {key: np.array([metrics[key] for metrics in each]) for key in each[0]}
            figures = {key: float(np.nanmean(values)) for key, values in by_class.items() if not np.isnan(values).all()}
            figures |= {name: float(total / found.weight) for name, total in found.metrics.items()}
            figures["accuracy"] = float(np.trace(found.confusion) / found.weight)
            if len(rankings) > 1:  # Each class has its own.
                figures.pop("best_threshold", None)
            tenths = [deciles(ranking, family) for ranking in rankings]
            tables |= {"confusion": found.confusion, "per_class": by_class, "deciles": tenths}
        rows, weight = found.rows, float(found.weight)
        return Evaluation(fitted.classes, family, rows, weight, _tables=tables, _rankings=tuple(rankings), **figures)  # type: ignore[arg-type]

    @property
    def has_labels(self) -> bool:
        """Whether the rows had labels. Without them there is only drift.

        >>> model.evaluate("churn.csv").has_labels
        True
        """
        return bool(self._rankings)

    @property
    def metrics(self) -> dict[str, float]:
        """The figures that apply, by name.

        >>> list(model.evaluate("churn.csv").metrics)
        ['auc', 'average_precision', 'ks', 'log_loss', 'brier', 'accuracy', 'best_threshold']
        """
        return {name: value for name in _METRICS if (value := getattr(self, name)) is not None}

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """The weight of rows by actual and predicted class, as `transform` predicts.

        >>> list(model.evaluate("churn.csv").confusion_matrix.columns)
        ['no', 'yes']
        """
        self._need_labels()
        actual, predicted = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(self._tables["confusion"], actual, predicted)

    @property
    def per_class(self) -> pd.DataFrame:
        """The metrics of each class against the rest. Of two classes, only the positive one has a row.

        >>> list(model.evaluate("churn.csv").per_class.index)
        ['yes']
        """
        matrix = self.confusion_matrix.to_numpy()
        right, actual, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
        figures = {"weight": actual, **_hit_rates(right, actual, predicted)}
        table = pd.DataFrame(figures, pd.Index(self.classes, name="class")).iloc[-len(self._rankings) :]
        return table.assign(**{key: np.array(values, float) for key, values in self._tables["per_class"].items()})

    def confusion(self, threshold: float | None = None, *, positive: ClassValue | None = None) -> Confusion:
        """The counts at a probability (0.5), or at a hinge's margin (0). `positive` picks one of many classes.

        The counts are exact for the result's own threshold, which is the next one that the evaluation holds.

        >>> model.evaluate("churn.csv").confusion(0.0).recall
        1.0
        """
        ranking = self._ranking(positive)
        if threshold is None:
            threshold = float(self._family.inverse_link(np.zeros(())))
        if not (0 <= threshold <= 1 if self._family.has_probability else np.isfinite(threshold)):
            raise OptionError(f"The threshold must be a {'probability' if self._family.has_probability else 'number'}.")
        wanted = self._family.link(np.array(threshold))
        (cut,), (first,) = ranking.cut_at(np.array([wanted]))
        negatives, positives = ranking.above[:, 0]
        false, true = ranking.above[:, first]
        figures = {
            "threshold": threshold if cut == wanted else self._family.inverse_link(cut),
            "true_negatives": negatives - false,
            "false_positives": false,
            "false_negatives": positives - true,
            "true_positives": true,
            "accuracy": (negatives - false + true) / (negatives + positives),
            **_hit_rates(true, positives, true + false),
        }
        return Confusion(**{name: float(value) for name, value in figures.items()})

    @property
    def roc(self) -> pd.DataFrame:
        """The points of the ROC curve, from the highest threshold down.

        >>> list(model.evaluate("churn.csv").roc)
        ['threshold', 'false_positive_rate', 'true_positive_rate']
        """
        return self._curve()[["threshold", "false_positive_rate", "true_positive_rate"]]

    @property
    def precision_recall(self) -> pd.DataFrame:
        """Precision and recall, from the highest threshold down.

        >>> list(model.evaluate("churn.csv").precision_recall)
        ['threshold', 'recall', 'precision']
        """
        curve = self._curve().rename(columns={"true_positive_rate": "recall"})
        return curve[["threshold", "recall", "precision"]].dropna(subset=["precision"])

    @property
    def lift(self) -> pd.DataFrame:
        """The observed rate, lift and gain in each tenth of the weight, the highest scores first.

        >>> bool(model.evaluate("churn.csv").lift.loc[1, "lift"] > 1.5)
        True
        """
        return self._deciles()[["weight", "observed", "lift", "cumulative_lift", "gain"]]

    @property
    def calibration(self) -> pd.DataFrame | None:
        """The mean probability and the observed rate in each tenth. None for a hinge model.

        >>> list(model.evaluate("churn.csv").calibration)
        ['weight', 'predicted', 'observed']
        """
        return self._deciles()[["weight", "predicted", "observed"]] if self._family.has_probability else None

    @cached_property
    def drift(self) -> pd.DataFrame | None:
        """The population stability index of the score and of each column, against the training rows.

        >>> bool(model.evaluate("churn.csv", where="age > 60").drift.loc["age", "drifted"])
        True
        """
        if self._find_drift:
            return self._find_drift()
        return pd.DataFrame(self._tables["drift"]).set_index("column") if "drift" in self._tables else None

    @property
    def findings(self) -> list[Finding]:
        """A warning that names the columns that drifted, if any did.

        >>> [finding.kind for finding in model.evaluate("churn.csv", where="age > 60").findings]
        ['drift']
        """
        if self.drift is None or not self.drift.drifted.any():
            return []
        drifted = self.drift.psi[self.drift.drifted]
        named = listed([f"{name} (PSI {index:.2f})" for name, index in drifted.items()])
        return [Finding("drift", f"The evaluated rows differ from the training rows in {named}.")]

    def to_dict(self) -> dict[str, Any]:
        """The evaluation as JSON values, with curves of a few hundred points.

        >>> model.evaluate("churn.csv").to_dict()["rows"]
        2000
        """
        head = {name: getattr(self, name) for name in ("rows", "weight", "rows_left_out", "from_sample", *_FIGURES)}
        drift = {} if self.drift is None else {"drift": self.drift.reset_index().to_dict("list")}
        curves = [to_columns(coarse(ranking, self._family)) for ranking in self._rankings]
        return as_json({**head, **self._tables, **drift, "curves": curves})

    @staticmethod
    def from_dict(fitted: FitResult, content: dict[str, Any]) -> "Evaluation":
        """The evaluation of a model that `to_dict` wrote."""
        rest = dict(content)
        rankings = tuple(map(from_columns, rest.pop("curves")))
        tables = _Tables()
        for key in ("confusion", "per_class", "deciles", "drift"):
            if key in rest:
                tables[key] = rest.pop(key)
        return Evaluation(fitted.classes, fitted.family, _tables=tables, _rankings=rankings, **rest)

    def __repr__(self) -> str:
        sampled = "sampled " if self.from_sample else ""
        unlabelled = "" if self.has_labels else " with no label"
        lines = [f"Evaluation of {self.rows:,} {sampled}rows{unlabelled}"]
        lines += [f"  left out, {why}: {rows:,}" for why, rows in self.rows_left_out.items()]
        lines += [f"  {name:<18} {value:.4g}" for name, value in self.metrics.items()]
        if len(self._rankings) > 1:
            per_class = self.per_class.drop(columns="auc_error_bound")
            lines += ["", per_class.to_string(float_format="{:.4g}".format, max_rows=30)]
        if self._find_drift and "drift" not in vars(self):  # Not cached yet, and printing must not start a job.
            lines += ["", "Drift takes another pass over the table: ask for .drift."]
        elif self.drift is not None:
            lines += ["", "Drift", self.drift.head(8).to_string(float_format="{:.3f}".format, index_names=False)]
            lines += [finding.message for finding in self.findings]
        return "\n".join(lines)

    def _need_labels(self) -> None:
        if not self.has_labels:
            raise OptionError("The evaluated table has no labels, so there is only drift. Name them with label.")

    def _ranking(self, positive: ClassValue | None) -> Ranking:
        self._need_labels()
        ranked = [str(value) for value in self.classes[-len(self._rankings) :]]
        if positive is None and len(ranked) == 1:
            return self._rankings[0]
        if str(positive) not in ranked:
            raise OptionError(f"Name a class with positive. {suggestion(str(positive), ranked)}")
        return self._rankings[ranked.index(str(positive))]

    def _by_class(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=self.classes, names=["class"])

    def _deciles(self) -> pd.DataFrame:
        self._need_labels()
        index = pd.RangeIndex(1, 11, name="decile")
        return self._by_class([pd.DataFrame(columns, index, dtype=float) for columns in self._tables["deciles"]])

    def _curve(self) -> pd.DataFrame:
        self._need_labels()
        tables = []
        for ranking in (each if len(each) <= 1000 else coarse(each, self._family) for each in self._rankings):
            with np.errstate(invalid="ignore"):
                precision = ranking.above[1] / ranking.above.sum(axis=0)
            thresholds = self._family.inverse_link(np.append(-np.inf, ranking.high))
            columns = "threshold", "false_positive_rate", "true_positive_rate", "precision"
            tables.append(pd.DataFrame(np.vstack([thresholds, ranking.rates, precision]).T[::-1], columns=columns))
        return self._by_class(tables)


def listed(names: list[str], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _hit_rates(right: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(invalid="ignore"):
        return {"precision": right / predicted, "recall": right / actual, "f1": 2 * right / (actual + predicted)}
