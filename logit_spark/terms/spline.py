"""Splines of a number, with knots at its quantiles."""

from dataclasses import dataclass
from math import factorial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.tree import Expression, call
from logit_spark.terms.cuts import Cuts, by_interval
from logit_spark.terms.polynomial import polynomial
from logit_spark.terms.term import Json, NumericTerm, TermSpec, TrainingRows, require

if TYPE_CHECKING:
    from scipy.interpolate import BSpline


def _bs(number: Input, df: int = 5, degree: int = 3) -> TermSpec:
    """df from the degree to 1,000"""
    require(1 <= degree <= df <= 1000)
    return TermSpec(Spline, number, f"bs({number.name})", (int(df - degree + 1), int(degree), False))


def _ns(number: Input, df: int = 4) -> TermSpec:
    """df from 1 to 1,000"""
    require(1 <= df <= 1000)
    return TermSpec(Spline, number, f"ns({number.name})", (int(df), 3, True))


@dataclass(frozen=True, eq=False)
class Spline(NumericTerm):
    """A B-spline basis less its first function, as in R. Beyond the outer knots it stays level.

    A natural one has no curvature at the outer knots, and goes on from them in a straight line.
    """

    mean: float
    knots: tuple[float, ...]
    """The whole knot vector, with each end repeated degree + 1 times."""
    degree: int
    is_natural: bool

    kind = "spline"
    words: ClassVar = {"bs": _bs, "ns": _ns}
    fills_missing = True

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        (pieces, degree, is_natural), cuts = spec.settings, Cuts.of(spec, training)
        low, high = cuts.ends()
        inner = [knot for knot in cuts.inner(pieces) if cuts.values[0] < knot < cuts.values[-1]]
        knots = tuple(map(float, [low] * (degree + 1) + inner + [high] * (degree + 1)))
        return cls(spec.input, spec.name, float(training.stats.number(spec.input).mean), knots, degree, is_natural)

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - (4 if self.is_natural else 2)

    def _functions(self) -> "BSpline":
        from scipy.interpolate import BSpline

        knots = np.array(self.knots)
        mixture = np.eye(len(knots) - self.degree - 1)[:, 1:]
        if self.is_natural:  # R's choice among the mixtures whose second derivative vanishes at both ends.
            curvatures = BSpline(knots, mixture, self.degree)(knots[[0, -1]], nu=2)
            mixture = mixture @ np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
        return BSpline(knots, mixture, self.degree)

    def values(self, rows: Rows) -> np.ndarray:
        x, functions = rows.filled(self.input.name, self.mean), self._functions()
        within = np.clip(x, self.knots[0], self.knots[-1])
        values = functions(within).T
        return values + (x - within) * functions(within, nu=1).T if self.is_natural else values

    def basis(self, missing: MissingRule) -> list[Expression]:
        x, functions, breaks = missing.number(self.input, self.mean), self._functions(), np.unique(self.knots)
        # Each function's Taylor coefficients at each knot, shaped (functions, knots, powers).
        taylor = np.array([functions(breaks, nu=power) / factorial(power) for power in range(self.degree + 1)]).T
        beyond = 2 if self.is_natural else 1
        distances = [call("-", x, knot) for knot in breaks]
        basis = []
        for pieces in taylor:
            below, above = polynomial(distances[0], pieces[0, :beyond]), polynomial(distances[-1], pieces[-1, :beyond])
            inner = map(polynomial, distances[:-1], pieces)
            # A null falls through to the last branch, so the product with 0 carries it.
            basis.append(by_interval(x, breaks.tolist(), [below, *inner, call("+", above, call("*", 0.0, x))]))
        return basis

    def to_json(self) -> Json:
        return {"mean": self.mean, "knots": self.knots, "degree": self.degree, "is_natural": self.is_natural}
