"""Raw rows as a fit sees them: a design matrix, with classes, weights and offsets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.features.design import Design
from logit_spark.features.label import Label
from logit_spark.features.rows import Rows
from logit_spark.kernels.block import Block

_MOST_CELLS = 2_000_000

# Once it has freed a large buffer, glibc reuses those of a block's size. Until then it takes fresh pages from the
# kernel for each, which costs more than the arithmetic.
np.empty(31 << 20, np.uint8)


@dataclass(frozen=True)
class Cases:
    rows: Rows
    block: Block
    classes: np.ndarray
    weights: np.ndarray

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        margins = self.block.matvec(coefficients)
        return margins if self.rows.offset is None else np.add(margins, self.rows.offset, out=margins)


@dataclass(frozen=True)
class Encoder:
    design: Design
    label: Label
    center: np.ndarray | None
    class_weights: np.ndarray | None

    def cases(self, blocks: Iterator[Rows], cells_per_row: int = 1) -> Iterator[Cases]:
        """Blocks are cut so that a caller's arrays of `cells_per_row` numbers a row stay small."""
        for block in blocks:
            for rows in block.split(_MOST_CELLS // cells_per_row):
                classes = self.label.classes_of(rows)
                weights = rows.weights if self.class_weights is None else rows.weights * self.class_weights[classes]
                yield Cases(rows, self.design.encode(rows, self.center), classes, weights)
