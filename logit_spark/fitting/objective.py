"""Turns the optimiser's requests into passes, and the passes' sums into evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from logit_spark.engine.engines import Engine
from logit_spark.fitting.problem import Problem
from logit_spark.linalg.block import unpack_symmetric
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Evaluation, Request, Solution
from logit_spark.passes.encoder import Encoder
from logit_spark.passes.inference import FirthScore
from logit_spark.passes.objective import ObjectivePass, Query

_BATCH_BYTES = 48 << 20
"""The most that one pass may return. This also bounds the coefficients that it sends to the tasks."""


@dataclass(frozen=True)
class Answer:
    """One query's weighted sums."""

    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None = None
    hessian_weight: np.ndarray | None = None
    """The rows' own second derivatives, summed."""
    weight_gradient: np.ndarray | None = None
    """Its gradient by the coefficients."""


def last_answer(solution: Solution) -> Answer:
    """The sums at the last point that a search evaluated."""
    assert isinstance(solution.last.details, Answer)
    return solution.last.details


def ask(engine: Engine, encoder: Encoder, queries: Sequence[Query], name: str) -> list[Answer]:
    """Answer the queries in as few passes as the byte budget allows."""
    answers = []
    for batch in _batches(queries):
        sums = engine.run(ObjectivePass(encoder, batch), name, size=sum(query.result_bytes for query in batch))
        gradients = sums.gradients.reshape(len(batch), *batch[0].coefficients.shape)
        for number, query in enumerate(batch):
            answer = Answer(float(sums.losses[number]), gradients[number])
            if second := sums.hessians.pop(number, None):
                hessian = _hessian(query, second.packed)
                answer = Answer(answer.loss, answer.gradient, hessian, second.weight, second.weight_gradient)
            elif query.columns is not None:  # Nothing is free, as in a null model with an offset and no intercept.
                answer = replace(answer, hessian=np.zeros((0, 0)))
            answers.append(answer)
    return answers


def _batches(queries: Sequence[Query]) -> Iterator[tuple[Query, ...]]:
    batch: list[Query] = []
    for query in queries:
        if batch and sum(each.result_bytes for each in (*batch, query)) > _BATCH_BYTES:
            yield tuple(batch)
            batch = []
        batch.append(query)
    yield tuple(batch)


def _hessian(query: Query, packed: np.ndarray) -> np.ndarray:
    assert query.columns is not None
    triangles = zip(query.pairs, packed.reshape(len(query.pairs), -1), strict=True)
    blocks = {pair: unpack_symmetric(triangle, len(query.columns)) for pair, triangle in triangles}
    if len(blocks) == 1:
        return blocks.popitem()[1]
    return np.block(
        [[blocks[j, j] if j == k else -blocks[min(j, k), max(j, k)] for k in query.outputs] for j in query.outputs]
    )


@dataclass(frozen=True)
class Objective:
    """The mean loss of some problems, on one engine."""

    engine: Engine
    encoder: Encoder
    problems: Sequence[Problem]
    heads: Sequence[np.ndarray]
    """For each problem, the columns in the dense block of its curvature."""
    head_engine: Engine | None = None
    """A sample that may stand in for the table in a block that is not the whole Hessian."""
    with_weight_gradient: bool = False

    def __call__(self, requests: dict[int, Request]) -> dict[int, Evaluation]:
        queries = {number: self._query(number, request) for number, request in requests.items()}
        sampled = {
            number: query
            for number, query in queries.items()
            if self.head_engine and query.pairs and len(self.heads[number]) < len(self.problems[number].columns)
        }
        exact = [replace(query, columns=None) if number in sampled else query for number, query in queries.items()]
        name = "loss, gradient and Hessian" if any(query.pairs for query in exact) else "loss and gradient"
        answers = dict(zip(queries, ask(self.engine, self.encoder, exact, name), strict=True))
        for number, query in sampled.items():
            assert self.head_engine
            (estimate,) = ask(self.head_engine, self.encoder, [query], "curvature")
            answers[number] = replace(answers[number], hessian=estimate.hessian, hessian_weight=estimate.hessian_weight)
        return {number: self._evaluation(number, answer) for number, answer in answers.items()}

    def _query(self, number: int, request: Request) -> Query:
        problem = self.problems[number]
        query = Query(problem.spread(request.point), problem.family, problem.folds)
        if not request.wants_curvature:
            return query
        weight_gradient = self.with_weight_gradient and len(problem.free) == 1
        return replace(query, outputs=problem.outputs, columns=self.heads[number], weight_gradient=weight_gradient)

    def _evaluation(self, number: int, answer: Answer) -> Evaluation:
        problem = self.problems[number]
        weight = problem.moments.weight
        curvature = None
        if answer.hessian is not None:
            curvature = _curvature(problem, self.heads[number], self.encoder.center, answer)
        return Evaluation(answer.loss / weight, answer.gradient[problem.free] / weight, curvature, answer)


def _curvature(problem: Problem, columns: np.ndarray, center: np.ndarray | None, answer: Answer) -> Curvature:
    assert answer.hessian is not None
    moments, (outputs, width) = problem.moments, problem.free.shape
    head = (np.array(problem.outputs, int)[:, None] * width + columns).ravel()
    block = np.divide(answer.hessian, moments.weight, out=answer.hessian)
    diagonal, intercept_coupling = np.zeros(outputs * width), None
    if len(columns) < len(problem.columns):
        # The mean curvature serves a rare column better than its own, which changes at every step.
        assert answer.hessian_weight is not None
        means = moments.means - (0 if center is None else center)
        means[columns] = 0
        squares = moments.variances + means**2 * ~problem.free[:, :1]
        diagonal = (answer.hessian_weight.diagonal()[:, None] / moments.weight * squares).ravel()
        intercepts = np.repeat(np.arange(outputs) * width, width)
        intercept_coupling = sparse.csr_matrix(
            (np.tile(means, outputs), (intercepts, np.arange(len(diagonal)))), diagonal.shape * 2
        )
    # A sample's block keeps its own diagonal, unless the column is nearly absent from the sample.
    diagonal[head] = np.where(block.diagonal() > diagonal[head] / 100, block.diagonal(), diagonal[head])
    return Curvature(head, block, diagonal, intercept_coupling).select(problem.free.ravel())


@dataclass(frozen=True)
class FirthObjective(Objective):
    """The loss less ½ log det H. The leverages need H at the same point, so each evaluation is two passes."""

    def __call__(self, requests: dict[int, Request]) -> dict[int, Evaluation]:
        with_hessians = {number: replace(each, wants_curvature=True) for number, each in requests.items()}
        uncorrected = super().__call__(with_hessians)
        return {number: self._corrected(number, requests[number], uncorrected[number]) for number in requests}

    def _corrected(self, number: int, request: Request, uncorrected: Evaluation) -> Evaluation:
        assert uncorrected.curvature
        problem = self.problems[number]
        if not problem.size:
            return uncorrected
        weight = problem.moments.weight
        factor, failed = linalg.lapack.dpotrf(uncorrected.curvature.block * weight, lower=True)
        if failed:
            return replace(uncorrected, value=np.inf)
        root = np.zeros((len(factor), problem.free.shape[1]))
        root[:, problem.columns] = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
        score = self.engine.run(FirthScore(self.encoder, problem.spread(request.point), root), "leverages")
        value = uncorrected.value - np.log(factor.diagonal()).sum() / weight
        gradient = uncorrected.gradient - score[problem.columns] / weight
        curvature = uncorrected.curvature if request.wants_curvature else None
        return Evaluation(value, gradient, curvature, uncorrected.details)
