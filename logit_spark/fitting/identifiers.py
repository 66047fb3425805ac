"""Finds the columns that name rows or people, and so do not describe them."""

import math
import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.inputs import Input
from logit_spark.data.reader import RowCounts
from logit_spark.data.rows import MISSING_HASH
from logit_spark.data.sums import LevelCounts

_PEOPLE = "customer|cust|client|user|member|patient|passenger|employee|student|person"
_OWNERS = f"{_PEOPLE}|row|record|account|order|loan|case|transaction|invoice|policy|ticket|card|phone|item|product|ad"

_UNNAMED = re.compile(r"_c\d+|Unnamed: \d+|\.\.\.\d+|")
"""What Spark, pandas and R call a column whose header is blank."""
_ROW_NUMBERS = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1")
_ID = re.compile(
    rf"(?i:(^|[\W_])(id|key|uid|sku|zip|(zip|post|postal)[\W_]?code)$|^id[\W_]|^({_OWNERS})[\W_]?(id|index|idx)$"
    r"|^(index|idx|level_0|phone)$)|[a-z](Id|ID|Key)$"
)
_INDEX_OR_MEASURE = re.compile(r"(?i)[\W_](index|idx)$")
_PERSONAL = re.compile(rf"(?i)^(({_PEOPLE}|first|last|full|sur)[\W_]?)?name$|(^|[\W_])e-?mail([\W_]?address)?$")

_FEW_LEVELS = 20
"""A column with so few values, which repeat, is taken for a category whatever it is called."""
_MOST_VALUES = {
    _ID: _FEW_LEVELS,
    re.compile(rf"(?i)^({_OWNERS})[\W_]?(no|nr|num|number|names?)$"): 200,  # It may count a customer's orders.
    re.compile(r"(?i)^(row|obs|no|unnamed: \d+)$"): math.inf,
}
"""For each pattern of names, the most distinct values that a column with repeats may have and be no identifier."""


def is_saved_index(field: pa.Field) -> bool:
    """Whether pandas named this column of a Parquet file, for a DataFrame's index."""
    return bool(re.fullmatch(r"__index_level_\d+__", field.name))


def as_category(name: str) -> str:
    """The hint on how to use a column that was taken for an identifier."""
    return f"To use it as a category, add categorical={name!r}"


class Suspects:
    """The default features whose values must be counted, to tell whether they are identifiers."""

    def __init__(self, inputs: Iterable[Input], fields: dict[tuple[str, ...], pa.Field]) -> None:
        names = [".".join(path) for path in fields]
        # An index is saved first, with a blank header. In a file with no header, most columns are unnamed.
        has_header = 2 * sum(bool(_UNNAMED.fullmatch(name)) for name in names) <= len(names)
        self._row_numbers = set(takewhile(_UNNAMED.fullmatch, names)) if has_header else set()
        self._row_numbers |= set(filter(_ROW_NUMBERS.fullmatch, names))
        self.inputs = dict.fromkeys(each for each in inputs if self._is_suspect(each, fields[each.path].type))

    def _is_suspect(self, source: Input, arrow_type: pa.DataType) -> bool:
        if source.use != "number":
            return source.use == "category" and not source.part
        if source.expression.kind in ("boolean", "duration"):
            return False
        name = source.path[-1]
        if source.name in self._row_numbers or any(pattern.search(name) for pattern in _MOST_VALUES):
            return True
        return not types.is_floating(arrow_type) and bool(_INDEX_OR_MEASURE.search(name))

    def identifiers(self, stats: ColumnStats, counts: RowCounts) -> dict[Input, str]:
        """The suspects that name rows or are empty, each with the reason to leave it out."""
        found = {}
        for source in self.inputs:
            levels = stats.levels[source.name]
            is_missing = levels.hashes == MISSING_HASH
            missing = levels.rows[is_missing].sum() if levels.is_whole else counts.missing[source.name]
            if reason := self._why_left_out(source, levels, stats.rows - int(missing), stats.repeats):
                found[source] = reason
        return found

    def _why_left_out(self, source: Input, level_counts: LevelCounts, values: int, repeats: float) -> str | None:
        """The reason, if it is an identifier or empty. `values` rows have a value, and each stands for `repeats`."""
        if not values:
            return "it has no values"
        is_value = level_counts.hashes != MISSING_HASH
        names, rows = level_counts.names.filter(pa.array(is_value)), level_counts.rows[is_value]
        distinct = min(level_counts.levels - int((~is_value).sum()), values)
        count = f"{'' if level_counts.is_whole else 'about '}{distinct:,} distinct in {values:,} values"
        way_out = as_category(source.name)
        if source.use == "category":
            if not _names_individuals(source.path[-1], rows, distinct, values, repeats):
                return None
            return f"it looks like an identifier: {count}. {_numbers_among_words(names) or way_out}"
        numbers = np.asarray(names.cast(pa.float64()))
        if (numbers % 1).any():
            return None
        if source.name in self._row_numbers:
            return f"it is a saved index. {way_out}"
        if _is_code(source.path[-1], numbers, distinct, is_unique=values > 1 and bool((rows == 1).all())):
            return f"it looks like an identifier: its name, and {count}. {way_out}"
        return None


def _is_code(name: str, numbers: np.ndarray, distinct: int, is_unique: bool) -> bool:
    """Whether a column of whole numbers is an identifier. A vaguer name needs more distinct values."""
    for pattern, most in _MOST_VALUES.items():
        if pattern.search(name):
            return is_unique or distinct > most
    # Unlike a price index, row numbers are nearly consecutive.
    return is_unique and bool(np.ptp(numbers) < 2 * distinct)


def _names_individuals(name: str, rows: np.ndarray, distinct: int, values: int, repeats: float) -> bool:
    """Whether a text column is an identifier. `rows` holds the rows of each level that was counted."""
    if distinct <= 2:
        return False
    # By Good and Turing, the share of rows alone in their level is the chance that the next row's level is new.
    alone = (rows == 1).mean() * distinct / values
    # In a table of counts, a whole group that had one outcome is a single row too.
    if alone > (0.9 if repeats > 1 else 0.5):
        return True
    level_size = values * repeats / distinct
    if _PERSONAL.search(name):
        return distinct > _FEW_LEVELS / 2 and level_size < 10
    return distinct > _FEW_LEVELS and level_size < 2


def _numbers_among_words(names: pa.Array) -> str:
    """A hint for a column of amounts that too many words, or blanks, have left as text."""
    is_amount = np.asarray(pc.match_substring_regex(names[:1000], r"^\s*[-+]?\d*\.\d+\s*$"))
    hint = "Most of them are numbers held as text: name the other values in null_values to use it"
    return hint if is_amount.mean() > 0.5 else ""
