"""Passes that prove separation, by one column of the design or by a combination."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.data.sums import Least
from logit_spark.passes.encoder import EncodedBlock, Encoder


@dataclass(frozen=True)
class Ranges:
    """Each column's least value and minus its greatest, by (end, class, column)."""

    encoder: Encoder

    def __call__(self, blocks: Iterator[Rows]) -> Least:
        ends = np.full((2, len(self.encoder.label.values), self.encoder.design.width), np.inf)
        for encoded in self.encoder.encoded(blocks):
            for number in np.flatnonzero(np.bincount(encoded.classes)):
                members = np.flatnonzero(encoded.classes == number)
                here = np.zeros((2, encoded.block.width))
                for part in encoded.block.parts:  # A column in no part is all zeros.
                    low, high = part.extent(members)
                    here[:, part.columns] = low, -high
                np.minimum(ends[:, number], here, out=ends[:, number])
        return Least(ends)


@dataclass(frozen=True)
class Gains:
    """How much a direction raises each row's own class over its rivals: the least gain, and minus the greatest."""

    encoder: Encoder
    direction: np.ndarray

    def __call__(self, blocks: Iterator[Rows]) -> Least:
        ends = Least(np.zeros(2))
        for encoded in self.encoder.encoded(blocks, len(self.direction)):
            gains = self._gains(encoded)
            ends += Least(np.array([gains.min(), -gains.max()]))
        return ends

    def _gains(self, encoded: EncodedBlock) -> np.ndarray:
        changes = encoded.block.matvec(self.direction)
        if len(changes) == 1:
            return changes * (2 * encoded.classes - 1)
        return changes[encoded.classes, np.arange(encoded.block.rows)] - changes
