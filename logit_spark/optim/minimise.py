"""Preconditioned L-BFGS with a lasso and bounds.

A search is a generator that yields the points it wants evaluated. So many searches can share each pass.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logit_spark.optim.curvature import Curvature, QuasiNewton
from logit_spark.optim.penalty import Penalty
from logit_spark.optim.step import model_minimum

_CAUTION = 16
"""An inexact Hessian can understate what is left to gain some ten times."""
_NEGLIGIBLE = 1e-12
_ROUNDING = 1e-8
"""Nearly collinear terms can put this much noise in the objective."""
_MOST_TRIALS = 30
# A gap is the decrease that the quadratic model still predicts. These are gaps as shares of the objective.
# An estimate's error goes as their square root.
_VANISHED, _POLISHED, _LAST_BITS = 1e-27, 1e-18, 1e-15


@dataclass(frozen=True)
class Request:
    """A point at which a search wants the loss evaluated."""

    point: np.ndarray
    wants_curvature: bool


@dataclass(frozen=True)
class Evaluation:
    """The loss and its derivatives at a point, without the penalty."""

    value: float
    gradient: np.ndarray
    curvature: Curvature | None = None
    details: object = None
    """Whatever the objective wants back in the `Solution`. The optimiser does not read it."""


@dataclass(frozen=True)
class Settings:
    """When a search stops, and how often it asks for the curvature."""

    tol: float
    max_iter: int
    most_gap: float = math.inf
    """The predicted decrease must be under this too."""
    hessian_cost: float = 0.0
    """What asking for the curvature adds to an evaluation, in evaluations."""
    expected_rate: float = 0.1
    """A guess at how the gap shrinks in an iteration, until it has been seen."""
    confirm: bool = False
    """End with the curvature at the last point evaluated."""
    polish: bool = False
    """Go on past the tolerance while each iteration gains a digit."""
    is_often_flat: bool = False
    """The loss has straight stretches, as a hinge does. It gets more damping, which fades as the loss nears 0."""


@dataclass(frozen=True)
class Solution:
    """Where a search ended, and why."""

    point: np.ndarray
    value: float
    converged: bool
    reason: str
    history: tuple[float, ...]
    last: Evaluation
    last_step: np.ndarray
    curvature: Curvature
    """The latest estimate, without the penalty."""

    def after(self, earlier: "Solution") -> "Solution":
        """This solution, with the history of the search that it continued put first."""
        return replace(self, history=earlier.history + self.history[1:])


Search = Generator[Request, Evaluation, Solution]


def minimise(
    start: np.ndarray, penalty: Penalty, curvature: Curvature | None, damping: np.ndarray, settings: Settings
) -> Search:
    """Search from `start`. `damping` is added to the curvature's diagonal, to keep steps finite on a flat loss."""

    def damped(curvature: Curvature, loss: float) -> Curvature:
        return curvature.plus(penalty.l2 + damping * (1e6 * loss + 1e-6 if settings.is_often_flat else 1))

    x = np.clip(start, penalty.lower, penalty.upper)
    here = yield Request(x, curvature is None or settings.hessian_cost < 0.5)
    curvature = here.curvature or curvature
    assert curvature
    model = QuasiNewton(damped(curvature, here.value))
    history = [here.value + penalty.value(x)]
    gaps: list[float] = []
    refreshed = 0  # The iteration that last brought a new curvature.

    while True:
        value, gradient = history[-1], here.gradient + penalty.l2 * x
        goal, gap = model_minimum(x, gradient, model, penalty)
        gaps.append(gap)
        iterations = len(history) - 1
        is_exact = here.curvature is not None and curvature.is_complete
        target = min(settings.tol * abs(value), settings.most_gap)
        reason = _reason_to_stop(value, gaps, target / (1 if is_exact else _CAUTION), is_exact, settings.polish)
        at_limit = iterations >= settings.max_iter
        if at_limit and gap <= target:
            reason = reason or "the predicted decrease is under the tolerance"
        if reason and (is_exact or not settings.confirm):
            # The last step is too small to need checking, and leaves the lasso's zeros exact.
            return Solution(goal, value - gap, True, reason, tuple(history), here, goal - x, curvature)
        if at_limit and not reason:
            reason = f"it reached max_iter={settings.max_iter}"
            break

        refresh = bool(reason) or _is_curvature_worthwhile(gaps, target, iterations - refreshed, refreshed, settings)
        found = yield from _line_search(x, goal, value, gradient, penalty, refresh)
        if found is None:
            if model.forget():
                continue
            if gap <= min(_ROUNDING * abs(value), settings.most_gap):
                here = (yield Request(x, True)) if settings.confirm and not is_exact else here
                reason = "it reached machine precision"
                return Solution(x, value, True, reason, tuple(history), here, goal - x, curvature)
            reason = "no step lowers the objective"
            break
        moved, there = found
        if there.curvature:
            curvature, refreshed = there.curvature, iterations + 1
            model.refresh(damped(curvature, there.value))
        if not (there.curvature and curvature.is_complete):
            model.learn(moved - x, there.gradient + penalty.l2 * moved - gradient)
        x, here = moved, there
        history.append(here.value + penalty.value(x))
    return Solution(x, value, False, reason, tuple(history), here, goal - x, curvature)


def run_together(
    searches: Sequence[Search], evaluate: Callable[[dict[int, Request]], dict[int, Evaluation]]
) -> list[Solution]:
    """Run searches in step, evaluating all their points at once."""
    requests = {number: next(search) for number, search in enumerate(searches)}
    solutions = {}
    while requests:
        evaluations, requests = evaluate(requests), {}
        for number, evaluation in evaluations.items():
            try:
                requests[number] = searches[number].send(evaluation)
            except StopIteration as finished:
                solutions[number] = finished.value
    return [solutions[number] for number in range(len(searches))]


def _reason_to_stop(value: float, gaps: list[float], target: float, is_exact: bool, polish: bool) -> str | None:
    gap = gaps[-1]
    patience = 1 if is_exact else 5
    if 0 <= value < _NEGLIGIBLE:
        return "the loss is zero"
    is_stuck = len(gaps) > patience and min(gaps[-patience:]) > min(gaps[:-patience]) / 2
    if gap <= _VANISHED * abs(value) or (is_stuck and gap <= _LAST_BITS * abs(value)):
        return "it reached machine precision"
    gains_a_digit = gap > _POLISHED * abs(value) and (len(gaps) < 2 or gap < gaps[-2] / 10)
    return "the predicted decrease is under the tolerance" if gap <= target and not (polish and gains_a_digit) else None


def _is_curvature_worthwhile(gaps: list[float], target: float, age: int, refreshed: int, settings: Settings) -> bool:
    """Yes if it is cheap, if the next point should be the last, or if it would save more passes than it costs."""
    span = min(age, 1 + int(settings.hessian_cost / 4))  # For a costly Hessian, average the rate over more steps.
    is_seen = span and gaps[-1 - span] > 0
    rate = (max(gaps[-1], 0) / gaps[-1 - span]) ** (1 / span) if is_seen else settings.expected_rate
    if settings.hessian_cost < 0.5 or (settings.confirm and gaps[-1] * rate * max(settings.hessian_cost, 1) <= target):
        return True
    shrinkage = max(target, 1e-30) / max(gaps[-1], 1e-30)
    remaining = math.log(shrinkage) / math.log(rate) if 0 < rate < 1 else math.inf
    # Wait longer after each refresh, in case a stale curvature is not why the search is slow.
    return age >= max(1, settings.hessian_cost / 2, refreshed / 2) and remaining > 3 + settings.hessian_cost


def _line_search(
    x: np.ndarray, goal: np.ndarray, value: float, gradient: np.ndarray, penalty: Penalty, wants_curvature: bool
) -> Generator[Request, Evaluation, tuple[np.ndarray, Evaluation] | None]:
    """Backtrack from the goal until the objective falls enough."""
    derivative = float(gradient @ (goal - x)) + penalty.l1_change(x, goal)  # In the direction of the goal.
    length = 1.0
    for trial in range(_MOST_TRIALS):
        moved = goal if length == 1 else x + length * (goal - x)
        there = yield Request(moved, wants_curvature)
        change = there.value + penalty.value(moved) - value
        if max(abs(change), abs(derivative) * length) < _NEGLIGIBLE * abs(value):
            # The loss's own rounding hides so small a change, but the gradients at both ends show it.
            both = gradient + there.gradient + penalty.l2 * moved
            change = float(both @ (moved - x)) / 2 + penalty.l1_change(x, moved)
        if change <= 1e-4 * length * derivative or abs(derivative) < 1e-17 * abs(value):
            return moved, there
        parabola = -derivative * length / (2 * (change - derivative * length)) if math.isfinite(change) else 0
        # Where the loss is flat, the goal can be too far by many orders of magnitude.
        length *= min(max(parabola, 0.1), 0.5 if trial < 3 else 0.1)
    return None
