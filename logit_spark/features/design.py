"""A model's encoding: which columns of the design matrix each input becomes.

Every level has a column, reference and unseen levels too. So encoding is the same for every fit and for
scoring, and which coefficients are free is the driver's business alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from math import prod

import numpy as np

from logit_spark.features.columns import Input
from logit_spark.features.factors import Coded, Factor, Number, Vector
from logit_spark.features.rows import FEW_NUMBERS, Rows, Vectors
from logit_spark.kernels.block import Block
from logit_spark.kernels.parts import Dense, OneHot, Part, Sparse, with_values

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Group:
    """A product of factors. Its coefficients form an array with one axis for each."""

    name: str
    """The column, or the formula's term, that it stands for. A number and its missing flag share a name."""
    factors: tuple[Factor, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(factor.size for factor in self.factors)

    @property
    def only(self) -> Factor | None:
        """The factor, if there is just one."""
        return self.factors[0] if len(self.factors) == 1 else None

    def terms(self) -> list[str]:
        if self.only:
            return self.only.labels()
        return [":".join(labels) for labels in product(*(factor.labels() for factor in self.factors))]


@dataclass(frozen=True)
class Design:
    """Column 0 is the intercept. Each group's columns follow in turn."""

    groups: tuple[Group, ...]

    @cached_property
    def spans(self) -> list[tuple[Group, slice]]:
        starts = list(accumulate((prod(group.shape) for group in self.groups), initial=1))
        return [(group, slice(*starts[number : number + 2])) for number, group in enumerate(self.groups)]

    @property
    def width(self) -> int:
        return self.spans[-1][1].stop if self.groups else 1

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(factor.input for group in self.groups for factor in group.factors))

    def terms(self) -> list[str]:
        return [INTERCEPT, *(term for group in self.groups for term in group.terms())]

    def terms_at(self, columns: np.ndarray) -> list[str]:
        """The names of a few columns, in rising order, without naming a million others."""
        names = [INTERCEPT] * int(0 in columns)
        for group, span in self.spans:
            inside = [column - span.start for column in columns if span.start <= column < span.stop]
            if isinstance(group.only, Vector) and all(index < len(group.only.means) for index in inside):
                names += [f"{group.name}[{index}]" for index in inside]
            elif inside:
                names += map(group.terms().__getitem__, inside)
        return names

    def encode(self, rows: Rows, center: np.ndarray | None = None) -> Block:
        """The rows' design matrix, less `center`. A sparse column with a centre must be stored in every row."""
        dense: list[tuple[np.ndarray, np.ndarray]] = [(np.ones((1, len(rows))), np.zeros(1, np.intp))]
        parts: list[Part] = []
        numbers, positions = self._plain_numbers(rows)
        if len(positions) > FEW_NUMBERS and (center is None or not center[positions].any()):
            parts.append(Dense(numbers, positions))
        else:
            dense.append((numbers, positions))
        for group, span in self._others:
            if isinstance(group.only, Vector):
                parts.append(_vector_part(group.only.entries(rows), span.start, center))
                flags = group.only.flags(rows)
                dense.append((flags, np.arange(span.stop - len(flags), span.stop)))
            elif isinstance(group.only, Coded):
                parts.append(OneHot(group.only.codes(rows), group.only.size, span))
            else:
                _add_product(group, span, rows, dense, parts)
        return Block([_stacked(dense, center), *parts], len(rows), self.width)

    @cached_property
    def _others(self) -> list[tuple[Group, slice]]:
        return [(group, span) for group, span in self.spans if not isinstance(group.only, Number)]

    @cached_property
    def _numbers(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        plain = [(group.only, span.start) for group, span in self.spans if isinstance(group.only, Number)]
        names, means = [number.input.name for number, _ in plain], [number.mean for number, _ in plain]
        return names, np.array(means), np.array([column for _, column in plain], np.intp)

    def _plain_numbers(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """All the numbers that are terms by themselves, at once: they are most of a dense table."""
        names, means, columns = self._numbers
        all_in_order = names == list(rows.positions)
        values = rows.numbers if all_in_order else rows.numbers[[rows.positions[name] for name in names]]
        return (np.where(np.isnan(values), means[:, None], values) if rows.has_gaps else values), columns

    def for_training_rows(self) -> "Design":
        """Without the means that these rows never need, which for a wide vector would double what a pass sends."""

        def lightened(group: Group) -> Group:
            if not isinstance(vector := group.only, Vector) or vector.flagged:
                return group
            return Group(group.name, (replace(vector, means=np.broadcast_to(0.0, len(vector.means))),))

        return Design(tuple(map(lightened, self.groups)))

    def with_unseen_levels(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Give whatever training did not see the mean effect of its column. `means` are the columns' own."""
        filled = coefficients.copy()
        for group, span in self.spans:
            effects = filled[:, span].reshape(-1, *group.shape).copy()
            if isinstance(group.only, Coded):
                effects[:, means[span] == 0] = (effects @ means[span])[:, None]
            elif isinstance(group.only, Vector):
                if means[span.stop - 1] == 0:
                    effects[:, -1] = effects @ means[span]
            else:
                for axis, factor in enumerate(group.factors, start=1):
                    if isinstance(factor, Coded):
                        by_level = np.moveaxis(effects, axis, -1)
                        by_level[..., -1] = by_level[..., :-1] @ np.array(factor.shares)
            filled[:, span] = effects.reshape(len(filled), -1)
        return filled


def _add_product(group: Group, span: slice, rows: Rows, dense: list, parts: list[Part]) -> None:
    codes, values = np.zeros(len(rows), np.intp), np.ones((1, len(rows)))
    for factor in group.factors:
        if isinstance(factor, Coded):
            codes = codes * factor.size + factor.codes(rows)
        else:
            assert not isinstance(factor, Vector)
            values = (values[:, None] * factor.values(rows)).reshape(-1, len(rows))
    coded = [isinstance(factor, Coded) for factor in group.factors]
    columns = np.arange(span.start, span.stop).reshape(group.shape)
    columns = columns.transpose(np.argsort(coded, kind="stable")).reshape(len(values), -1)
    if not any(coded):
        dense.append((values, columns[:, 0]))
    else:
        parts += [OneHot(codes, len(cells), cells, row) for row, cells in zip(values, columns, strict=True)]


def _vector_part(vectors: Vectors, start: int, center: np.ndarray | None) -> Part:
    entries = vectors.held
    columns = slice(start, start + vectors.width) if vectors.used is None else start + vectors.used
    shifts = np.zeros(0) if center is None else center[columns]
    if isinstance(entries, np.ndarray):
        return Dense((entries - shifts if shifts.any() else entries).T, columns)
    return Sparse(with_values(entries, entries.data - shifts[entries.indices]) if shifts.any() else entries, columns)


def _stacked(pieces: list[tuple[np.ndarray, np.ndarray]], center: np.ndarray | None) -> Dense:
    """One matrix, shifted while it is copied. Shifting after the products would lose 1.7e9 + 60x to rounding."""
    columns = np.concatenate([columns for _, columns in pieces])
    shifts = np.zeros(len(columns)) if center is None else center[columns]
    stacked, start = np.empty((len(columns), pieces[0][0].shape[1])), 0
    for values, _ in pieces:
        stop = start + len(values)
        np.subtract(values, shifts[start:stop, None], out=stacked[start:stop])
        start = stop
    return Dense(stacked, columns)
