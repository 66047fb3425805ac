"""Fits under MLlib's conventions: the objective as given, with no default rules and no statistics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logit_spark.engine.table import Table
from logit_spark.errors import DataError, LabelError
from logit_spark.features.label import MOST_CLASSES, label_key
from logit_spark.model.record import Account, Record
from logit_spark.options import Options
from logit_spark.training.preparation import Training, prepared
from logit_spark.training.problem import Problem, make_problem
from logit_spark.training.records import make_record
from logit_spark.training.search import Start
from logit_spark.training.solver import Solver
from logit_spark.training.terms import Terms

_ABSENT_SHARE = 1e-12
"""A class with no rows starts at this probability, which is zero to within any tolerance."""


def fit_plain(
    table: Table, candidates: Sequence[Options], *, auto_family: bool = False, fewest_classes: int = 0
) -> list[Record]:
    """A record for each candidate, converged or not, all from the same passes.

    Candidates may differ in reg_param, elastic_net_param, standardize and the values of their bounds; the rest
    is the first's. `auto_family` makes the fit multinomial if there are more than two classes.
    """
    first = candidates[0]
    with prepared(table, first, plain=True) as found:
        _refuse_gaps(found.account)
        count = class_count(found.encoder.label.values, fewest_classes)
        family = family_of(None if auto_family else first.family, count)
        candidates = [replace(options, family=family) for options in candidates]
        training = _with_every_class(found, count)
        terms = Terms(training)
        problems = [
            make_problem(training, terms, each, (each.reg_param or (0.0,))[0], each.elastic_net_param[0], plain=True)
            for each in candidates
        ]
        solver = Solver(training, terms, first, None)
        solutions = solver.solve(problems, _starts(solver, problems, first.max_iter), tol=first.tol)
        solved = zip(problems, solutions, candidates, strict=True)
        return [make_record(training, *each, reading={}) for each in solved]


def class_count(labels: Sequence[Any], fewest: int) -> int:
    """Labels are class numbers, so every number up to the greatest is a class."""
    if wrong := [label for label in labels if not (0 <= label < MOST_CLASSES and label % 1 == 0)]:
        raise LabelError(
            f"Labels must be whole numbers from 0 to {MOST_CLASSES - 1}, and one is {wrong[0]}. "
            "Number the classes with StringIndexer, or use logit_spark.fit."
        )
    return max(int(max(labels)) + 1, fewest)


def family_of(wanted: str | None, classes: int) -> str:
    if wanted == "binomial" and classes > 2:
        raise LabelError(f"A binomial fit takes the labels 0 and 1, and here they go up to {classes - 1}.")
    return wanted or ("multinomial" if classes > 2 else "binomial")


def _refuse_gaps(account: Account) -> None:
    gaps = {**account.missing, "label": account.rows_left_out.get("no label", 0)}
    if listing := ", ".join(f"{name} ({rows:,} row{'s' * (rows != 1)})" for name, rows in gaps.items() if rows):
        raise DataError(f"There is a null or NaN in {listing}. Fill or drop those rows, or use logit_spark.fit.")


def _with_every_class(training: Training, count: int) -> Training:
    """With the classes 0 to count − 1, whether or not they have rows."""
    label, profile = training.encoder.label, training.profile
    if len(label.values) == count:
        return training
    placing = np.eye(count)[:, np.array(label.values, int)]
    first = placing @ profile.first
    first[:, ~placing.any(axis=1), 0] = _ABSENT_SHARE * profile.weight
    label = replace(label, values=tuple(range(count)), classes={label_key(k): k for k in range(count)})
    profile = replace(profile, first=first, counts=placing @ profile.counts)
    return replace(training, encoder=replace(training.encoder, label=label), profile=profile)


def _starts(solver: Solver, problems: Sequence[Problem], max_iter: int) -> list[Start]:
    if not max_iter:
        return [Start(problem.null_point()) for problem in problems]
    if len(problems) == 1:
        return [solver.pilot.start(problems[0])]
    return solver.pilot.starts_along(problems)
