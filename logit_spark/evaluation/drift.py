"""Drift: how a table's columns and scores fall into bins, against how the training rows did."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logit_spark.data.label import ClassValue
from logit_spark.data.rows import Rows
from logit_spark.data.sums import Summable
from logit_spark.terms.category import Category
from logit_spark.terms.design import Design

SCORE = "(score)"
DRIFTED = 0.25
"""The usual mark of a major shift in the population stability index."""

_DECILES = np.arange(1, 10) / 10
_MOST_ENTRIES, _MOST_LEVELS, _MOST_SCORES = 100, 20, 20
_LEAST_SHARE = 1e-4
_FINE_GRID = 0.01


@dataclass(frozen=True)
class Watched:
    """The columns that are looked at one by one: all inputs, but of a wide vector only some entries."""

    design: Design
    entries: dict[str, list[int]]

    @staticmethod
    def of(design: Design, estimates: np.ndarray, rows: Rows) -> "Watched":
        """Choose, of each vector, the entries that move the margin most in these rows."""
        entries = {}
        for vector, span in design.vectors:
            sizes = np.asarray(abs(vector.entries(rows).matrix()).sum(axis=0)).ravel()
            effects = sizes * np.abs(estimates[:, span][:, : len(sizes)]).max(axis=0)
            used = np.flatnonzero(sizes)
            entries[vector.input.name] = sorted(used[np.argsort(-effects[used])[:_MOST_ENTRIES]].tolist())
        return Watched(design, entries)

    @cached_property
    def _numeric_inputs(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.design.inputs if each.use == "number"))

    @property
    def number_names(self) -> list[str]:
        """The name of each number: the numeric inputs, then the vectors' entries."""
        entries = [f"{name}[{index}]" for name, indices in self.entries.items() for index in indices]
        return self._numeric_inputs + entries

    @property
    def number_columns(self) -> list[int]:
        """Each number's column in the design, or 0 if it has no column of its own."""
        starts = {term.input.name: span.start for term, span in (*self.design.numbers, *self.design.vectors)}
        entries = [starts[name] + index for name, indices in self.entries.items() for index in indices]
        return [starts.get(name, 0) for name in self._numeric_inputs] + entries

    def numbers(self, rows: Rows) -> np.ndarray:
        """Shaped (number_names, rows), with NaN for missing."""
        in_order = self._numeric_inputs == list(rows.positions)
        pieces = [rows.numbers if in_order else rows.numbers[[rows.positions[name] for name in self._numeric_inputs]]]
        for name, indices in self.entries.items():
            vectors = rows.vectors[name]
            # A LIBSVM block may be too narrow to have the last of them.
            picked = vectors.matrix(max(vectors.width, max(indices, default=-1) + 1))[:, indices]
            dense = picked if isinstance(picked, np.ndarray) else picked.toarray()
            pieces.append(np.where(vectors.absent, np.nan, dense.T))
        return np.vstack(pieces) if len(pieces) > 1 else pieces[0]


@dataclass(frozen=True)
class Binned:
    """Some numbers' bins, and the training weight's share in each. The last bin is for missing values."""

    edges: np.ndarray
    shares: np.ndarray

    @staticmethod
    def of(numbers: np.ndarray, weights: np.ndarray) -> "Binned":
        """Bin numbers, shaped (numbers, rows), near their deciles."""
        # The deciles of a few values are nearly all of them, so they get a coarser grid.
        known = (~np.isnan(numbers)).sum(axis=1, keepdims=True)
        edges = rounded_edges(numbers, weights, _DECILES, np.maximum(10 / np.maximum(known, 20), _FINE_GRID))
        return Binned(edges, np.round(weight_in_bins(numbers, edges, weights) / weights.sum(), 6))


@dataclass
class DriftCounts(Summable):
    """The weight of some rows in each of a baseline's bins."""

    scores: np.ndarray
    numbers: np.ndarray
    levels: dict[str, np.ndarray]


@dataclass(frozen=True)
class Baseline:
    """What a model remembers of its training rows. A category's shares are in the design already."""

    watched: Watched
    numbers: Binned
    scores: Binned
    training_rows: int

    @staticmethod
    def of(watched: Watched, rows: Rows, scores: np.ndarray, training_rows: int) -> "Baseline":
        """The baseline from a sample of the training rows and their scores."""
        numbers = Binned.of(watched.numbers(rows), rows.weights)
        return Baseline(watched, numbers, Binned.of(scores[:_MOST_SCORES], rows.weights), training_rows)

    def to_dict(self) -> dict[str, Any]:
        """As the model file holds it."""
        binned = {"numbers": self.numbers, "scores": self.scores}
        bins = {key: {"edges": each.edges, "shares": each.shares} for key, each in binned.items()}
        return {"entries": self.watched.entries, **bins}

    @staticmethod
    def from_dict(content: dict[str, Any], design: Design, training_rows: int) -> "Baseline":
        """The baseline that `to_dict` wrote."""
        numbers, scores = (
            Binned(np.array(content[key]["edges"], float), np.array(content[key]["shares"], float))
            for key in ("numbers", "scores")
        )
        return Baseline(Watched(design, content["entries"]), numbers, scores, training_rows)

    @cached_property
    def _level_bins(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        categories = self.watched.design.categories
        return {name: _level_bins(category, self.training_rows) for name, category in categories.items()}

    def count(self, rows: Rows, scores: np.ndarray) -> DriftCounts:
        """The weight of these rows in each bin."""
        weights, categories = rows.weights, self.watched.design.categories
        return DriftCounts(
            scores=weight_in_bins(scores[:_MOST_SCORES], self.scores.edges, weights),
            numbers=weight_in_bins(self.watched.numbers(rows), self.numbers.edges, weights),
            levels={
                name: np.bincount(bins[categories[name].codes(rows)], weights, len(shares))
                for name, (bins, shares) in self._level_bins.items()
            },
        )

    def compare(self, counts: DriftCounts, rows: int, classes: tuple[ClassValue, ...]) -> dict[str, list]:
        """The columns of the drift table: the score first, then the inputs from most to least changed."""
        rows = min(rows, self.training_rows)
        names = [SCORE] if len(self.scores.shares) == 1 else [f"(score of {value})" for value in classes]
        scores = map(_compared, names, self.scores.shares, counts.scores, [rows] * len(names))
        pairs = [(name, shares, counts.levels[name]) for name, (_, shares) in self._level_bins.items()]
        pairs += zip(self.watched.number_names, self.numbers.shares, counts.numbers, strict=True)
        lines = [*scores, *sorted((_compared(*pair, rows) for pair in pairs), key=lambda line: -line[1])]
        return dict(zip(("column", "psi", "drifted"), map(list, zip(*lines, strict=True)), strict=True))


def stability_index(expected: np.ndarray, found: np.ndarray) -> float:
    """Σ (f − e) log(f / e) over two sets of shares. An empty bin counts as holding one row in 10,000."""
    expected, found = np.maximum(expected, _LEAST_SHARE), np.maximum(found, _LEAST_SHARE)
    return float((found - expected) @ np.log(found / expected))


def rounded_edges(
    numbers: np.ndarray, weights: np.ndarray, quantiles: np.ndarray, grid: np.ndarray | float = _FINE_GRID
) -> np.ndarray:
    """Edges near each number's quantiles. They lie halfway along a round grid, so that none reveals a value."""
    # A thousand rows, evenly spaced by weight, stand for all. Sorting puts their NaNs last.
    picks = np.searchsorted(np.cumsum(weights), (np.arange(1000) + 0.5) / 1000 * weights.sum())
    ordered = np.sort(numbers[:, picks], axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    marks = np.nan_to_num(np.take_along_axis(ordered, (last * np.r_[0, quantiles, 1]).astype(int), axis=1))
    # The marks are the least value, the quantiles and the greatest. The step is at most `grid` of their spread.
    inner, whole = marks[:, [-2]] - marks[:, [1]], marks[:, [-1]] - marks[:, [0]]
    spread = np.where(inner > 0, inner, np.where(whole > 0, whole, 1.0))
    step = 10 ** np.floor(np.log10(spread * grid))
    # A value that fills several quantiles gets an edge on either side, and so a bin to itself.
    opens_run = marks[:, 1:-1] == marks[:, 2:]
    return (np.round(marks[:, 1:-1] / step) + np.where(opens_run, -0.5, 0.5)) * step


def bin_codes(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The bin of each of one number's values. For a few edges, comparing with all is quicker than searching."""
    codes = (values > edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
    codes[np.isnan(values)] = len(edges) + 1
    return codes


def weight_in_bins(numbers: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight in each bin of each number, shaped (numbers, bins)."""
    pairs = zip(numbers, edges, strict=True)
    return np.array([np.bincount(bin_codes(values, cuts), weights, len(cuts) + 2) for values, cuts in pairs])


def _level_bins(category: Category, training_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each level's bin, and the bins' shares: one for each frequent level, one for the rest, one for new levels."""
    shares = np.append(category.shares, 0)
    bins = np.full(len(shares), _MOST_LEVELS)
    frequent = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
    bins[frequent] = np.arange(len(frequent))
    bins[-1] = _MOST_LEVELS + 1
    # Good and Turing's estimate: new levels turn up about as often as the levels that were seen only once.
    seen_once = (bins == _MOST_LEVELS) & (shares * training_rows < 1.5)
    return bins, np.bincount(np.where(seen_once, bins[-1], bins), shares)


def _compared(name: str, expected: np.ndarray, weights: np.ndarray, rows: int) -> tuple[str, float, bool]:
    index = stability_index(expected, weights / weights.sum())
    # Chance alone gives a small table an index of about bins / rows.
    return name, index, bool(index > DRIFTED + 4 * np.count_nonzero(expected) / rows)
