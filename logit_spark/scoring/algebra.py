"""A model's margin as standard SQL. `transform` and the SQL export fill in what each engine spells its own way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import SupportsFloat

import numpy as np

from logit_spark.features.columns import Input
from logit_spark.features.design import Group
from logit_spark.features.factors import OTHER, Bins, Category, Coded, Factor, Missing, Number, Spline
from logit_spark.features.rows import MISSING
from logit_spark.scoring.scorer import Scorer, missing_message

_TERMS_PER_BRACKET, _MOST_BRACKETS = 10, 50


def double(value: SupportsFloat) -> str:
    """With an exponent, or engines would take it for a decimal."""
    text = repr(float(value))
    text += "" if "e" in text else "e0"
    return f"({text})" if text.startswith("-") else text


def level_positions(factor: Category) -> dict[str, int]:
    """The coefficient of each value that training saw, but for the missing one."""
    return {level: position for level, position in factor.positions().items() if level != MISSING}


def missing_position(factor: Category) -> int:
    if MISSING in factor.pooled:
        return factor.levels.index(OTHER)
    return factor.levels.index(MISSING) if MISSING in factor.levels else len(factor.levels)


def spline_pieces(spline: Spline) -> tuple[np.ndarray, np.ndarray]:
    """The distinct knots, and each basis function between them: (functions, pieces, powers of x − the left knot)."""
    from scipy.interpolate import BSpline
    from scipy.special import factorial

    breaks = np.unique(spline.knots)
    basis = BSpline(np.array(spline.knots), np.eye(spline.size + 1)[:, 1:], spline.degree)
    powers = [basis(breaks[:-1], nu=power) / factorial(power) for power in range(spline.degree + 1)]
    return breaks, np.array(powers).T


class Algebra(ABC):
    """Writes any group but a vector."""

    infinity: str

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    @abstractmethod
    def number(self, each: Input) -> str:
        """The input as a double."""

    @abstractmethod
    def lookup(self, each: Input, by_level: Mapping[str, str], missing: str, unseen: str) -> str:
        """The expression for a category's level."""

    @abstractmethod
    def failure(self, message: str) -> str:
        """What a row that cannot be scored gives."""

    def bracket(self, terms: Sequence[str]) -> str:
        return "(" + "\n    + ".join(terms) + ")"

    def margin(self, output: int, groups: Sequence[Group]) -> str:
        """The intercept, the offset and these groups."""
        estimates, wanted = self.scorer.estimates[output], set(map(id, groups))
        terms = [double(estimates[0])]
        for group, span in self.scorer.design.spans:
            if id(group) in wanted:
                # Categories go last, where their branches are constants.
                order = np.argsort([isinstance(factor, Coded) for factor in group.factors], kind="stable")
                coefficients = estimates[span].reshape(group.shape).transpose(order)
                terms.append(self._product([group.factors[axis] for axis in order], coefficients))
        if offset := self.scorer.offset:
            terms.append(self._by_presence(offset, self.number(offset), self._if_missing(offset, None)))
        # Engines recurse over a sum, so a long one is nested.
        if len(terms) > _TERMS_PER_BRACKET:
            size = max(_TERMS_PER_BRACKET, len(terms) // _MOST_BRACKETS)
            terms = [self.bracket(terms[start : start + size]) for start in range(0, len(terms), size)]
        return "\n    + ".join(terms)

    def _product(self, factors: Sequence[Factor], coefficients: np.ndarray) -> str:
        """One factor at a time: `rest[i]` is the SQL of the later factors, for column i of the first."""
        if not factors:
            return double(coefficients)
        factor, rest = factors[0], [self._product(factors[1:], each) for each in coefficients]
        each = factor.input
        match factor:
            case Number():
                return f"{self._filled(each, factor.mean)} * {rest[0]}"
            case Missing():
                return self._by_presence(each, double(0), self._if_missing(each, rest[0]))
            case Spline():
                return f"({' + '.join(map('{} * {}'.format, self._basis(factor), rest))})"
            case Bins():
                bins = self._by_interval(self.number(each), factor.edges, rest)
                return self._by_presence(each, bins, self._if_missing(each, rest[len(factor.edges) + 1]))
        assert isinstance(factor, Category)
        by_level = {level: rest[position] for level, position in level_positions(factor).items()}
        return self.lookup(each, by_level, self._if_missing(each, rest[missing_position(factor)]), rest[-1])

    def _basis(self, spline: Spline) -> list[str]:
        (breaks, functions), x = spline_pieces(spline), self._filled(spline.input, spline.mean)
        basis = []
        for pieces in functions:
            inner = [_polynomial(f"({x} - {double(left)})", piece) for left, piece in zip(breaks, pieces, strict=False)]
            ends = double(pieces[0, 0]), double(np.polyval(pieces[-1, ::-1], breaks[-1] - breaks[-2]))
            # A null falls through to the last branch, so the product with 0 carries it.
            basis.append(self._by_interval(x, breaks, [ends[0], *inner, f"{ends[1]} + 0 * {x}"]))
        return basis

    def _by_interval(self, x: str, edges: Sequence[float] | np.ndarray, branches: Sequence[str]) -> str:
        tests = [f"WHEN {x} <= {double(edge)} THEN {branch}" for edge, branch in zip(edges, branches, strict=False)]
        return f"CASE {' '.join(tests)} ELSE {branches[len(edges)]} END" if tests else branches[0]

    def _filled(self, each: Input, mean: float) -> str:
        return self._by_presence(each, self.number(each), self._if_missing(each, double(mean)))

    def _by_presence(self, each: Input, finite: str, missing: str) -> str:
        """Engines disagree on how NaN compares, but in none is it below infinity or equal to it."""
        size, failure = f"ABS({self.number(each)})", self.failure(f"Column {each.column!r} holds an infinity.")
        return (
            f"CASE WHEN {size} < {self.infinity} THEN {finite} "
            f"WHEN {size} = {self.infinity} THEN {failure} ELSE {missing} END"
        )

    def _if_missing(self, each: Input, stand_in: str | None) -> str:
        """What a missing value gives under the model's rule: null, its stand-in if it has one, or a failure."""
        if self.scorer.missing == "drop":
            return "NULL"
        return stand_in if stand_in and self.scorer.missing == "indicator" else self.failure(missing_message(each))


def _polynomial(x: str, coefficients: np.ndarray) -> str:
    first = double(coefficients[0])
    return f"({first} + {x} * {_polynomial(x, coefficients[1:])})" if coefficients[1:].any() else first
