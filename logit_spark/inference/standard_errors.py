"""Standard errors and the tables that follow from them, from the Hessian of a fit's last pass."""

from dataclasses import dataclass, field

import numpy as np

from logit_spark.errors import DataError
from logit_spark.fitting.objective import last_answer
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.inference import covariance as formulas
from logit_spark.linalg.block import packed_size, unpack_symmetric
from logit_spark.model.result import Finding, Note, Statistics, wald_figures
from logit_spark.optim.minimise import Solution
from logit_spark.passes.inference import ScoreProducts

_FEW_CLUSTERS = 20


@dataclass
class Inference:
    """What inference adds to a fit's result."""

    std_errors: np.ndarray | None = None
    statistics: Statistics = field(default_factory=Statistics)
    tables: dict[str, dict[str, list]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def infer(data: PreparedData, problem: Problem, solution: Solution, notes: np.ndarray) -> Inference:
    """Standard errors and their tables. A coefficient with a note has none, and one at a bound counts as fixed."""
    assert solution.last.curvature
    result, weight = Inference(), problem.moments.weight
    varies = problem.free & (notes != Note.BOUNDED)
    if not varies.any():
        return result
    curvature = solution.last.curvature.plus(problem.penalty.l2[problem.free]).select(varies[problem.free])
    bread = formulas.inverse(curvature.head_matrix() * weight)
    if bread is None:
        return Inference(findings=[Finding("errors", "The Hessian is singular, so there are no standard errors.")])

    coefficients = problem.spread(solution.point)
    covariance, result.statistics = _covariance(data, problem, coefficients, varies, bread)
    outputs, columns = np.nonzero(varies)
    variances = covariance.diagonal().copy()
    if data.encoder.center is not None:
        for at in np.flatnonzero(columns == 0):  # The intercept on the columns' own scale.
            contrast = -data.encoder.center[columns] * (outputs == outputs[at])
            contrast[at] = 1
            variances[at] = contrast @ covariance @ contrast
    is_valid = notes[varies] == Note.NONE
    clusters = result.statistics.get("clusters", np.inf)
    if clusters < _FEW_CLUSTERS:
        message = f"There are only {clusters} clusters, so the clustered errors are likely to be too small."
        result.findings.append(Finding("errors", message))
    if data.options.cluster:
        is_void = is_valid & (variances < 1e-10 * bread.diagonal() * weight / problem.moments.rows)
        is_valid &= ~is_void
        if is_void.any():
            message = "Some terms fit each cluster exactly, so they have no clustered error. Cluster on another column."
            result.findings.append(Finding("errors", message))
    result.std_errors = np.full(notes.shape, np.nan)
    result.std_errors[varies] = np.where(is_valid, np.sqrt(np.maximum(variances, 0)), np.nan)

    estimates, shown = coefficients[varies], is_valid & (columns > 0)
    names = np.array(data.design.names(), object)
    if tests := _wald_tests(data, estimates, covariance, columns, is_valid, clusters):
        result.tables["wald_tests"] = tests
    has_intercept = bool(columns[0] == 0)
    if len(notes) == 1 and shown.any():
        inflation = formulas.variance_inflation(curvature.block, bread.diagonal() * weight, has_intercept)
        result.tables["variance_inflation"] = {"term": list(names[columns[shown]]), "vif": inflation[shown].tolist()}
    if shown.any() and data.encoder.class_weights is None:
        result.tables["marginal_effects"] = _marginal_effects(data, problem, solution, varies, covariance, shown)
    return result


def _marginal_effects(
    data: PreparedData,
    problem: Problem,
    solution: Solution,
    varies: np.ndarray,
    covariance: np.ndarray,
    shown: np.ndarray,
) -> dict[str, list]:
    """`covariance` and `shown` are of the coefficients that vary. With more than two classes there are no errors."""
    sums = last_answer(solution)
    assert sums.hessian_weight is not None
    assert sums.weight_gradient is not None
    coefficients, weight = problem.spread(solution.point), problem.moments.weight
    names = np.array(data.design.names(), object)
    columns = np.nonzero(varies)[1]
    mean_hessian = sums.hessian_weight.reshape(len(varies), -1) / weight
    if len(varies) == 1:
        weight_gradient = sums.weight_gradient[columns] / weight
        effects = formulas.marginal_effects(coefficients[varies], covariance, mean_hessian[0, 0], weight_gradient)
        index = {"term": list(names[columns[shown]])}
        figures = [each[shown] for each in effects]
    else:
        kept = np.unique(columns[shown])
        classes = [value for value in data.encoder.label.values for _ in kept]
        index = {"class": classes, "term": list(names[kept]) * len(varies)}
        figures = [(mean_hessian @ coefficients[:, kept]).ravel(), np.full(len(classes), np.nan)]
    return index | {name: values.tolist() for name, values in wald_figures(*figures).items()}


def _covariance(
    data: PreparedData, problem: Problem, coefficients: np.ndarray, varies: np.ndarray, bread: np.ndarray
) -> tuple[np.ndarray, Statistics]:
    """The classical, robust or clustered covariance, and the statistics that say which it is."""
    options = data.options
    # Class weights are not counts of rows, so classical errors would be wrong.
    is_robust = options.cov_type == "robust" or options.class_weight is not None
    if not (is_robust or options.cluster):
        return bread, {"cov_type": "classical"}
    outputs, columns = problem.outputs, problem.columns
    products = ScoreProducts(data.encoder, problem.family, coefficients, outputs, columns, bool(options.cluster))
    sums = data.engine.run(products, "robust errors", size=8 * packed_size(problem.size))
    kept = varies[np.ix_(np.array(outputs), columns)].ravel()
    covariance = bread @ unpack_symmetric(sums.meat, problem.size)[np.ix_(kept, kept)] @ bread
    if not options.cluster:
        return covariance, {"cov_type": "robust"}
    if sums.clusters < 2:
        raise DataError(f"Clustered errors need at least two clusters, and {options.cluster!r} has one value.")
    correction = formulas.cluster_correction(sums.clusters, problem.moments.rows, len(bread))
    return covariance * correction, {"cov_type": "clustered", "clusters": sums.clusters}


def _wald_tests(
    data: PreparedData,
    estimates: np.ndarray,
    covariance: np.ndarray,
    columns: np.ndarray,
    is_valid: np.ndarray,
    clusters: float,
) -> dict[str, list]:
    tests = []
    for term, span in data.design.spans:
        members = np.flatnonzero((span.start <= columns) & (columns < span.stop) & is_valid)
        if len(members) and term.has_joint_test and (span.stop - span.start > 1 or len(members) > 1):
            test = formulas.wald_test(estimates[members], covariance[np.ix_(members, members)])
            # The clusters' scores add up to 0, so they can test one coefficient fewer than their number.
            tests.append((term.name, *(test if len(members) < clusters else (np.nan, len(members), np.nan))))
    return dict(zip(("column", "chi_square", "df", "p_value"), map(list, zip(*tests, strict=True)), strict=False))


def fit_statistics(problem: Problem, mean_loss: float, null_loss: float, counts_coefficients: bool) -> Statistics:
    """Deviances and information criteria. The criteria need `counts_coefficients`, which a penalty rules out."""
    weight, count = problem.moments.weight, int(problem.free.sum())
    deviance = 2 * weight * mean_loss
    figures: Statistics = {
        "deviance": deviance,
        "null_deviance": 2 * weight * null_loss,
        "log_likelihood": -deviance / 2,
        "pseudo_r2": 1 - mean_loss / null_loss,
    }
    if counts_coefficients:
        figures |= {"aic": deviance + 2 * count, "bic": deviance + count * float(np.log(weight))}
    return figures
