"""Where a number is cut into spline pieces or bins. Cuts are saved in the model, so none is one person's value."""

import math
from collections.abc import Sequence

import numpy as np

from logit_spark.errors import DataError
from logit_spark.expressions.tree import Expression, call
from logit_spark.terms.term import TermSpec, TrainingRows

_FEWEST_SHARING = 5
"""A round value that this many rows have belongs to none of them."""
_DOUBLE_DIGITS = 18


class Cuts:
    """Round numbers that part the rows just as their quantiles and extremes do."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(values, kind="stable")
        self.values, self.weights = values[order], weights[order]
        self._positions = np.cumsum(weights[order]) - weights[order] / 2

    @classmethod
    def of(cls, spec: TermSpec, training: TrainingRows) -> "Cuts":
        """Of a term's input, in the sample."""
        blocks = training.sample()
        values = np.concatenate([rows.number(spec.input.name) for rows in blocks])
        weights = np.concatenate([rows.weights for rows in blocks])
        is_known = ~np.isnan(values)
        if len(np.unique(values[is_known])) < 2:
            raise DataError(f"{spec.name} needs a column with at least two different values.")
        return cls(values[is_known], weights[is_known])

    def ends(self) -> tuple[float, float]:
        """The least and greatest values, rounded outwards by at most a tenth of the range."""
        low, high = self.values[[0, -1]].tolist()
        digits = _second_digit(high - low)
        mirrored = -self.values[::-1]
        return 0.0 - _rounded(-low, mirrored, digits), _rounded(high, self.values, digits)

    def inner(self, pieces: int) -> np.ndarray:
        """The distinct cuts that make so many pieces of equal weight."""
        lower, upper = self._quantiles(np.array([0.25, 0.75]))
        digits = _second_digit(upper - lower or np.ptp(self.values))
        quantiles = self._quantiles(np.linspace(0, 1, pieces + 1)[1:-1])
        return np.unique([_rounded(quantile, self.values, digits) for quantile in quantiles.tolist()])

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        """With equal weights, these are R's and NumPy's default quantiles."""
        positions = self._positions
        return np.interp(positions[0] + shares * np.ptp(positions), positions, self.values)


def by_interval(x: Expression, edges: Sequence[float], branches: Sequence[Expression]) -> Expression:
    """Branch i where edges[i − 1] < x ≤ edges[i]. The branch after the edges takes the rest, and nulls."""
    arguments: list[Expression] = []
    for edge, branch, following in zip(edges, branches, branches[1:], strict=False):
        if branch != following:
            arguments += [call("<=", x, edge), branch]
    return call("case", *arguments, branches[len(edges)]) if arguments else branches[len(edges)]


def _second_digit(spread: float) -> int:
    """The decimal place of a spread's second significant digit."""
    return 1 - math.floor(math.log10(spread))


def _rounded(cut: float, values: np.ndarray, fewest_digits: int) -> float:
    """The roundest number near a cut that leaves the same sorted values above it."""
    first_above = np.searchsorted(values, cut, side="right")
    below = values[first_above - 1]
    above = values[first_above] if first_above < len(values) else math.inf
    is_shared = first_above - np.searchsorted(values, below) >= _FEWEST_SHARING
    for digits in range(fewest_digits, fewest_digits + _DOUBLE_DIGITS):
        nearest, step = round(cut, digits), 10.0**-digits
        for candidate in (nearest, round(nearest + step, digits), round(nearest - step, digits)):
            if below < candidate < above or (candidate == below and is_shared):
                return candidate + 0.0  # Never −0.
    return cut  # No double lies between its neighbours.
