"""Three ways to store some columns of a block of rows. `columns` says which columns of the design they are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

Columns = slice | np.ndarray
Extent = tuple[np.ndarray, np.ndarray]
"""Each column's least and greatest value."""


@dataclass
class Dense:
    """Columns with every value stored. The other kinds of part have the same methods."""

    values: np.ndarray
    """Shaped (columns, rows), and laid out by column or by row as Arrow delivered them."""
    columns: Columns

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        """Margins, (vectors, rows), from coefficients, (vectors, columns)."""
        return coefficients @ self.values

    def rmatvec(self, weights: np.ndarray) -> np.ndarray:
        """Weighted sums, (vectors, columns), from weights, (vectors, rows)."""
        return weights @ self.values.T

    def squared(self) -> "Dense":
        """With every value squared."""
        return Dense(self.values**2, self.columns)

    def keep(self, kept: np.ndarray, columns: np.ndarray, spare: int) -> "Dense":
        """The columns in the mask `kept`, renumbered as `columns`."""
        return Dense(self.values if kept.all() else self.values[kept], columns)

    def extent(self, rows: np.ndarray) -> Extent:
        """Each column's least and greatest value in some rows."""
        values = take_rows(self.values, rows)
        return values.min(axis=1), values.max(axis=1)

    @cached_property
    def by_row(self) -> np.ndarray:
        """The values, shaped (rows, columns)."""
        return np.ascontiguousarray(self.values.T)


@dataclass
class OneHot:
    """One non-zero entry a row: at its code, 1 or the row's value."""

    codes: np.ndarray
    size: int
    columns: Columns
    values: np.ndarray | None = None

    def scaled(self, weights: np.ndarray) -> np.ndarray:
        """Weights times each row's value."""
        return weights if self.values is None else weights * self.values

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        return self.scaled(coefficients.take(self.codes, axis=1))

    def rmatvec(self, weights: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.codes, row, self.size) for row in self.scaled(weights)])

    def squared(self) -> "OneHot":
        return self if self.values is None else OneHot(self.codes, self.size, self.columns, self.values**2)

    def keep(self, kept: np.ndarray, columns: np.ndarray, spare: int) -> "OneHot":
        """Every row needs a code, so the levels not kept share one more column: the spare."""
        recode = np.where(kept, np.cumsum(kept) - 1, len(columns))
        return OneHot(recode[self.codes], len(columns) + 1, np.append(columns, spare), self.values)

    def extent(self, rows: np.ndarray) -> Extent:
        values = np.ones(1) if self.values is None else self.values[rows]
        return _stored_extent(self.codes[rows], values, len(rows), self.size)

    def weighted(self, weights: np.ndarray) -> sparse.csr_matrix:
        """The matrix, (rows, columns), with each row times its weight."""
        count = len(self.codes)
        return sparse.csr_matrix((self.scaled(weights), self.codes, np.arange(count + 1)), (count, self.size))

    @cached_property
    def by_row(self) -> sparse.csr_matrix:
        return self.weighted(np.ones(len(self.codes)))


@dataclass
class Sparse:
    """Columns stored as a CSR matrix, shaped (rows, columns)."""

    by_row: sparse.csr_matrix
    columns: Columns

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.by_row @ coefficients.T).T

    def rmatvec(self, weights: np.ndarray) -> np.ndarray:
        return (self.by_row.T @ weights.T).T

    def squared(self) -> "Sparse":
        return Sparse(with_values(self.by_row, self.by_row.data**2), self.columns)

    def keep(self, kept: np.ndarray, columns: np.ndarray, spare: int) -> "Sparse | Dense":
        matrix = self.by_row if kept.all() else self.by_row[:, np.flatnonzero(kept)]
        # A sparse product costs some hundred times a dense one per pair of entries.
        crowded = matrix.nnz * 12 > matrix.shape[0] * matrix.shape[1]
        return Dense(matrix.toarray().T, columns) if crowded else Sparse(matrix, columns)

    def extent(self, rows: np.ndarray) -> Extent:
        matrix = self.by_row[rows]
        return _stored_extent(matrix.indices, matrix.data, *matrix.shape)

    def weighted(self, weights: np.ndarray) -> sparse.csr_matrix:
        """The matrix with each row times its weight."""
        return with_values(self.by_row, self.by_row.data * np.repeat(weights, np.diff(self.by_row.indptr)))


Part = Dense | OneHot | Sparse


def cross(left: Part, right: Part, weights: np.ndarray) -> np.ndarray:
    """leftᵀ diag(weights) right, for weights that are not negative."""
    if isinstance(left, Dense):
        if not isinstance(right, Dense):
            return cross(right, left, weights).T
        if left is not right:
            is_narrower = len(left.values) <= len(right.values)
            return (left.values * weights) @ right.values.T if is_narrower else cross(right, left, weights).T
        rooted = left.values * np.sqrt(weights)
        return rooted @ rooted.T  # NumPy sees the symmetry, and does half the work.
    if isinstance(left, OneHot) and isinstance(right, OneHot):
        cells, shape = left.codes * right.size + right.codes, (left.size, right.size)
        return np.bincount(cells, right.scaled(left.scaled(weights)), shape[0] * shape[1]).reshape(shape)
    product = left.weighted(weights).T @ right.by_row
    return product.toarray() if sparse.issparse(product) else product


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows of a matrix shaped (columns, rows). Taking against its layout would copy all of it first."""
    return values.T.take(rows, axis=0).T if values.flags.f_contiguous else values.take(rows, axis=1)


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """A matrix with the same stored positions, and other values there."""
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def _stored_extent(columns: np.ndarray, values: np.ndarray, rows: int, size: int) -> Extent:
    """The extent of columns that are zero wherever no value is stored."""
    stored = np.bincount(columns, minlength=size)
    if len(values) and values.min() == values.max():  # Indicators, which need no scatter.
        low = high = np.where(stored > 0, values[0], 0.0)
    else:
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
    has_zeros = stored < rows
    return np.where(has_zeros, np.minimum(low, 0), low), np.where(has_zeros, np.maximum(high, 0), high)
