"""Turning cells of text into values. Each parser gives null for a cell that it cannot read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "NaN", "nan", "NAN", "?", r"\N")
"""Missing in any column."""

_NO_VALUE = (
    *{spelling.lower() for spelling in MISSING},
    *("none", "nil", "missing", "nat", "n.a.", "(null)", "-nan", "+nan", ".", "-", "--", "–", "—"),
    *("#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
)
"""Missing, in any case, among numbers, dates or booleans. In text, None or - may well be a level."""

_APOSTROPHES = "'\u2019"
_GAP = " \u00a0\u202f\u2009"
_CURRENCY = "$€£¥₹"
_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AP]M)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)"
_MONTHS = "january february march april may june july august september october november december"
_DATES = {
    "ymd": (r"(\d{4})[-/](\d\d?)[-/](\d\d?)", r"\1-\2-\3"),
    "dmy": (r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", r"\3-\2-\1"),
    "mdy": (r"(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\1-\2"),
}
_MONTH = "(?i:" + "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS.split()) + "|sept)"
NAMED_DATE = rf"(?:\d\d?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? )\d{{4}}"
"""31 Jan 2024, 31-JAN-2024, 31jan2024 or January 31, 2024."""


@dataclass(frozen=True)
class Parser:
    kind: str
    """boolean, integer, number, date, timestamp or text."""
    style: str = ""
    """A number's decimal mark, or the order of a date's parts."""

    @property
    def type(self) -> pa.DataType:
        return _TYPES[self.kind]

    def __call__(self, cells: pa.Array) -> pa.Array:
        """Parse cells that have been through `cleaned`."""
        if self.kind == "text":
            return cells
        return _PARSERS[self.kind](cells, self.style)


def cleaned(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Without padding, and null where blank or spelt as missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return _only(cells, pc.invert(pc.is_in(cells, pa.array(["", *missing]))))


def has_value(cells: pa.Array) -> pa.Array:
    return pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(_NO_VALUE)))


def plain_cast(cells: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """Arrow's own quick reading of numbers, if it takes every cell."""
    try:
        cells[:32].cast(arrow_type)  # A cast that fails is slow, so fail on a few cells where possible.
        return cells.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def _only(cells: pa.Array, keep: pa.Array) -> pa.Array:
    return pc.if_else(keep, cells, pa.scalar(None, cells.type))


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return _only(cells, pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def _digits(mark: str) -> str:
    """Digits, plain or in groups: 1,234,567 or, as in India, 12,34,567."""
    other = "," if mark == "." else r"\."
    return rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_APOSTROPHES}{_GAP}]\d{{3}})+|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}})"


def _signed(body: str, units: str) -> str:
    """A number with its sign and at most one unit. Accountants write a negative as (5) or 5-."""
    money, unit = f"[{_CURRENCY}][{_GAP}]?", f"[{_GAP}]?[{units}]"
    amount = f"(?:{money}{body}|{body}(?:{unit})?)"
    return rf"[-+−]?{amount}|{money}[-−]{body}|\({amount}\)|{amount}-"


def _bare(cells: pa.Array, mark: str) -> pa.Array:
    """Well-formed numbers as Arrow reads them."""
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    other = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, f"[{other}{_APOSTROPHES}{_GAP}{_CURRENCY}%+]", "")
    return pc.replace_substring(cells, ",", ".")


def _integers(cells: pa.Array, mark: str) -> pa.Array:
    cells = _matching(cells, _signed(_digits(mark), _CURRENCY))
    if cells.null_count < len(cells):
        cells = _matching(_bare(cells, mark), r"-?\d{1,18}")
    return cells.cast(pa.int64())


def _numbers(cells: pa.Array, mark: str) -> pa.Array:
    body = rf"(?:{_digits(mark)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    cells = _matching(cells, _signed(body, _CURRENCY + "%") + "|[-+]?(?i:inf|infinity)")
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    numbers = _bare(cells, mark).cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(numbers, 100.0), numbers)


def _booleans(cells: pa.Array, _: str) -> pa.Array:
    return pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def _instants(cells: pa.Array, order: str, *, with_time: bool) -> pa.Array:
    """A time with an offset is moved to UTC, and one without is kept as it is written."""
    pattern, iso = _DATES.get(order, (NAMED_DATE, ""))
    arrow_type = _TYPES["timestamp" if with_time else "date"]
    cells = _matching(cells, pattern + f"{_TIME}?" * with_time)
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), arrow_type)
    if order == "ymd" and (quick := plain_cast(cells, arrow_type)) is not None:
        return quick
    if iso:
        cells = pc.replace_substring_regex(cells, f"^{pattern}", iso)
        cells = pc.replace_substring_regex(cells, r"^(\d+)-(\d)-", r"\1-0\2-")
        cells = _matching(cells, r"\d+-(?:0\d|1[0-2])-.*")  # Or pandas would swap the month and the day.
    mixed = {} if pd.__version__.startswith("1.") else {"format": "mixed"}
    instants = pd.to_datetime(cells.to_pandas(), errors="coerce", utc=True, **mixed)  # type: ignore[call-overload]
    return pa.array(instants.dt.tz_localize(None)).cast(arrow_type, safe=False)


_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "text": pa.string(),
}
_PARSERS: dict[str, Callable[[pa.Array, str], pa.Array]] = {
    "boolean": _booleans,
    "integer": _integers,
    "number": _numbers,
    "date": partial(_instants, with_time=False),
    "timestamp": partial(_instants, with_time=True),
}
CANDIDATES = (
    *(Parser(kind, mark) for kind in ("integer", "number") for mark in ".,"),
    *(Parser(kind, order) for kind in ("date", "timestamp") for order in (*_DATES, "named")),
    Parser("boolean"),
)
"""Every way that a column may be read other than as text."""


def parsed(
    cells: pa.Array, parser: Parser, missing: Sequence[str], levels: Mapping[str, str] | None = None
) -> pa.Array:
    """A column's values. Text comes as a dictionary, spelt as in `levels` where that has the trimmed cell."""
    is_plain = parser.kind == "integer" or parser == Parser("number", ".")
    if is_plain and (numbers := plain_cast(cells, parser.type)) is not None:
        return without_sentinels(numbers, missing)
    encoded = cells.dictionary_encode()
    values = parser(cleaned(encoded.dictionary, missing))
    if parser.kind == "text":
        if levels:
            positions = pc.index_in(pc.utf8_trim_whitespace(encoded.dictionary), pa.array(levels.keys()))
            values = pc.coalesce(pa.array(levels.values()).take(positions), values)
        values = values.dictionary_encode()
    return without_sentinels(values, missing).take(encoded.indices)


def without_sentinels(values: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Null for each number that `missing` lists, however it is spelt: -999 covers -999.0."""
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not (is_numeric and (sentinels := _sentinels(tuple(missing)))):
        return values
    return _only(values, pc.invert(pc.is_in(values.cast(pa.float64(), safe=False), sentinels)))


@cache
def _sentinels(missing: tuple[str, ...]) -> pa.Array:
    return _numbers(pa.array(missing, pa.string()), ".").drop_null()
