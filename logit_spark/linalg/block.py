"""A block of rows of the design matrix X, and the products that a fit needs of it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from logit_spark.linalg.parts import OneHot, Part, cross


@dataclass
class Block:
    """Some rows of the design matrix, as parts that hold different columns."""

    parts: list[Part]
    rows: int
    width: int

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        """Margins, (vectors, rows), from coefficients, (vectors, width)."""
        margins = np.zeros((len(coefficients), self.rows))
        for part in self.parts:
            margins += part.matvec(coefficients[:, part.columns])
        return margins

    def rmatvec(self, weights: np.ndarray, total: np.ndarray) -> None:
        """Add weights × X to `total`."""
        for part in self.parts:
            total[:, part.columns] += part.rmatvec(weights)

    def sandwich(self, weights: np.ndarray, half: np.ndarray) -> None:
        """Add to `half` a matrix A with A + Aᵀ = Xᵀ diag(weights) X. `pack_symmetric` completes it."""
        for position, left in enumerate(self.parts):
            if isinstance(left, OneHot):
                half[left.columns, left.columns] += left.squared().rmatvec(weights[None])[0] / 2
            for right in self.parts[position + isinstance(left, OneHot) :]:
                half[_cells(left, right)] += cross(left, right, weights / 2 if left is right else weights)

    def squared(self) -> "Block":
        """With every value squared."""
        return Block([part.squared() for part in self.parts], self.rows, self.width)

    def select(self, columns: np.ndarray) -> "Block":
        """These columns, in rising order, followed by a spare one that takes the one-hot levels that are left out."""
        spare = len(columns)
        position = np.full(self.width, spare, np.int32)
        position[columns] = np.arange(spare)
        parts = []
        for part in self.parts:
            kept = position[part.columns] != spare
            if kept.any():
                parts.append(part.keep(kept, position[part.columns][kept], spare))
        return Block(parts, self.rows, spare + 1)

    def to_dense(self) -> np.ndarray:
        """The block as one array, shaped (rows, width)."""
        matrix = np.zeros((self.rows, self.width))
        for part in self.parts:
            matrix[:, part.columns] = part.by_row.toarray() if sparse.issparse(part.by_row) else part.by_row  # type: ignore[union-attr]
        return matrix


def _cells(left: Part, right: Part) -> tuple:
    """Where a product of two selected parts belongs. Slices, where they will do, spare a copy."""
    first, second = np.asarray(left.columns), np.asarray(right.columns)
    if (np.diff(first) == 1).all() and (np.diff(second) == 1).all():
        return slice(first[0], first[-1] + 1), slice(second[0], second[-1] + 1)
    return np.ix_(first, second)


def packed_size(size: int) -> int:
    """How many entries the lower triangle of a square of this side has."""
    return size * (size + 1) // 2


def pack_symmetric(half: np.ndarray, packed: np.ndarray) -> None:
    """Write the lower triangle of half + halfᵀ, less the spare column. Going by rows needs no second square."""
    for row in range(len(half) - 1):
        np.add(half[row, : row + 1], half[: row + 1, row], out=packed[packed_size(row) : packed_size(row + 1)])


def unpack_symmetric(packed: np.ndarray, size: int) -> np.ndarray:
    """The symmetric matrix whose lower triangle `pack_symmetric` wrote."""
    matrix = np.empty((size, size))
    for row in range(size):
        matrix[row, : row + 1] = matrix[: row + 1, row] = packed[packed_size(row) : packed_size(row + 1)]
    return matrix
