"""A number as it is, and the flag of a missing number."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.tree import MISSING, Expression
from logit_spark.terms.term import Description, Json, NumericTerm, TermSpec, TrainingRows


@dataclass(frozen=True, eq=False)
class Number(NumericTerm):
    """A number, with the training mean where it is missing."""

    mean: float

    kind = "number"
    size = 1
    fills_missing = True
    is_in_spark_sql = True

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        return cls(spec.input, spec.name, float(training.stats.number(spec.input).mean))

    def names(self) -> list[str]:
        return [self.name]

    def values(self, rows: Rows) -> np.ndarray:
        return rows.filled(self.input.name, self.mean)[None]

    def basis(self, missing: MissingRule) -> list[Expression]:
        return [missing.number(self.input, self.mean)]

    def describe(self, stats: ColumnStats) -> Description:
        own = stats.number(self.input)
        share, center = np.array([own.nonzero / stats.rows]), np.array([self.mean * own.is_far])
        return Description(exists=np.ones(1, bool), share=share, center=center, is_sparse=np.zeros(1, bool))

    def to_json(self) -> Json:
        return {"mean": self.mean}


class MissingFlag(NumericTerm):
    """1 where a number is missing. It has the name of the term that it goes with."""

    kind = "missing"
    size = 1
    is_indicator = True
    is_number = False
    takes_bounds = False
    is_in_spark_sql = True

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        return cls(spec.input, spec.name)

    def names(self) -> list[str]:
        return [f"{self.input.name}={MISSING}"]

    def values(self, rows: Rows) -> np.ndarray:
        return np.isnan(rows.number(self.input.name))[None].astype(np.float64)

    def basis(self, missing: MissingRule) -> list[Expression]:
        return [missing.number(self.input, stand_in=1.0, finite=0.0)]

    def describe(self, stats: ColumnStats) -> Description:
        share = np.array([stats.number(self.input).missing / stats.rows])
        return super().describe(stats)._replace(share=share, is_sparse=np.ones(1, bool))

    def to_json(self) -> Json:
        return {}
