"""Solves problems on a prepared table: a pilot on the driver's sample, then shared passes over all rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logit_spark.engine.engines import Engine, ThinnedEngine
from logit_spark.kernels.losses import Hinge
from logit_spark.kernels.parts import Dense, OneHot, Sparse
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Evaluation, Request, Settings, Solution, minimise, run_together
from logit_spark.options import Options
from logit_spark.passes.objective import Query
from logit_spark.training.checkpoint import Checkpoint
from logit_spark.training.objective import FirthObjective, Objective, ask
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem
from logit_spark.training.terms import Terms

MOST_FOR_ERRORS = 5000
"""The most terms, beside the intercept, whose whole Hessian is formed for standard errors."""
_MOST_FOR_SPEED, _MOST_IN_A_BATCH, _HEAD = 2000, 1000, 1000
_CURVATURE_ROWS = 30
"""Rows a term. A Hessian estimated from n rows a term shrinks the gap about n times in a pass."""
_FIRST_HINGE_WIDTH = 0.25


@dataclass(frozen=True)
class Start:
    coefficients: np.ndarray
    curvature: Curvature | None = None


class Solver:
    def __init__(self, training: Training, terms: Terms, options: Options, checkpoint: Checkpoint | None) -> None:
        self.training, self._terms, self._options, self._checkpoint = training, terms, options, checkpoint
        self._sample_rows = sum(len(rows) for rows in training.sample.blocks if not rows.held_out)

    def null_point(self, problem: Problem) -> np.ndarray:
        """With an intercept that makes up for the offset's mean in the sample."""
        point = problem.null_point()
        blocks = [rows for rows in self.training.sample.blocks if not rows.held_out]
        sums = [(rows.weights @ rows.offset, rows.weights.sum()) for rows in blocks if rows.offset is not None]
        if sums:
            point[:, 0] -= np.divide(*np.sum(sums, axis=0)) * problem.free[:, 0]
        return point

    def start(self, problem: Problem, guess: np.ndarray | None, exact: bool) -> Start:
        """A starting point and its curvature. With a guess, the sample is asked only for the curvature."""
        point = self.null_point(problem) if guess is None else guess
        if not (self.training.has_pilot and problem.free.any()):
            return Start(point)
        head, wanted = self._head(problem, exact, many=False), _CURVATURE_ROWS * problem.size
        # With many dense columns the driver's sample has few rows a term, and its fit would be mostly noise.
        is_short = len(head) == len(problem.columns) and 3 * self._sample_rows < wanted < problem.profile.rows / 2
        start = self._pilot(problem, point, head, stay=is_short or guess is not None)
        return self._from_more_rows(problem, start, problem.profile.rows // wanted) if is_short else start

    def starts_along(self, path: Sequence[Problem]) -> list[Start]:
        """Starts for a path of penalties, each piloted from the one before."""
        starts, point = [], self.null_point(path[0])
        if not self.training.has_pilot and self.training.engine is not self.training.sample:
            return [Start(point)] * len(path)
        for problem in path:
            starts.append(self._pilot(problem, point, self._head(problem, False, len(path) > 2), False))
            point = starts[-1].coefficients
        return starts

    def _pilot(self, problem: Problem, point: np.ndarray, head: np.ndarray, stay: bool) -> Start:
        training = self.training
        # A weak prior stands in for the rows that the sample lacks, or a rare level would be separated there.
        prior = self._terms.units**2 / (2.5**2 * math.sqrt(training.profile.rows * self._sample_rows))
        prior[0] = 0
        in_head = np.isin(np.arange(training.design.width), head)
        small = _smoothed(problem.with_ridge(prior * ~problem.penalty.penalized).only(in_head), _FIRST_HINGE_WIDTH)
        is_whole = len(head) == len(problem.columns)
        # The sample's own error is about size / rows: there is no use in solving it much more finely.
        settings = Settings(0.03 * small.size / self._sample_rows, 0 if stay else 25, confirm=is_whole)
        (solution,) = self._run([small], [Start(point)], [small.columns], settings, is_final=False)
        point = point if stay else np.where(in_head, small.spread(solution.point), point)
        if not is_whole:
            return Start(point)
        curvature = solution.curvature
        # A term that the sample hardly has gets the curvature that it would have with no effects.
        shares = (problem.profile.class_weights / problem.profile.weight)[-len(point) :, None]
        usual = _per_coefficient(problem, shares * (1 - shares) * problem.profile.variances)
        return Start(point, curvature.plus(np.where(curvature.diagonal < 1e-3 * usual, usual / 4, 0)))

    def _from_more_rows(self, problem: Problem, start: Start, step: int) -> Start:
        """With the curvature of one row in `step`. The sample's keeps a share: only it is sure to have rare terms."""
        engine, problem = ThinnedEngine(self.training.engine, step), _smoothed(problem, _FIRST_HINGE_WIDTH)
        objective = Objective(engine, self.training.encoder, [problem], [problem.columns])
        thinned = objective({0: Request(start.coefficients[problem.free], wants_curvature=True)})[0].curvature
        assert thinned
        assert start.curvature
        share = self._sample_rows / (self._sample_rows + problem.profile.rows / step)
        return replace(start, curvature=thinned.blended(start.curvature, share))

    def solve(
        self, problems: Sequence[Problem], starts: Sequence[Start], *, exact: bool = False, tol: float | None
    ) -> list[Solution]:
        """`exact` ends each with its exact Hessian. All the problems ride the same passes."""
        heads = [self._head(problem, exact, len(problems) > 2) for problem in problems]
        settings = self._settings(problems[0], heads[0], exact, tol)
        if not isinstance(problems[0].loss, Hinge):
            return self._run(problems, starts, heads, settings)
        return self._solve_hinge(problems, starts, heads, settings)

    def mean_losses(self, engine: Engine, problems: Sequence[Problem], points: Sequence[np.ndarray]) -> np.ndarray:
        queries = [Query(point, problem.loss, problem.folds) for problem, point in zip(problems, points, strict=True)]
        answers = ask(engine, self.training.encoder, queries, "losses")
        return np.array(
            [answer.loss / problem.profile.weight for answer, problem in zip(answers, problems, strict=True)]
        )

    def _solve_hinge(
        self, problems: Sequence[Problem], starts: Sequence[Start], heads: list[np.ndarray], settings: Settings
    ) -> list[Solution]:
        """Sharpen a rounded hinge until the true objective stops improving. A gradient would never say stop."""
        tol = 2e-5 if self._options.tol is None else max(self._options.tol, 1e-9)
        settings = replace(settings, tol=tol / 20, most_gap=math.inf, polish=False, is_often_flat=True)
        width, starts, active = _FIRST_HINGE_WIDTH, list(starts), list(range(len(problems)))
        solutions: dict[int, Solution] = {}
        while active:
            some = [problems[n] for n in active]
            rounded = [_smoothed(each, width) for each in some]
            latest = self._run(rounded, [starts[n] for n in active], [heads[n] for n in active], settings)
            points = [problem.spread(each.point) for problem, each in zip(some, latest, strict=True)]
            losses = self.mean_losses(self.training.engine, some, points)
            for n, new, point, loss in zip(tuple(active), latest, points, losses, strict=True):
                value, old = loss + problems[n].penalty.value(point), solutions.get(n)
                solutions[n] = replace(new.after(old) if old else new, value=value)
                is_settled = old and abs(old.value - value) <= tol * value and new.value - value <= 100 * tol * value
                if is_settled or value < 1e-9 or width < 1e-9 or not new.converged:
                    active.remove(n)
                # The optimum is nearly linear in the width. Following it keeps the same rows in the corner.
                drift = point - problems[n].spread(old.point) if old else 0
                starts[n] = Start(point + drift * (point != 0) / 4)
            width /= 4
        return [solutions[n] for n in range(len(problems))]

    def _run(
        self,
        problems: Sequence[Problem],
        starts: Sequence[Start],
        heads: list,
        settings: Settings,
        is_final: bool = True,
    ) -> list[Solution]:
        training = self.training
        engine = training.engine if is_final else training.sample
        kind = FirthObjective if self._options.firth and is_final and settings.confirm else Objective
        head_engine = training.sample if is_final and training.has_pilot else None
        objective = kind(engine, training.encoder, problems, heads, head_engine, settings.confirm)
        points = [start.coefficients[problem.free] for problem, start in zip(problems, starts, strict=True)]
        penalties = [problem.penalty[problem.free] for problem in problems]
        checkpoint = self._checkpoint if is_final else None
        if checkpoint:
            points = checkpoint.begin(points)

        def evaluate(requests: dict[int, Request]) -> dict[int, Evaluation]:
            evaluations = objective(requests)
            if checkpoint:
                values = {n: each.value + penalties[n].value(requests[n].point) for n, each in evaluations.items()}
                checkpoint.record({n: (value, requests[n].point) for n, value in values.items()})
            return evaluations

        searches = []
        for problem, start, point, penalty, head in zip(problems, starts, points, penalties, heads, strict=True):
            cost = self._hessian_cost(engine, problem, head, len(problems))
            if kind is FirthObjective:  # H is not this objective's Hessian, so L-BFGS must be left to correct it.
                cost = 4
            elif is_final and engine.mode == "driver" and len(problems) <= 2 and cost < 10:
                cost = 0  # Newton's method, for full precision.
            damping = 1e-14 * _per_coefficient(problem, self._terms.units**2)
            searches.append(minimise(point, penalty, start.curvature, damping, replace(settings, hessian_cost=cost)))
        return run_together(searches, evaluate)

    def _settings(self, problem: Problem, head: np.ndarray, exact: bool, tol: float | None) -> Settings:
        profile, on_driver = problem.profile, self.training.engine is self.training.sample
        is_wide = len(head) < len(problem.columns)
        # With this gap, no estimate is off by a twentieth of its standard error.
        most_gap = 1 / (800 * max(profile.weight, profile.rows)) if tol is None and not is_wide else math.inf
        automatic = 1e-8 if not on_driver else 1e-9 if is_wide else 1e-10
        is_small = on_driver or self._sample_rows == profile.rows
        if self._options.firth and is_small:
            automatic = 1e-16
        rate = min(0.3, 2 * problem.size / self._sample_rows) if self.training.has_pilot else 0.01
        return Settings(automatic if tol is None else tol, self._options.max_iter, most_gap, 0, rate, exact, is_small)

    def _head(self, problem: Problem, exact: bool, many: bool) -> np.ndarray:
        """All the columns, if their Hessian is needed or affordable; else the most frequent."""
        columns = problem.columns
        if exact or problem.size <= (_MOST_IN_A_BATCH if many else _MOST_FOR_SPEED):
            return columns
        frequent = np.argsort(-self.training.support[columns], kind="stable")[: max(_HEAD // len(problem.outputs), 1)]
        return np.sort(columns[frequent])

    @cached_property
    def _row_shape(self) -> tuple[float, float, float]:
        """A row's dense values, category codes and sparse values."""
        if not self.training.sample.blocks:
            return 1, 0, 0
        block = self.training.design.encode(self.training.sample.blocks[0][:256])
        dense = sum(len(part.values) for part in block.parts if isinstance(part, Dense))
        stored = sum(part.by_row.nnz for part in block.parts if isinstance(part, Sparse))
        return dense, sum(isinstance(part, OneHot) for part in block.parts), stored / block.rows

    def _hessian_cost(self, engine: Engine, problem: Problem, head: np.ndarray, batch: int) -> float:
        """What the curvature adds to a pass, in passes, from the nanoseconds that each kernel was measured to take."""
        if len(head) < len(problem.columns):
            return 20  # A block of it is seldom worth taking twice.
        (dense, codes, stored), outputs = self._row_shape, len(problem.outputs)
        is_spark = engine.mode != "driver"
        rows = (self._sample_rows if engine is self.training.sample else problem.profile.rows) / engine.partitions
        reading = (dense + codes + stored) * (60 if engine.mode == "streamed" else 1)
        shared = 1.5e8 * is_spark + 2e5 + rows * reading
        plain = shared / batch + rows * outputs * (15 + dense / 4 + 4 * codes + 3 * stored)
        sandwich = dense * (1 + dense / 40) + codes * (1.5 * codes + dense) + stored * (5 * stored + dense)
        matrix = problem.size**2 * (10 + 20 * is_spark) + problem.size**3 / 100
        return (rows * sandwich * outputs * (outputs + 1) / 2 + matrix) / plain


def _smoothed(problem: Problem, width: float) -> Problem:
    return replace(problem, loss=Hinge(width)) if isinstance(problem.loss, Hinge) else problem


def _per_coefficient(problem: Problem, per_column: np.ndarray) -> np.ndarray:
    return np.broadcast_to(per_column, problem.free.shape)[problem.free]
