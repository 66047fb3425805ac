"""Results that add up over blocks and partitions. A pass returns one."""

from dataclasses import dataclass, field, fields
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

ALL_HASHES = 2**64 - 1
_MOST_NAME_BYTES = 128 << 20

Result = TypeVar("Result")


@dataclass
class Summable:
    """A result whose fields each add up: numbers, arrays, lists, dictionaries of them, or other results."""

    def merge(self, other: Self) -> Self:
        """Add another result into this one."""
        for name in (each.name for each in fields(self)):
            setattr(self, name, merge(getattr(self, name), getattr(other, name)))
        return self


def merge(total: Result, more: Result) -> Result:
    """The sum of two results, in place where it can be. None counts as nothing."""
    if total is None or more is None:
        return more if total is None else total
    if isinstance(total, Summable):
        return total.merge(more)  # type: ignore[arg-type]
    if isinstance(total, dict):
        for key, value in more.items():  # type: ignore[attr-defined]
            total[key] = merge(total.get(key), value)
        return total
    total += more  # type: ignore[operator]
    return total


@dataclass
class Ragged:
    """Column sums of a vector whose width is not known beforehand. What one of two lacks counts as zero."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))

    def __add__(self, other: "Ragged") -> "Ragged":
        if not len(self.sums):
            return other
        shape = np.maximum(self.sums.shape, other.sums.shape)
        total = self.sums if (shape == self.sums.shape).all() else self.padded(*shape)
        total[: len(other.sums), : other.sums.shape[1]] += other.sums
        return Ragged(total)

    def padded(self, kinds: int, width: int) -> np.ndarray:
        """The sums, with zeros up to this shape."""
        return np.pad(self.sums, [(0, kinds - len(self.sums)), (0, width - self.sums.shape[1])])


@dataclass
class Least:
    """Values that merge by keeping the smaller of each pair."""

    values: np.ndarray

    def __add__(self, other: "Least") -> "Least":
        return Least(np.minimum(self.values, other.values))


@dataclass
class LevelCounts:
    """The rows and weight of each level of a category.

    Past `capacity` levels it keeps those with the smallest hashes. They are a fair sample of the levels,
    with exact counts, and the same sample however the rows were partitioned.
    """

    hashes: np.ndarray
    names: pa.Array
    rows: np.ndarray
    weights: np.ndarray
    capacity: int
    cutoff: int = ALL_HASHES

    @property
    def is_whole(self) -> bool:
        """Whether every level is kept."""
        return self.cutoff == ALL_HASHES

    @property
    def levels(self) -> int:
        """The number of levels, estimated if only a sample is kept."""
        return round(len(self.hashes) * ALL_HASHES / self.cutoff)

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        both = np.concatenate([self.hashes, other.hashes])
        hashes, first, level = np.unique(both, return_index=True, return_inverse=True)
        names = pa.concat_arrays([self.names, other.names]).take(first)
        cutoff = min(self.cutoff, other.cutoff)
        room = min(self.capacity, len(hashes) * _MOST_NAME_BYTES // max(names.nbytes, 1) + 1)
        if len(hashes) > room:
            cutoff = min(cutoff, int(hashes[room - 1]))
        kept = int(np.searchsorted(hashes, np.uint64(cutoff), side="right"))
        rows = np.bincount(level, np.concatenate([self.rows, other.rows]))
        weights = np.bincount(level, np.concatenate([self.weights, other.weights]))
        return LevelCounts(hashes[:kept], names[:kept], rows[:kept], weights[:kept], self.capacity, cutoff)
