"""The next point: the minimum of the quadratic model under the lasso and the bounds. It costs no pass."""

import numpy as np

from logit_spark.optim.curvature import QuasiNewton
from logit_spark.optim.penalty import Penalty


def model_minimum(
    x: np.ndarray, gradient: np.ndarray, model: QuasiNewton, penalty: Penalty
) -> tuple[np.ndarray, float]:
    """The point that minimises the model from `x`, and the decrease that the model predicts there."""
    if penalty.is_smooth:
        step = model.solve(gradient)
        return x - step, float(gradient @ step) / 2

    # An active-set method. A rough model is not worth solving exactly.
    point, model_gradient, decrease = x, gradient, 0.0
    for _ in range(200 if model.start.is_complete else 10):
        steepest = penalty.steepest(point, model_gradient)
        low, high = penalty.smooth_box(point, steepest)
        direction = _newton_direction(point, steepest, low, high, model)
        with np.errstate(all="ignore"):
            room = np.where(direction != 0, (np.where(direction > 0, high, low) - point) / direction, np.inf).min()
        # A long step, clipped, settles many coefficients at once. A step to the first limit cannot fail.
        length = 1.0
        while True:
            moved = np.clip(point + length * direction, low, high)
            step = moved - point
            gradient_change = model.times(step)
            gain = -float(step @ (steepest + gradient_change / 2))
            if gain > 0 or length <= room * (1 + 1e-9):
                break
            length = max(length / 4, room * (1 + 1e-10))
        if gain <= 0:
            break
        point, model_gradient, decrease = moved, model_gradient + gradient_change, decrease + gain
        if room >= 1 and gain <= 1e-4 * decrease:
            break
    return point, decrease


def _newton_direction(
    point: np.ndarray, steepest: np.ndarray, low: np.ndarray, high: np.ndarray, model: QuasiNewton
) -> np.ndarray:
    """Newton's direction over the free coefficients, holding those that it would gradient_change past a limit."""
    free = (steepest != 0) | ((low < point) & (point < high))
    while True:
        direction = -model.solve(steepest, free)
        blocked = np.where(direction < 0, point <= low, point >= high) & (direction != 0)
        if not blocked.any():
            return direction
        free &= ~blocked
