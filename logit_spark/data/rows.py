"""A block of raw rows in compact form. It is what gets staged, and it needs no vocabulary to be made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from logit_spark.data.hashing import text_hashes
from logit_spark.expressions.tree import MISSING
from logit_spark.linalg.parts import take_rows

MISSING_HASH = text_hashes(np.array([MISSING], object))[0]

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix
Index = slice | np.ndarray

FEW_NUMBERS = 16
"""Each pass copies this many into one matrix with the intercept, which costs less than having one more part."""
_CACHED_WIDTH = 1 << 17


def block_bytes(columns: int = 0, entries: int = 0) -> int:
    """A block should stay in the processor's cache, yet outweigh the work done for each column or vector entry."""
    return min(max(8 << 20, 24_000 * columns, 48 * entries), 24 << 20)


@dataclass
class Levels:
    """A category: each row's code into this block's own levels, which are matched to terms by hash."""

    codes: np.ndarray
    hashes: np.ndarray
    names: pa.Array | None

    def __getitem__(self, index: Index) -> "Levels":
        return Levels(self.codes[index], self.hashes, self.names)

    @property
    def nbytes(self) -> int:
        """About its size in memory."""
        return self.codes.nbytes + 8 * min(len(self.hashes), len(self.codes))

    def is_missing(self) -> np.ndarray:
        """For each row."""
        return (self.hashes == MISSING_HASH)[self.codes]

    def texts(self) -> list[str]:
        """The spelling of each level."""
        assert self.names is not None
        return self.names.to_pylist()

    def positions(self, sorted_hashes: np.ndarray) -> np.ndarray:
        """Where each of this block's levels is among some others; one past the end if it is not there."""
        if not len(sorted_hashes):
            return np.zeros(len(self.hashes), np.intp)
        found = np.searchsorted(sorted_hashes, self.hashes)
        return np.where(sorted_hashes.take(found, mode="clip") == self.hashes, found, len(sorted_hashes))

    @staticmethod
    def concatenate(pieces: Sequence["Levels"]) -> "Levels":
        """The rows of all, with only the levels that they use."""
        starts = np.cumsum([0] + [len(piece.hashes) for piece in pieces])
        codes = np.concatenate([piece.codes + start for piece, start in zip(pieces, starts, strict=False)])
        used = np.flatnonzero(np.bincount(codes, minlength=starts[-1]))
        hashes = np.concatenate([piece.hashes for piece in pieces])[used]
        hashes, first, merged = np.unique(hashes, return_index=True, return_inverse=True)
        recode = np.zeros(starts[-1], np.min_scalar_type(len(hashes)))
        recode[used] = merged
        names = None if pieces[0].names is None else pa.concat_arrays([piece.names for piece in pieces])
        return Levels(recode[codes.astype(np.intp)], hashes, names and names.take(used[first]))


@dataclass
class Vectors:
    """A column of vectors, dense or sparse."""

    held: Matrix
    """Shaped (rows, width), or (rows, entries in `used`). A missing entry is NaN."""
    absent: np.ndarray
    """The rows with no vector at all, which hold zeros."""
    has_missing: bool
    """False if no entry is missing."""
    width: int
    used: np.ndarray | None = None
    """In rising order, the entries that are held, if not all are."""

    def __getitem__(self, index: Index) -> "Vectors":
        return replace(self, held=self.held[index], absent=self.absent[index])

    @property
    def nbytes(self) -> int:
        """About its size in memory."""
        return self.held.size * (12 if sparse.issparse(self.held) else 8) + 5 * len(self.absent)

    def matrix(self, width: int | None = None) -> Matrix:
        """With a column for every entry. Given a width, it is cut or padded with zeros."""
        held, width = self.held, self.width if width is None else width
        if self.used is None and width == self.width:
            return held
        held = sparse.csr_matrix(held)
        entries = held.indices if self.used is None else self.used.take(held.indices)
        matrix = sparse.csr_matrix((held.data, entries, held.indptr), (held.shape[0], max(width, self.width)))
        return matrix[:, :width] if width < self.width else matrix

    def narrowed(self) -> "Vectors":
        """Without the entries that no row has. The coefficients of the rest then fit in the processor's cache."""
        held = self.held
        if isinstance(held, np.ndarray) or self.has_missing or held.shape[1] < _CACHED_WIDTH or self.used is not None:
            return self
        is_used, position = np.zeros(self.width, bool), np.empty(self.width, np.int32)
        is_used[entries := held.indices.astype(np.intp)] = True
        used = np.flatnonzero(is_used)
        position[used] = np.arange(len(used))
        narrow = sparse.csr_matrix((held.data, position.take(entries), held.indptr), (held.shape[0], len(used)))
        return replace(self, held=narrow, used=used)

    def missing_entries(self) -> sparse.csr_matrix | None:
        """A matrix with 1 at each missing entry, if there is any."""
        if not self.has_missing:
            return None
        missing = sparse.csr_matrix(self.matrix(), copy=True)
        missing.data = np.isnan(missing.data).astype(np.float64)
        missing.eliminate_zeros()
        return missing

    @staticmethod
    def concatenate(pieces: Sequence["Vectors"]) -> "Vectors":
        """The rows of all, as wide as the widest."""
        width = max(piece.width for piece in pieces)
        matrices = [piece.matrix(width) for piece in pieces]
        if any(map(sparse.issparse, matrices)):
            matrix = sparse.vstack([sparse.csr_matrix(each) for each in matrices], "csr")
        else:
            matrix = np.concatenate(matrices)
        absent = np.concatenate([piece.absent for piece in pieces])
        return Vectors(matrix, absent, any(piece.has_missing for piece in pieces), width)


@dataclass
class Rows:
    """Some rows' inputs and roles, column by column."""

    numbers: np.ndarray
    """Shaped (inputs, rows). A missing number is NaN."""
    positions: dict[str, int]
    """Which row of `numbers` each numeric input is."""
    has_missing: bool
    """False if no number is missing, which lets passes skip the search."""
    categories: dict[str, Levels] = field(default_factory=dict)
    vectors: dict[str, Vectors] = field(default_factory=dict)
    label: Levels | None = None
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    cluster: np.ndarray | None = None
    key: np.ndarray | None = None
    """A hash of each row's content."""
    fold: np.ndarray | None = None
    held_out: bool = False

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, index: Index) -> "Rows":
        numbers = self.numbers[:, index] if isinstance(index, slice) else take_rows(self.numbers, index)
        return replace(self, numbers=numbers, **_by_column([self], lambda columns: columns[0][index]))

    @property
    def weights(self) -> np.ndarray:
        """Ones, if there is no weight column."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def nbytes(self) -> int:
        """About its size in memory."""
        sizes: list[int] = []
        _by_column([self], lambda columns: sizes.append(columns[0].nbytes))
        return self.numbers.nbytes + sum(sizes)

    @property
    def block_bytes(self) -> int:
        """A good size for a block of such rows."""
        return block_bytes(len(self.numbers), max((vectors.width for vectors in self.vectors.values()), default=0))

    def number(self, name: str) -> np.ndarray:
        return self.numbers[self.positions[name]]

    def filled(self, name: str, stand_in: float) -> np.ndarray:
        """A numeric input, with a stand-in where it is missing."""
        return np.nan_to_num(self.number(name), nan=stand_in)

    def missing(self) -> dict[str, np.ndarray]:
        """For each input with a missing value, the rows that lack it."""
        masks = dict(zip(self.positions, np.isnan(self.numbers), strict=True)) if self.has_missing else {}
        for name, levels in self.categories.items():
            if MISSING_HASH in levels.hashes:
                masks[name] = levels.is_missing()
        for name, vectors in self.vectors.items():
            missing = vectors.missing_entries()
            masks[name] = vectors.absent if missing is None else vectors.absent | (np.diff(missing.indptr) > 0)
        return {name: mask for name, mask in masks.items() if mask.any()}

    def compact(self) -> "Rows":
        """As the rows are kept for later passes. Once levels are tallied, their hashes are enough."""
        nameless = {name: replace(levels, names=None) for name, levels in self.categories.items()}
        narrow = {name: vectors.narrowed() for name, vectors in self.vectors.items()}
        return replace(self, categories=nameless, vectors=narrow)

    def split(self, most_rows: int) -> Iterator["Rows"]:
        """The same rows in blocks of at most this many."""
        step = max(most_rows, 1)
        for start in range(0, len(self), step):
            yield self if len(self) <= step else self[start : start + step]

    @staticmethod
    def concatenate(pieces: Sequence["Rows"]) -> "Rows":
        """The rows of all, in order."""

        def join(columns: list[Any]) -> Any:
            return (np if isinstance(columns[0], np.ndarray) else type(columns[0])).concatenate(columns)

        numbers = np.concatenate([piece.numbers for piece in pieces], axis=1)
        has_missing = any(piece.has_missing for piece in pieces)
        return replace(pieces[0], numbers=numbers, has_missing=has_missing, **_by_column(pieces, join))


def _by_column(pieces: Sequence[Rows], combine: Callable[[list[Any]], Any]) -> dict[str, Any]:
    """Apply `combine` to each per-row column but `numbers`, as it stands in all the pieces."""
    combined = {}
    for name in (each.name for each in fields(Rows)):
        columns = [getattr(piece, name) for piece in pieces]
        if name in ("categories", "vectors"):
            combined[name] = {key: combine([each[key] for each in columns]) for key in columns[0]}
        elif name != "numbers" and isinstance(columns[0], np.ndarray | Levels):
            combined[name] = combine(columns)
    return combined
