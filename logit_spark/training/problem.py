"""From options to an optimisation problem: which coefficients are free, and how each is penalised."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logit_spark.errors import OptionError
from logit_spark.features.label import Label
from logit_spark.kernels.losses import Hinge, Loss, loss_named
from logit_spark.model.record import Note
from logit_spark.optim.penalty import Penalty
from logit_spark.options import Options
from logit_spark.stats.profile import Profile
from logit_spark.training.preparation import Training
from logit_spark.training.terms import Terms

FIRST_HINGE_WIDTH = 0.25


@dataclass(frozen=True)
class Problem:
    """Arrays are shaped (outputs, columns of the design)."""

    loss: Loss
    penalty: Penalty
    notes: np.ndarray
    pinned: np.ndarray
    """Held at 0 for want of a reference class, and centred over the classes afterwards."""
    profile: Profile
    references: dict[str, str]
    folds: np.ndarray | None = None
    """For each fold, whether its rows count. None is all rows."""

    @cached_property
    def free(self) -> np.ndarray:
        is_free = (self.notes == Note.NONE) | (self.notes == Note.PENALIZED) | (self.notes == Note.SEPARATED)
        return is_free & ~self.pinned

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.free.any(axis=1)).tolist())

    @property
    def columns(self) -> np.ndarray:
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

    def rounded(self, width: float = FIRST_HINGE_WIDTH) -> "Problem":
        """With its corner rounded, if the loss is the hinge."""
        return replace(self, loss=Hinge(width)) if isinstance(self.loss, Hinge) else self

    def noting(self, where: np.ndarray, note: Note) -> "Problem":
        return replace(self, notes=np.where(where & (self.notes != Note.HIDDEN), np.int8(note), self.notes))

    def with_ridge(self, ridge: np.ndarray) -> "Problem":
        return replace(self, penalty=replace(self.penalty, l2=self.penalty.l2 + ridge))

    def only(self, kept: np.ndarray) -> "Problem":
        return self.noting(~kept, Note.HIDDEN)

    def null_point(self) -> np.ndarray:
        """No effects, and intercepts at the classes' log odds."""
        point, logs = np.zeros(self.free.shape), np.log(np.maximum(self.profile.class_weights, 1e-300))
        point[:, 0] = (logs - logs[0])[-len(point) :]
        return point * self.free


def outputs_of(label: Label, options: Options) -> int:
    return len(label.values) if options.family == "multinomial" else 1


def penalty_factors(terms: Terms, options: Options, outputs: int) -> np.ndarray:
    factors = np.ones((outputs, terms.design.width))
    if options.penalty_factor:
        for output, columns, factor in terms.named(options.penalty_factor, "penalty_factor", outputs):
            factors[output, columns] = factor
    factors[:, 0] = 0
    return factors


def make_problem(
    training: Training,
    terms: Terms,
    options: Options,
    reg_param: float,
    elastic_net_param: float,
    *,
    ridge: np.ndarray | float = 0.0,
    folds: np.ndarray | None = None,
    plain: bool = False,
) -> Problem:
    """`ridge` is added to the penalty that the options ask for. `plain` follows MLlib's conventions."""
    profile = training.profile if folds is None else training.profile.of_folds(folds)
    outputs = outputs_of(training.encoder.label, options)
    strength = reg_param * penalty_factors(terms, options, outputs)
    scales = terms.scales(options.standardize, profile)
    lower, upper = np.full(strength.shape, -np.inf), np.full(strength.shape, np.inf)
    bounds = list(terms.named(options.bounds, "bounds", outputs)) if options.bounds else []
    for output, columns, (low, high) in bounds:
        lower[output, columns], upper[output, columns] = low, high
    l1, l2 = strength * elastic_net_param * scales, strength * (1 - elastic_net_param) * scales**2 + ridge
    penalty = Penalty(l1, l2, lower, upper)

    is_reference, references = terms.references(options.reference or {}, penalty.penalized)
    # With no intercept, a column of ones takes its place. MLlib gives it 0 all the same.
    is_constant = (profile.variances == 0) & (terms.exists[0] | plain | (profile.means == 0))
    is_constant[0] = False
    notes = np.where(penalty.penalized, Note.PENALIZED, Note.NONE).astype(np.int8)
    # A constant term that may not be 0 is held at its nearest bound.
    nearest = np.clip(0, lower, upper)
    is_held = is_constant & (nearest != 0) & (not plain)
    lower[is_held] = upper[is_held] = nearest[is_held]
    notes[is_constant & ~is_held], notes[:, is_reference | ~terms.exists] = Note.CONSTANT, Note.HIDDEN

    pinned = np.zeros(notes.shape, bool)
    if outputs > 1 and (plain or reg_param):
        pinned[0] = ~(penalty.penalized | penalty.bounded).any(axis=0)
    elif outputs > 1:
        notes[0] = Note.HIDDEN
    for output, columns, _ in bounds:
        if (notes[output, columns] == Note.HIDDEN).all():
            raise OptionError(
                f"bounds names {terms.design.terms_at(columns[:1])[0]!r} where it is the reference level or class, "
                "which is always 0. Bound the others, choose another level with reference, or give reg_param."
            )
    loss = loss_named(options.loss, options.family, options.formulation)
    return Problem(loss, penalty, notes, pinned, profile, references, folds)
