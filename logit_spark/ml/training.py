"""Fits under MLlib's conventions: the objective as given, with no default rules and no statistics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from logit_spark.data.label import MOST_CLASSES, label_key
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, LabelError
from logit_spark.fitting.conventions import MLLIB
from logit_spark.fitting.preparation import PreparedData, prepare
from logit_spark.fitting.problem import make_problem
from logit_spark.fitting.results import make_result
from logit_spark.fitting.search import Start
from logit_spark.fitting.solver import fit_many
from logit_spark.model.result import DataSummary, FitResult
from logit_spark.options import Options

_ABSENT_SHARE = 1e-12
"""A class with no rows starts at this probability, which is zero to within any tolerance."""


def fit_candidates(
    table: Table, candidates: Sequence[Options], *, auto_family: bool = False, fewest_classes: int = 0
) -> list[FitResult]:
    """A result for each candidate, converged or not, all from the same passes.

    Candidates may differ in reg_param, elastic_net_param, standardize and the values of their bounds; the rest
    is the first's. `auto_family` makes the fit multinomial if there are more than two classes.
    """
    first = candidates[0]
    with prepare(table, first, MLLIB) as found:
        _refuse_missing(found.summary)
        labels = cast(Sequence[float], found.encoder.label.values)  # The estimator casts the label to a double.
        count = class_count(labels, fewest_classes)
        family = family_of(None if auto_family else first.family, count)
        candidates = [replace(options, family=family) for options in candidates]
        data = _with_every_class(found, count)
        problems = [
            make_problem(data, each, (each.reg_param or (0.0,))[0], each.elastic_net_param[0]) for each in candidates
        ]
        starts = None if first.max_iter else [Start(problem.null_point()) for problem in problems]
        solutions = fit_many(data, problems, starts)
        return [make_result(data, *each) for each in zip(problems, solutions, candidates, strict=True)]


def class_count(labels: Sequence[float], fewest: int) -> int:
    """The number of classes. Labels are class numbers, so every number up to the greatest counts."""
    if wrong := [label for label in labels if not (0 <= label < MOST_CLASSES and label % 1 == 0)]:
        raise LabelError(
            f"Labels must be whole numbers from 0 to {MOST_CLASSES - 1}, and one is {wrong[0]}. "
            "Number the classes with StringIndexer, or use logit_spark.fit."
        )
    return max(int(max(labels)) + 1, fewest)


def family_of(wanted: str | None, classes: int) -> str:
    """The family of a fit: the one wanted, or else the one that suits the number of classes."""
    if wanted == "binomial" and classes > 2:
        raise LabelError(f"A binomial fit takes the labels 0 and 1, and here they go up to {classes - 1}.")
    return wanted or ("multinomial" if classes > 2 else "binomial")


def _refuse_missing(summary: DataSummary) -> None:
    missing = {**summary.missing, "label": summary.rows_left_out.get("no label", 0)}
    listing = ", ".join(f"{name} ({rows:,} row{'s' * (rows != 1)})" for name, rows in missing.items() if rows)
    if listing:
        raise DataError(f"There is a null or NaN in {listing}. Fill or drop those rows, or use logit_spark.fit.")


def _with_every_class(data: PreparedData, count: int) -> PreparedData:
    """With the classes 0 to count − 1, whether or not they have rows."""
    label, moments = data.encoder.label, data.moments
    if len(label.values) == count:
        return data
    placing = np.eye(count)[:, np.array(label.values, int)]
    first = placing @ moments.first
    first[:, ~placing.any(axis=1), 0] = _ABSENT_SHARE * moments.weight
    label = replace(label, values=tuple(range(count)), classes={label_key(k): k for k in range(count)})
    moments = replace(moments, first=first, counts=placing @ moments.counts)
    return replace(data, encoder=replace(data.encoder, label=label), moments=moments)
