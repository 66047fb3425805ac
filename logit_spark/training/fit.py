"""One fit, from a table to a record."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logit_spark.errors import ConvergenceError, LimitError, OptionError
from logit_spark.model.record import Finding, Note, Record
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table
from logit_spark.scoring.assessment import assess
from logit_spark.training import defaults
from logit_spark.training.checkpoint import Checkpoint
from logit_spark.training.estimates import from_model
from logit_spark.training.formula import label_of
from logit_spark.training.hessians import MOST_FOR_ERRORS
from logit_spark.training.inference import Inference, fit_statistics, infer
from logit_spark.training.preparation import Training, prepared
from logit_spark.training.problem import Problem, make_problem
from logit_spark.training.records import make_record
from logit_spark.training.search import Start
from logit_spark.training.solver import Solver
from logit_spark.training.terms import Terms
from logit_spark.training.tuning import cross_validate

log = logging.getLogger("logit_spark")

_MOST_SEPARATION_ROUNDS = 4
_DIAGNOSIS_TOL = 1e-10
"""Solved more finely than this, a separating direction is lost in rounding."""


def fit_table(data: Any, options: Options) -> Record:
    if in_formula := label_of(options.formula or ""):
        if options.label not in ("", in_formula):
            raise OptionError(f"label is {options.label!r}, but the formula's label is {in_formula!r}.")
        options = replace(options, label=in_formula)
    table = read_table(data, Request(options))
    if table.note:
        log.info("%s", table.note)
    with prepared(table, options) as training:
        record = _Fit(training, Terms(training), options).run(training.reading)
        is_whole = training.sample_rows == training.profile.rows
        assessment, findings = assess(record, training.sample, is_whole, training.held_out)
        convergence = replace(record.convergence, passes=training.source.passes)
        return replace(record, assessment=assessment, findings=(*record.findings, *findings), convergence=convergence)


@dataclass
class _Fit:
    training: Training
    terms: Terms
    options: Options

    def __post_init__(self) -> None:
        checkpoint = Checkpoint(self.options, self.training.fingerprint) if self.options.checkpoint else None
        self.solver = Solver(self.training, self.terms, self.options, checkpoint)
        self.findings: list[Finding] = []
        self.is_logistic = self.options.loss == "logistic"

    def run(self, reading: dict) -> Record:
        options, tables, guess = self.options, {}, None
        if options.cross_validates:
            tuning = cross_validate(self.solver, self.terms, options)
            reg_param, elastic_net_param = tuning.reg_param, tuning.elastic_net_param
            tables, guess = tuning.tables, tuning.coefficients
        else:
            reg_param, elastic_net_param = (options.reg_param or (0.0,))[0], options.elastic_net_param[0]
        problem, is_diagnosed = self._problem(reg_param, elastic_net_param)
        has_errors = self._has_errors(problem, reg_param, is_diagnosed)
        if guess is None and options.warm_start is not None:
            guess = self._warm_start(problem)
        problem, solution, null_loss = self._solve(problem, guess, is_diagnosed, has_errors)
        if options.cross_validates:
            solution = solution.after(tuning.solution)
        if not (solution.converged or options.allow_unconverged):
            raise ConvergenceError(
                f"The fit did not converge: {solution.reason}. Raise max_iter, add a penalty with reg_param, "
                "or take it as it is with allow_unconverged."
            )

        record = make_record(self.training, problem, solution, options, reading)
        inference = Inference()
        if has_errors and solution.converged:
            inference = infer(self.training, problem, solution, record.notes, options)
        statistics = record.statistics | inference.statistics
        if options.reg_param is not None:
            statistics |= {"reg_param": reg_param, "elastic_net_param": elastic_net_param}
        if self.is_logistic:
            is_shrunk = (record.notes == Note.PENALIZED).any()
            statistics |= fit_statistics(problem, self._mean_loss(problem, solution), null_loss, not is_shrunk)
        return replace(
            record,
            std_errors=inference.std_errors,
            statistics=statistics,
            tables=tables | inference.tables,
            findings=(*record.findings, *self.findings, *inference.findings),
        )

    def _problem(self, reg_param: float, elastic_net_param: float) -> tuple[Problem, bool]:
        """The problem under the default rules, and whether it is diagnosed."""
        training, terms, options = self.training, self.terms, self.options
        problem = make_problem(training, terms, options, reg_param, elastic_net_param)
        if options.reg_param is None and not options.firth:
            shrinkage = defaults.shrink_thin_data(training, terms, problem, options.cov_type == "robust")
            self.findings += shrinkage.findings
            if shrinkage.findings:
                problem = make_problem(training, terms, options, 0, 0, ridge=shrinkage.ridge)
            if shrinkage.is_everywhere:
                return problem, False
        problem = defaults.without_redundant(training, problem)
        if options.firth and options.weight and problem.profile.weight < problem.size:
            raise OptionError(
                f"firth counts weights as rows, and these add up to {problem.profile.weight:.3g}, less than the "
                f"{problem.size:,} terms. Rescale them to add up to the number of rows."
            )
        if self.is_logistic and not options.firth:
            alone = defaults.separated_alone(training, problem)
            problem = defaults.with_separation_prior(problem, terms, alone) if alone.any() else problem
        return problem, True

    def _has_errors(self, problem: Problem, reg_param: float, is_diagnosed: bool) -> bool:
        options, count = self.options, int(problem.free[:, 1:].sum())
        if not self.is_logistic or reg_param or not is_diagnosed:
            return False
        if count <= MOST_FOR_ERRORS:
            return True
        message = (
            f"The model has {count:,} terms, more than the limit of {MOST_FOR_ERRORS:,} for standard errors"
            f"{defaults.widest(self.training)}. Pool rare levels with min_count to get them."
        )
        if options.firth or options.cluster or options.cov_type == "robust":
            raise LimitError(message)
        self.findings.append(Finding("limit", message))
        return False

    def _warm_start(self, problem: Problem) -> np.ndarray | None:
        guess = from_model(self.training, problem, self.options.warm_start)
        null = self.solver.pilot.null_point(problem)
        losses = self.solver.mean_losses(self.training.sample, [problem] * 2, [guess, null])
        if losses[0] < losses[1]:
            return guess
        log.warning("The warm_start model fits these rows worse than no model does, so it is not used.")
        return None

    def _solve(
        self, problem: Problem, guess: np.ndarray | None, is_diagnosed: bool, exact: bool
    ) -> tuple[Problem, Solution, float]:
        """Solve, steady whatever combination turns out to separate, and solve again. Also gives the null loss."""
        options = self.options
        is_searched = is_diagnosed and self.is_logistic and not options.firth and defaults.may_separate(problem).any()
        is_too_fine = is_searched and options.tol is not None and options.tol < _DIAGNOSIS_TOL
        tol = _DIAGNOSIS_TOL if is_too_fine else options.tol

        solution, null_loss = self._solve_once(problem, guess, exact, tol)
        for round_number in range(1, _MOST_SEPARATION_ROUNDS + 1) if is_searched else ():
            members = defaults.separated_together(self.training, self.terms, problem, solution)
            if not members.any():
                break
            if round_number == _MOST_SEPARATION_ROUNDS:  # The last leaves nothing to chance.
                members = defaults.may_separate(problem)
            problem = defaults.with_separation_prior(problem, self.terms, members)
            solution, null_loss = self._solve_once(problem, None, exact, tol)
        if is_too_fine and solution.converged:
            start = Start(problem.spread(solution.point), solution.curvature)
            solution = self.solver.solve([problem], [start], exact=exact, tol=options.tol)[0].after(solution)
        return problem, solution, null_loss

    def _solve_once(
        self, problem: Problem, guess: np.ndarray | None, exact: bool, tol: float | None
    ) -> tuple[Solution, float]:
        solver, start = self.solver, self.solver.pilot.start(problem, guess, exact=exact)
        if not self.training.plan.roles.offset:
            return solver.solve([problem], [start], exact=exact, tol=tol)[0], self._null_loss(problem)
        # With an offset the null model must be fitted too. It rides the same passes.
        null = problem.only(np.arange(self.training.design.width) == 0)
        starts = [start, Start(solver.pilot.null_point(null))]
        solution, null_solution = solver.solve([problem, null], starts, exact=exact, tol=tol)
        return solution, self._mean_loss(null, null_solution)

    def _mean_loss(self, problem: Problem, solution: Solution) -> float:
        if self.options.firth:
            return solution.last.details.loss / problem.profile.weight
        return solution.value - problem.penalty.value(problem.spread(solution.point))

    def _null_loss(self, problem: Problem) -> float:
        shares = problem.profile.class_weights / problem.profile.weight
        return float(-shares @ np.log(shares) if self.training.plan.has_intercept else np.log(len(shares)))
