"""Everything that a fit found. It holds no rows of the data, and needs no Spark."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd
from scipy import special

from logit_spark.column_type import Schema
from logit_spark.data.inputs import Input
from logit_spark.data.label import ClassValue, Label
from logit_spark.families import family_named
from logit_spark.families.family import Family
from logit_spark.terms.design import Design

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
    """How the optimiser ended."""

    converged: bool
    reason: str
    iterations: int
    passes: int
    """Every Spark pass over the rows, the first included. 0 if the table never was in Spark."""
    objective: float
    history: tuple[float, ...]
    """The objective at the start and after each iteration."""
    mode: Literal["driver", "staged", "streamed"]
    """Where the rows were during the iterations: driver, staged or streamed."""


@dataclass(frozen=True)
class DataSummary:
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


class Statistics(TypedDict, total=False):
    """Single figures of a fit. One that does not apply is absent."""

    terms: int
    deviance: float
    null_deviance: float
    log_likelihood: float
    pseudo_r2: float
    aic: float
    bic: float
    reg_param: float
    elastic_net_param: float
    cov_type: Literal["classical", "robust", "clustered"]
    clusters: int


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model, as numbers. `Model` adds the methods."""

    design: Design
    label: Label
    weight: Input | None
    offset: Input | None
    options: dict[str, Any]
    """The options of the fit, as JSON."""
    schema: Schema
    """How the training table was read."""
    estimates: np.ndarray
    """Shaped (outputs, design.width), on the columns' own scale. One output for two classes, else one each."""
    notes: np.ndarray
    """A `Note` for each estimate."""
    std_errors: np.ndarray | None
    means: np.ndarray
    """The training mean of each column of the design."""
    convergence: Convergence
    account: DataSummary
    findings: tuple[Finding, ...] = ()
    statistics: Statistics = field(default_factory=Statistics)
    tables: dict[str, dict[str, list]] = field(default_factory=dict)
    """Columns of wald_tests, variance_inflation, marginal_effects, cv_curve and cv_path, where they apply."""
    assessment: dict[str, Any] = field(default_factory=dict)
    """JSON from `evaluation`: training and validation metrics, and the baseline for drift."""

    @property
    def family(self) -> Family:
        """The kind of model."""
        return family_named(self.options["family"], self.options["loss"], self.options["formulation"])

    @property
    def classes(self) -> tuple[ClassValue, ...]:
        """The label's value for each class. Of two, the negative is first."""
        return self.label.values

    @property
    def positive_label(self) -> ClassValue | None:
        """The value of the positive class, if there is one."""
        return None if self.family.has_margin_per_class else self.classes[1]

    def index_of(self, outputs: np.ndarray, columns: np.ndarray) -> pd.Index:
        """The names of some coefficients: term, or (class, term)."""
        terms = np.array(self.design.names(), object)[columns]
        if not self.family.has_margin_per_class:
            return pd.Index(terms, name="term")
        return pd.MultiIndex.from_arrays([[self.classes[k] for k in outputs], terms], names=["class", "term"])

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """By term: estimate, std_error, z, p_value, ci_low, ci_high, odds_ratio and note."""
        listed = np.nonzero(self.notes != Note.HIDDEN)
        estimate, notes = self.estimates[listed], self.notes[listed]
        error = np.full(len(estimate), np.nan) if self.std_errors is None else self.std_errors[listed]
        has_odds = self.family.has_probability & ~np.isin(notes, (Note.REDUNDANT, Note.CONSTANT))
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
