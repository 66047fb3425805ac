"""The files that `save` and the evaluate command write."""

import json
from typing import Any

import pandas as pd

from logit_spark.evaluation.results import Evaluation
from logit_spark.model.file import dumps
from logit_spark.model.json_values import as_json
from logit_spark.model.result import FitResult
from logit_spark.report.page import report_html
from logit_spark.report.summary import stored_evaluations

# A spreadsheet runs a cell that starts with one of these as a formula, unless the cell is a number.
_FORMULA = r"^(?![+-]?\d+(?:\.\d+)?$)(?=\s*[=+\-@]|[\t\r])"


def model_files(fitted: FitResult) -> dict[str, bytes]:
    """The content of each file in a model's folder, by name."""
    return {
        "model.json": dumps(fitted),
        "coefficients.csv": _coefficients_csv(fitted),
        "metrics.json": _json(fit_metrics(fitted)),
        "report.html": report_html(fitted, stored_evaluations(fitted)).encode(),
    }


def evaluation_files(fitted: FitResult, evaluation: Evaluation) -> dict[str, bytes]:
    """The content of each file that the evaluate command writes, by name."""
    return {
        "metrics.json": _json(evaluation.to_dict()),
        "report.html": report_html(fitted, stored_evaluations(fitted), evaluation).encode(),
    }


def fit_metrics(fitted: FitResult) -> dict[str, Any]:
    """The content of a model's metrics.json."""
    names = ("classes", "positive_label", "convergence", "findings", "statistics", "account")
    measured = {which: fitted.assessment[which] for which in ("training", "validation") if which in fitted.assessment}
    return as_json({"label": fitted.label.input.name} | {name: getattr(fitted, name) for name in names}) | measured


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1, allow_nan=False).encode() + b"\n"


def _coefficients_csv(fitted: FitResult) -> bytes:
    table: pd.DataFrame = fitted.coefficients.reset_index()
    for name in fitted.coefficients.index.names:
        table[name] = table[name].astype(str).astype(object).str.replace(_FORMULA, "'", regex=True)
    # With CRLF, both kinds of line break in a name get quoted.
    return table.to_csv(index=False, lineterminator="\r\n").encode()
