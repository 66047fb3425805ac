"""A number cut into bins at its quantiles."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.tree import MISSING, Coefficient, Expression, call
from logit_spark.terms.cuts import Cuts, by_interval
from logit_spark.terms.term import CodedTerm, Json, TermSpec, TrainingRows, require


def _bins(number: Input, count: int = 10) -> TermSpec:
    """2 to 1,000 bins"""
    require(2 <= count <= 1000)
    return TermSpec(Bins, number, f"bins({number.name})", (int(count),))


@dataclass(frozen=True, eq=False)
class Bins(CodedTerm):
    """Bin i holds edges[i − 1] < x ≤ edges[i]. Missing numbers come next: `(missing)`, or else unseen."""

    edges: tuple[float, ...]

    kind = "bins"
    words: ClassVar = {"bins": _bins}
    is_in_spark_sql = True

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        cuts = Cuts.of(spec, training)
        edges = cuts.inner(*spec.settings)
        weights = np.bincount(np.searchsorted(edges, cuts.values), cuts.weights, len(edges) + 1)
        edges, weights = edges[np.flatnonzero(weights)[:-1]], weights[weights > 0]  # No bin is left empty.
        ends = ["-inf", *(np.format_float_positional(edge, trim="-") for edge in edges), "inf"]
        levels = [f"({low}, {high}]" for low, high in pairwise(ends)]
        missing_share = float(training.stats.number(spec.input).missing / training.stats.rows)
        shares = (weights / weights.sum() * (1 - missing_share)).tolist()
        if missing_share:
            levels.append(MISSING)
            shares.append(missing_share)
        return cls(spec.input, spec.name, tuple(levels), tuple(shares), tuple(edges.tolist()))

    def codes(self, rows: Rows) -> np.ndarray:
        x = rows.number(self.input.name)
        return np.where(np.isnan(x), len(self.edges) + 1, np.searchsorted(self.edges, x))

    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        branches = list(map(Coefficient, coefficients))
        in_bin = by_interval(call("to_number", self.input.expression), self.edges, branches)
        return missing.number(self.input, stand_in=branches[len(self.edges) + 1], finite=in_bin)

    def to_json(self) -> Json:
        return {"levels": self.levels, "shares": self.shares, "edges": self.edges}
