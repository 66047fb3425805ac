"""The product of several terms."""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Self

import numpy as np

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.tree import NULL, Coefficient, Expression, Lookup, call
from logit_spark.linalg.builder import BlockBuilder
from logit_spark.linalg.parts import OneHot
from logit_spark.terms.term import CodedTerm, Description, Factor, NumericTerm, Term


@dataclass(frozen=True, eq=False)
class Interaction(Term):
    """A column for each combination of its factors' columns. A cell is a combination of their levels."""

    name: str
    members: tuple[Factor, ...]

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.members

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_indicator(self) -> bool:
        return all(factor.is_indicator for factor in self.factors)

    @property
    def is_number(self) -> bool:
        return all(factor.is_number for factor in self.factors)

    @property
    def is_in_spark_sql(self) -> bool:  # type: ignore[override]
        return len(self._coded) <= 1 and all(factor.is_in_spark_sql for factor in self.factors)

    @property
    def _coded(self) -> list[CodedTerm]:
        return [factor for factor in self.factors if isinstance(factor, CodedTerm)]

    @property
    def _numeric(self) -> list[NumericTerm]:
        return [factor for factor in self.factors if isinstance(factor, NumericTerm)]

    def _columns(self) -> np.ndarray:
        """Its column for each product of the numeric factors' columns, and each cell."""
        is_coded = [isinstance(factor, CodedTerm) for factor in self.factors]
        columns = np.arange(self.size).reshape(self.shape).transpose(np.argsort(is_coded, kind="stable"))
        return columns.reshape(prod(factor.size for factor in self._numeric), -1)

    def names(self) -> list[str]:
        return [":".join(names) for names in product(*(factor.names() for factor in self.factors))]

    def encode(self, rows: Rows, span: slice, block: BlockBuilder) -> None:
        cells, values = np.zeros(len(rows), np.intp), np.ones((1, len(rows)))
        for coded in self._coded:
            cells = cells * coded.size + coded.codes(rows)
        for numeric in self._numeric:
            values = (values[:, None] * numeric.values(rows)).reshape(-1, len(rows))
        columns = span.start + self._columns()
        if not self._coded:
            block.add_dense(values, columns[:, 0])
            return
        for value, by_cell in zip(values, columns, strict=True):
            block.add(OneHot(cells, len(by_cell), by_cell, value))

    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        bases = product(*(factor.basis(missing) for factor in self._numeric))
        products = [
            reduce(partial(call, "*"), [*values, self._by_cell(coefficients[by_cell], missing)])
            for values, by_cell in zip(bases, self._columns(), strict=True)
        ]
        return call("sum", *products)

    def _by_cell(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        """The coefficient of a row's cell."""
        if len(self._coded) <= 1:
            return self._coded[0].expression(coefficients, missing) if self._coded else Coefficient(coefficients[0])
        # A factor whose coefficients are its own columns' offsets gives its share of the cell's number.
        shares, stride = [], len(coefficients)
        for coded in self._coded:
            stride //= coded.size
            shares.append(coded.expression(np.arange(coded.size)[:, None] * float(stride), missing))
        cells = {str(cell): cell for cell in range(len(coefficients))}
        return Lookup(call("sum", *shares), cells, coefficients, missing=NULL)

    def describe(self, stats: ColumnStats) -> Description:
        each = [factor.describe(stats) for factor in self.factors]
        exists, share, center, _ = (reduce(np.multiply.outer, arrays).ravel() for arrays in zip(*each, strict=True))
        return Description(exists, share, center, is_sparse=np.full(self.size, not self.is_number))

    def with_unseen(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        effects = coefficients.reshape(-1, *self.shape).copy()
        for axis, factor in enumerate(self.factors, start=1):
            if isinstance(factor, CodedTerm):
                by_level = np.moveaxis(effects, axis, -1)
                by_level[..., -1] = by_level[..., :-1] @ np.array(factor.shares)
        return effects.reshape(len(coefficients), -1)

    def for_training(self) -> Self:
        return type(self)(self.name, tuple(factor.for_training() for factor in self.factors))
