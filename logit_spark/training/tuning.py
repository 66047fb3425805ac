"""Cross-validation over a path of penalties. Every fold and penalty rides the same passes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logit_spark.errors import ConvergenceError, DataError
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.training.estimates import on_own_scale
from logit_spark.training.problem import Problem, make_problem, outputs_of, penalty_factors
from logit_spark.training.search import Start
from logit_spark.training.solver import Solver
from logit_spark.training.terms import Terms

_AUTOMATIC_PENALTIES = 12
_MOST_PATH_TERMS = 5000


@dataclass(frozen=True)
class Tuning:
    reg_param: float
    elastic_net_param: float
    coefficients: np.ndarray
    solution: Solution
    tables: dict[str, dict[str, list]]


def cross_validate(solver: Solver, terms: Terms, options: Options) -> Tuning:
    training = solver.training
    folds = np.eye(options.folds, dtype=bool)
    fold_classes = training.profile.first[:, :, 0]
    if not fold_classes.any(axis=1).all() or ((fold_classes > 0).sum(axis=0) < 2).any():
        raise DataError(
            f"With {options.folds} folds, one is empty or holds all the rows of a class. There are too few rows or "
            "groups to cross-validate: use fewer folds, or a single reg_param."
        )
    grid = [(lam, alpha) for alpha in options.elastic_net_param for lam in _penalties(solver, terms, options, alpha)]
    on_all = [make_problem(training, terms, options, *penalty) for penalty in grid]
    on_folds = [make_problem(training, terms, options, *penalty, folds=~fold) for penalty in grid for fold in folds]

    starts = solver.pilot.starts_along(on_all)
    fold_starts = [
        _start_for(problem, on_all[at // len(folds)], starts[at // len(folds)]) for at, problem in enumerate(on_folds)
    ]
    solutions = solver.solve(on_all + on_folds, starts + fold_starts, tol=options.tol)
    if (failed := next((each for each in solutions if not each.converged), None)) and not options.allow_unconverged:
        raise ConvergenceError(
            f"A fit of the cross-validation did not converge: {failed.reason}. "
            "Raise max_iter, or drop the weakest penalties."
        )
    points = [problem.spread(each.point) for problem, each in zip(on_all + on_folds, solutions, strict=True)]

    held_out = [replace(each, folds=~each.folds, profile=training.profile.of_folds(~each.folds)) for each in on_folds]  # type: ignore[operator]
    filled = [
        training.design.with_unseen_levels(point, problem.profile.means)
        for problem, point in zip(on_folds, points[len(grid) :], strict=True)
    ]
    losses = solver.mean_losses(training.engine, held_out, filled).reshape(len(grid), -1)
    shares = fold_classes.sum(axis=1) / fold_classes.sum()
    mean = losses @ shares
    error = np.sqrt((losses - mean[:, None]) ** 2 @ shares / (len(folds) - 1))

    best = int(mean.argmin())
    near = [at for at in range(len(grid)) if grid[at][1] == grid[best][1] and mean[at] <= mean[best] + error[best]]
    one_se = max(near, key=lambda at: grid[at][0])
    path = [on_own_scale(training, problem, point) for problem, point in zip(on_all, points, strict=False)]
    curve = {
        "reg_param": [lam for lam, _ in grid],
        "elastic_net_param": [alpha for _, alpha in grid],
        "loss": mean.tolist(),
        "std_error": error.tolist(),
        "nonzero": [int(np.count_nonzero(each[:, 1:])) for each in path],
        "best": [at == best for at in range(len(grid))],
        "one_se": [at == one_se for at in range(len(grid))],
        **{f"fold_{number}": column.tolist() for number, column in enumerate(losses.T)},
    }
    chosen = best if options.select == "best" else one_se
    return Tuning(
        *grid[chosen],
        points[chosen],
        solutions[chosen],
        {"cv_curve": curve, "cv_path": _path_table(solver, terms, grid, path)},
    )


def _penalties(solver: Solver, terms: Terms, options: Options, alpha: float) -> list[float]:
    """From the strongest down. The automatic path starts where the lasso lets in its first term."""
    if options.reg_param != ("auto",):
        return sorted(set(options.reg_param or ()), reverse=True)
    profile = solver.training.profile
    outputs = outputs_of(solver.training.encoder.label, options)
    weights = penalty_factors(terms, options, outputs) * terms.scales(options.standardize, profile)
    pull = np.abs(profile.null_gradient()[-outputs:]) / np.where(weights > 0, weights, np.inf)
    strongest = max(float(pull.max()), 1e-12) / (alpha or 0.02)
    has_few_rows = terms.exists.sum() > min(solver.training.account.class_rows)
    weakest = min(strongest / 100, (1 if has_few_rows and alpha else 0.05) / profile.rows)
    return np.geomspace(strongest, weakest, _AUTOMATIC_PENALTIES).tolist()


def _start_for(fold: Problem, whole: Problem, start: Start) -> Start:
    """A fold starts where the whole table does, less the terms that its rows never have."""
    if start.curvature is None or (fold.free & ~whole.free).any():
        return Start(start.coefficients)
    return Start(start.coefficients, start.curvature.select(fold.free[whole.free]))


def _path_table(solver: Solver, terms: Terms, grid: list, path: list[np.ndarray]) -> dict[str, list]:
    """The non-zero coefficients under each penalty; of a wide model, those of the terms that matter most."""
    training, stacked = solver.training, np.array(path)
    importance = np.abs(stacked).max(axis=(0, 1)) * training.profile.deviations
    importance[0] = np.inf
    shown = np.sort(np.argsort(-importance)[:_MOST_PATH_TERMS])
    at, outputs, columns = np.nonzero(stacked[:, :, shown])
    names, classes = training.design.terms(), training.encoder.label.values
    table: dict[str, Any] = {"reg_param": [grid[i][0] for i in at], "elastic_net_param": [grid[i][1] for i in at]}
    if stacked.shape[1] > 1:
        table["class"] = [classes[output] for output in outputs]
    return table | {
        "term": [names[j] for j in shown[columns]],
        "estimate": stacked[at, outputs, shown[columns]].tolist(),
    }
