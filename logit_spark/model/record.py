"""Everything that a fit found. It holds no rows of the data, and needs no Spark."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from logit_spark.features.columns import Input
from logit_spark.features.design import Design
from logit_spark.features.label import Label

_Z_95 = float(special.ndtri(0.975))


class Note(IntEnum):
    """Why a coefficient lacks some of its figures. Saved models hold these numbers."""

    HIDDEN = -1  # Not a term: a reference level, a reference class, or a slot for unseen levels.
    NONE = 0
    PENALIZED = 1
    SEPARATED = 2
    REDUNDANT = 3
    CONSTANT = 4
    BOUNDED = 5


@dataclass(frozen=True)
class Convergence:
    converged: bool
    reason: str
    iterations: int
    passes: int
    """Every Spark pass over the rows, the first included. 0 if the table never was in Spark."""
    objective: float
    history: tuple[float, ...]
    """The objective at the start and after each iteration."""
    mode: str
    """Where the rows were during the iterations: driver, staged or streamed."""


@dataclass(frozen=True)
class Account:
    """What became of the table's rows and columns. Rows that `where` rejects are never read."""

    note: str | None
    """How the source was read."""
    rows_read: int
    rows_used: int
    rows_held_out: int
    rows_left_out: dict[str, int]
    """By reason."""
    class_rows: tuple[int, ...]
    columns_left_out: dict[str, str]
    """The reason for each."""
    missing: dict[str, int]
    references: dict[str, str]
    """The reference level of each category that has one."""


@dataclass(frozen=True)
class Finding:
    """Something that the user should know before trusting the model."""

    kind: str
    """unconverged, separation, redundancy, constant, spelling, shrinkage, limit, errors, leak or drift."""
    message: str


@dataclass(frozen=True, eq=False)
class Record:
    design: Design
    label: Label
    weight: Input | None
    offset: Input | None
    options: dict[str, Any]
    """The options of the fit, as JSON."""
    reading: dict[str, Any]
    """The training table's `reading`."""
    estimates: np.ndarray
    """Shaped (outputs, design.width), on the columns' own scale. One output for two classes, else one each."""
    notes: np.ndarray
    """A `Note` for each estimate."""
    std_errors: np.ndarray | None
    means: np.ndarray
    """The training mean of each column of the design."""
    convergence: Convergence
    account: Account
    findings: tuple[Finding, ...] = ()
    statistics: dict[str, Any] = field(default_factory=dict)
    """Single figures: reg_param, elastic_net_param, deviance, null_deviance, log_likelihood, aic, bic..."""
    tables: dict[str, dict[str, list]] = field(default_factory=dict)
    """Columns of wald_tests, variance_inflation, marginal_effects, cv_curve and cv_path, where they apply."""
    assessment: dict[str, Any] = field(default_factory=dict)
    """JSON from `scoring`: training and validation metrics, and the baseline for drift."""

    @property
    def is_multinomial(self) -> bool:
        return self.options["family"] == "multinomial"

    @property
    def has_probability(self) -> bool:
        return self.options["loss"] == "logistic"

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.label.values

    @property
    def positive_label(self) -> Any:
        return None if self.is_multinomial else self.classes[1]

    def index_of(self, outputs: np.ndarray, columns: np.ndarray) -> pd.Index:
        """The names of some coefficients: term, or (class, term)."""
        terms = np.array(self.design.terms(), object)[columns]
        if not self.is_multinomial:
            return pd.Index(terms, name="term")
        return pd.MultiIndex.from_arrays([[self.classes[k] for k in outputs], terms], names=["class", "term"])

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        listed = np.nonzero(self.notes != Note.HIDDEN)
        estimate, notes = self.estimates[listed], self.notes[listed]
        error = np.full(len(estimate), np.nan) if self.std_errors is None else self.std_errors[listed]
        has_odds = self.has_probability & ~np.isin(notes, (Note.REDUNDANT, Note.CONSTANT))
        names = np.array(["" if note == Note.NONE else note.name.lower() for note in Note if note >= 0], object)
        with np.errstate(over="ignore"):
            odds_ratio = np.where(has_odds, np.exp(estimate), np.nan)
        figures = {**wald_figures(estimate, error), "odds_ratio": odds_ratio, "note": names[notes]}
        return pd.DataFrame(figures, self.index_of(*listed))


def wald_figures(estimate: np.ndarray, error: np.ndarray) -> dict[str, np.ndarray]:
    """Estimates with their z, two-sided p and 95% interval."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimate / error
    return {
        "estimate": estimate,
        "std_error": error,
        "z": z,
        "p_value": 2 * special.ndtr(-np.abs(z)),
        "ci_low": estimate - _Z_95 * error,
        "ci_high": estimate + _Z_95 * error,
    }
