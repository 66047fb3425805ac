"""Cross-validation over a path of penalties. All folds and penalties share the same passes."""

from dataclasses import dataclass, replace

import numpy as np

from logit_spark.errors import ConvergenceError, DataError
from logit_spark.fitting.estimates import on_own_scale
from logit_spark.fitting.pilot import Pilot
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem, make_problem, penalty_factors
from logit_spark.fitting.search import Start
from logit_spark.fitting.solver import fit_many, mean_losses
from logit_spark.optim.minimise import Solution

_AUTOMATIC_PENALTIES = 12
_MOST_PATH_COLUMNS = 5000


@dataclass(frozen=True)
class Tuning:
    """The chosen penalty, its fit on all rows, and the tables of the cross-validation."""

    reg_param: float
    elastic_net_param: float
    coefficients: np.ndarray
    solution: Solution
    tables: dict[str, dict[str, list]]


def cross_validate(data: PreparedData) -> Tuning:
    """The penalty with the least held-out loss, or the strongest within a standard error of it."""
    options = data.options
    folds = np.eye(options.folds, dtype=bool)
    fold_classes = data.moments.first[:, :, 0]
    if not fold_classes.any(axis=1).all() or ((fold_classes > 0).sum(axis=0) < 2).any():
        raise DataError(
            f"With {options.folds} folds, one is empty or holds all the rows of a class. There are too few rows or "
            "groups to cross-validate: use fewer folds, or a single reg_param."
        )
    grid = [(lam, alpha) for alpha in options.elastic_net_param for lam in _penalties(data, alpha)]
    on_all = [make_problem(data, options, *penalty) for penalty in grid]
    on_folds = [make_problem(data, options, *penalty, folds=~fold) for penalty in grid for fold in folds]

    starts = Pilot(data).starts_along(on_all)
    fold_starts = [
        _start_for(problem, on_all[at // len(folds)], starts[at // len(folds)]) for at, problem in enumerate(on_folds)
    ]
    solutions = fit_many(data, on_all + on_folds, starts + fold_starts)
    failed = next((each for each in solutions if not each.converged), None)
    if failed and not options.allow_unconverged:
        raise ConvergenceError(
            f"A fit of the cross-validation did not converge: {failed.reason}. "
            "Raise max_iter, or drop the weakest penalties."
        )
    points = [problem.spread(each.point) for problem, each in zip(on_all + on_folds, solutions, strict=True)]

    held_out = [replace(each, folds=~each.folds, moments=data.moments.of_folds(~each.folds)) for each in on_folds]  # type: ignore[operator]
    filled = [
        data.design.with_unseen_levels(point, problem.moments.means)
        for problem, point in zip(on_folds, points[len(grid) :], strict=True)
    ]
    losses = mean_losses(data, data.engine, held_out, filled).reshape(len(grid), -1)
    shares = fold_classes.sum(axis=1) / fold_classes.sum()
    mean = losses @ shares
    error = np.sqrt((losses - mean[:, None]) ** 2 @ shares / (len(folds) - 1))

    best = int(mean.argmin())
    near = [at for at in range(len(grid)) if grid[at][1] == grid[best][1] and mean[at] <= mean[best] + error[best]]
    one_se = max(near, key=lambda at: grid[at][0])
    path = [on_own_scale(data, problem, point) for problem, point in zip(on_all, points, strict=False)]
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
    tables = {"cv_curve": curve, "cv_path": _path_table(data, grid, path)}
    return Tuning(*grid[chosen], points[chosen], solutions[chosen], tables)


def _penalties(data: PreparedData, alpha: float) -> list[float]:
    """From the strongest down. The automatic path starts where the lasso lets in its first coefficient."""
    options = data.options
    if options.reg_param != ("auto",):
        return sorted(set(options.reg_param or ()), reverse=True)
    moments = data.moments
    weights = penalty_factors(data, options) * data.info.scales(options.standardize, moments)
    entry_points = np.abs(moments.null_gradient()[-len(weights) :]) / np.where(weights > 0, weights, np.inf)
    strongest = max(float(entry_points.max()), 1e-12) / (alpha or 0.02)
    has_few_rows = data.info.exists.sum() > min(data.summary.class_rows)
    weakest = min(strongest / 100, (1 if has_few_rows and alpha else 0.05) / moments.rows)
    return np.geomspace(strongest, weakest, _AUTOMATIC_PENALTIES).tolist()


def _start_for(fold: Problem, whole: Problem, start: Start) -> Start:
    """A fold starts where the whole table does, less the columns that its rows never have."""
    if start.curvature is None or (fold.free & ~whole.free).any():
        return Start(start.coefficients)
    return Start(start.coefficients, start.curvature.select(fold.free[whole.free]))


def _path_table(data: PreparedData, grid: list, path: list[np.ndarray]) -> dict[str, list]:
    """The non-zero coefficients under each penalty; of a wide model, those of the columns that matter most."""
    stacked = np.array(path)
    importance = np.abs(stacked).max(axis=(0, 1)) * data.moments.deviations
    importance[0] = np.inf
    shown = np.sort(np.argsort(-importance)[:_MOST_PATH_COLUMNS])
    at, outputs, columns = np.nonzero(stacked[:, :, shown])
    names, classes = data.design.names(), data.encoder.label.values
    table: dict[str, list] = {"reg_param": [grid[i][0] for i in at], "elastic_net_param": [grid[i][1] for i in at]}
    if stacked.shape[1] > 1:
        table["class"] = [classes[output] for output in outputs]
    return table | {
        "term": [names[j] for j in shown[columns]],
        "estimate": stacked[at, outputs, shown[columns]].tolist(),
    }
