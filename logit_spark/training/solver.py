"""Solves problems on all of a table's rows, and decides how finely."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logit_spark.engine.engines import Engine
from logit_spark.kernels.losses import Hinge
from logit_spark.optim.minimise import Settings, Solution
from logit_spark.options import Options
from logit_spark.passes.objective import Query
from logit_spark.training.checkpoint import Checkpoint
from logit_spark.training.hessians import Hessians
from logit_spark.training.objective import FirthObjective, Objective, ask
from logit_spark.training.pilot import Pilot
from logit_spark.training.preparation import Training
from logit_spark.training.problem import FIRST_HINGE_WIDTH, Problem
from logit_spark.training.search import Start, search
from logit_spark.training.terms import Terms


class Solver:
    def __init__(self, training: Training, terms: Terms, options: Options, checkpoint: Checkpoint | None) -> None:
        self.training, self._terms, self._options, self._checkpoint = training, terms, options, checkpoint
        self._hessians = Hessians(training)
        self.pilot = Pilot(training, terms, self._hessians)

    def solve(
        self, problems: Sequence[Problem], starts: Sequence[Start], *, exact: bool = False, tol: float | None
    ) -> list[Solution]:
        """`exact` ends each with its exact Hessian. All the problems ride the same passes."""
        heads = [self._hessians.head(problem, exact=exact, batch=len(problems)) for problem in problems]
        settings = self._settings(problems[0], heads[0], exact, tol)
        solve = self._solve_hinge if isinstance(problems[0].loss, Hinge) else self._solve_smooth
        return solve(problems, starts, heads, settings)

    def mean_losses(self, engine: Engine, problems: Sequence[Problem], points: Sequence[np.ndarray]) -> np.ndarray:
        queries = [Query(point, problem.loss, problem.folds) for problem, point in zip(problems, points, strict=True)]
        answers = ask(engine, self.training.encoder, queries, "losses")
        return np.array([answer.loss for answer in answers]) / [problem.profile.weight for problem in problems]

    def _settings(self, problem: Problem, head: np.ndarray, exact: bool, tol: float | None) -> Settings:
        training, profile, is_wide = self.training, problem.profile, len(head) < len(problem.columns)
        is_small, most_gap = training.is_on_driver or training.sample_rows == profile.rows, math.inf
        if tol is None:
            tol = (1e-9 if is_wide else 1e-10) if training.is_on_driver else 1e-8
            if self._options.firth and is_small:
                tol = 1e-16
            if not is_wide:  # With this gap, no estimate is off by a twentieth of its standard error.
                most_gap = 1 / (800 * max(profile.weight, profile.rows))
        rate = min(0.3, 2 * problem.size / training.sample_rows) if training.has_pilot else 0.01
        return Settings(tol, self._options.max_iter, most_gap, expected_rate=rate, confirm=exact, polish=is_small)

    def _solve_smooth(
        self, problems: Sequence[Problem], starts: Sequence[Start], heads: list[np.ndarray], settings: Settings
    ) -> list[Solution]:
        training, is_firth = self.training, self._options.firth and settings.confirm

        def hessian_cost(problem: Problem, head: np.ndarray) -> float:
            if is_firth:  # H is not this objective's Hessian, so L-BFGS must be left to correct it.
                return 4
            cost = self._hessians.cost(training.engine, problem, head, len(problems))
            # Counted as free, it makes this Newton's method, which reaches full precision.
            return 0 if training.is_on_driver and len(problems) <= 2 and cost < 10 else cost

        kind, sample = FirthObjective if is_firth else Objective, training.sample if training.has_pilot else None
        objective = kind(training.engine, training.encoder, problems, heads, sample, with_bend_slope=settings.confirm)
        costed = [replace(settings, hessian_cost=cost) for cost in map(hessian_cost, problems, heads)]
        return search(objective, starts, costed, self._terms.units, self._checkpoint)

    def _solve_hinge(
        self, problems: Sequence[Problem], starts: Sequence[Start], heads: list[np.ndarray], settings: Settings
    ) -> list[Solution]:
        """Sharpen a rounded hinge until the true objective stops improving. A gradient would never say stop."""
        tol = 2e-5 if self._options.tol is None else max(self._options.tol, 1e-9)
        settings = replace(settings, tol=tol / 20, most_gap=math.inf, polish=False, is_often_flat=True)
        width, starts, active = FIRST_HINGE_WIDTH, list(starts), list(range(len(problems)))
        solutions: dict[int, Solution] = {}
        while active:
            some = [problems[n] for n in active]
            rounded = [each.rounded(width) for each in some]
            latest = self._solve_smooth(rounded, [starts[n] for n in active], [heads[n] for n in active], settings)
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
