"""Converts between the optimiser's coefficients, which are of centred columns, and the model's."""

import numpy as np

from logit_spark.data.label import label_key
from logit_spark.errors import OptionError
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.model.result import FitResult


def on_own_scale(data: PreparedData, problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    """The model's estimates: for uncentred columns, and with pinned coefficients centred over the classes."""
    estimates, center = coefficients.copy(), data.encoder.center
    if center is not None:
        estimates[:, 0] -= coefficients @ center
    pinned = problem.pinned.any(axis=0)
    estimates[:, pinned] -= estimates[:, pinned].mean(axis=0)
    return estimates


def from_model(data: PreparedData, problem: Problem, model: object) -> np.ndarray:
    """An earlier model's coefficients, matched by class and name. One that it lacks starts at 0."""
    if not isinstance(model, FitResult):
        raise OptionError("warm_start takes a model, or the path of a saved one.")
    if model.family.has_margin_per_class != problem.family.has_margin_per_class:
        raise OptionError("warm_start must be a model of the same family, binomial or multinomial.")
    columns = {name: column for column, name in enumerate(model.design.names())}
    matches = np.array([columns.get(name, -1) for name in data.design.names()])
    guess = np.where(matches >= 0, model.estimates[:, matches], 0)
    if model.family.has_margin_per_class:
        known = [model.label.classes.get(label_key(value)) for value in data.encoder.label.values]
        guess = np.array([np.zeros(len(matches)) if output is None else guess[output] for output in known])
        guess -= np.where(problem.free[0], 0, guess[0])
    guess *= problem.free
    if data.encoder.center is not None:
        guess[:, 0] += guess @ data.encoder.center
    return guess
