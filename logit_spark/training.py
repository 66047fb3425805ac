"""One whole fit, from a table to its result. Start reading here."""

import logging
from dataclasses import replace

import numpy as np

from logit_spark.errors import ConvergenceError, LimitError, OptionError
from logit_spark.evaluation.assessment import assess
from logit_spark.fitting import safeguards
from logit_spark.fitting.estimates import from_model
from logit_spark.fitting.hessians import MOST_FOR_ERRORS
from logit_spark.fitting.objective import last_answer
from logit_spark.fitting.pilot import Pilot
from logit_spark.fitting.preparation import PreparedData, prepare
from logit_spark.fitting.problem import Problem, make_problem
from logit_spark.fitting.results import make_result
from logit_spark.fitting.search import Start
from logit_spark.fitting.solver import fit_many, mean_losses
from logit_spark.inference.standard_errors import Inference, fit_statistics, infer
from logit_spark.model.result import Finding, FitResult, Note
from logit_spark.optim.minimise import Solution
from logit_spark.options import Options
from logit_spark.readers.request import Request
from logit_spark.readers.sources import Data, read_table
from logit_spark.selection.cross_validation import cross_validate
from logit_spark.terms.formula import label_of

log = logging.getLogger("logit_spark")

_MOST_SEPARATION_ROUNDS = 4
_DIAGNOSIS_TOL = 1e-10
"""Solved more finely than this, a separating direction is lost in rounding."""


def fit_table(source: Data, options: Options) -> FitResult:
    """Read a table, choose a penalty, solve, infer and assess."""
    if in_formula := label_of(options.formula or ""):
        if options.label not in ("", in_formula):
            raise OptionError(f"label is {options.label!r}, but the formula's label is {in_formula!r}.")
        options = replace(options, label=in_formula)
    table = read_table(source, Request(options))
    if table.note:
        log.info("%s", table.note)
    with prepare(table, options) as data:
        fitted = _Fit(data).run()
        is_whole = data.sample_rows == data.moments.rows
        assessment, findings = assess(fitted, data.sample, is_whole, data.table)
        convergence = replace(fitted.convergence, passes=data.table.passes)
        return replace(fitted, assessment=assessment, findings=(*fitted.findings, *findings), convergence=convergence)


class _Fit:
    """One model of a prepared table, under the default safeguards and with its statistics."""

    def __init__(self, data: PreparedData) -> None:
        self.data, self.options = data, data.options
        self.pilot = Pilot(data)
        self.findings: list[Finding] = []
        self.has_likelihood = data.options.model_family.has_probability

    def run(self) -> FitResult:
        options, tables, guess = self.options, {}, None
        if options.cross_validates:
            tuning = cross_validate(self.data)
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

        fitted = make_result(self.data, problem, solution, options)
        inference = Inference()
        if has_errors and solution.converged:
            inference = infer(self.data, problem, solution, fitted.notes)
        statistics = fitted.statistics | inference.statistics
        if options.reg_param is not None:
            statistics |= {"reg_param": reg_param, "elastic_net_param": elastic_net_param}
        if self.has_likelihood:
            is_shrunk = (fitted.notes == Note.PENALIZED).any()
            statistics |= fit_statistics(problem, self._mean_loss(problem, solution), null_loss, not is_shrunk)
        return replace(
            fitted,
            std_errors=inference.std_errors,
            statistics=statistics,
            tables=tables | inference.tables,
            findings=(*fitted.findings, *self.findings, *inference.findings),
        )

    def _problem(self, reg_param: float, elastic_net_param: float) -> tuple[Problem, bool]:
        """The problem under the default rules, and whether it is diagnosed."""
        data, options = self.data, self.options
        problem = make_problem(data, options, reg_param, elastic_net_param)
        if options.reg_param is None and not options.firth:
            shrinkage = safeguards.shrink_thin_data(data, problem, options.cov_type == "robust")
            self.findings += shrinkage.findings
            if shrinkage.findings:
                problem = make_problem(data, options, 0, 0, ridge=shrinkage.ridge)
            if shrinkage.is_everywhere:
                return problem, False
        problem = safeguards.without_redundant(data, problem)
        if options.firth and options.weight and problem.moments.weight < problem.size:
            raise OptionError(
                f"firth counts weights as rows, and these add up to {problem.moments.weight:.3g}, less than the "
                f"{problem.size:,} terms. Rescale them to add up to the number of rows."
            )
        if self.has_likelihood and not options.firth:
            alone = safeguards.separated_alone(data, problem)
            problem = safeguards.with_separation_prior(data, problem, alone) if alone.any() else problem
        return problem, True

    def _has_errors(self, problem: Problem, reg_param: float, is_diagnosed: bool) -> bool:
        options = self.options
        count = int(problem.free[:, 1:].sum())
        if not self.has_likelihood or reg_param or not is_diagnosed:
            return False
        if count <= MOST_FOR_ERRORS:
            return True
        message = (
            f"The model has {count:,} terms, more than the limit of {MOST_FOR_ERRORS:,} for standard errors"
            f"{safeguards.widest(self.data)}. Pool rare levels with min_count to get them."
        )
        if options.firth or options.cluster or options.cov_type == "robust":
            raise LimitError(message)
        self.findings.append(Finding("limit", message))
        return False

    def _warm_start(self, problem: Problem) -> np.ndarray | None:
        guess = from_model(self.data, problem, self.options.warm_start)
        null = self.pilot.null_point(problem)
        losses = mean_losses(self.data, self.data.sample, [problem] * 2, [guess, null])
        if losses[0] < losses[1]:
            return guess
        log.warning("The warm_start model fits these rows worse than no model does, so it is not used.")
        return None

    def _solve(
        self, problem: Problem, guess: np.ndarray | None, is_diagnosed: bool, exact: bool
    ) -> tuple[Problem, Solution, float]:
        """Solve, put a prior on any combination that separates, and solve again. Also gives the null loss."""
        options = self.options
        can_separate = self.has_likelihood and not options.firth
        is_searched = is_diagnosed and can_separate and safeguards.may_separate(problem).any()
        is_too_fine = is_searched and options.tol is not None and options.tol < _DIAGNOSIS_TOL
        tol = _DIAGNOSIS_TOL if is_too_fine else options.tol

        solution, null_loss = self._solve_once(problem, guess, exact, tol)
        for round_number in range(1, _MOST_SEPARATION_ROUNDS + 1) if is_searched else ():
            members = safeguards.separated_together(self.data, problem, solution)
            if not members.any():
                break
            if round_number == _MOST_SEPARATION_ROUNDS:  # The last round puts the prior on every candidate.
                members = safeguards.may_separate(problem)
            problem = safeguards.with_separation_prior(self.data, problem, members)
            solution, null_loss = self._solve_once(problem, None, exact, tol)
        if is_too_fine and solution.converged:
            start = Start(problem.spread(solution.point), solution.curvature)
            solution = fit_many(self.data, [problem], [start], exact=exact)[0].after(solution)
        return problem, solution, null_loss

    def _solve_once(
        self, problem: Problem, guess: np.ndarray | None, exact: bool, tol: float | None
    ) -> tuple[Solution, float]:
        start = self.pilot.start(problem, guess, exact=exact)
        if not self.data.plan.roles.offset:
            return fit_many(self.data, [problem], [start], exact=exact, tol=tol)[0], self._null_loss(problem)
        # With an offset the null model must be fitted too. It shares the same passes.
        null = problem.only(np.arange(self.data.design.width) == 0)
        starts = [start, Start(self.pilot.null_point(null))]
        solution, null_solution = fit_many(self.data, [problem, null], starts, exact=exact, tol=tol)
        return solution, self._mean_loss(null, null_solution)

    def _mean_loss(self, problem: Problem, solution: Solution) -> float:
        if self.options.firth:
            return last_answer(solution).loss / problem.moments.weight
        return solution.value - problem.penalty.value(problem.spread(solution.point))

    def _null_loss(self, problem: Problem) -> float:
        shares = problem.moments.class_weights / problem.moments.weight
        return float(-shares @ np.log(shares) if self.data.plan.has_intercept else np.log(len(shares)))
