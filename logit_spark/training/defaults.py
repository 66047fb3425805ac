"""The rules that keep maximum likelihood usable on real tables: thin data, redundancy and separation."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from logit_spark.engine.engines import Engine
from logit_spark.features.factors import Coded
from logit_spark.kernels.losses import BinaryLogistic
from logit_spark.model.record import Finding, Note
from logit_spark.optim.minimise import Solution
from logit_spark.passes.objective import Query
from logit_spark.passes.separation import Gains, Ranges
from logit_spark.stats import diagnosis
from logit_spark.training.hessians import MOST_FOR_ERRORS
from logit_spark.training.objective import ask
from logit_spark.training.preparation import Training
from logit_spark.training.problem import Problem
from logit_spark.training.terms import Terms

SEPARATION_PRIOR = 2.5
_MARGIN_SPREAD = 1.5
"""The standard deviation of the margin that the ridge on all terms expects of them together."""


@dataclass(frozen=True)
class Shrinkage:
    ridge: np.ndarray
    findings: list[Finding]
    is_everywhere: bool


def shrink_thin_data(training: Training, terms: Terms, unshrunk: Problem, is_sampled: bool) -> Shrinkage:
    """The ridge of a fit with no reg_param. `is_sampled` says that weights are no evidence of more rows."""
    profile, spreads, findings = training.profile, np.full(training.design.width, np.inf), []
    counts = profile.counts if is_sampled else terms.repeats
    for group, span in training.design.spans:
        if all(isinstance(factor, Coded) for factor in group.factors) and diagnosis.is_thin(counts[:, span]):
            spreads[span] = diagnosis.level_spread(counts[:, span])
            message = (
                f"{group.name} has {terms.exists[span].sum():,} levels, most with few rows, so its effects are shrunk "
                f"together (a normal prior, deviation {spreads[span.start]:.2g}). reg_param=0 turns this off."
            )
            findings.append(Finding("shrinkage", message))

    count, rarest = int(unshrunk.free[:, 1:].sum()), round(counts[:, 0].min())
    has_too_many = count > MOST_FOR_ERRORS
    is_everywhere = has_too_many or count / max(len(unshrunk.outputs), 1) > rarest
    if is_everywhere:
        rest = np.isinf(spreads) & terms.exists
        variance = max(float((profile.variances / terms.units**2)[rest].sum()), 1e-9)
        # The more rows the rarest class has, the less the prior has to do.
        spread = min(_MARGIN_SPREAD / np.sqrt(variance) * max(1, rarest / 100) ** 0.25, SEPARATION_PRIOR)
        spreads[1:][np.isinf(spreads[1:])] = spread
        why = (
            f"the limit of {MOST_FOR_ERRORS:,} for standard errors"
            if has_too_many
            else f"the rarest class's {rarest:,} rows"
        )
        message = (
            f"The model has {count:,} terms, more than {why}{widest(training)}. Every term gets a ridge (deviation "
            f"{spread:.2g}) and none is diagnosed. reg_param=auto tunes it, and reg_param=0 turns it off."
        )
        findings.append(Finding("limit" if has_too_many else "shrinkage", message))
    return Shrinkage((terms.units / spreads) ** 2 / counts[:, 0].sum(), findings, is_everywhere)


def widest(training: Training) -> str:
    group = max(training.design.groups, key=lambda group: prod(group.shape))
    return f"; the widest column is {group.name}" if prod(group.shape) > 1 else ""


def without_redundant(training: Training, problem: Problem) -> Problem:
    """Of unpenalised terms that together say one thing twice, the later go."""
    columns = np.flatnonzero((problem.free & ~problem.penalty.penalized & ~problem.penalty.bounded).any(axis=0))
    if not 1 < len(columns) <= MOST_FOR_ERRORS + 1:
        return problem

    def found_on(engine: Engine) -> np.ndarray:
        # At zero, the logistic Hessian is the Gram matrix.
        query = Query(np.zeros((1, training.design.width)), BinaryLogistic(), outputs=(0,), columns=columns)
        (answer,) = ask(engine, training.encoder, [query], "checking for redundant terms")
        assert answer.hessian is not None
        return diagnosis.redundant(answer.hessian)

    is_redundant = np.isin(np.arange(training.design.width), columns[_sample_first(training, found_on)])
    return problem.noting(is_redundant, Note.REDUNDANT)


def with_separation_prior(problem: Problem, terms: Terms, separated: np.ndarray) -> Problem:
    rows = max(problem.profile.weight, problem.profile.rows)
    return problem.with_ridge(separated * (terms.units / SEPARATION_PRIOR) ** 2 / rows).noting(
        separated, Note.SEPARATED
    )


def separated_alone(training: Training, problem: Problem) -> np.ndarray:
    """The terms that separate a class by themselves."""

    def found_on(engine: Engine) -> np.ndarray:
        size = 16 * training.profile.counts.size
        ends = engine.run(Ranges(training.encoder), "checking for separation", size=size)["ends"].values
        cut_off = diagnosis.cut_off(ends, training.plan.has_intercept)
        # To cut off the reference class is to send all the others away from it.
        return suspects & (cut_off[1:] if len(suspects) == 1 else cut_off | (cut_off[0] & ~problem.free[0]))

    suspects = may_separate(problem) & ~problem.penalty.bounded
    return _sample_first(training, found_on) if suspects.any() else suspects


def _sample_first(training: Training, found_on: Callable[[Engine], np.ndarray]) -> np.ndarray:
    """What is not redundant or separated in the sample is not so in the table, which then needs no pass."""
    if training.has_pilot and not (found := found_on(training.sample)).any():
        return found
    return found_on(training.engine)


def separated_together(training: Training, terms: Terms, problem: Problem, solution: Solution) -> np.ndarray:
    """The members of a separating combination, or none.

    Newton's step stays long in such a direction though the loss has stopped falling. A pass then checks that
    the step harms no row.
    """
    step = problem.spread(solution.last_step)
    reach = np.abs(step) * terms.units * may_separate(problem)
    if reach.max() > 1e-2:
        ends = training.engine.run(Gains(training.encoder, step), "checking for separation")["ends"].values
        harm, gain = -ends
        if gain > 0.1 and (harm < 1e-2 * min(gain, 1) or solution.value < 1e-6):
            return reach > 1e-2 * reach.max()
    return np.zeros(step.shape, bool)


def may_separate(problem: Problem) -> np.ndarray:
    may = problem.free & ~problem.penalty.penalized & (problem.profile.variances > 0)
    may[:, 0] = False
    return may
