"""From the census of the raw rows to the model's design."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from logit_spark.errors import DataError, LimitError
from logit_spark.features.columns import Input
from logit_spark.features.design import Design, Group
from logit_spark.features.factors import OTHER, Bins, Category, Factor, Missing, Number, Spline, Vector
from logit_spark.features.levels import composed, composed_texts, in_order, other_spellings
from logit_spark.features.reader import tallied
from logit_spark.features.rows import MISSING, MISSING_HASH, Rows
from logit_spark.kernels.sums import Sums, Tally
from logit_spark.training.cuts import Cuts
from logit_spark.training.formula import MOST_LEVELS, Wanted
from logit_spark.training.plan import Plan

MOST_TERMS = 1 << 25


@dataclass(frozen=True)
class ColumnSums:
    """Of each numeric input, or each entry of a vector."""

    means: np.ndarray
    nonzero: np.ndarray
    missing: np.ndarray
    is_far: np.ndarray
    """Whether the mean is over ten deviations from zero. Only such a column is worth the copy that centres it."""


class NumberSums(NamedTuple):
    """One input's figures in ColumnSums."""

    mean: float
    nonzero: int
    missing: int
    is_far: bool


class Counts:
    """The first pass's sums, by input."""

    def __init__(self, sums: Sums, inputs: tuple[Input, ...]) -> None:
        self._sums = sums
        self._positions = {each.name: n for n, each in enumerate(each for each in inputs if each.kind == "number")}
        self.rows = sum(sums["label rows"].values())
        self.weight = sum(sums["label weights"].values())
        is_counted = all(abs(weight - round(weight)) < 1e-6 for weight in sums["label weights"].values())
        self.repeats = self.weight / self.rows if is_counted else 1.0
        """How many cases a row stands for, on average: more than one in a table of counts."""
        self.levels: dict[str, Tally] = sums["levels"]
        self.missing: dict[str, int] = tallied(sums["account"], "missing")

    @cached_property
    def numbers(self) -> ColumnSums:
        return _column_sums(self._sums["numbers"], self.weight, self.rows)

    @cached_property
    def vectors(self) -> dict[str, ColumnSums]:
        sums = self._sums["vectors"]
        return {name: _column_sums(each, self.weight - each["absent weight"], self.rows) for name, each in sums.items()}

    def number(self, name: str) -> NumberSums:
        at, sums = self._positions[name], self.numbers
        return NumberSums(float(sums.means[at]), int(sums.nonzero[at]), int(sums.missing[at]), bool(sums.is_far[at]))

    def widths(self, name: str) -> list[int]:
        return sorted(self._sums["vectors"][name]["widths"])


def _column_sums(sums: Sums, weight: float, rows: int) -> ColumnSums:
    width = sums["present"].sums.shape[1]
    totals, nonzero, squares = sums["present"].padded(3, width)
    missing_weight, missing = sums["missing"].padded(2, width) if "missing" in sums else np.zeros((2, width))
    known = weight - missing_weight
    means = totals / np.where(known > 1e-12 * weight, known, np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = np.abs(squares / np.maximum(rows - missing, 1) - means**2) < 0.01 * means**2
    return ColumnSums(means, nonzero, missing, is_far)


def identifiers(plan: Plan, counts: Counts) -> dict[Input, str]:
    """The default features that name rows, or are empty, and so do not describe them."""
    found = {}
    for source in (wanted.input for term in plan.terms for wanted in term if wanted.input in plan.suspects.inputs):
        tally = counts.levels[source.name]
        is_missing = tally.hashes == MISSING_HASH
        missing = int(tally.rows[is_missing].sum()) if tally.is_whole else counts.missing.get(source.name, 0)
        if reason := plan.suspects.why_left_out(source, tally, counts.rows - missing, counts.repeats):
            found[source] = reason
    return found


def refuse_too_many_levels(source: Input, tally: Tally) -> None:
    if tally.levels > 1.05 * MOST_LEVELS or (not tally.is_whole and tally.capacity > MOST_LEVELS):
        raise LimitError(
            f"Column {source.column!r} has about {tally.levels:,} levels; the limit is {MOST_LEVELS:,}, and 128 MB of "
            f"their text. Exclude it, or hash it with a formula: hash({source.column}, 65536)."
        )


def needs_quantiles(plan: Plan) -> bool:
    return any(wanted.spline or wanted.bins for term in plan.terms for wanted in term)


def build_design(plan: Plan, counts: Counts, min_count: int, sample: list[Rows]) -> Design:
    factors: dict[Wanted, Factor] = {}
    groups: dict[tuple, Group] = {}
    for term in plan.terms:
        for wanted in term:
            if wanted not in factors:
                factors[wanted] = _factor(wanted, counts, min_count, sample, plan.orders.get(wanted.input, ()))
        groups[term] = Group(":".join(wanted.name for wanted in term), tuple(factors[wanted] for wanted in term))
        for wanted in term:
            if isinstance(factors[wanted], Number | Spline) and counts.number(wanted.input.name).missing:
                groups.setdefault((wanted.input,), Group(wanted.name, (Missing(wanted.input),)))
    if (terms := sum(prod(group.shape) for group in groups.values())) > MOST_TERMS:
        widest = max(groups.values(), key=lambda group: prod(group.shape))
        raise LimitError(
            f"The model would have {terms:,} terms; the limit is {MOST_TERMS:,}. The widest is {widest.name!r}: "
            "leave it out, pool its rare levels with min_count, or hash it."
        )
    return Design(tuple(groups.values()))


def center_and_support(design: Design, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract from each column, and about how many rows it is not zero in."""
    center, support = np.zeros(design.width), np.full(design.width, float(counts.rows))
    for group, span in design.spans:
        if isinstance(group.only, Vector):
            sums = counts.vectors[group.only.input.name]
            entries = slice(span.start, span.start + len(sums.means))
            support[span], support[entries] = 0, sums.nonzero
            center[entries] = sums.means * (sums.is_far & (sums.nonzero == counts.rows))  # A zero may not be stored.
            continue
        shares = np.ones(1)
        for factor in group.factors:
            shares = np.outer(shares, _nonzero_shares(factor, counts)).ravel()
        support[span] *= shares
        means = [factor.mean for factor in group.factors if isinstance(factor, Number)]
        if len(means) == len(group.factors) and all(counts.number(each.input.name).is_far for each in group.factors):
            center[span] = prod(means)
    return center, support


def _nonzero_shares(factor: Factor, counts: Counts) -> np.ndarray:
    if isinstance(factor, Category | Bins):
        return np.append(factor.shares, 0)
    sums = counts.number(factor.input.name)
    rows = {Number: sums.nonzero, Missing: sums.missing}.get(type(factor), counts.rows)
    return np.full(factor.size, rows / counts.rows)


def _factor(wanted: Wanted, counts: Counts, min_count: int, sample: list[Rows], own_order: Sequence[str]) -> Factor:
    source = wanted.input
    if source.kind == "category":
        return _category(wanted, counts.levels[source.name], min_count, own_order)
    if source.kind == "vector":
        widths, sums = counts.widths(source.name), counts.vectors[source.name]
        if len(widths) > 1 and not source.open_width:
            raise DataError(f"Column {source.column!r} has vectors of lengths {widths[0]} and {widths[-1]}.")
        return Vector(source, sums.means, tuple(np.flatnonzero(sums.missing).tolist()))
    mean, _, missing, _ = counts.number(source.name)
    if not (wanted.spline or wanted.bins):
        return Number(source, mean)

    values = np.concatenate([rows.number(source.name) for rows in sample])
    weights = np.concatenate([rows.weights for rows in sample])
    known = ~np.isnan(values)
    if len(np.unique(values[known])) < 2:
        raise DataError(f"{wanted.name} needs a column with at least two different values.")
    cuts = Cuts(values[known], weights[known])
    if wanted.spline:
        size, degree = wanted.spline
        low, high = cuts.ends()
        inner = [knot for knot in cuts.inner(size - degree + 1) if np.nanmin(values) < knot < np.nanmax(values)]
        knots = [low] * (degree + 1) + inner + [high] * (degree + 1)
        return Spline(source, wanted.name, mean, tuple(map(float, knots)), degree)

    assert wanted.bins
    edges = cuts.inner(wanted.bins)
    shares = np.bincount(np.searchsorted(edges, values[known]), weights[known], len(edges) + 1)
    edges, shares = edges[np.flatnonzero(shares)[:-1]], shares[shares > 0]  # No bin is left empty.
    levels = [*_intervals(edges), *[MISSING] * bool(missing)]
    shares = np.append(shares / shares.sum() * (1 - missing / counts.rows), missing / counts.rows)[: len(levels)]
    return Bins(source, wanted.name, tuple(levels), tuple(shares.tolist()), tuple(edges.tolist()))


def _category(wanted: Wanted, tally: Tally, min_count: int, own_order: Sequence[str]) -> Category:
    seen = tally.names.to_pylist()
    # The Unicode forms of one level are counted together.
    merged = composed_texts(tally.names).dictionary_encode()
    codes, names = np.asarray(merged.indices), np.asarray(merged.dictionary)
    rows = np.bincount(codes, tally.rows)
    shares = dict(zip(names, (np.bincount(codes, tally.weights) / tally.weights.sum()).tolist(), strict=True))
    rare = sorted(name for name in names[rows < min_count] if name not in (MISSING, OTHER))
    if rare:
        shares[OTHER] = shares.get(OTHER, 0) + sum(shares.pop(name) for name in rare)
    last = [name for name in (OTHER, MISSING) if name in shares]
    levels = (*in_order([name for name in shares if name not in last], list(map(composed, own_order))), *last)
    level_shares = tuple(shares[level] for level in levels)
    return Category(wanted.input, wanted.name, levels, level_shares, tuple(rare), other_spellings(seen))


def _intervals(edges: np.ndarray) -> Iterator[str]:
    ends = ["-inf", *(np.format_float_positional(edge, trim="-") for edge in edges), "inf"]
    return (f"({low}, {high}]" for low, high in pairwise(ends))
