"""From a stream of Arrow batches to checked blocks of rows, with counts of those left out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from logit_spark.data.arrow import read_groups, read_levels, read_numbers, read_rows, refuse_infinity
from logit_spark.data.hashing import mix, row_hashes, uniform
from logit_spark.data.inputs import Input, Source
from logit_spark.data.label import MOST_CLASSES, describe_counts, label_key
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Levels, Rows, block_bytes
from logit_spark.data.sums import Summable
from logit_spark.errors import DataError, LabelError

if TYPE_CHECKING:
    from logit_spark.evaluation.drift import DriftCounts

_BLOCK_ROWS = 1 << 17

NUMBERS = "numbers"
"""A batch may have all the numeric inputs in this one column of lists, in place of a column for each."""


@dataclass
class RowCounts(Summable):
    """What a reader saw, and what it left out."""

    read: int = 0
    held_out: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """By reason."""
    missing: Counter[str] = field(default_factory=Counter)
    """By input."""
    undefined: Counter[str] = field(default_factory=Counter)
    """By input: the rows in which one of its functions is undefined."""
    uncomposed: int = 0
    """The blocks in which a cluster's name was not in Unicode's composed form."""
    drift: "DriftCounts | None" = None
    """Counted by a reader that does not keep the columns."""


@dataclass(frozen=True)
class Reader:
    """What to read from each row, and which rows to leave out or hold out."""

    inputs: tuple[Input, ...]
    label: Input | None = None
    label_keys: frozenset[str] | None = None
    """If given, rows with any other label are left out."""
    weight: Input | None = None
    offset: Input | None = None
    missing: MissingRule = field(default=MissingRule("indicator"))
    cluster: Input | None = None
    composes_clusters: bool = False
    """Whether Spark must compose the clusters' names to bring their rows together, which is slow."""
    held_out: Input | None = None
    """A condition that holds rows out of the fit."""
    held_out_share: float = 0.0
    folds: int = 0
    group: Input | None = None
    """Rows of one group are held out together and share a fold."""
    seed: int = 0
    undefined: tuple[Input, ...] = ()
    """For each computed input that can meet a value such as log(0), a condition of its name that finds those rows."""

    @property
    def roles(self) -> list[Input]:
        """What is read beside the inputs."""
        roles = (self.label, self.weight, self.offset, self.cluster, self.held_out, self.group, *self.undefined)
        return [each for each in roles if each]

    @cached_property
    def everything(self) -> dict[Source, Input]:
        """One input for each column that a batch must have."""
        return {each.source: each for each in (*self.inputs, *self.roles)}

    @cached_property
    def column_names(self) -> dict[Source, str]:
        """What each source is called in a batch."""
        return dict(zip(self.everything, batch_names(len(self.everything)), strict=True))

    @property
    def needs_duplicates_together(self) -> bool:
        """Identical rows must be dealt to folds one by one, so they have to meet to be numbered."""
        return bool(self.folds or self.held_out_share) and not self.group

    def blocks(self, batches: Iterable, counts: RowCounts, remember_duplicates: bool = False) -> Iterator[Rows]:
        """The usable rows of some batches. `counts` is added to on the way."""
        duplicates, budget = _Duplicates(remember_duplicates), block_bytes(len(self.inputs))
        for table in _regroup(batches, lambda: budget):  # noqa: B023
            counts.read += len(table)
            columns, rows = self._usable(table, counts)
            if not len(rows):
                continue
            budget = rows.block_bytes
            if self.cluster:
                rows.cluster = _cluster_hashes(columns[self.cluster.source], self.cluster, counts)
            rows.key = _content_hashes(rows)
            yield from self._split(rows, columns, duplicates, counts)

    def _usable(self, table: pa.Table, counts: RowCounts) -> tuple[dict, Rows]:
        """The rows that a fit can use, and the columns they came from."""

        def without(unusable: np.ndarray, why: str) -> pa.Table:
            if not unusable.any():
                return table
            counts.left_out[why] += int(unusable.sum())
            return table.filter(pa.array(~unusable))

        def column(role: Input) -> pa.ChunkedArray:
            return table[self.column_names[role.source]]

        if self.label:
            label = self._labels(column(self.label))
            keys = [label_key(text) for text in label.texts()]
            unlabelled = np.array([not key for key in keys])[label.codes]
            table = without(unlabelled, "no label")
            if self.label_keys is not None:
                other = np.array([key not in self.label_keys for key in keys])[label.codes]
                table = without(other[~unlabelled], "label in neither class")
        if self.weight:
            weight = read_numbers(column(self.weight), self.weight.column)
            if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
                raise DataError(
                    f"The weight {self.weight.column!r} must be a number, 0 or more, in every row; one is "
                    f"{'missing' if np.isnan(weight[bad][0]) else weight[bad][0]}."
                )
            table = without(weight == 0, "zero weight")

        for check in self.undefined:
            counts.undefined[check.name] += int((read_numbers(column(check), check.name) == 1).sum())

        columns, rows = self._rows(table)
        missing = rows.missing()
        if self.offset and rows.offset is not None and np.isnan(rows.offset).any():
            missing[self.offset.name] = np.isnan(rows.offset)
        counts.missing.update({name: int(mask.sum()) for name, mask in missing.items()})
        if missing and (dropped := self.missing.dropped(rows, self.inputs, self.offset)).any():
            return self._rows(without(dropped, "missing values"))
        return columns, rows

    def _rows(self, table: pa.Table) -> tuple[dict, Rows]:
        given = dict(zip(table.schema.names, table.columns, strict=True))
        columns = {source: given[name] for source, name in self.column_names.items() if name in given}
        rows = read_rows(columns, self.inputs, len(table), given.get(NUMBERS))
        if self.label:
            rows.label = self._labels(columns[self.label.source])
        if self.weight:
            rows.weight = read_numbers(columns[self.weight.source], self.weight.column)
        if self.offset:
            rows.offset = read_numbers(columns[self.offset.source], self.offset.column)
            refuse_infinity(rows.offset, self.offset.column)
        return columns, rows

    def _labels(self, column: pa.ChunkedArray) -> Levels:
        assert self.label
        label = read_levels(column, self.label)
        if len(label.hashes) > MOST_CLASSES + 1:
            counts = pd.Series(np.bincount(label.codes, minlength=len(label.hashes)), label.texts())
            commonest = {str(text): int(rows) for text, rows in counts.nlargest(5).items()}
            raise LabelError(
                f"The label {self.label.name!r} has more than {MOST_CLASSES:,} values, such as "
                f"{describe_counts(commonest)}. Make it a condition, as in 'amount > 0'."
            )
        return label

    def _split(self, rows: Rows, columns: dict, duplicates: "_Duplicates", counts: RowCounts) -> Iterator[Rows]:
        """Give rows their folds, and put those held out in a block of their own."""
        held = np.zeros(len(rows), bool)
        if self.folds or self.held_out_share:
            assert rows.key is not None
            ticket = _value_hashes(read_groups(columns[self.group.source])[0]) if self.group else duplicates(rows.key)
            held = uniform(ticket, 2 * self.seed) < self.held_out_share
            if self.folds:
                rows.fold = (uniform(ticket, 2 * self.seed + 1) * self.folds).astype(np.uint8)
        if self.held_out:
            held = read_numbers(columns[self.held_out.source], self.held_out.column) == 1
        if not held.any():
            yield rows
            return
        counts.held_out += int(held.sum())
        yield replace(rows[np.flatnonzero(held)], held_out=True)
        if not held.all():
            yield rows[np.flatnonzero(~held)]


def batch_names(count: int) -> list[str]:
    """Names for a batch's columns that need no quoting."""
    return [f"c{position}" for position in range(count)]


class _Duplicates:
    """Tells identical rows apart by numbering them. Unless it remembers all rows, duplicates must be adjacent."""

    def __init__(self, remembers: bool) -> None:
        self._remembers = remembers
        self._seen: pd.Series = pd.Series(np.zeros(0, np.int64), np.zeros(0, np.uint64))

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        earlier = self._seen.reindex(keys, fill_value=0)
        number: pd.Series = earlier + earlier.groupby(level=0, sort=False).cumcount().to_numpy()
        seen = pd.concat([self._seen, number + 1]) if self._remembers else number + 1
        self._seen = seen[~seen.index.duplicated(keep="last")]
        return mix(keys) + number.to_numpy(np.uint64)


def _regroup(batches: Iterable, budget: Callable[[], int]) -> Iterator[pa.Table]:
    """The same rows in tables of about `budget()` bytes, however small or large the batches are."""
    pending: list[pa.Table] = []
    fullness = 0.0
    for batch in batches:
        table = batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
        if not len(table):
            continue
        if pending and table.schema != pending[0].schema:
            yield pa.concat_tables(pending)
            pending, fullness = [], 0.0
        share = max(table.nbytes / budget(), len(table) / _BLOCK_ROWS)
        step = -(-len(table) // max(1, round(share)))
        for start in range(0, len(table), step):
            pending.append(table if step == len(table) else table.slice(start, step))
            fullness += share * len(pending[-1]) / len(table)
            if fullness > 0.7:
                yield pa.concat_tables(pending)
                pending, fullness = [], 0.0
    if pending:
        yield pa.concat_tables(pending)


def _value_hashes(levels: Levels) -> np.ndarray:
    return levels.hashes.take(levels.codes)


def _cluster_hashes(column: pa.ChunkedArray, cluster: Input, counts: RowCounts) -> np.ndarray:
    if column.null_count:
        raise DataError(f"The cluster column {cluster.column!r} has missing values.")
    clusters, were_composed = read_groups(column)
    counts.uncomposed += were_composed
    return _value_hashes(clusters)


def _content_hashes(rows: Rows) -> np.ndarray:
    key = row_hashes(rows.numbers.T)
    hashes = [_value_hashes(levels) for levels in (*rows.categories.values(), rows.label) if levels]
    hashes += [row_hashes(vectors.matrix()) for vectors in rows.vectors.values()]
    hashes += [mix(each.view(np.uint64)) for each in (rows.weight, rows.offset, rows.cluster) if each is not None]
    for each in hashes:
        key *= np.uint64(0x100000001B3)
        key += each
    return mix(key)
