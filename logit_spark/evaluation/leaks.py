"""Finds columns that predict the label so well alone that they may have been recorded after it."""

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.evaluation.drift import Watched, bin_codes, rounded_edges

SUSPICIOUS_AUC = 0.95

_QUANTILES = np.arange(1, 24) / 24
_LEAST_ROWS, _MOST_CLASSES = 10, 10


def suspicious_columns(watched: Watched, rows: Rows, classes: np.ndarray) -> dict[str, float]:
    """The columns whose AUC alone is suspicious, highest first. For many classes it is the mean of the largest."""
    counts = np.bincount(classes)
    judged = [k for k in np.argsort(-counts)[:_MOST_CLASSES] if counts[k] >= _LEAST_ROWS]
    if len(judged) < 2:
        return {}
    # Each class's rows go to the two halves in turn.
    halves = np.empty(len(rows), np.intp)
    halves[np.argsort(classes, kind="stable")] = np.arange(len(rows)) % 2
    cells, size = halves * len(counts) + classes, 2 * len(counts)

    def table(codes: np.ndarray, bins: int) -> np.ndarray:
        return np.bincount(cells * bins + codes, minlength=size * bins).reshape(2, len(counts), bins)

    aucs = {}
    if len(numbers := watched.numbers(rows)):
        # The classes weigh the same, so that a rare one gets bins of its own.
        edges = rounded_edges(numbers, 1 / counts[classes], _QUANTILES)
        tables = [table(bin_codes(*pair), len(_QUANTILES) + 2) for pair in zip(numbers, edges, strict=True)]
        aucs = dict(zip(watched.number_names, _crossed_auc(np.array(tables), judged), strict=True))
    for name, category in watched.design.categories.items():
        levels, codes = np.unique(category.codes(rows), return_inverse=True)
        aucs[name] = _crossed_auc(table(codes, len(levels))[None], judged)[0]
    highest_first = sorted(aucs, key=lambda name: -aucs[name])
    return {name: float(aucs[name]) for name in highest_first if aucs[name] >= SUSPICIOUS_AUC}


def _crossed_auc(tables: np.ndarray, judged: list[int]) -> np.ndarray:
    """From counts shaped (columns, halves, classes, bins), each column's AUC.

    One half orders the bins and the other is scored, or any column with many levels would look perfect.
    """
    positives = tables[:, :, judged]
    negatives = tables.sum(axis=2, keepdims=True) - positives
    positives, negatives = (each / each.sum(axis=-1, keepdims=True) for each in (positives, negatives))
    order = np.argsort((positives + 1e-4) / (negatives + 1e-4), axis=-1, kind="stable")[:, ::-1]
    positives, negatives = (np.take_along_axis(each, order, axis=-1) for each in (positives, negatives))
    return (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1).mean(axis=(1, 2))
