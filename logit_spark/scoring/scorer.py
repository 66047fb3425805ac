"""The arithmetic of scoring, on Arrow columns. The driver and the executors run the same code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from logit_spark.errors import DataError
from logit_spark.features.arrow import Column, Source, read_numbers, read_rows, refuse_infinity
from logit_spark.features.columns import Input
from logit_spark.features.design import Design, Group
from logit_spark.features.factors import Category
from logit_spark.features.rows import MISSING_HASH, Rows

if TYPE_CHECKING:
    from logit_spark.model.record import Record

Columns = Mapping[Source, Column]


def missing_message(each: Input) -> str:
    return f"Column {each.column!r} has a missing value, which the model does not accept. Fill it, or drop its rows."


@dataclass(frozen=True, eq=False)
class Scorer:
    """What scoring needs of a model. Its methods give one row of doubles for each row of the table."""

    design: Design
    estimates: np.ndarray
    offset: Input | None
    missing: str

    @staticmethod
    def of(record: Record) -> Scorer:
        return Scorer(record.design, record.estimates, record.offset, record.options["missing"])

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.design.inputs, *filter(None, [self.offset]))

    def part(self, groups: Iterable[Group]) -> Scorer:
        """Some groups' share of the margin, with no intercept and no offset."""
        wanted = set(map(id, groups))
        spans = [(group, span) for group, span in self.design.spans if id(group) in wanted]
        estimates = np.hstack([np.zeros((len(self.estimates), 1)), *(self.estimates[:, span] for _, span in spans)])
        return Scorer(Design(tuple(group for group, _ in spans)), estimates, None, self.missing)

    def read(self, columns: Columns, count: int) -> Rows:
        rows = read_rows(columns, self.design.inputs, count)
        if self.offset:
            rows.offset = read_numbers(columns[self.offset.source], self.offset.column)
            refuse_infinity(rows.offset, self.offset.column)
        return rows

    def unscored(self, rows: Rows) -> np.ndarray:
        """The rows that `missing=drop` leaves with no score. An offset has no stand-in under any rule."""
        masks = {} if self.missing == "indicator" else rows.missing()
        if self.offset and rows.offset is not None and np.isnan(rows.offset).any():
            masks[self.offset.name] = np.isnan(rows.offset)
        if masks and self.missing != "drop":
            raise DataError(missing_message(next(each for each in self.inputs if each.name in masks)))
        return np.any([np.zeros(len(rows), bool), *masks.values()], axis=0)

    def products(self, rows: Rows) -> np.ndarray:
        """The margins less the offset, shaped (outputs, rows)."""
        return self.design.encode(rows).matvec(self.estimates)

    def margins_of(self, rows: Rows) -> np.ndarray:
        """Shaped (outputs, rows), whatever the rule for missing values."""
        return self.products(rows) + (0 if rows.offset is None else rows.offset)

    def margins(self, columns: Columns, count: int) -> np.ndarray:
        """A margin for each output; NaN in a row with no score."""
        rows = self.read(columns, count)
        margins = self.margins_of(rows)
        margins[:, self.unscored(rows)] = np.nan
        return margins.T

    def oddities(self, columns: Columns, count: int) -> np.ndarray:
        """Two flags: whether the row has a missing value, and whether it has a level that training did not see."""
        rows, flags = self.read(columns, count), np.zeros((2, count), bool)
        for mask in rows.missing().values():
            flags[0] |= mask
        if rows.offset is not None:
            flags[0] |= np.isnan(rows.offset)
        factors = {factor.name: factor for g in self.design.groups for factor in g.factors if type(factor) is Category}
        for factor in factors.values():
            levels = rows.categories[factor.input.name]
            flags[1] |= (factor.codes(rows) == len(factor.levels)) & (levels.hashes != MISSING_HASH)[levels.codes]
        return flags.T.astype(np.float64)
