"""The first pass: what must be known of the raw rows before they can be encoded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.features.rows import Levels, Rows, Vectors
from logit_spark.kernels.parts import with_values
from logit_spark.kernels.sums import Ragged, Sums, Tally, merge


@dataclass(frozen=True)
class Census:
    capacities: dict[str, int]
    """The most levels to tally of each category."""

    def __call__(self, blocks: Iterator[Rows]) -> Sums:
        total: Sums = {}
        for rows in blocks:
            assert rows.label
            weights, label = rows.weights, _tally(rows.label, rows.weight, len(rows.label.hashes))
            spellings = label.names.to_pylist()
            levels = {name: _tally(rows.categories[name], rows.weight, most) for name, most in self.capacities.items()}
            census = {
                "label rows": dict(zip(spellings, label.rows.astype(int).tolist(), strict=True)),
                "label weights": dict(zip(spellings, label.weights.tolist(), strict=True)),
                "numbers": _column_sums(rows.numbers, weights, rows.has_gaps),
                "levels": levels,
                "vectors": {name: _vector_sums(vectors, weights) for name, vectors in rows.vectors.items()},
            }
            merge(total, census)
        return total


def _tally(levels: Levels, weights: np.ndarray | None, capacity: int) -> Tally:
    assert levels.names is not None
    rows = np.bincount(levels.codes, minlength=len(levels.hashes)).astype(np.float64)
    weight = rows if weights is None else np.bincount(levels.codes, weights, len(rows))
    seen = np.flatnonzero(rows)
    return Tally(levels.hashes[seen], levels.names.take(seen), rows[seen], weight[seen], capacity)


def _column_sums(values: np.ndarray, weights: np.ndarray, has_gaps: bool) -> Sums:
    """Of each row of `values`: its weighted total, non-zero count and squares, then its missing weight and count."""
    # Summing bytes is several times quicker than NumPy's own count along an axis.
    nonzero = (values != 0).view(np.uint8).sum(axis=1, dtype=np.uint32)
    sums = {}
    if has_gaps:
        gaps = np.isnan(values)
        values, sums["missing"] = np.where(gaps, 0, values), Ragged(np.array([gaps @ weights, gaps.sum(axis=1)]))
    return sums | {"present": Ragged(np.array([values @ weights, nonzero, np.einsum("cr,cr->c", values, values)]))}


def _vector_sums(vectors: Vectors, weights: np.ndarray) -> Sums:
    matrix, gaps = vectors.matrix(), vectors.gaps()
    if isinstance(matrix, np.ndarray):
        sums = _column_sums(matrix.T, weights, gaps is not None)
    else:
        known = matrix if gaps is None else with_values(matrix, np.nan_to_num(matrix.data))
        nonzero = with_values(matrix, (matrix.data != 0).astype(np.float64)).T @ np.ones(len(weights))
        # Squares decide on centring, which only a column with no zeros can have.
        squares = [known.power(2).T @ np.ones(len(weights))] if nonzero.max(initial=0) == len(weights) else []
        sums = {"present": Ragged(np.array([known.T @ weights, nonzero, *squares]))}
        if gaps is not None:
            sums["missing"] = Ragged(np.array([gaps.T @ weights, gaps.T @ np.ones(len(weights))]))
    widths = Counter([] if vectors.absent.all() else [matrix.shape[1]])
    return sums | {"widths": widths, "absent weight": float(weights[vectors.absent].sum())}
