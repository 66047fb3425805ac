"""A model's terms, and where each has its columns in the design matrix.

Every level has a column, reference and unseen levels too. So encoding is the same for every fit and for
scoring, and only the driver needs to know which coefficients are free.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.inputs import Input
from logit_spark.data.rows import FEW_NUMBERS, Rows
from logit_spark.linalg.block import Block
from logit_spark.linalg.builder import BlockBuilder
from logit_spark.linalg.parts import Dense
from logit_spark.terms.category import Category
from logit_spark.terms.number import Number
from logit_spark.terms.term import Description, Factor, Term
from logit_spark.terms.vector import Vector

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Design:
    """Column 0 is the intercept. Each term's columns follow in turn."""

    terms: tuple[Term, ...]

    @cached_property
    def spans(self) -> list[tuple[Term, slice]]:
        """Each term and its columns."""
        starts = list(accumulate((term.size for term in self.terms), initial=1))
        return [(term, slice(*starts[number : number + 2])) for number, term in enumerate(self.terms)]

    @property
    def width(self) -> int:
        """How many columns there are."""
        return self.spans[-1][1].stop if self.terms else 1

    @property
    def factors(self) -> Iterator[Factor]:
        """Those of every term, with repeats."""
        return (factor for term in self.terms for factor in term.factors)

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What the terms read."""
        return tuple(dict.fromkeys(factor.input for factor in self.factors))

    @cached_property
    def categories(self) -> dict[str, Category]:
        """By the name of their input."""
        return {factor.input.name: factor for factor in self.factors if isinstance(factor, Category)}

    @cached_property
    def numbers(self) -> list[tuple[Number, slice]]:
        """The numbers that are terms by themselves."""
        return [(term, span) for term, span in self.spans if isinstance(term, Number)]

    @cached_property
    def vectors(self) -> list[tuple[Vector, slice]]:
        """The vectors, which are always terms by themselves."""
        return [(term, span) for term, span in self.spans if isinstance(term, Vector)]

    @property
    def is_number(self) -> np.ndarray:
        """For each column, whether it is standardised by its deviation."""
        return np.concatenate([[False], *(np.full(term.size, term.is_number) for term in self.terms)])

    @property
    def is_indicator(self) -> np.ndarray:
        """For each column but the intercept, whether it holds only 0 and 1."""
        return np.concatenate([[False], *(np.full(term.size, term.is_indicator) for term in self.terms)])

    def names(self) -> list[str]:
        """The name of each column's coefficient."""
        return [INTERCEPT, *(name for term in self.terms for name in term.names())]

    def names_at(self, columns: np.ndarray) -> list[str]:
        """The names of a few columns, in rising order."""
        names = [INTERCEPT] * int(0 in columns)
        for term, span in self.spans:
            if inside := [column - span.start for column in columns if span.start <= column < span.stop]:
                names += term.names_at(inside)
        return names

    def describe(self, stats: ColumnStats) -> Description:
        """What every column is like in the training rows."""
        intercept = Description(np.ones(1, bool), np.ones(1), np.zeros(1), np.zeros(1, bool))
        each = [intercept, *(term.describe(stats) for term in self.terms)]
        return Description(*map(np.concatenate, zip(*each, strict=True)))

    def encode(self, rows: Rows, center: np.ndarray | None = None) -> Block:
        """The rows' design matrix, less `center`."""
        block = BlockBuilder(len(rows), self.width, center)
        self._encode_numbers(rows, block)
        for term, span in self._others:
            term.encode(rows, span, block)
        return block.block()

    @cached_property
    def _others(self) -> list[tuple[Term, slice]]:
        return [(term, span) for term, span in self.spans if not isinstance(term, Number)]

    @cached_property
    def _number_arrays(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        names = [term.input.name for term, _ in self.numbers]
        means = np.array([term.mean for term, _ in self.numbers])
        return names, means, np.array([span.start for _, span in self.numbers], np.intp)

    def _encode_numbers(self, rows: Rows, block: BlockBuilder) -> None:
        """All at once and, where possible, with no copy: they are most of a dense table."""
        names, means, columns = self._number_arrays
        are_in_order = names == list(rows.positions)
        values = rows.numbers if are_in_order else rows.numbers[[rows.positions[name] for name in names]]
        if rows.has_missing:
            values = np.where(np.isnan(values), means[:, None], values)
        if len(columns) > FEW_NUMBERS and block.shifts(columns) is None:
            block.add(Dense(values, columns))
        else:
            block.add_dense(values, columns)

    def for_training(self) -> "Design":
        """Without what the training rows never need."""
        return Design(tuple(term.for_training() for term in self.terms))

    def with_unseen_levels(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Give whatever training did not see the mean effect of its term. `means` are the columns' own."""
        filled = coefficients.copy()
        for term, span in self._others:
            filled[:, span] = term.with_unseen(coefficients[:, span], means[span])
        return filled
