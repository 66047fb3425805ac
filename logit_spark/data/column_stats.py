"""What the first pass learns of the raw columns."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.sums import LevelCounts, Ragged, Summable


@dataclass
class NumberSums(Summable):
    """Of each numeric input, or each entry of a vector."""

    present: Ragged = field(default_factory=Ragged)
    """The weighted total, the count of non-zero values, and the sum of squares."""
    missing: Ragged = field(default_factory=Ragged)
    """The weight and the count of missing values."""
    widths: Counter[int] = field(default_factory=Counter)
    """Of a vector: the blocks of each width."""
    absent_weight: float = 0.0
    """Of a vector: the weight of the rows that have none."""


@dataclass
class ColumnSums(Summable):
    """The first pass's result."""

    label_rows: dict[str, int] = field(default_factory=dict)
    """By spelling."""
    label_weights: dict[str, float] = field(default_factory=dict)
    numbers: NumberSums = field(default_factory=NumberSums)
    levels: dict[str, LevelCounts] = field(default_factory=dict)
    vectors: dict[str, NumberSums] = field(default_factory=dict)


class NumberStats(NamedTuple):
    """Arrays with a figure for each number or entry; or, from `ColumnStats.number`, one input's figures."""

    mean: np.ndarray
    nonzero: np.ndarray
    missing: np.ndarray
    is_far: np.ndarray
    """Whether the mean is over ten deviations from zero. Only such a column is worth the copy that centres it."""


class ColumnStats:
    """The first pass's sums as means and counts, by input."""

    def __init__(self, sums: ColumnSums, inputs: tuple[Input, ...]) -> None:
        self._sums = sums
        numbers = [each.name for each in inputs if each.use == "number"]
        self._positions = {name: position for position, name in enumerate(numbers)}
        self.levels = sums.levels
        self.rows = sum(sums.label_rows.values())
        self.weight = sum(sums.label_weights.values())
        has_whole_weights = all(abs(weight - round(weight)) < 1e-6 for weight in sums.label_weights.values())
        self.repeats = self.weight / self.rows if has_whole_weights else 1.0
        """How many cases a row stands for, on average: more than one in a table of counts."""

    @cached_property
    def numbers(self) -> NumberStats:
        """Of all the numeric inputs, in the reader's order."""
        return self._stats(self._sums.numbers)

    @cached_property
    def vectors(self) -> dict[str, NumberStats]:
        """Of each vector's entries."""
        return {name: self._stats(sums) for name, sums in self._sums.vectors.items()}

    def number(self, source: Input) -> NumberStats:
        """Of one numeric input."""
        position = self._positions[source.name]
        return NumberStats(*(figures[position] for figures in self.numbers))

    def widths(self, source: Input) -> list[int]:
        """The lengths that a vector input has, in rising order."""
        return sorted(self._sums.vectors[source.name].widths)

    def has_absent(self, source: Input) -> bool:
        """Whether some row has no vector at all."""
        return self._sums.vectors[source.name].absent_weight > 0

    def _stats(self, sums: NumberSums) -> NumberStats:
        width = sums.present.sums.shape[1]
        totals, nonzero, squares = sums.present.padded(3, width)
        missing_weight, missing = sums.missing.padded(2, width)
        weight = self.weight - sums.absent_weight
        known_weight = weight - missing_weight
        means = totals / np.where(known_weight > 1e-12 * weight, known_weight, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = squares / np.maximum(self.rows - missing, 1) - means**2
            is_far = np.abs(variances) < 0.01 * means**2
        return NumberStats(means, nonzero, missing, is_far)
