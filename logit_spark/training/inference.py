"""Standard errors and the tables that follow from them, from the Hessian of a fit's last pass."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logit_spark.errors import DataError
from logit_spark.features.factors import Vector
from logit_spark.kernels.block import packed_size, unpack_symmetric
from logit_spark.model.record import Finding, Note, wald_figures
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.passes.inference import ScoreProducts
from logit_spark.stats import covariance as formulas
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem

_FEW_CLUSTERS = 20


@dataclass
class Inference:
    std_errors: np.ndarray | None = None
    statistics: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, dict[str, list]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def infer(training: Training, problem: Problem, solution: Solution, notes: np.ndarray, options: Options) -> Inference:
    """A term with a note has no error of its own. One at its bound is treated as fixed there."""
    assert solution.last.curvature
    result, weight = Inference(), problem.profile.weight
    varies = problem.free & (notes != Note.BOUNDED)
    if not varies.any():
        return result
    curvature = solution.last.curvature.plus(problem.penalty.l2[problem.free]).select(varies[problem.free])
    bread = formulas.inverse(curvature.head_matrix() * weight)
    if bread is None:
        return Inference(findings=[Finding("errors", "The Hessian is singular, so there are no standard errors.")])

    coefficients = problem.spread(solution.point)
    covariance, result.statistics = _covariance(training, problem, coefficients, varies, bread, options)
    outputs, columns = np.nonzero(varies)
    variances = covariance.diagonal().copy()
    if training.encoder.center is not None:
        for at in np.flatnonzero(columns == 0):  # The intercept on the columns' own scale.
            contrast = -training.encoder.center[columns] * (outputs == outputs[at])
            contrast[at] = 1
            variances[at] = contrast @ covariance @ contrast
    is_valid = notes[varies] == Note.NONE
    clusters = result.statistics.get("clusters", np.inf)
    if clusters < _FEW_CLUSTERS:
        message = f"There are only {clusters} clusters, so the clustered errors are likely to be too small."
        result.findings.append(Finding("errors", message))
    if options.cluster:
        is_void = is_valid & (variances < 1e-10 * bread.diagonal() * weight / problem.profile.rows)
        is_valid &= ~is_void
        if is_void.any():
            message = "Some terms fit each cluster exactly, so they have no clustered error. Cluster on another column."
            result.findings.append(Finding("errors", message))
    result.std_errors = np.full(notes.shape, np.nan)
    result.std_errors[varies] = np.where(is_valid, np.sqrt(np.maximum(variances, 0)), np.nan)

    estimates, shown = coefficients[varies], is_valid & (columns > 0)
    names = np.array(training.design.terms(), object)
    if tests := _wald_tests(training, estimates, covariance, columns, is_valid, clusters):
        result.tables["wald_tests"] = tests
    has_intercept = bool(columns[0] == 0)
    if len(notes) == 1 and shown.any():
        inflation = formulas.variance_inflation(curvature.block, bread.diagonal() * weight, has_intercept)
        result.tables["variance_inflation"] = {"term": list(names[columns[shown]]), "vif": inflation[shown].tolist()}
    if shown.any() and training.encoder.class_weights is None:
        result.tables["marginal_effects"] = _marginal_effects(training, problem, solution, varies, covariance, shown)
    return result


def _marginal_effects(
    training: Training,
    problem: Problem,
    solution: Solution,
    varies: np.ndarray,
    covariance: np.ndarray,
    shown: np.ndarray,
) -> dict[str, list]:
    """`covariance` and `shown` are of the coefficients that vary. With more than two classes there are no errors."""
    coefficients, sums, weight = problem.spread(solution.point), solution.last.details, problem.profile.weight
    names, columns = np.array(training.design.terms(), object), np.nonzero(varies)[1]
    bends = sums.bends.reshape(len(varies), -1) / weight
    if len(varies) == 1:
        bend_slope = sums.bend_slope[columns] / weight
        effects = formulas.marginal_effects(coefficients[varies], covariance, bends[0, 0], bend_slope)
        index, figures = {"term": list(names[columns[shown]])}, [each[shown] for each in effects]
    else:
        kept = np.unique(columns[shown])
        classes = [value for value in training.encoder.label.values for _ in kept]
        index = {"class": classes, "term": list(names[kept]) * len(varies)}
        figures = [(bends @ coefficients[:, kept]).ravel(), np.full(len(classes), np.nan)]
    return index | {name: values.tolist() for name, values in wald_figures(*figures).items()}


def _covariance(
    training: Training,
    problem: Problem,
    coefficients: np.ndarray,
    varies: np.ndarray,
    bread: np.ndarray,
    options: Options,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Also the statistics that say which kind it is."""
    # Class weights are not counts of rows, so classical errors would be wrong.
    is_robust = options.cov_type == "robust" or options.class_weight is not None
    if not (is_robust or options.cluster):
        return bread, {"cov_type": "classical"}
    outputs, columns = problem.outputs, problem.columns
    products = ScoreProducts(training.encoder, problem.loss, coefficients, outputs, columns, bool(options.cluster))
    sums = training.engine.run(products, "robust errors", size=8 * packed_size(problem.size))
    kept = varies[np.ix_(np.array(outputs), columns)].ravel()
    covariance = bread @ unpack_symmetric(sums["meat"], problem.size)[np.ix_(kept, kept)] @ bread
    if not options.cluster:
        return covariance, {"cov_type": "robust"}
    if sums["clusters"] < 2:
        raise DataError(f"Clustered errors need at least two clusters, and {options.cluster!r} has one value.")
    correction = formulas.cluster_correction(sums["clusters"], problem.profile.rows, len(bread))
    return covariance * correction, {"cov_type": "clustered", "clusters": sums["clusters"]}


def _wald_tests(
    training: Training,
    estimates: np.ndarray,
    covariance: np.ndarray,
    columns: np.ndarray,
    is_valid: np.ndarray,
    clusters: float,
) -> dict[str, list]:
    tests = []
    for group, span in training.design.spans:
        members = np.flatnonzero((span.start <= columns) & (columns < span.stop) & is_valid)
        if len(members) and not isinstance(group.only, Vector) and (span.stop - span.start > 1 or len(members) > 1):
            test = formulas.wald_test(estimates[members], covariance[np.ix_(members, members)])
            # The clusters' scores add up to 0, so they can test one term fewer than their number.
            tests.append((group.name, *(test if len(members) < clusters else (np.nan, len(members), np.nan))))
    return dict(zip(("column", "chi_square", "df", "p_value"), map(list, zip(*tests, strict=True)), strict=False))


def fit_statistics(problem: Problem, mean_loss: float, null_loss: float, counts_terms: bool) -> dict[str, float]:
    """`counts_terms` is false where a penalty makes the number of terms overstate the model's freedom."""
    weight, terms = problem.profile.weight, int(problem.free.sum())
    deviance = 2 * weight * mean_loss
    figures = {"deviance": deviance, "null_deviance": 2 * weight * null_loss, "log_likelihood": -deviance / 2}
    figures["pseudo_r2"] = 1 - mean_loss / null_loss
    if counts_terms:
        figures |= {"aic": deviance + 2 * terms, "bic": deviance + terms * float(np.log(weight))}
    return figures
