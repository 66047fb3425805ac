"""Gathers the parts of a block of the design matrix."""

import numpy as np

from logit_spark.linalg.block import Block
from logit_spark.linalg.parts import Dense, Part


class BlockBuilder:
    """Column 0 is all ones. `center` is subtracted from every column that has one."""

    def __init__(self, rows: int, width: int, center: np.ndarray | None) -> None:
        self._rows, self._width, self._center = rows, width, center
        self._dense: list[tuple[np.ndarray, np.ndarray]] = [(np.ones((1, rows)), np.zeros(1, np.intp))]
        self._parts: list[Part] = []

    def shifts(self, columns: np.ndarray | slice) -> np.ndarray | None:
        """What to subtract from some columns, if anything."""
        shifts = None if self._center is None else self._center[columns]
        return shifts if shifts is not None and shifts.any() else None

    def add_dense(self, values: np.ndarray, columns: np.ndarray) -> None:
        """A few columns, shaped (columns, rows), to be centred and copied into one matrix with the others."""
        self._dense.append((values, columns))

    def add(self, part: Part) -> None:
        """A part that is centred already."""
        self._parts.append(part)

    def block(self) -> Block:
        """The block, centred as it is copied. Centring after the products would lose 1.7e9 + 60x to rounding."""
        columns = np.concatenate([columns for _, columns in self._dense])
        shifts = np.zeros(len(columns)) if self._center is None else self._center[columns]
        stacked, start = np.empty((len(columns), self._rows)), 0
        for values, _ in self._dense:
            stop = start + len(values)
            np.subtract(values, shifts[start:stop, None], out=stacked[start:stop])
            start = stop
        return Block([Dense(stacked, columns), *self._parts], self._rows, self._width)
