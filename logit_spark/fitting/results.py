"""Writes a solved problem up as a result."""

import unicodedata
from collections import defaultdict
from dataclasses import fields, replace

import numpy as np

from logit_spark.fitting.estimates import on_own_scale
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.fitting.safeguards import SEPARATION_PRIOR
from logit_spark.model.json_values import as_json
from logit_spark.model.result import Convergence, Finding, FitResult, Note
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.terms.design import Design

_FINDINGS = {
    Note.SEPARATED: (
        "separation",
        "No finite estimate exists for {}: it separates the classes, alone or with others. "
        f"Each is steadied by a normal prior with deviation {SEPARATION_PRIOR}, and has no standard error.",
    ),
    Note.REDUNDANT: ("redundancy", "Earlier terms say all that there is in {}, so the estimate is 0."),
    Note.CONSTANT: ("constant", "There is no variation in {}, so the estimate is 0."),
}


def make_result(data: PreparedData, problem: Problem, solution: Solution, options: Options) -> FitResult:
    """The result of a solved problem, as yet without standard errors or metrics."""
    coefficients, penalty = problem.spread(solution.point), problem.penalty
    at_bound = problem.free & ((coefficients == penalty.lower) | (coefficients == penalty.upper))
    notes = problem.noting(at_bound & ~penalty.penalized, Note.BOUNDED).notes
    # A level that training never saw gets the mean effect. A listed coefficient keeps its own estimate.
    estimates = on_own_scale(data, problem, coefficients)
    filled = data.design.with_unseen_levels(estimates, data.moments.means)
    convergence = Convergence(
        converged=solution.converged,
        reason=solution.reason,
        iterations=len(solution.history) - 1,
        passes=data.table.passes,
        objective=float(solution.value),
        history=tuple(map(float, solution.history)),
        mode=data.engine.mode,
    )
    given = {each.name: as_json(getattr(options, each.name)) for each in fields(options) if each.name != "warm_start"}
    findings = [] if solution.converged else [Finding("unconverged", f"The fit did not converge: {solution.reason}.")]
    return FitResult(
        design=data.design,
        label=data.encoder.label,
        weight=data.plan.roles.weight,
        offset=data.plan.roles.offset,
        options=given,
        schema=data.schema,
        estimates=np.where(notes == Note.HIDDEN, filled, estimates),
        notes=notes,
        std_errors=None,
        means=data.moments.means,
        convergence=convergence,
        account=replace(data.summary, references=problem.references),
        findings=(*findings, *_spelling_findings(data.design), *_findings(data, notes)),
        statistics={"terms": int((notes != Note.HIDDEN).sum())},
    )


def _spelling_findings(design: Design, most: int = 5) -> list[Finding]:
    """Levels that differ only in how they are typed. They stay apart, since in a code the case may matter."""
    findings = []
    for name, category in design.categories.items():
        alike = defaultdict(list)
        for level in (*category.levels, *category.pooled):
            alike[" ".join(unicodedata.normalize("NFKC", level).split()).casefold().removesuffix(".")].append(level)
        if sets := [", ".join(map(repr, levels)) for levels in alike.values() if len(levels) > 1]:
            more = f"; and {len(sets) - most:,} more sets" if len(sets) > most else ""
            message = (
                f"Levels of {name} differ only by case, padding, width or a full stop: {'; '.join(sets[:most])}{more}. "
                "Each is taken for a value of its own. If they mean the same, spell them alike."
            )
            findings.append(Finding("spelling", message))
    return findings


def _findings(data: PreparedData, notes: np.ndarray, most: int = 8) -> list[Finding]:
    findings = []
    for note, (kind, message) in _FINDINGS.items():
        if len(columns := np.flatnonzero((notes == note).any(axis=0))):
            names = ", ".join(data.design.names_at(columns[:most]))
            more = f" and {len(columns) - most:,} more terms" if len(columns) > most else ""
            findings.append(Finding(kind, message.format(names + more)))
    return findings
