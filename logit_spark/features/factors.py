"""The factors that terms are products of. Each holds what it learnt from the training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from logit_spark.errors import DataError
from logit_spark.features.columns import Input
from logit_spark.features.levels import composed
from logit_spark.features.rows import MISSING, Rows, Vectors
from logit_spark.kernels.hashing import text_hashes
from logit_spark.kernels.parts import with_values

OTHER = "(other)"


@dataclass(frozen=True)
class Number:
    """A number, with the training mean where it is missing."""

    input: Input
    mean: float
    size = 1

    def labels(self) -> list[str]:
        return [self.input.name]

    def values(self, rows: Rows) -> np.ndarray:
        return np.nan_to_num(rows.number(self.input.name), nan=self.mean)[None]


@dataclass(frozen=True)
class Missing:
    """1 where a number is missing."""

    input: Input
    size = 1

    def labels(self) -> list[str]:
        return [f"{self.input.name}={MISSING}"]

    def values(self, rows: Rows) -> np.ndarray:
        return np.isnan(rows.number(self.input.name))[None].astype(np.float64)


@dataclass(frozen=True)
class Spline:
    """A B-spline basis less its first function, as in R. Beyond the outer knots it stays level."""

    input: Input
    name: str
    mean: float
    knots: tuple[float, ...]
    """The whole knot vector, with each end repeated degree + 1 times."""
    degree: int

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 2

    def labels(self) -> list[str]:
        return [f"{self.name}[{number + 1}]" for number in range(self.size)]

    def values(self, rows: Rows) -> np.ndarray:
        from scipy.interpolate import BSpline

        x = np.clip(Number(self.input, self.mean).values(rows)[0], self.knots[0], self.knots[-1])
        return BSpline(np.array(self.knots), np.eye(self.size + 1)[:, 1:], self.degree)(x).T


@dataclass(frozen=True)
class Coded:
    """A factor with one column per level, and a last one for any level that training did not see."""

    input: Input
    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    """Each level's share of the training weight."""

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    def labels(self) -> list[str]:
        return [f"{self.name}={level}" for level in (*self.levels, "(unseen)")]

    def codes(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Category(Coded):
    pooled: tuple[str, ...] = ()
    """The rare values that make up the level `(other)`."""
    spellings: tuple[str, ...] = ()
    """Other Unicode forms of the levels and pooled values. Listed, they need no normalising function in SQL."""

    def positions(self) -> dict[str, int]:
        """The level of every text that the model knows."""
        positions = {level: position for position, level in enumerate(self.levels)}
        positions |= dict.fromkeys(self.pooled, positions.get(OTHER, 0))
        return positions | {text: positions[composed(text)] for text in self.spellings}

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        positions = self.positions()
        hashes = text_hashes(np.array(list(positions), object))
        codes = np.fromiter(positions.values(), np.intp)
        order = np.argsort(hashes)
        return hashes[order], np.append(codes[order], len(self.levels))

    def codes(self, rows: Rows) -> np.ndarray:
        levels, (hashes, codes) = rows.categories[self.input.name], self._lookup
        return codes[levels.positions(hashes)].take(levels.codes)


@dataclass(frozen=True)
class Bins(Coded):
    edges: tuple[float, ...] = ()
    """Bin i holds edges[i − 1] < x ≤ edges[i]. Missing numbers come next: `(missing)`, or else unseen."""

    def codes(self, rows: Rows) -> np.ndarray:
        x = rows.number(self.input.name)
        return np.where(np.isnan(x), len(self.edges) + 1, np.searchsorted(self.edges, x))


@dataclass(frozen=True, eq=False)
class Vector:
    """A column for each entry, then one for each entry that was ever missing, then one for no vector at all."""

    input: Input
    means: np.ndarray
    """What a missing entry is filled with."""
    flagged: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.means) + len(self.flagged) + 1

    def labels(self) -> list[str]:
        name = self.input.name
        entries = [f"{name}[{index}]" for index in range(len(self.means))]
        return [*entries, *(f"{entries[index]}={MISSING}" for index in self.flagged), f"{name}={MISSING}"]

    def entries(self, rows: Rows) -> Vectors:
        """No wider than the model's, and with missing entries filled in."""
        vectors, width = rows.vectors[self.input.name], len(self.means)
        if vectors.width != width and not (self.input.open_width or vectors.absent.all()):
            raise DataError(
                f"Column {self.input.column!r} has vectors of length {vectors.width}, "
                f"and the model's have length {width}."
            )
        if vectors.used is not None and vectors.width <= width:
            return vectors
        matrix = vectors.matrix(width)
        if vectors.has_gaps and isinstance(matrix, np.ndarray):
            matrix = np.where(np.isnan(matrix), self.means, matrix)
        elif vectors.has_gaps and isinstance(matrix, sparse.csr_matrix):
            matrix = with_values(matrix, np.where(np.isnan(matrix.data), self.means[matrix.indices], matrix.data))
        return Vectors(matrix, vectors.absent, False, width)

    def flags(self, rows: Rows) -> np.ndarray:
        """Shaped (flags, rows)."""
        vectors, flags = rows.vectors[self.input.name], np.zeros((len(self.flagged) + 1, len(rows)))
        flags[-1] = vectors.absent
        if (gaps := vectors.gaps()) is not None:
            gaps.resize(len(rows), len(self.means))
            flags[:-1] = gaps[:, list(self.flagged)].toarray().T
        return flags


Factor = Number | Missing | Spline | Coded | Vector
