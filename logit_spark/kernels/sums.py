"""Results that can be merged. A pass returns a dictionary of them: numbers, arrays, lists, or these classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

Sums = dict[Any, Any]

ALL_HASHES = 2**64 - 1
_MOST_NAME_BYTES = 128 << 20


def merge(total: Sums, more: Sums) -> Sums:
    """Add `more` into `total`, key by key and through nested dictionaries."""
    for key, value in more.items():
        if key not in total:
            total[key] = value
        elif isinstance(value, dict):
            merge(total[key], value)
        else:
            total[key] += value
    return total


@dataclass
class Ragged:
    """Column sums of a vector whose width is not known beforehand. What one of two lacks counts as zero."""

    sums: np.ndarray

    def __add__(self, other: "Ragged") -> "Ragged":
        shape = np.maximum(self.sums.shape, other.sums.shape)
        total = self.sums if (shape == self.sums.shape).all() else self.padded(*shape)
        total[: len(other.sums), : other.sums.shape[1]] += other.sums
        return Ragged(total)

    def padded(self, kinds: int, width: int) -> np.ndarray:
        return np.pad(self.sums, [(0, kinds - len(self.sums)), (0, width - self.sums.shape[1])])


@dataclass
class Least:
    values: np.ndarray

    def __add__(self, other: "Least") -> "Least":
        return Least(np.minimum(self.values, other.values))


@dataclass
class Tally:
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
        return self.cutoff == ALL_HASHES

    @property
    def levels(self) -> int:
        """The number of levels, estimated if only a sample is kept."""
        return round(len(self.hashes) * ALL_HASHES / self.cutoff)

    def __add__(self, other: "Tally") -> "Tally":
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
        return Tally(hashes[:kept], names[:kept], rows[:kept], weights[:kept], self.capacity, cutoff)
