"""Writes a solved problem up as a record."""

from collections import defaultdict
from dataclasses import fields, replace

import numpy as np

from logit_spark.features.design import Design
from logit_spark.features.factors import Category
from logit_spark.model.file import as_json
from logit_spark.model.record import Convergence, Finding, Note, Record
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.training.defaults import SEPARATION_PRIOR
from logit_spark.training.estimates import on_own_scale
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem

_FINDINGS = {
    Note.SEPARATED: (
        "separation",
        "No finite estimate exists for {}: it separates the classes, alone or with others. "
        f"Each is steadied by a normal prior with deviation {SEPARATION_PRIOR}, and has no standard error.",
    ),
    Note.REDUNDANT: ("redundancy", "Earlier terms say all that there is in {}, so the estimate is 0."),
    Note.CONSTANT: ("constant", "There is no variation in {}, so the estimate is 0."),
}


def make_record(training: Training, problem: Problem, solution: Solution, options: Options, reading: dict) -> Record:
    coefficients, penalty = problem.spread(solution.point), problem.penalty
    at_bound = problem.free & ((coefficients == penalty.lower) | (coefficients == penalty.upper))
    notes = problem.noting(at_bound & ~penalty.penalized, Note.BOUNDED).notes
    # What training never saw gets the mean effect; a term that is listed keeps its own estimate.
    estimates = on_own_scale(training, problem, coefficients)
    filled = training.design.with_unseen_levels(estimates, training.profile.means)
    convergence = Convergence(
        converged=solution.converged,
        reason=solution.reason,
        iterations=len(solution.history) - 1,
        passes=training.source.passes,
        objective=float(solution.value),
        history=tuple(map(float, solution.history)),
        mode=training.engine.mode,
    )
    findings = [] if solution.converged else [Finding("unconverged", f"The fit did not converge: {solution.reason}.")]
    return Record(
        design=training.design,
        label=training.encoder.label,
        weight=training.plan.roles.weight,
        offset=training.plan.roles.offset,
        options={
            each.name: as_json(getattr(options, each.name)) for each in fields(options) if each.name != "warm_start"
        },
        reading=reading,
        estimates=np.where(notes == Note.HIDDEN, filled, estimates),
        notes=notes,
        std_errors=None,
        means=training.profile.means,
        convergence=convergence,
        account=replace(training.account, references=problem.references),
        findings=(*findings, *_spelling_findings(training.design), *_findings(training, notes)),
        statistics={"terms": int((notes != Note.HIDDEN).sum())},
    )


def _spelling_findings(design: Design, most: int = 5) -> list[Finding]:
    """Levels that differ only by case or padding. They stay apart, since in a code the case may matter."""
    factors = (factor for group in design.groups for factor in group.factors)
    findings = []
    for name, category in {each.name: each for each in factors if isinstance(each, Category)}.items():
        alike = defaultdict(list)
        for level in (*category.levels, *category.pooled):
            alike[" ".join(level.split()).casefold()].append(level)
        if sets := [", ".join(map(repr, levels)) for levels in alike.values() if len(levels) > 1]:
            more = f"; and {len(sets) - most:,} more sets" if len(sets) > most else ""
            message = (
                f"Levels of {name} differ only by case or padding: {'; '.join(sets[:most])}{more}. "
                "Each is taken for a value of its own. If they mean the same, spell them alike."
            )
            findings.append(Finding("spelling", message))
    return findings


def _findings(training: Training, notes: np.ndarray, most: int = 8) -> list[Finding]:
    findings = []
    for note, (kind, message) in _FINDINGS.items():
        if len(columns := np.flatnonzero((notes == note).any(axis=0))):
            names = ", ".join(training.design.terms_at(columns[:most]))
            more = f" and {len(columns) - most:,} more terms" if len(columns) > most else ""
            findings.append(Finding(kind, message.format(names + more)))
    return findings
