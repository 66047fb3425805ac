"""A plain NumPy Newton solver for both formulations, to check the package against. It shares no code with it.

With margins m = Xβ + b + offset and W = Σw, it minimises (1/W) Σ wᵢ lossᵢ + ½ λ Σ (sⱼβⱼ)².
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

Derivatives = tuple[np.ndarray, np.ndarray, np.ndarray]

_MOST_STEPS = 200


def _log_sigmoid(m: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -m)


def signed_loss(g: np.ndarray, m: np.ndarray) -> Derivatives:
    """log(1 + e^−gm) for g in {−1, +1}, and its first two derivatives by m."""
    right, wrong = np.exp(_log_sigmoid(g * m)), np.exp(_log_sigmoid(-g * m))
    return np.logaddexp(0, -g * m), -g * wrong, right * wrong


def binary_loss(y: np.ndarray, m: np.ndarray) -> Derivatives:
    """−y log σ(m) − (1 − y) log(1 − σ(m)) for y in {0, 1}, and its first two derivatives by m."""
    log_p, log_q = _log_sigmoid(m), _log_sigmoid(-m)
    return -y * log_p - (1 - y) * log_q, np.exp(log_p) - y, np.exp(log_p + log_q)


_FORMULATIONS = {"signed": (signed_loss, (-1, 1)), "binary": (binary_loss, (0, 1))}


def fit(
    X: ArrayLike,
    y: ArrayLike,
    *,
    formulation: str = "binary",
    weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reg_param: float = 0.0,
    standardize: bool | ArrayLike = True,
    fit_intercept: bool = True,
) -> np.ndarray:
    """The intercept (0 if there is none), then one coefficient for each column of X.

    `y` is in the formulation's coding. sⱼ is a column's standard deviation where `standardize`, which may be
    one flag for each column, and otherwise 1. Beside an intercept, a constant column gets 0.
    """
    if formulation not in _FORMULATIONS:
        raise ValueError("formulation must be signed or binary")
    loss, coding = _FORMULATIONS[formulation]
    columns, labels = np.asarray(X, float), np.asarray(y, float)
    if not np.isin(labels, coding).all():
        raise ValueError(f"The {formulation} formulation takes the labels {coding[0]} and {coding[1]}")
    shares = np.ones(len(labels)) if weight is None else np.asarray(weight, float)
    shares = shares / shares.sum()
    offsets = np.asarray(0.0 if offset is None else offset, float)

    is_constant = np.ptp(columns[shares > 0], axis=0) == 0
    means = np.where(is_constant, columns[shares.argmax()], shares @ columns)
    deviations = np.sqrt(shares @ (columns - means) ** 2 / (1 - shares @ shares))
    root_penalty = np.sqrt(reg_param) * np.where(standardize, deviations, 1.0)

    centre = means if fit_intercept else np.zeros_like(means)
    design = np.column_stack([np.full(len(labels), float(fit_intercept)), columns - centre])
    ridge = np.diag([0.0, *root_penalty])
    basis = _whitening(np.vstack([np.sqrt(shares)[:, None] * design, ridge]))
    design, ridge = design @ basis, ridge @ basis
    penalty = ridge.T @ ridge

    def objective(point: np.ndarray) -> Derivatives:
        losses, slopes, curvatures = loss(labels, design @ point + offsets)
        return (
            shares @ losses + point @ penalty @ point / 2,
            (shares * slopes) @ design + penalty @ point,
            (design.T * (shares * curvatures)) @ design + penalty,
        )

    coefficients = basis @ _newton(objective, np.zeros(basis.shape[1]))
    coefficients[0] -= centre @ coefficients[1:]
    return coefficients


def _whitening(matrix: np.ndarray) -> np.ndarray:
    """B such that matrix @ B has orthonormal columns. Newton's steps are then accurate at any scale."""
    lengths = np.linalg.norm(matrix, axis=0)
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    _, singular, directions = np.linalg.svd(matrix * scales, full_matrices=False)
    kept = singular > 1e-12 * singular[0]
    return scales[:, None] * directions[kept].T / singular[kept]


def _newton(objective: Callable[[np.ndarray], Derivatives], point: np.ndarray) -> np.ndarray:
    value, gradient, hessian = objective(point)
    for _ in range(_MOST_STEPS):
        step = np.linalg.lstsq(hessian, -gradient, rcond=None)[0]
        if np.abs(step).max(initial=0) <= 1e-9 * max(1, np.abs(point).max(initial=0)):
            return point + step  # Convergence is quadratic, so this last step reaches machine precision.
        # Near the optimum the value changes by less than its rounding, so a tiny rise is allowed.
        while (trial := objective(point + step))[0] > value * (1 + 1e-13):
            step /= 2
        point, (value, gradient, hessian) = point + step, trial
    raise ArithmeticError(f"No optimum in {_MOST_STEPS} Newton steps: the classes may be separated")
