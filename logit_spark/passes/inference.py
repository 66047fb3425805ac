"""Passes at a fitted point: for robust errors, and for Firth's correction."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.data.sums import Summable
from logit_spark.families.family import Family
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.linalg.block import pack_symmetric, packed_size
from logit_spark.passes.encoder import Encoder


@dataclass
class ScoreSums(Summable):
    """What `ScoreProducts` finds."""

    meat: np.ndarray
    """A packed triangle."""
    clusters: int


@dataclass(frozen=True)
class ScoreProducts:
    """The "meat" of a sandwich: the sum of s sᵀ over the scores s of rows, or of clusters.

    A cluster's rows are next to each other in one partition, so any number of clusters takes no more memory.
    """

    encoder: Encoder
    family: Family
    coefficients: np.ndarray
    outputs: tuple[int, ...]
    columns: np.ndarray
    clustered: bool

    def __call__(self, blocks: Iterator[Rows]) -> ScoreSums:
        size = len(self.outputs) * len(self.columns)
        half, count = np.zeros((size + 1, size + 1)), 0
        pending, pending_cluster = np.zeros((0, size)), None
        is_sandwich = len(self.coefficients) == 1 and not self.clustered
        for encoded in self.encoder.encoded(blocks, 1 if is_sandwich else size):
            margins, targets = encoded.margins(self.coefficients), self.family.targets(encoded.classes)
            _, gradients = self.family.value_and_gradient(margins, targets)
            residuals = (gradients * encoded.weights)[list(self.outputs)]
            block = encoded.block.select(self.columns)
            if is_sandwich:
                block.sandwich(residuals[0] ** 2, half)
                continue
            scores = (residuals.T[:, :, None] * block.to_dense()[:, None, :-1]).reshape(-1, size)
            if (clusters := encoded.rows.cluster) is not None:
                starts = np.flatnonzero(np.append(True, clusters[1:] != clusters[:-1]))
                scores = np.add.reduceat(scores, starts)
                if clusters[0] == pending_cluster:
                    scores[0] += pending[0]
                    pending = pending[:0]
                # The last cluster may go on in the next block.
                scores, pending = np.vstack([pending, scores[:-1]]), scores[-1:]
                pending_cluster = clusters[-1]
            half[:-1, :-1] += scores.T @ scores / 2
            count += len(scores)
        half[:-1, :-1] += pending.T @ pending / 2
        packed = np.empty(packed_size(size))
        pack_symmetric(half, packed)
        return ScoreSums(packed, count + len(pending))


@dataclass(frozen=True)
class FirthScore:
    """The gradient of ½ log det H, which is Σ hᵢ (½ − pᵢ) xᵢ for the leverages h."""

    encoder: Encoder
    coefficients: np.ndarray
    root: np.ndarray
    """R with RᵀR = H⁻¹, over all the design's columns."""

    def __call__(self, blocks: Iterator[Rows]) -> np.ndarray:
        score = np.zeros(self.coefficients.shape)
        for encoded in self.encoder.encoded(blocks, len(self.root)):
            margins = encoded.margins(self.coefficients)
            spread = (encoded.block.matvec(self.root) ** 2).sum(axis=0)
            leverages = encoded.weights * BinaryLogistic().hessian(margins, encoded.classes)[0] * spread
            encoded.block.rmatvec(-leverages * np.tanh(margins / 2) / 2, score)
        return score.ravel()
