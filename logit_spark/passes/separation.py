"""Passes that prove separation, by one term or by a combination."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.features.rows import Rows
from logit_spark.kernels.sums import Least, Sums
from logit_spark.passes.cases import Cases, Encoder


@dataclass(frozen=True)
class Ranges:
    """Each column's least value and minus its greatest, by (end, class, column)."""

    encoder: Encoder

    def __call__(self, blocks: Iterator[Rows]) -> Sums:
        ends = np.full((2, len(self.encoder.label.values), self.encoder.design.width), np.inf)
        for cases in self.encoder.cases(blocks):
            for number in np.flatnonzero(np.bincount(cases.classes)):
                members, here = np.flatnonzero(cases.classes == number), np.zeros((2, cases.block.width))
                for part in cases.block.parts:  # A column in no part is all zeros.
                    low, high = part.extent(members)
                    here[:, part.columns] = low, -high
                np.minimum(ends[:, number], here, out=ends[:, number])
        return {"ends": Least(ends)}


@dataclass(frozen=True)
class Gains:
    """How much a direction raises each row's own class over its rivals: the least gain, and minus the greatest."""

    encoder: Encoder
    direction: np.ndarray

    def __call__(self, blocks: Iterator[Rows]) -> Sums:
        ends = Least(np.zeros(2))
        for cases in self.encoder.cases(blocks, len(self.direction)):
            gains = self._gains(cases)
            ends += Least(np.array([gains.min(), -gains.max()]))
        return {"ends": ends}

    def _gains(self, cases: Cases) -> np.ndarray:
        changes = cases.block.matvec(self.direction)
        if len(changes) == 1:
            return changes * (2 * cases.classes - 1)
        return changes[cases.classes, np.arange(cases.block.rows)] - changes
