"""The pass of every iteration: loss, gradient and curvature for a batch of coefficient vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from logit_spark.features.rows import Rows
from logit_spark.kernels.block import pack_symmetric, packed_size
from logit_spark.kernels.losses import Loss
from logit_spark.kernels.sums import Sums
from logit_spark.passes.cases import Cases, Encoder


@dataclass(frozen=True)
class Query:
    coefficients: np.ndarray
    """Shaped (outputs, terms)."""
    loss: Loss
    folds: np.ndarray | None = None
    """For each fold, whether its rows count. None is all rows."""
    outputs: tuple[int, ...] = ()
    columns: np.ndarray | None = None
    """The Hessian's block for these outputs and columns is wanted."""
    bend_slope: bool = False
    """The binary logistic curvature's own gradient is wanted, for the errors of marginal effects."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(self.outputs, 2)) if self.columns is not None else []

    @property
    def result_bytes(self) -> int:
        block = 0 if self.columns is None else len(self.pairs) * packed_size(len(self.columns))
        return 8 * (block + self.coefficients.size * (1 + self.bend_slope))


@dataclass(frozen=True)
class ObjectivePass:
    """Weighted sums, not yet divided: "losses", "gradients", and the second-order sums under "<name> <query>"."""

    encoder: Encoder
    queries: tuple[Query, ...]

    def __call__(self, blocks: Iterator[Rows]) -> Sums:
        stacked = np.concatenate([query.coefficients for query in self.queries])
        losses, gradients = np.zeros(len(self.queries)), np.zeros(stacked.shape)
        bends = {number: _Bends(query) for number, query in enumerate(self.queries) if query.pairs}
        outputs = len(self.queries[0].coefficients)
        for cases in self.encoder.cases(blocks, max(len(stacked), outputs**2 * bool(bends))):
            margins = cases.margins(stacked)
            targets = {loss: loss.targets(cases.classes) for loss in {query.loss for query in self.queries}}
            for number, query in enumerate(self.queries):
                own = margins[number * outputs : (number + 1) * outputs]
                weights = cases.weights if query.folds is None else cases.weights * query.folds[cases.rows.fold]
                values, slopes = query.loss.value_and_slope(own, targets[query.loss])
                losses[number] += values @ weights
                if number in bends:
                    bends[number].add(cases, own, weights * query.loss.curvature(own, targets[query.loss]))
                np.multiply(slopes, weights, out=own)
            cases.block.rmatvec(margins, gradients)
        sums: Sums = {"losses": losses, "gradients": gradients.ravel()}
        for number in list(bends):
            sums |= {f"{name} {number}": values for name, values in bends.pop(number).finish().items()}
        return sums


class _Bends:
    """The second-order sums of one query."""

    def __init__(self, query: Query) -> None:
        assert query.columns is not None
        self.query, self.columns, outputs = query, query.columns, len(query.coefficients)
        self.halves = np.zeros((len(query.pairs), len(query.columns) + 1, len(query.columns) + 1))
        self.totals = np.zeros((outputs, outputs))
        self.slope = np.zeros(query.coefficients.shape if query.bend_slope else 0)

    def add(self, cases: Cases, margins: np.ndarray, curvature: np.ndarray) -> None:
        self.totals += curvature.sum(axis=2)
        block = cases.block.select(self.columns)
        for (first, second), half in zip(self.query.pairs, self.halves, strict=True):
            # Between two classes the curvature is negative. The driver puts the sign back.
            block.sandwich(np.abs(curvature[first, second]), half)
        if self.query.bend_slope:
            cases.block.rmatvec(-curvature[0] * np.tanh(margins / 2), self.slope)

    def finish(self) -> dict[str, np.ndarray]:
        packed = np.empty((len(self.halves), packed_size(len(self.columns))))
        for half, triangle in zip(self.halves, packed, strict=True):
            pack_symmetric(half, triangle)
        return {"hessian": packed.ravel(), "bends": self.totals, "bend slope": self.slope.ravel()}
