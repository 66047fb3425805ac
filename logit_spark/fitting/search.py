"""Runs the optimiser on some problems at once, so that they share each pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logit_spark.fitting.checkpoint import Checkpoint
from logit_spark.fitting.objective import Objective
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Evaluation, Request, Settings, Solution, minimise, run_together


@dataclass(frozen=True)
class Start:
    """The coefficients that a search starts from, and the curvature there if it is known."""

    coefficients: np.ndarray
    curvature: Curvature | None = None


def search(
    objective: Objective,
    starts: Sequence[Start],
    settings: Sequence[Settings],
    units: np.ndarray,
    checkpoint: Checkpoint | None = None,
) -> list[Solution]:
    """Minimise each of the objective's problems, from its own start and under its own settings."""
    problems = objective.problems
    points = [start.coefficients[problem.free] for problem, start in zip(problems, starts, strict=True)]
    penalties = [problem.penalty[problem.free] for problem in problems]
    if checkpoint:
        points = checkpoint.begin(points)

    def evaluate(requests: dict[int, Request]) -> dict[int, Evaluation]:
        evaluations = objective(requests)
        if checkpoint:
            values = {n: each.value + penalties[n].value(requests[n].point) for n, each in evaluations.items()}
            checkpoint.record({n: (value, requests[n].point) for n, value in values.items()})
        return evaluations

    searches = [
        minimise(points[n], penalties[n], starts[n].curvature, problem.per_coefficient(1e-14 * units**2), settings[n])
        for n, problem in enumerate(problems)
    ]
    return run_together(searches, evaluate)
