"""Raw rows as a fit sees them: a design matrix, with classes, weights and offsets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.data.label import Label
from logit_spark.data.rows import Rows
from logit_spark.linalg.block import Block
from logit_spark.terms.design import Design

_MOST_CELLS = 2_000_000

# Once it has freed a large buffer, glibc reuses those of a block's size. Until then it takes fresh pages from the
# kernel for each, which costs more than the arithmetic.
np.empty(31 << 20, np.uint8)


@dataclass(frozen=True)
class EncodedBlock:
    """Some raw rows, with their design matrix."""

    rows: Rows
    block: Block
    classes: np.ndarray
    weights: np.ndarray

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        """Margins with the offset added, shaped (vectors, rows)."""
        margins = self.block.matvec(coefficients)
        return margins if self.rows.offset is None else np.add(margins, self.rows.offset, out=margins)


@dataclass(frozen=True)
class Encoder:
    """What a task needs to turn raw rows into the matrix and classes of a fit."""

    design: Design
    label: Label
    center: np.ndarray | None
    class_weights: np.ndarray | None

    def encoded(self, blocks: Iterator[Rows], cells_per_row: int = 1) -> Iterator[EncodedBlock]:
        """Encode the blocks, cut so that a caller's arrays of `cells_per_row` numbers a row stay small."""
        for block in blocks:
            for rows in block.split(_MOST_CELLS // cells_per_row):
                classes = self.label.classes_of(rows)
                weights = rows.weights if self.class_weights is None else rows.weights * self.class_weights[classes]
                yield EncodedBlock(rows, self.design.encode(rows, self.center), classes, weights)
