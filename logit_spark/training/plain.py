"""Fits under MLlib's conventions: the objective as given, with no default rules and no statistics."""

from collections.abc import Sequence
from dataclasses import replace

from logit_spark.engine.table import Table
from logit_spark.errors import LabelError
from logit_spark.model.record import Record
from logit_spark.options import Options
from logit_spark.training.preparation import prepared
from logit_spark.training.problem import make_problem
from logit_spark.training.records import make_record
from logit_spark.training.solver import Solver
from logit_spark.training.terms import Terms


def fit_plain(table: Table, candidates: Sequence[Options], *, auto_family: bool = False) -> list[Record]:
    """A record for each candidate, converged or not, all from the same passes.

    Candidates may differ in reg_param, elastic_net_param, standardize and the values of their bounds; the rest
    is the first's. `auto_family` makes the fit multinomial if a label is above 1.
    """
    with prepared(table, candidates[0], plain=True) as training:
        classes = training.encoder.label.values
        if auto_family:
            family = "multinomial" if max(classes) > 1 else "binomial"
            candidates = [replace(options, family=family) for options in candidates]
        if candidates[0].family == "binomial" and len(classes) > 2:
            raise LabelError(f"A binomial fit takes two classes, and the label has {len(classes)}.")
        terms = Terms(training)
        problems = [
            make_problem(training, terms, each, (each.reg_param or (0.0,))[0], each.elastic_net_param[0], plain=True)
            for each in candidates
        ]
        solver = Solver(training, terms, candidates[0], None)
        solutions = solver.solve(problems, solver.starts_along(problems), tol=candidates[0].tol)
        solved = zip(problems, solutions, candidates, strict=True)
        return [make_record(training, *each, reading={}) for each in solved]
