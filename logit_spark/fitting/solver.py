"""Solves problems on all of a table's rows, and decides how finely."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logit_spark.engine.engines import Engine
from logit_spark.fitting.hessians import Hessians
from logit_spark.fitting.objective import FirthObjective, Objective, ask
from logit_spark.fitting.pilot import Pilot
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import FIRST_SMOOTHING, Problem
from logit_spark.fitting.search import Start, search
from logit_spark.optim.minimise import Settings, Solution
from logit_spark.passes.objective import Query


def fit_many(
    data: PreparedData,
    problems: Sequence[Problem],
    starts: Sequence[Start] | None = None,
    *,
    exact: bool = False,
    tol: float | None = None,
) -> list[Solution]:
    """Solve problems of one family, all in the same passes. Folds, penalties and null models are all problems.

    By default the pilot gives the starts, and `tol` is the option's. `exact` ends each with its exact Hessian.
    """
    pilot, hessians = Pilot(data), Hessians(data)
    if starts is None:
        starts = [pilot.start(problems[0], exact=exact)] if len(problems) == 1 else pilot.starts_along(problems)
    heads = [hessians.head(problem, exact=exact, batch=len(problems)) for problem in problems]
    settings = _settings(data, problems[0], heads[0], exact, data.options.tol if tol is None else tol)
    solve = _solve_with_corner if problems[0].family.has_corner else _solve_smooth
    return solve(data, problems, starts, heads, settings)


def mean_losses(
    data: PreparedData, engine: Engine, problems: Sequence[Problem], points: Sequence[np.ndarray]
) -> np.ndarray:
    """Each problem's loss at its point, without the penalty, over an engine's rows."""
    queries = [Query(point, problem.family, problem.folds) for problem, point in zip(problems, points, strict=True)]
    answers = ask(engine, data.encoder, queries, "losses")
    return np.array([answer.loss for answer in answers]) / [problem.moments.weight for problem in problems]


def _settings(data: PreparedData, problem: Problem, head: np.ndarray, exact: bool, tol: float | None) -> Settings:
    moments = problem.moments
    is_wide = len(head) < len(problem.columns)
    is_small = data.is_on_driver or data.sample_rows == moments.rows
    most_gap = math.inf
    if tol is None:
        tol = (1e-9 if is_wide else 1e-10) if data.is_on_driver else 1e-8
        if data.options.firth and is_small:
            tol = 1e-16
        if not is_wide:  # With this gap, no estimate is off by a twentieth of its standard error.
            most_gap = 1 / (800 * max(moments.weight, moments.rows))
    rate = min(0.3, 2 * problem.size / data.sample_rows) if data.has_pilot else 0.01
    return Settings(tol, data.options.max_iter, most_gap, expected_rate=rate, confirm=exact, polish=is_small)


def _solve_smooth(
    data: PreparedData,
    problems: Sequence[Problem],
    starts: Sequence[Start],
    heads: list[np.ndarray],
    settings: Settings,
) -> list[Solution]:
    is_firth, hessians = data.options.firth and settings.confirm, Hessians(data)

    def hessian_cost(problem: Problem, head: np.ndarray) -> float:
        if is_firth:  # H lacks Firth's term. A high cost makes refreshes rare, so that L-BFGS can correct it.
            return 4
        cost = hessians.cost(data.engine, problem, head, len(problems))
        # A Hessian that counts as free is taken at every step. That is Newton's method, which reaches full precision.
        return 0 if data.is_on_driver and len(problems) <= 2 and cost < 10 else cost

    kind = FirthObjective if is_firth else Objective
    sample = data.sample if data.has_pilot else None
    objective = kind(data.engine, data.encoder, problems, heads, sample, with_weight_gradient=settings.confirm)
    costed = [replace(settings, hessian_cost=cost) for cost in map(hessian_cost, problems, heads)]
    return search(objective, starts, costed, data.info.units, data.checkpoint)


def _solve_with_corner(
    data: PreparedData,
    problems: Sequence[Problem],
    starts: Sequence[Start],
    heads: list[np.ndarray],
    settings: Settings,
) -> list[Solution]:
    """Solve with the corner smoothed less and less, until the true objective stops improving."""
    tol = 2e-5 if data.options.tol is None else max(data.options.tol, 1e-9)
    settings = replace(settings, tol=tol / 20, most_gap=math.inf, polish=False, is_often_flat=True)
    width, starts = FIRST_SMOOTHING, list(starts)
    active = list(range(len(problems)))
    solutions: dict[int, Solution] = {}
    while active:
        some = [problems[n] for n in active]
        smoothed = [each.smoothed(width) for each in some]
        latest = _solve_smooth(data, smoothed, [starts[n] for n in active], [heads[n] for n in active], settings)
        points = [problem.spread(each.point) for problem, each in zip(some, latest, strict=True)]
        losses = mean_losses(data, data.engine, some, points)
        for n, new, point, loss in zip(tuple(active), latest, points, losses, strict=True):
            value = loss + problems[n].penalty.value(point)
            old = solutions.get(n)
            solutions[n] = replace(new.after(old) if old else new, value=value)
            is_settled = old and abs(old.value - value) <= tol * value and new.value - value <= 100 * tol * value
            if is_settled or value < 1e-9 or width < 1e-9 or not new.converged:
                active.remove(n)
            # The optimum is nearly linear in the width. Extrapolating it keeps the same rows in the corner.
            movement = point - problems[n].spread(old.point) if old else 0
            starts[n] = Start(point + movement * (point != 0) / 4)
        width /= 4
    return [solutions[n] for n in range(len(problems))]
