"""How much of the Hessian a fit forms, and what that costs beside a pass for the gradient alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logit_spark.engine.engines import Engine
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.linalg.parts import Dense, OneHot, Sparse

MOST_FOR_ERRORS = 5000
"""The most coefficients, beside the intercept, whose whole Hessian is formed for standard errors."""
_MOST_FOR_SPEED, _MOST_IN_A_BATCH = 2000, 1000
_HEAD = 1000
"""The side of the dense block that a wider problem gets."""
_HEAD_COST = 20
"""Recomputing a partial Hessian rarely saves a pass, so it is priced high."""


@dataclass(frozen=True)
class Hessians:
    """The choice and the cost of the Hessians of one table."""

    data: PreparedData

    def head(self, problem: Problem, *, exact: bool = False, batch: int = 1) -> np.ndarray:
        """The dense block's columns: all, if their Hessian is needed or affordable; else the most frequent."""
        columns = problem.columns
        if exact or problem.size <= (_MOST_IN_A_BATCH if batch > 2 else _MOST_FOR_SPEED):
            return columns
        by_frequency = np.argsort(-self.data.support[columns], kind="stable")
        return np.sort(columns[by_frequency[: max(_HEAD // len(problem.outputs), 1)]])

    def cost(self, engine: Engine, problem: Problem, head: np.ndarray, batch: int = 1) -> float:
        """What the curvature adds to a pass, in passes, from the nanoseconds that each kernel was measured to take."""
        if len(head) < len(problem.columns):
            return _HEAD_COST
        dense, codes, stored = self._row_shape
        outputs = len(problem.outputs)
        is_spark = engine.mode != "driver"
        rows = self.data.sample_rows if engine is self.data.sample else problem.moments.rows
        rows_per_task = rows / engine.partitions

        row_read = (dense + codes + stored) * (60 if engine.mode == "streamed" else 1)
        row_gradient = outputs * (15 + dense / 4 + 4 * codes + 3 * stored)
        row_sandwich = dense * (1 + dense / 40) + codes * (1.5 * codes + dense) + stored * (5 * stored + dense)
        overhead = 2e5 + 1.5e8 * is_spark
        moving_and_factoring = problem.size**2 * (10 + 20 * is_spark) + problem.size**3 / 100

        one_pass = (overhead + rows_per_task * row_read) / batch + rows_per_task * row_gradient
        return (rows_per_task * row_sandwich * outputs * (outputs + 1) / 2 + moving_and_factoring) / one_pass

    @cached_property
    def _row_shape(self) -> tuple[float, float, float]:
        """A row's dense values, category codes and sparse values."""
        if not self.data.sample.blocks:
            return 1, 0, 0
        block = self.data.design.encode(self.data.sample.blocks[0][:256])
        dense = sum(len(part.values) for part in block.parts if isinstance(part, Dense))
        stored = sum(part.by_row.nnz for part in block.parts if isinstance(part, Sparse))
        return dense, sum(isinstance(part, OneHot) for part in block.parts), stored / block.rows
