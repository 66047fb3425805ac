"""From options to an optimisation problem: which coefficients are free, and how each is penalised."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logit_spark.errors import OptionError
from logit_spark.families.family import Family
from logit_spark.fitting.moments import Moments
from logit_spark.fitting.preparation import PreparedData
from logit_spark.model.result import Note
from logit_spark.optim.penalty import Penalty
from logit_spark.options import Options

FIRST_SMOOTHING = 0.25
"""The width over which a loss's corner is rounded at first."""


@dataclass(frozen=True)
class Problem:
    """One penalised loss to minimise. Arrays are shaped (outputs, columns of the design)."""

    family: Family
    penalty: Penalty
    notes: np.ndarray
    pinned: np.ndarray
    """Held at 0 for want of a reference class, and centred over the classes afterwards."""
    moments: Moments
    references: dict[str, str]
    folds: np.ndarray | None = None
    """For each fold, whether its rows count. None is all rows."""

    @cached_property
    def free(self) -> np.ndarray:
        """Which coefficients the optimiser moves."""
        is_free = (self.notes == Note.NONE) | (self.notes == Note.PENALIZED) | (self.notes == Note.SEPARATED)
        return is_free & ~self.pinned

    @property
    def outputs(self) -> tuple[int, ...]:
        """The outputs that have a free coefficient."""
        return tuple(np.flatnonzero(self.free.any(axis=1)).tolist())

    @property
    def columns(self) -> np.ndarray:
        """The columns that have a free coefficient."""
        return np.flatnonzero(self.free.any(axis=0))

    @property
    def size(self) -> int:
        """The side of the Hessian."""
        return len(self.outputs) * len(self.columns)

    def spread(self, point: np.ndarray) -> np.ndarray:
        """The optimiser's vector, as all the coefficients."""
        coefficients = np.zeros(self.free.shape)
        coefficients[self.free] = point
        return coefficients

    def per_coefficient(self, per_column: np.ndarray) -> np.ndarray:
        """A figure of each column, as one for each entry of the optimiser's vector."""
        return np.broadcast_to(per_column, self.free.shape)[self.free]

    def smoothed(self, width: float = FIRST_SMOOTHING) -> "Problem":
        """With the corner of its loss rounded, if it has one."""
        return replace(self, family=self.family.smoothed(width))

    def noting(self, where: np.ndarray, note: Note) -> "Problem":
        """With a note on the coefficients in a mask, except the hidden ones."""
        return replace(self, notes=np.where(where & (self.notes != Note.HIDDEN), np.int8(note), self.notes))

    def with_ridge(self, ridge: np.ndarray) -> "Problem":
        """With more ridge on each coefficient."""
        return replace(self, penalty=replace(self.penalty, l2=self.penalty.l2 + ridge))

    def only(self, kept: np.ndarray) -> "Problem":
        """With the coefficients outside a mask held at 0."""
        return self.noting(~kept, Note.HIDDEN)

    def null_point(self) -> np.ndarray:
        """No effects, and intercepts at the classes' log odds."""
        point = np.zeros(self.free.shape)
        point[:, 0] = self.family.null_margins(self.moments.class_weights)
        return point * self.free


def penalty_factors(data: PreparedData, options: Options) -> np.ndarray:
    """Each coefficient's multiple of the penalty, shaped (outputs, columns)."""
    outputs = options.model_family.outputs(len(data.encoder.label.values))
    factors = np.ones((outputs, data.design.width))
    if options.penalty_factor:
        for output, columns, factor in data.info.named(options.penalty_factor, "penalty_factor", outputs):
            factors[output, columns] = factor
    factors[:, 0] = 0
    return factors


def make_problem(
    data: PreparedData,
    options: Options,
    reg_param: float,
    elastic_net_param: float,
    *,
    ridge: np.ndarray | float = 0.0,
    folds: np.ndarray | None = None,
) -> Problem:
    """The problem under one penalty, on the rows of some `folds`. `ridge` is added to that penalty."""
    moments = data.moments if folds is None else data.moments.of_folds(folds)
    info, conventions = data.info, data.conventions
    strength = reg_param * penalty_factors(data, options)
    outputs = len(strength)
    scales = info.scales(options.standardize, moments)
    lower, upper = np.full(strength.shape, -np.inf), np.full(strength.shape, np.inf)
    bounds = list(info.named(options.bounds, "bounds", outputs)) if options.bounds else []
    for output, columns, (low, high) in bounds:
        lower[output, columns], upper[output, columns] = low, high
    l1 = strength * elastic_net_param * scales
    l2 = strength * (1 - elastic_net_param) * scales**2 + ridge
    penalty = Penalty(l1, l2, lower, upper)

    is_reference, references = info.references(options.reference or {}, penalty.penalized)
    # With no intercept, a column of ones takes its place.
    is_constant = (moments.variances == 0) & (info.exists[0] | conventions.zeroes_every_constant | (moments.means == 0))
    is_constant[0] = False
    notes = np.where(penalty.penalized, Note.PENALIZED, Note.NONE).astype(np.int8)
    # A constant column's coefficient that may not be 0 is held at its nearest bound.
    nearest = np.clip(0, lower, upper)
    is_held = is_constant & (nearest != 0) & (not conventions.zeroes_every_constant)
    lower[is_held] = upper[is_held] = nearest[is_held]
    notes[is_constant & ~is_held] = Note.CONSTANT
    notes[:, is_reference | ~info.exists] = Note.HIDDEN

    pinned = np.zeros(notes.shape, bool)
    if outputs > 1 and (conventions.centres_classes or reg_param):
        pinned[0] = ~(penalty.penalized | penalty.bounded).any(axis=0)
    elif outputs > 1:
        notes[0] = Note.HIDDEN
    for output, columns, _ in bounds:
        if (notes[output, columns] == Note.HIDDEN).all():
            raise OptionError(
                f"bounds names {info.design.names_at(columns[:1])[0]!r} where it is the reference level or class, "
                "which is always 0. Bound the others, choose another level with reference, or give reg_param."
            )
    return Problem(options.model_family, penalty, notes, pinned, moments, references, folds)
