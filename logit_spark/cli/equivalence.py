"""Shows on the user's own table that the two formulations, and an independent solver, give one model."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from logit_spark import reference
from logit_spark.api import Model, fit
from logit_spark.data.missing import MissingRule
from logit_spark.data.reader import Reader
from logit_spark.data.rows import Rows
from logit_spark.engine.open_table import Layout, open_table
from logit_spark.errors import ConvergenceError, LimitError
from logit_spark.model.result import Note
from logit_spark.options import Options
from logit_spark.readers.columns import Columns
from logit_spark.readers.request import Request
from logit_spark.readers.sources import Data, read_table

MOST_ROWS, MOST_CELLS, MOST_TERMS = 100_000, 20_000_000, 2_000
"""The reference holds a dense matrix on the driver."""

_FORMULATIONS: Final = ("signed", "binary")
_TIGHT_TOL = 1e-20


@dataclass(frozen=True)
class Comparison:
    """Each difference is the largest of any coefficient, and relative where the coefficient is beyond ±1."""

    rows: int
    terms: int
    signed_vs_binary: float
    reference_rows: int
    reference_terms: int
    signed_vs_reference: float
    binary_vs_reference: float

    @property
    def largest(self) -> float:
        """The greatest of the three differences."""
        return float(np.max([self.signed_vs_binary, self.signed_vs_reference, self.binary_vs_reference]))

    def __str__(self) -> str:
        whole = f"{self.terms:,} terms, {self.rows:,} rows"
        sample = "a sample of " if self.reference_rows < self.rows else ""
        checked = f"{self.reference_terms:,} terms, {sample}{self.reference_rows:,} rows"
        return (
            "The largest difference of any coefficient:\n"
            f"  signed and binary      {self.signed_vs_binary:.1e}  ({whole})\n"
            f"  signed and reference   {self.signed_vs_reference:.1e}  ({checked})\n"
            f"  binary and reference   {self.binary_vs_reference:.1e}  ({checked})"
        )


def compare(data: Data, given: dict[str, Any]) -> Comparison:
    """Fit both formulations, then check each against the reference, on a sample if the table is large."""
    given = {"tol": _TIGHT_TOL, "reg_param": 0} | given
    options = Options.of(**given)
    signed, binary = _fit_both(data, given)
    rows, terms = binary.account.rows_used, len(binary.coefficients)
    signed_vs_binary = _difference(signed.estimates, binary.estimates)
    room = min(MOST_ROWS, MOST_CELLS // binary.design.width)
    if room < rows:
        frame = read_table(data, Request(options, binary.schema)).frame
        data = frame.sample(fraction=room / rows, seed=options.seed)
        signed, binary = _fit_both(data, given)
    sample = _rows_of(data, binary, options)
    return Comparison(
        rows=rows,
        terms=terms,
        signed_vs_binary=signed_vs_binary,
        reference_rows=len(sample),
        reference_terms=int(_is_free(binary, options).sum()),
        signed_vs_reference=_from_reference(signed, sample, options),
        binary_vs_reference=_from_reference(binary, sample, options),
    )


def _fit_both(data: Data, given: dict[str, Any]) -> list[Model]:
    models = []
    for formulation in _FORMULATIONS:
        model = fit(data, formulation=formulation, **given)
        models.append(model)
        if model.design.width > MOST_TERMS:
            raise LimitError(
                f"The model has {model.design.width:,} terms, and the reference takes {MOST_TERMS:,}. "
                "Choose fewer with --features, --exclude or --min-count."
            )
    return models


def _rows_of(data: Data, model: Model, options: Options) -> Rows:
    """The rows that the model was fitted on."""
    label_keys = frozenset(model.label.classes) if model.label.leaves_out_others else None
    reader = Reader(
        model.design.inputs, model.label.input, label_keys, model.weight, model.offset, MissingRule(options.missing)
    )
    table = read_table(data, Request(options, model.schema))
    with open_table(table, reader, list, Layout(Columns(table).condition(options.where, "where"))) as opened:
        return Rows.concatenate(opened.result)


def _is_free(model: Model, options: Options) -> np.ndarray:
    """The coefficients that the reference's objective decides. A prior or a rule decides the others."""
    free = np.isin(model.notes[0], [Note.NONE, Note.PENALIZED] if options.penalizes else [Note.NONE])
    if options.penalizes and options.standardize:
        # The product of a number and a category is scaled in a way that the reference lacks.
        free[1:] &= (model.design.is_number | model.design.is_indicator)[1:]
    return free


def _from_reference(model: Model, rows: Rows, options: Options) -> float:
    """The largest difference from the reference, which solves for the free coefficients with the rest held."""
    matrix = model.design.encode(rows).to_dense()
    estimates, free = model.estimates[0], _is_free(model, options)
    features = np.flatnonzero(free[1:]) + 1
    y, formulation = model.label.classes_of(rows), model.options["formulation"]
    try:
        expected = reference.fit(
            matrix[:, features],
            2 * y - 1 if formulation == "signed" else y,
            formulation=formulation,
            weight=rows.weight,
            offset=matrix[:, ~free] @ estimates[~free] + (0 if rows.offset is None else rows.offset),
            reg_param=(options.reg_param or [0])[0],
            standardize=model.design.is_number[features] & options.standardize,
            fit_intercept=bool(free[0]),
        )
    except ArithmeticError as error:
        raise ConvergenceError(f"The reference failed. {error}. Add a small --reg-param.") from None
    return _difference(np.r_[estimates[0] * free[0], estimates[features]], expected)


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected))))
