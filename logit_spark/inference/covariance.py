"""The covariance of the estimates, and the tests and effects that follow from it."""

import numpy as np
from scipy import linalg, special


def inverse(matrix: np.ndarray) -> np.ndarray | None:
    """Invert a symmetric matrix, which is overwritten. None if it is singular to rounding."""
    if not (matrix.diagonal() > 0).all():
        return None
    scale = np.sqrt(matrix.diagonal())
    matrix /= scale
    matrix /= scale[:, None]
    factor, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed or factor.diagonal().min() ** 2 < 1e-14:
        return None
    lower, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    lower /= scale
    lower /= scale[:, None]
    return lower + np.tril(lower, -1).T


def cluster_correction(clusters: int, rows: int, coefficients: int) -> float:
    """The small-sample factor that statsmodels applies."""
    return clusters / (clusters - 1) * (rows - 1) / max(rows - coefficients, 1)


def wald_test(estimates: np.ndarray, covariance: np.ndarray) -> tuple[float, int, float]:
    """Chi-square, degrees of freedom and p for all the estimates being 0."""
    precision = inverse(covariance.copy())
    chi_square = np.nan if precision is None else float(estimates @ precision @ estimates)
    return chi_square, len(estimates), float(special.chdtrc(len(estimates), chi_square))


def variance_inflation(hessian: np.ndarray, variances: np.ndarray, has_intercept: bool) -> np.ndarray:
    """Each variance, over what it would be were its column uncorrelated with the others. The intercept is first."""
    explained = hessian[0] ** 2 / hessian[0, 0] if has_intercept else 0
    return variances * (hessian.diagonal() - explained)


def marginal_effects(
    estimates: np.ndarray, covariance: np.ndarray, weight: float, weight_gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average derivatives of the probability, with errors by the delta method.

    `weight` is the mean of p(1 − p), and `weight_gradient` its gradient by the estimates.
    """
    pulled = covariance @ weight_gradient
    variances = (
        weight**2 * covariance.diagonal() + 2 * weight * estimates * pulled + estimates**2 * (weight_gradient @ pulled)
    )
    return weight * estimates, np.sqrt(variances)
