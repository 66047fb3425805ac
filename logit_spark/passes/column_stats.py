"""The first pass: what must be known of the raw rows before they can be encoded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.data.column_stats import ColumnSums, NumberSums
from logit_spark.data.rows import Levels, Rows, Vectors
from logit_spark.data.sums import LevelCounts, Ragged
from logit_spark.linalg.parts import with_values


@dataclass(frozen=True)
class ColumnStatsPass:
    """Counts the labels and levels, and sums the numbers."""

    capacities: dict[str, int]
    """The most levels to count of each category."""

    def __call__(self, blocks: Iterator[Rows]) -> ColumnSums:
        total = ColumnSums()
        for rows in blocks:
            total.merge(self._of_block(rows))
        return total

    def _of_block(self, rows: Rows) -> ColumnSums:
        assert rows.label
        weights = rows.weights
        label = _level_counts(rows.label, rows.weight, len(rows.label.hashes))
        spellings = label.names.to_pylist()
        capacities = self.capacities.items()
        return ColumnSums(
            label_rows=dict(zip(spellings, label.rows.astype(int).tolist(), strict=True)),
            label_weights=dict(zip(spellings, label.weights.tolist(), strict=True)),
            numbers=_dense_sums(rows.numbers, weights, rows.has_missing),
            levels={name: _level_counts(rows.categories[name], rows.weight, most) for name, most in capacities},
            vectors={name: _vector_sums(vectors, weights) for name, vectors in rows.vectors.items()},
        )


def _level_counts(levels: Levels, weights: np.ndarray | None, capacity: int) -> LevelCounts:
    assert levels.names is not None
    rows = np.bincount(levels.codes, minlength=len(levels.hashes)).astype(np.float64)
    weight = rows if weights is None else np.bincount(levels.codes, weights, len(rows))
    seen = np.flatnonzero(rows)
    return LevelCounts(levels.hashes[seen], levels.names.take(seen), rows[seen], weight[seen], capacity)


def _dense_sums(values: np.ndarray, weights: np.ndarray, has_missing: bool) -> NumberSums:
    """`values` is shaped (columns, rows)."""
    sums = NumberSums()
    # Summing bytes is several times quicker than NumPy's own count along an axis.
    nonzero = (values != 0).view(np.uint8).sum(axis=1, dtype=np.uint32)
    if has_missing:
        is_missing = np.isnan(values)
        sums.missing = Ragged(np.array([is_missing @ weights, is_missing.sum(axis=1)]))
        values = np.where(is_missing, 0, values)
    sums.present = Ragged(np.array([values @ weights, nonzero, np.einsum("cr,cr->c", values, values)]))
    return sums


def _vector_sums(vectors: Vectors, weights: np.ndarray) -> NumberSums:
    matrix, missing = vectors.matrix(), vectors.missing_entries()
    if isinstance(matrix, np.ndarray):
        sums = _dense_sums(matrix.T, weights, missing is not None)
    else:
        ones = np.ones(len(weights))
        known = matrix if missing is None else with_values(matrix, np.nan_to_num(matrix.data))
        nonzero = with_values(matrix, (matrix.data != 0).astype(np.float64)).T @ ones
        # The squares only decide whether to centre a column, and one with zeros is never centred.
        squares = [known.power(2).T @ ones] if nonzero.max(initial=0) == len(weights) else []
        sums = NumberSums(present=Ragged(np.array([known.T @ weights, nonzero, *squares])))
        if missing is not None:
            sums.missing = Ragged(np.array([missing.T @ weights, missing.T @ ones]))
    if not vectors.absent.all():
        sums.widths[matrix.shape[1]] = 1
    sums.absent_weight = float(weights[vectors.absent].sum())
    return sums
