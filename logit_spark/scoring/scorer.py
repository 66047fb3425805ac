"""The arithmetic of scoring: on Arrow columns, on the driver and executors alike, and as an expression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from logit_spark.data.arrow import read_numbers, read_rows, refuse_infinity
from logit_spark.data.inputs import Input, Source
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.to_arrow import Array
from logit_spark.expressions.tree import Coefficient, Expression, call
from logit_spark.terms.design import Design
from logit_spark.terms.term import Term

if TYPE_CHECKING:
    from logit_spark.model.result import FitResult

Columns = Mapping[Source, Array]


@dataclass(frozen=True, eq=False)
class Scorer:
    """What scoring needs of a model. The methods that take `Columns` give a row of doubles for each row."""

    design: Design
    estimates: np.ndarray
    offset: Input | None
    missing: MissingRule

    @staticmethod
    def of(fitted: FitResult) -> Scorer:
        """The scorer of a whole model."""
        return Scorer(fitted.design, fitted.estimates, fitted.offset, MissingRule(fitted.options["missing"]))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """All that it reads."""
        return (*self.design.inputs, *filter(None, [self.offset]))

    def part(self, terms: Iterable[Term]) -> Scorer:
        """Some terms' share of the margin, with no intercept and no offset."""
        spans = self._spans(terms)
        estimates = np.hstack([np.zeros((len(self.estimates), 1)), *(self.estimates[:, span] for _, span in spans)])
        return Scorer(Design(tuple(term for term, _ in spans)), estimates, None, self.missing)

    def expression(self, terms: Iterable[Term]) -> Expression:
        """The sum of the intercept, these terms and the offset."""
        shares = [term.expression(self.estimates[:, span].T, self.missing) for term, span in self._spans(terms)]
        offset = [self.missing.number(self.offset, stand_in=None)] if self.offset else []
        return call("sum", Coefficient(self.estimates[:, 0]), *shares, *offset)

    def read(self, columns: Columns, count: int) -> Rows:
        """The inputs of `count` rows."""
        rows = read_rows(columns, self.design.inputs, count)
        if self.offset:
            rows.offset = read_numbers(columns[self.offset.source], self.offset.column)
            refuse_infinity(rows.offset, self.offset.column)
        return rows

    def unscored(self, rows: Rows) -> np.ndarray:
        """The rows that the rule for missing values leaves with no score."""
        return self.missing.dropped(rows, self.design.inputs, self.offset)

    def products(self, rows: Rows) -> np.ndarray:
        """The margins less the offset, shaped (outputs, rows)."""
        return self.design.encode(rows).matvec(self.estimates)

    def margins_of(self, rows: Rows) -> np.ndarray:
        """Shaped (outputs, rows), whatever the rule for missing values."""
        return self.products(rows) + (0 if rows.offset is None else rows.offset)

    def margins(self, columns: Columns, count: int) -> np.ndarray:
        """A margin for each output; NaN in a row with no score."""
        return self._final_margins(self.read(columns, count))

    def margins_and_new_levels(self, columns: Columns, count: int) -> np.ndarray:
        """The `margins`, and then whether the row has a level that training did not see."""
        rows = self.read(columns, count)
        return np.column_stack([self._final_margins(rows), self._has_new_level(rows)])

    def missing_and_new_levels(self, columns: Columns, count: int) -> np.ndarray:
        """Whether the row has a missing value, and whether it has a level that training did not see."""
        rows = self.read(columns, count)
        has_missing = MissingRule("drop").dropped(rows, self.design.inputs, self.offset)
        return np.column_stack([has_missing, self._has_new_level(rows)]).astype(np.float64)

    def _spans(self, terms: Iterable[Term]) -> list[tuple[Term, slice]]:
        wanted = set(map(id, terms))
        return [(term, span) for term, span in self.design.spans if id(term) in wanted]

    def _final_margins(self, rows: Rows) -> np.ndarray:
        margins = self.margins_of(rows)
        margins[:, self.unscored(rows)] = np.nan
        return margins.T

    def _has_new_level(self, rows: Rows) -> np.ndarray:
        found = np.zeros(len(rows), bool)
        for category in self.design.categories.values():
            found |= category.is_new(rows)
        return found
