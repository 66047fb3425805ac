"""The rules that keep maximum likelihood usable on real tables: thin data, redundancy and separation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logit_spark.engine.engines import Engine
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.fitting import diagnosis
from logit_spark.fitting.hessians import MOST_FOR_ERRORS
from logit_spark.fitting.objective import ask
from logit_spark.fitting.preparation import PreparedData
from logit_spark.fitting.problem import Problem
from logit_spark.model.result import Finding, Note
from logit_spark.optim.minimise import Solution
from logit_spark.passes.objective import Query
from logit_spark.passes.separation import Gains, Ranges

SEPARATION_PRIOR = 2.5
_MARGIN_SPREAD = 1.5
"""The standard deviation of the margin that a ridge on all coefficients takes as its prior."""


@dataclass(frozen=True)
class Shrinkage:
    """The default ridge of each column, and the findings that explain it."""

    ridge: np.ndarray
    findings: list[Finding]
    is_everywhere: bool


def shrink_thin_data(data: PreparedData, unshrunk: Problem, is_sampled: bool) -> Shrinkage:
    """The ridge of a fit with no reg_param. `is_sampled` says that weights are no evidence of more rows."""
    moments, findings = data.moments, []
    spreads = np.full(data.design.width, np.inf)
    counts = moments.counts if is_sampled else data.info.repeats
    for term, span in data.design.spans:
        if all(factor.level_names for factor in term.factors) and diagnosis.is_thin(counts[:, span]):
            spreads[span] = diagnosis.level_spread(counts[:, span])
            message = (
                f"{term.name} has {data.info.exists[span].sum():,} levels, most with few rows, so its effects are "
                f"shrunk together (a normal prior, deviation {spreads[span.start]:.2g}). reg_param=0 turns this off."
            )
            findings.append(Finding("shrinkage", message))

    count = int(unshrunk.free[:, 1:].sum())
    rarest = round(counts[:, 0].min())
    has_too_many = count > MOST_FOR_ERRORS
    is_everywhere = has_too_many or count / max(len(unshrunk.outputs), 1) > rarest
    if is_everywhere:
        rest = np.isinf(spreads) & data.info.exists
        variance = max(float((moments.variances / data.info.units**2)[rest].sum()), 1e-9)
        # The more rows the rarest class has, the weaker the prior.
        spread = min(_MARGIN_SPREAD / np.sqrt(variance) * max(1, rarest / 100) ** 0.25, SEPARATION_PRIOR)
        spreads[1:][np.isinf(spreads[1:])] = spread
        why = (
            f"the limit of {MOST_FOR_ERRORS:,} for standard errors"
            if has_too_many
            else f"the rarest class's {rarest:,} rows"
        )
        message = (
            f"The model has {count:,} terms, more than {why}{widest(data)}. Every term gets a ridge (deviation "
            f"{spread:.2g}) and none is diagnosed. reg_param=auto tunes it, and reg_param=0 turns it off."
        )
        findings.append(Finding("limit" if has_too_many else "shrinkage", message))
    return Shrinkage((data.info.units / spreads) ** 2 / counts[:, 0].sum(), findings, is_everywhere)


def widest(data: PreparedData) -> str:
    """The clause of a message that names the term with the most columns, if it has several."""
    term = max(data.design.terms, key=lambda term: term.size)
    return f"; the widest column is {term.name}" if term.size > 1 else ""


def without_redundant(data: PreparedData, problem: Problem) -> Problem:
    """Hold at 0 each unpenalised column that is a linear combination of earlier ones."""
    columns = np.flatnonzero((problem.free & ~problem.penalty.penalized & ~problem.penalty.bounded).any(axis=0))
    if not 1 < len(columns) <= MOST_FOR_ERRORS + 1:
        return problem

    def found_on(engine: Engine) -> np.ndarray:
        # At zero, the logistic Hessian is the Gram matrix.
        query = Query(np.zeros((1, data.design.width)), BinaryLogistic(), outputs=(0,), columns=columns)
        (answer,) = ask(engine, data.encoder, [query], "checking for redundant terms")
        assert answer.hessian is not None
        return diagnosis.redundant(answer.hessian)

    is_redundant = np.isin(np.arange(data.design.width), columns[_sample_first(data, found_on)])
    return problem.noting(is_redundant, Note.REDUNDANT)


def with_separation_prior(data: PreparedData, problem: Problem, separated: np.ndarray) -> Problem:
    """Put a weak normal prior on the separated coefficients, so that their estimates are finite."""
    rows = max(problem.moments.weight, problem.moments.rows)
    ridge = separated * (data.info.units / SEPARATION_PRIOR) ** 2 / rows
    return problem.with_ridge(ridge).noting(separated, Note.SEPARATED)


def separated_alone(data: PreparedData, problem: Problem) -> np.ndarray:
    """Which coefficients' columns separate a class by themselves."""

    def found_on(engine: Engine) -> np.ndarray:
        size = 16 * data.moments.counts.size
        ends = engine.run(Ranges(data.encoder), "checking for separation", size=size).values
        cut_off = diagnosis.cut_off(ends, data.plan.has_intercept)
        # A column that separates the reference class makes every other class's coefficient diverge.
        return suspects & (cut_off[1:] if len(suspects) == 1 else cut_off | (cut_off[0] & ~problem.free[0]))

    suspects = may_separate(problem) & ~problem.penalty.bounded
    return _sample_first(data, found_on) if suspects.any() else suspects


def _sample_first(data: PreparedData, found_on: Callable[[Engine], np.ndarray]) -> np.ndarray:
    """Check the table only if the sample shows something: what the sample rules out, the table does too."""
    if data.has_pilot and not (found := found_on(data.sample)).any():
        return found
    return found_on(data.engine)


def separated_together(data: PreparedData, problem: Problem, solution: Solution) -> np.ndarray:
    """The members of a separating combination, or none.

    Newton's step stays long in such a direction though the loss has stopped falling. A pass then checks that
    the step harms no row.
    """
    step = problem.spread(solution.last_step)
    reach = np.abs(step) * data.info.units * may_separate(problem)
    if reach.max() > 1e-2:
        ends = data.engine.run(Gains(data.encoder, step), "checking for separation").values
        harm, gain = -ends
        if gain > 0.1 and (harm < 1e-2 * min(gain, 1) or solution.value < 1e-6):
            return reach > 1e-2 * reach.max()
    return np.zeros(step.shape, bool)


def may_separate(problem: Problem) -> np.ndarray:
    """Which coefficients could grow without limit: the free, unpenalised ones of columns that vary."""
    may = problem.free & ~problem.penalty.penalized & (problem.moments.variances > 0)
    may[:, 0] = False
    return may
