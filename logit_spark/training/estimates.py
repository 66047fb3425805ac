"""Between the optimiser's coefficients, which are of centred columns, and the model's."""

import numpy as np

from logit_spark.errors import OptionError
from logit_spark.features.label import label_key
from logit_spark.model.record import Record
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem


def on_own_scale(training: Training, problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    estimates, center = coefficients.copy(), training.encoder.center
    if center is not None:
        estimates[:, 0] -= coefficients @ center
    pinned = problem.pinned.any(axis=0)
    estimates[:, pinned] -= estimates[:, pinned].mean(axis=0)
    return estimates


def from_model(training: Training, problem: Problem, model: object) -> np.ndarray:
    """An earlier model's coefficients, matched by class and term name. A term that it lacks starts at 0."""
    if not isinstance(model, Record):
        raise OptionError("warm_start takes a model, or the path of a saved one.")
    if model.is_multinomial != (len(problem.free) > 1):
        raise OptionError("warm_start must be a model of the same family, binomial or multinomial.")
    columns = {term: column for column, term in enumerate(model.design.terms())}
    matches = np.array([columns.get(term, -1) for term in training.design.terms()])
    guess = np.where(matches >= 0, model.estimates[:, matches], 0)
    if model.is_multinomial:
        known = [model.label.classes.get(label_key(value)) for value in training.encoder.label.values]
        guess = np.array([np.zeros(len(matches)) if output is None else guess[output] for output in known])
        guess -= np.where(problem.free[0], 0, guess[0])
    guess *= problem.free
    if training.encoder.center is not None:
        guess[:, 0] += guess @ training.encoder.center
    return guess
