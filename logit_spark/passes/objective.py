"""The pass of every iteration: loss, gradient and curvature for a batch of coefficient vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.data.sums import Summable
from logit_spark.families.family import Family
from logit_spark.linalg.block import pack_symmetric, packed_size
from logit_spark.passes.encoder import EncodedBlock, Encoder


@dataclass(frozen=True)
class Query:
    """A point at which the loss and its derivatives are wanted."""

    coefficients: np.ndarray
    """Shaped (outputs, columns of the design)."""
    family: Family
    folds: np.ndarray | None = None
    """For each fold, whether its rows count. None is all rows."""
    outputs: tuple[int, ...] = ()
    columns: np.ndarray | None = None
    """The Hessian's block for these outputs and columns is wanted."""
    weight_gradient: bool = False
    """The gradient of Σ p(1 − p) is wanted, for the errors of marginal effects."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of outputs whose blocks of the Hessian are wanted."""
        return list(combinations_with_replacement(self.outputs, 2)) if self.columns is not None else []

    @property
    def result_bytes(self) -> int:
        """About the size of one partition's answer."""
        block = 0 if self.columns is None else len(self.pairs) * packed_size(len(self.columns))
        return 8 * (block + self.coefficients.size * (1 + self.weight_gradient))


@dataclass
class HessianSums(Summable):
    """The second-order sums of one query."""

    packed: np.ndarray
    """The lower triangle of the block of each of the query's `pairs`, end to end."""
    weight: np.ndarray
    """The rows' own second derivatives, summed. Shaped (outputs, outputs)."""
    weight_gradient: np.ndarray
    """The gradient of `weight` by the coefficients, if the query asks for it."""


@dataclass
class ObjectiveSums(Summable):
    """Weighted sums for some queries, not yet divided by the total weight."""

    losses: np.ndarray
    gradients: np.ndarray
    """End to end, so that the tree can shard them."""
    hessians: dict[int, HessianSums]


@dataclass(frozen=True)
class ObjectivePass:
    """Answers several queries from one reading of the rows."""

    encoder: Encoder
    queries: tuple[Query, ...]

    def __call__(self, blocks: Iterator[Rows]) -> ObjectiveSums:
        stacked = np.concatenate([query.coefficients for query in self.queries])
        losses, gradients = np.zeros(len(self.queries)), np.zeros(stacked.shape)
        hessians = {number: _Hessian(query) for number, query in enumerate(self.queries) if query.pairs}
        families = {query.family for query in self.queries}
        outputs = len(self.queries[0].coefficients)
        cells_per_row = max(len(stacked), outputs**2) if hessians else len(stacked)
        for encoded in self.encoder.encoded(blocks, cells_per_row):
            margins = encoded.margins(stacked)
            targets = {family: family.targets(encoded.classes) for family in families}
            for number, query in enumerate(self.queries):
                family, own = query.family, margins[number * outputs : (number + 1) * outputs]
                weights = encoded.weights if query.folds is None else encoded.weights * query.folds[encoded.rows.fold]
                values, residuals = family.value_and_gradient(own, targets[family])
                losses[number] += values @ weights
                if number in hessians:
                    hessians[number].add(encoded, own, weights * family.hessian(own, targets[family]))
                # The margins are done with, so their memory takes the weighted residuals.
                np.multiply(residuals, weights, out=own)
            encoded.block.rmatvec(margins, gradients)
        # Each is dropped as it is packed, which halves the peak of memory.
        packed = {number: hessians.pop(number).sums() for number in list(hessians)}
        return ObjectiveSums(losses, gradients.ravel(), packed)


class _Hessian:
    """Gathers the second-order sums of one query."""

    def __init__(self, query: Query) -> None:
        assert query.columns is not None
        self.query, self.columns = query, query.columns
        outputs, side = len(query.coefficients), len(query.columns) + 1
        self.halves = np.zeros((len(query.pairs), side, side))
        self.weight = np.zeros((outputs, outputs))
        self.weight_gradient = np.zeros(query.coefficients.shape if query.weight_gradient else 0)

    def add(self, encoded: EncodedBlock, margins: np.ndarray, row_hessians: np.ndarray) -> None:
        self.weight += row_hessians.sum(axis=2)
        block = encoded.block.select(self.columns)
        for (first, second), half in zip(self.query.pairs, self.halves, strict=True):
            # Between two classes the second derivative is negative. The driver puts the sign back.
            block.sandwich(np.abs(row_hessians[first, second]), half)
        if self.query.weight_gradient:
            encoded.block.rmatvec(-row_hessians[0] * np.tanh(margins / 2), self.weight_gradient)

    def sums(self) -> HessianSums:
        packed = np.empty((len(self.halves), packed_size(len(self.columns))))
        for half, triangle in zip(self.halves, packed, strict=True):
            pack_symmetric(half, triangle)
        return HessianSums(packed.ravel(), self.weight, self.weight_gradient.ravel())
