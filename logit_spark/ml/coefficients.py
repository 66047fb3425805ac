"""A model's numbers, in NumPy and in the forms that MLlib gives them."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector, Matrix, SparseMatrix, SparseVector, Vector
from pyspark.sql import DataFrame, Row, SparkSession
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Coefficients:
    """All that a fitted model needs to predict, apart from its Params."""

    matrix: np.ndarray
    """Shaped (outputs, features). A binomial model has one output."""
    intercepts: np.ndarray
    classes: int
    is_multinomial: bool

    def ml_matrix(self) -> Matrix:
        """Dense or sparse, whichever is smaller in the JVM, as MLlib chooses."""
        rows, columns = self.matrix.shape
        sparse_bytes = 12 * np.count_nonzero(self.matrix) + 4 * min(rows, columns) + 28
        if sparse_bytes > 8 * self.matrix.size:
            return DenseMatrix(rows, columns, self.matrix.flatten(), isTransposed=True)
        by_row = rows < columns
        packed = sparse.csr_matrix(self.matrix if by_row else self.matrix.T)
        # The flag is a number in the matrices that come from the JVM, and is printed as one.
        return SparseMatrix(rows, columns, packed.indptr, packed.indices, packed.data, cast(bool, int(by_row)))

    def ml_vector(self) -> Vector:
        """The one row of a binomial model."""
        return _vector(self.matrix[0], isinstance(self.ml_matrix(), SparseMatrix))

    def ml_intercepts(self) -> Vector:
        """Sparse where that is smaller: an entry then takes 12 bytes, against 8."""
        return _vector(self.intercepts, 1.5 * (int(np.count_nonzero(self.intercepts)) + 1) < len(self.intercepts))

    def to_frame(self, spark: SparkSession) -> DataFrame:
        """The table that MLlib keeps in a saved model."""
        row = Row(
            numClasses=self.classes,
            numFeatures=self.matrix.shape[1],
            interceptVector=self.ml_intercepts(),
            coefficientMatrix=self.ml_matrix(),
            isMultinomial=self.is_multinomial,
        )
        frame = spark.createDataFrame([row])
        # Python's integers arrive as longs, which MLlib cannot load.
        return frame.withColumns({name: frame[name].cast("int") for name in ("numClasses", "numFeatures")})

    @classmethod
    def from_frame(cls, frame: DataFrame) -> Self:
        """Read the table that `to_frame` or MLlib wrote."""
        (row,) = frame.collect()
        return cls(row.coefficientMatrix.toArray(), row.interceptVector.toArray(), row.numClasses, row.isMultinomial)


def _vector(values: np.ndarray, is_sparse: bool) -> Vector:
    used = np.flatnonzero(values)
    return SparseVector(len(values), used, values[used]) if is_sparse else DenseVector(values.copy())
