"""A column for each entry of an array or an ML vector."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.inputs import Input
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows, Vectors
from logit_spark.errors import DataError
from logit_spark.expressions.tree import MISSING, Coefficient, Dot, Expression, call
from logit_spark.linalg.builder import BlockBuilder
from logit_spark.linalg.parts import Dense, Sparse, with_values
from logit_spark.terms.term import Description, Factor, Json, TermSpec, TrainingRows


@dataclass(frozen=True, eq=False)
class Vector(Factor):
    """A column for each entry, then one for each entry that was ever missing, then one for no vector at all."""

    means: np.ndarray
    """What a missing entry is filled with."""
    flagged: tuple[int, ...] = ()

    kind = "vector"
    use = "vector"
    has_joint_test = False

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        source = spec.input
        widths, stats = training.stats.widths(source), training.stats.vectors[source.name]
        if len(widths) > 1 and not source.open_width:
            raise DataError(f"Column {source.column!r} has vectors of lengths {widths[0]} and {widths[-1]}.")
        return cls(source, spec.name, stats.mean, tuple(np.flatnonzero(stats.missing).tolist()))

    @property
    def width(self) -> int:
        """How many entries it has."""
        return len(self.means)

    @property
    def size(self) -> int:
        return self.width + len(self.flagged) + 1

    @property
    def is_number(self) -> np.ndarray:
        return np.arange(self.size) < self.width

    @property
    def is_indicator(self) -> np.ndarray:
        return ~self.is_number

    def names(self) -> list[str]:
        entries = [f"{self.name}[{index}]" for index in range(self.width)]
        return [*entries, *(f"{entries[index]}={MISSING}" for index in self.flagged), f"{self.name}={MISSING}"]

    def names_at(self, columns: list[int]) -> list[str]:
        if all(index < self.width for index in columns):  # This spares the names of a million others.
            return [f"{self.name}[{index}]" for index in columns]
        return super().names_at(columns)

    def entries(self, rows: Rows) -> Vectors:
        """No wider than the model's, and with missing entries filled in."""
        vectors = rows.vectors[self.input.name]
        if vectors.width != self.width and not (self.input.open_width or vectors.absent.all()):
            raise DataError(
                f"Column {self.input.column!r} has vectors of length {vectors.width}, "
                f"and the model's have length {self.width}."
            )
        if vectors.used is not None and vectors.width <= self.width:
            return vectors
        matrix = vectors.matrix(self.width)
        if vectors.has_missing and isinstance(matrix, np.ndarray):
            matrix = np.where(np.isnan(matrix), self.means, matrix)
        elif vectors.has_missing and isinstance(matrix, sparse.csr_matrix):
            matrix = with_values(matrix, np.where(np.isnan(matrix.data), self.means[matrix.indices], matrix.data))
        return Vectors(matrix, vectors.absent, False, self.width)

    def encode(self, rows: Rows, span: slice, block: BlockBuilder) -> None:
        """A sparse column with a centre is stored in every row, so only stored values need shifting."""
        vectors = self.entries(rows)
        columns = slice(span.start, span.start + vectors.width) if vectors.used is None else span.start + vectors.used
        held, shifts = vectors.held, block.shifts(columns)
        if isinstance(held, np.ndarray):
            block.add(Dense((held if shifts is None else held - shifts).T, columns))
        else:
            block.add(Sparse(held if shifts is None else with_values(held, held.data - shifts[held.indices]), columns))
        block.add_dense(self._flags(rows), np.arange(span.start + self.width, span.stop))

    def _flags(self, rows: Rows) -> np.ndarray:
        """Shaped (flags, rows)."""
        vectors, flags = rows.vectors[self.input.name], np.zeros((len(self.flagged) + 1, len(rows)))
        flags[-1] = vectors.absent
        if (missing := vectors.missing_entries()) is not None:
            missing.resize(len(rows), self.width)
            flags[:-1] = missing[:, list(self.flagged)].toarray().T
        return flags

    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        """Only ONNX has vectors, and it has no form for a whole missing one."""
        entries = Dot(missing.number(self.input, Coefficient(self.means)), coefficients[: self.width])
        if not self.flagged:
            return entries
        of_flags = np.zeros_like(coefficients[: self.width])
        of_flags[list(self.flagged)] = coefficients[self.width : -1]
        return call("+", entries, Dot(missing.number(self.input, stand_in=1.0, finite=0.0), of_flags))

    def describe(self, stats: ColumnStats) -> Description:
        own, flags = stats.vectors[self.input.name], len(self.flagged) + 1
        share = np.pad(own.nonzero / stats.rows, (0, flags))
        exists = np.ones(self.size, bool)
        exists[-1] = stats.has_absent(self.input)
        if self.input.open_width:  # An index that a LIBSVM file never uses is no term of it.
            exists[: self.width] = own.nonzero > 0
        can_be_centred = own.is_far & (own.nonzero == stats.rows)  # A zero may not be stored.
        return Description(exists, share, np.pad(own.mean * can_be_centred, (0, flags)), is_sparse=share < 0.5)

    def with_unseen(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        if means[-1]:
            return coefficients
        return np.column_stack([coefficients[:, :-1], coefficients @ means])

    def for_training(self) -> Self:
        # The means of a wide vector would double what a pass sends.
        return self if self.flagged else replace(self, means=np.broadcast_to(0.0, self.width))

    def to_json(self) -> Json:
        return {"means": self.means, "flagged": self.flagged}

    @classmethod
    def from_json(cls, source: Input, name: str, content: Json) -> Self:
        return cls(source, name, np.array(content["means"], float), tuple(content["flagged"]))
