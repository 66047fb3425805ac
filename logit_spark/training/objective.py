"""Turns the optimiser's requests into passes, and the passes' sums into evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from logit_spark.engine.engines import Engine
from logit_spark.kernels.block import unpack_symmetric
from logit_spark.optim.curvature import Curvature
from logit_spark.optim.minimise import Evaluation, Request
from logit_spark.passes.cases import Encoder
from logit_spark.passes.inference import FirthScore
from logit_spark.passes.objective import ObjectivePass, Query
from logit_spark.training.problem import Problem

_BATCH_BYTES = 48 << 20
"""Of one pass's results. Its coefficients, which travel in the closure, are no more than this."""


@dataclass(frozen=True)
class Answer:
    """One query's weighted sums."""

    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None
    bends: np.ndarray | None
    """The rows' curvatures, summed."""
    bend_slope: np.ndarray | None


def ask(engine: Engine, encoder: Encoder, queries: Sequence[Query], name: str) -> list[Answer]:
    """Answer the queries in as few passes as the byte budget allows."""
    answers = []
    for batch in _batches(queries):
        sums = engine.run(ObjectivePass(encoder, batch), name, size=sum(query.result_bytes for query in batch))
        gradients = sums["gradients"].reshape(len(batch), *batch[0].coefficients.shape)
        for number, query in enumerate(batch):
            hessian = _hessian(query, sums.pop(f"hessian {number}", None)) if query.columns is not None else None
            vectors = [sums.get(f"{name} {number}") for name in ("bends", "bend slope")]
            answers.append(Answer(float(sums["losses"][number]), gradients[number], hessian, *vectors))
    return answers


def _batches(queries: Sequence[Query]) -> Iterator[tuple[Query, ...]]:
    batch: list[Query] = []
    for query in queries:
        if batch and sum(each.result_bytes for each in (*batch, query)) > _BATCH_BYTES:
            yield tuple(batch)
            batch = []
        batch.append(query)
    yield tuple(batch)


def _hessian(query: Query, packed: np.ndarray | None) -> np.ndarray:
    assert query.columns is not None
    if packed is None:  # Nothing is free, as in a null model with an offset and no intercept.
        return np.zeros((0, 0))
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
    with_bend_slope: bool = False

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
            answers[number] = replace(answers[number], hessian=estimate.hessian, bends=estimate.bends)
        return {number: self._evaluation(number, answer) for number, answer in answers.items()}

    def _query(self, number: int, request: Request) -> Query:
        problem = self.problems[number]
        query = Query(problem.spread(request.point), problem.loss, problem.folds)
        if not request.wants_curvature:
            return query
        bend_slope = self.with_bend_slope and len(problem.free) == 1
        return replace(query, outputs=problem.outputs, columns=self.heads[number], bend_slope=bend_slope)

    def _evaluation(self, number: int, answer: Answer) -> Evaluation:
        problem = self.problems[number]
        weight = problem.profile.weight
        curvature = (
            None if answer.hessian is None else _curvature(problem, self.heads[number], self.encoder.center, answer)
        )
        return Evaluation(answer.loss / weight, answer.gradient[problem.free] / weight, curvature, answer)


def _curvature(problem: Problem, columns: np.ndarray, center: np.ndarray | None, answer: Answer) -> Curvature:
    assert answer.hessian is not None
    profile, (outputs, width) = problem.profile, problem.free.shape
    head = (np.array(problem.outputs, int)[:, None] * width + columns).ravel()
    block = np.divide(answer.hessian, profile.weight, out=answer.hessian)
    diagonal, lean = np.zeros(outputs * width), None
    if len(columns) < len(problem.columns):
        # The mean curvature serves a rare term better than its own, which changes at every step.
        assert answer.bends is not None
        means = profile.means - (0 if center is None else center)
        means[columns] = 0
        squares = profile.variances + means**2 * ~problem.free[:, :1]
        diagonal = (answer.bends.diagonal()[:, None] / profile.weight * squares).ravel()
        intercepts = np.repeat(np.arange(outputs) * width, width)
        lean = sparse.csr_matrix((np.tile(means, outputs), (intercepts, np.arange(len(diagonal)))), diagonal.shape * 2)
    # A sample's block keeps its own diagonal, unless it has all but missed the term.
    diagonal[head] = np.where(block.diagonal() > diagonal[head] / 100, block.diagonal(), diagonal[head])
    return Curvature(head, block, diagonal, lean).select(problem.free.ravel())


@dataclass(frozen=True)
class FirthObjective(Objective):
    """The loss less ½ log det H. The leverages need H at the same point, so each evaluation is two passes."""

    def __call__(self, requests: dict[int, Request]) -> dict[int, Evaluation]:
        plain = super().__call__({number: replace(each, wants_curvature=True) for number, each in requests.items()})
        return {number: self._corrected(number, requests[number], plain[number]) for number in requests}

    def _corrected(self, number: int, request: Request, plain: Evaluation) -> Evaluation:
        assert plain.curvature
        problem = self.problems[number]
        if not problem.size:
            return plain
        weight = problem.profile.weight
        factor, failed = linalg.lapack.dpotrf(plain.curvature.block * weight, lower=True)
        if failed:
            return replace(plain, value=np.inf)
        root = np.zeros((len(factor), problem.free.shape[1]))
        root[:, problem.columns] = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
        score = self.engine.run(FirthScore(self.encoder, problem.spread(request.point), root), "leverages")["score"]
        value = plain.value - np.log(factor.diagonal()).sum() / weight
        gradient = plain.gradient - score[problem.columns] / weight
        return Evaluation(value, gradient, plain.curvature if request.wants_curvature else None, plain.details)
