"""The files that `save` and the evaluate command write."""

import json
from typing import Any

import pandas as pd

from logit_spark.model.file import as_json, dumps
from logit_spark.model.record import Record
from logit_spark.report.page import report_html
from logit_spark.report.summary import stored_evaluations
from logit_spark.scoring.results import Evaluation

# A spreadsheet runs a cell that starts with one of these as a formula, unless the cell is a number.
_FORMULA = r"^(?![+-]?\d+(?:\.\d+)?$)(?=\s*[=+\-@]|[\t\r])"


def model_files(record: Record) -> dict[str, bytes]:
    return {
        "model.json": dumps(record),
        "coefficients.csv": _coefficients_csv(record),
        "metrics.json": _json(fit_metrics(record)),
        "report.html": report_html(record, stored_evaluations(record)).encode(),
    }


def evaluation_files(record: Record, evaluation: Evaluation) -> dict[str, bytes]:
    return {
        "metrics.json": _json(evaluation.to_dict()),
        "report.html": report_html(record, stored_evaluations(record), evaluation).encode(),
    }


def fit_metrics(record: Record) -> dict[str, Any]:
    """The content of a model's metrics.json."""
    told = ("classes", "positive_label", "convergence", "findings", "statistics", "account")
    measured = {which: record.assessment[which] for which in ("training", "validation") if which in record.assessment}
    return as_json({"label": record.label.input.name} | {name: getattr(record, name) for name in told}) | measured


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1, allow_nan=False).encode() + b"\n"


def _coefficients_csv(record: Record) -> bytes:
    table: pd.DataFrame = record.coefficients.reset_index()
    for name in record.coefficients.index.names:
        table[name] = table[name].astype(str).astype(object).str.replace(_FORMULA, "'", regex=True)
    # With CRLF, both kinds of line break in a name get quoted.
    return table.to_csv(index=False, lineterminator="\r\n").encode()
