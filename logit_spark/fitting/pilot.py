"""Where a fit starts: a point and a curvature, from the driver's sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logit_spark.engine.engines import ThinnedEngine
from logit_spark.fitting.hessians import Hessians
from logit_spark.fitting.objective import Objective
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.fitting.search import Start, search
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Request, Settings

_FEWEST_ROWS, _ENOUGH_ROWS = 10, 30
"""For each coefficient. With a Hessian from n rows for each, a pass cuts the excess loss about n times."""
_MOST_ITERATIONS = 25


@dataclass(frozen=True)
class Pilot:
    """Fits the sample, so that the table needs few passes."""

    data: PreparedData

    @cached_property
    def _hessians(self) -> Hessians:
        return Hessians(self.data)

    def null_point(self, problem: Problem) -> np.ndarray:
        """The point with no effects, and an intercept that makes up for the offset's mean in the sample."""
        point = problem.null_point()
        blocks = self.data.sample.training_blocks
        sums = [(rows.weights @ rows.offset, rows.weights.sum()) for rows in blocks if rows.offset is not None]
        if sums:
            point[:, 0] -= np.divide(*np.sum(sums, axis=0)) * problem.free[:, 0]
        return point

    def start(self, problem: Problem, guess: np.ndarray | None = None, *, exact: bool = False) -> Start:
        """Fit the sample to get a start. Given a `guess`, take only the curvature from the sample."""
        point = self.null_point(problem) if guess is None else guess
        if not (self.data.has_pilot and problem.free.any()):
            return Start(point)
        head = self._hessians.head(problem, exact=exact)
        # With hundreds of dense columns the sample has few rows for each, and its fit would be mostly noise.
        is_short = self.data.sample_rows < _FEWEST_ROWS * problem.size and len(head) == len(problem.columns)
        step = problem.moments.rows // (_ENOUGH_ROWS * problem.size)
        if is_short and step > 1:
            # Fit a hinge even so: at the null point a large class lies where the loss has no curvature.
            move = guess is None and problem.family.has_flat_part
            return self._from_more_rows(problem, self._from_sample(problem, point, head, move=move), step)
        return self._from_sample(problem, point, head, move=guess is None)

    def starts_along(self, path: Sequence[Problem]) -> list[Start]:
        """Starts for a path of penalties, each piloted from the one before."""
        starts, point = [], self.null_point(path[0])
        if not (self.data.has_pilot or self.data.is_on_driver):
            return [Start(point)] * len(path)
        for problem in path:
            starts.append(self._from_sample(problem, point, self._hessians.head(problem, batch=len(path)), move=True))
            point = starts[-1].coefficients
        return starts

    def _from_sample(self, problem: Problem, point: np.ndarray, head: np.ndarray, *, move: bool) -> Start:
        """Fit the head's coefficients to the sample; or, without `move`, only take the curvature at the point."""
        data, is_whole = self.data, len(head) == len(problem.columns)
        if not (move or is_whole):
            return Start(point)
        # A weak prior stands in for the rows that the sample lacks, or a rare level would be separated there.
        prior = self.data.info.units**2 / (2.5**2 * math.sqrt(data.moments.rows * data.sample_rows))
        prior[0] = 0
        in_head = np.isin(np.arange(data.design.width), head)
        small = problem.with_ridge(prior * ~problem.penalty.penalized).only(in_head).smoothed()
        settings = Settings(
            tol=0.03 * small.size / data.sample_rows,  # The sample's own error is about size / rows.
            max_iter=_MOST_ITERATIONS if move else 0,
            hessian_cost=self._hessians.cost(data.sample, small, small.columns),
            confirm=is_whole,
        )
        objective = Objective(data.sample, data.encoder, [small], [small.columns])
        (solution,) = search(objective, [Start(point)], [settings], self.data.info.units)
        if move:
            point = np.where(in_head, small.spread(solution.point), point)
        return Start(point, _with_missed_columns(problem, solution.curvature) if is_whole else None)

    def _from_more_rows(self, problem: Problem, start: Start, step: int) -> Start:
        """Blend in the curvature of one row in `step`. The sample keeps a share, since it covers the rare levels."""
        data = self.data
        engine = ThinnedEngine(data.engine, step)
        objective = Objective(engine, data.encoder, [problem.smoothed()], [problem.columns])
        thinned = objective({0: Request(start.coefficients[problem.free], wants_curvature=True)})[0].curvature
        assert thinned
        assert start.curvature
        share = data.sample_rows / (data.sample_rows + problem.moments.rows / step)
        return replace(start, curvature=thinned.blended(start.curvature, share))


def _with_missed_columns(problem: Problem, curvature: Curvature) -> Curvature:
    """Give a column that is nearly absent from the sample a quarter of its curvature at the null point."""
    shares = (problem.moments.class_weights / problem.moments.weight)[-len(problem.free) :, None]
    usual = problem.per_coefficient(shares * (1 - shares) * problem.moments.variances)
    return curvature.plus(np.where(curvature.diagonal < 1e-3 * usual, usual / 4, 0))
