"""Finds the coefficients that maximum likelihood cannot estimate, and how hard to shrink thin levels."""

import numpy as np
from scipy import linalg

_REDUNDANT_BELOW = 1e-11
_PANEL = 128


def redundant(gram: np.ndarray) -> np.ndarray:
    """Which columns the earlier ones explain wholly: a Cholesky factorisation that skips its zero pivots."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    rest = gram / scale / scale[:, None]
    found = np.zeros(len(gram), bool)
    factor, failed = linalg.lapack.dpotrf(rest, lower=True)
    if not failed and factor.diagonal().min() ** 2 > _REDUNDANT_BELOW:
        return found
    for start in range(0, len(gram), _PANEL):
        panel = np.zeros((min(_PANEL, len(rest)), len(rest)))
        for at in range(len(panel)):
            residual = rest[at] - panel[:at, at] @ panel[:at]
            found[start + at] = residual[at] <= _REDUNDANT_BELOW
            if not found[start + at]:
                panel[at] = residual / np.sqrt(residual[at])
        later = panel[:, _PANEL:]
        rest = rest[_PANEL:, _PANEL:] - later.T @ later
    return found


def cut_off(ends: np.ndarray, has_intercept: bool) -> np.ndarray:
    """By (class, column): whether the column alone puts the class wholly on one side of all the others.

    `ends` are the least values and minus the greatest. With no intercept, the dividing value must be 0.
    """
    found = np.zeros(ends.shape[1:], bool)
    for number in range(len(found)):
        own, others = ends[:, number], np.delete(ends, number, axis=1).min(axis=1)
        for below, above in ((-own[1], others[0]), (-others[1], own[0])):
            found[number] |= below <= above if has_intercept else (below <= 0) & (above >= 0)
    return found


def is_thin(level_counts: np.ndarray) -> bool:
    """Whether a column has many levels, most of which expect few rows of the rarest class. By (class, level)."""
    rows = level_counts.sum(axis=0)
    expected = rows[rows > 0] * level_counts.sum(axis=1).min() / rows.sum()
    return len(expected) >= 20 and bool(np.median(expected) < min(len(expected) / 5, 25))


def level_spread(level_counts: np.ndarray) -> float:
    """The standard deviation of a column's effects, from how far its chi-square exceeds chance."""
    rows = level_counts.sum(axis=0)
    counts, rows = level_counts[:, rows > 0], rows[rows > 0]
    rates = counts.sum(axis=1, keepdims=True) / rows.sum()
    information = rows * rates * (1 - rates)
    excess = ((counts - rows * rates) ** 2 / information).sum(axis=1) - (len(rows) - 1)
    reach = information.sum(axis=1) * (1 - ((rows / rows.sum()) ** 2).sum())
    return float(np.sqrt(np.clip(excess.sum() / reach.sum(), 0.05**2, 2.5**2)))
