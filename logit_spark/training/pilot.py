"""Where a fit starts: a point and a curvature, from the driver's sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logit_spark.engine.engines import ThinnedEngine
from logit_spark.kernels.losses import Hinge, SquaredHinge
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Request, Settings
from logit_spark.training.hessians import Hessians
from logit_spark.training.objective import Objective
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem
from logit_spark.training.search import Start, search
from logit_spark.training.terms import Terms

_FEWEST_ROWS, _ENOUGH_ROWS = 10, 30
"""For each term. A Hessian estimated from n rows a term shrinks the gap about n times in a pass."""
_MOST_ITERATIONS = 25


@dataclass(frozen=True)
class Pilot:
    training: Training
    terms: Terms
    hessians: Hessians

    def null_point(self, problem: Problem) -> np.ndarray:
        """With an intercept that makes up for the offset's mean in the sample."""
        point = problem.null_point()
        blocks = [rows for rows in self.training.sample.blocks if not rows.held_out]
        sums = [(rows.weights @ rows.offset, rows.weights.sum()) for rows in blocks if rows.offset is not None]
        if sums:
            point[:, 0] -= np.divide(*np.sum(sums, axis=0)) * problem.free[:, 0]
        return point

    def start(self, problem: Problem, guess: np.ndarray | None = None, *, exact: bool = False) -> Start:
        """With a guess, the sample is asked only for the curvature."""
        point = self.null_point(problem) if guess is None else guess
        if not (self.training.has_pilot and problem.free.any()):
            return Start(point)
        head = self.hessians.head(problem, exact=exact)
        # With hundreds of dense columns the sample has few rows a term, and its fit would be mostly noise.
        is_short = self.training.sample_rows < _FEWEST_ROWS * problem.size and len(head) == len(problem.columns)
        step = problem.profile.rows // (_ENOUGH_ROWS * problem.size)
        if is_short and step > 1:
            # A hinge must move all the same: at the null point, a large class lies where the loss is flat.
            move = guess is None and isinstance(problem.loss, Hinge | SquaredHinge)
            return self._from_more_rows(problem, self._from_sample(problem, point, head, move=move), step)
        return self._from_sample(problem, point, head, move=guess is None)

    def starts_along(self, path: Sequence[Problem]) -> list[Start]:
        """Starts for a path of penalties, each piloted from the one before."""
        starts, point = [], self.null_point(path[0])
        if not (self.training.has_pilot or self.training.is_on_driver):
            return [Start(point)] * len(path)
        for problem in path:
            starts.append(self._from_sample(problem, point, self.hessians.head(problem, batch=len(path)), move=True))
            point = starts[-1].coefficients
        return starts

    def _from_sample(self, problem: Problem, point: np.ndarray, head: np.ndarray, *, move: bool) -> Start:
        """Fit the head's terms to the sample; or, without `move`, only take the curvature at the point."""
        training, is_whole = self.training, len(head) == len(problem.columns)
        if not (move or is_whole):
            return Start(point)
        # A weak prior stands in for the rows that the sample lacks, or a rare level would be separated there.
        prior = self.terms.units**2 / (2.5**2 * math.sqrt(training.profile.rows * training.sample_rows))
        prior[0] = 0
        in_head = np.isin(np.arange(training.design.width), head)
        small = problem.with_ridge(prior * ~problem.penalty.penalized).only(in_head).rounded()
        settings = Settings(
            tol=0.03 * small.size / training.sample_rows,  # The sample's own error is about size / rows.
            max_iter=_MOST_ITERATIONS if move else 0,
            hessian_cost=self.hessians.cost(training.sample, small, small.columns),
            confirm=is_whole,
        )
        objective = Objective(training.sample, training.encoder, [small], [small.columns])
        (solution,) = search(objective, [Start(point)], [settings], self.terms.units)
        if move:
            point = np.where(in_head, small.spread(solution.point), point)
        return Start(point, _with_missed_terms(problem, solution.curvature) if is_whole else None)

    def _from_more_rows(self, problem: Problem, start: Start, step: int) -> Start:
        """With the curvature of one row in `step`. The sample's keeps a share: only it is sure to have rare terms."""
        training = self.training
        engine = ThinnedEngine(training.engine, step)
        objective = Objective(engine, training.encoder, [problem.rounded()], [problem.columns])
        thinned = objective({0: Request(start.coefficients[problem.free], wants_curvature=True)})[0].curvature
        assert thinned
        assert start.curvature
        share = training.sample_rows / (training.sample_rows + problem.profile.rows / step)
        return replace(start, curvature=thinned.blended(start.curvature, share))


def _with_missed_terms(problem: Problem, curvature: Curvature) -> Curvature:
    """A term that the sample hardly has gets the curvature that it would have with no effects."""
    shares = (problem.profile.class_weights / problem.profile.weight)[-len(problem.free) :, None]
    usual = problem.per_coefficient(shares * (1 - shares) * problem.profile.variances)
    return curvature.plus(np.where(curvature.diagonal < 1e-3 * usual, usual / 4, 0))
