"""Turning cells of text into values. Each parser gives null for a cell that it cannot read."""

import re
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
_SYMBOL = r"(?:US|CA|AU|NZ|HK|R|A|C)?\$|[€£¥₹₩₽₺₪]"
_CODE = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|AED|SAR|TRY|ILS|RUB"
CURRENCY = f"{_SYMBOL}|{_CODE}"
_CLOCK = r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AP]M)?"
_OFFSET = r"(?:Z|UTC|[+-]\d\d(?::?\d\d)?)"
_TIME = f"(?:{_CLOCK} ?{_OFFSET}?)"
TIME_WITH_OFFSET = f"({_CLOCK}) ?{_OFFSET}$"
_MONTHS = "january february march april may june july august september october november december"
_DATES = {
    "ymd": (r"(\d{4})[-/](\d\d?)[-/](\d\d?)", r"\1-\2-\3"),
    "dmy": (r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", r"\3-\2-\1"),
    "mdy": (r"(\d\d?)[-/](\d\d?)[-/](\d{4})", r"\3-\1-\2"),
}
_MONTH = "(?i:" + "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS.split()) + "|sept)"
BEFORE_YEAR = rf"(?:\d\d?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? )"
"""The start of 31 Jan 2024, 31-JAN-2024, 31jan2024 or January 31, 2024."""
# With points or dashes the day and the month must have two digits, because 1.2.10 is a version.
_BEFORE_SHORT_YEAR = rf"\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?[- ]{_MONTH}[- ]"
_CENTURIES = {"20": "[0-4]", "19": "[5-9]"}


@dataclass(frozen=True)
class Parser:
    """One way to read cells."""

    kind: str
    """boolean, integer, number, date, timestamp (a wall-clock time), instant or text."""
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
    """False for the cells that are missing among numbers, dates or booleans."""
    return pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(_NO_VALUE)))


def as_cell(value: object) -> str:
    """A value among text, as text. A number gets a fourth decimal, since 1.234 might be taken for over a thousand."""
    text = str(value)
    return f"{text}0" if not isinstance(value, str) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def plain_cast(cells: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """Arrow's own quick conversion, if it takes every cell."""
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


def _signed(body: str, may_be_percent: bool) -> str:
    """A number with its sign and at most one unit. Accountants write a negative as (5) or 5-, and zero as $-."""
    # A code needs a gap beside it, because CAD100 may be a product.
    before = f"(?:(?:{_SYMBOL})[{_GAP}]*|(?:{_CODE})[{_GAP}]+)"
    after = f"(?:[{_GAP}]*(?:{_SYMBOL})|[{_GAP}]+(?:{_CODE}))"
    unit = f"{after}|[{_GAP}]?%" if may_be_percent else after
    amount = f"(?:{before}{body}|{body}(?:{unit})?)"
    negative = rf"{before}[-−]{body}|\({amount}\)|{before}\({body}\)|\({body}\){after}|{amount}-"
    return f"[-+−]?{amount}|{negative}|{before}[-–]|[-–]{after}"


def _bare(cells: pa.Array, mark: str) -> pa.Array:
    """Well-formed numbers as Arrow reads them."""
    other = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, f"[{other}{_APOSTROPHES}{_GAP}%+]|{CURRENCY}", "")
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), "^[-–]$", "0")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return pc.replace_substring(cells, ",", ".")


def _integers(cells: pa.Array, mark: str) -> pa.Array:
    cells = _matching(cells, _signed(_digits(mark), may_be_percent=False))
    if cells.null_count < len(cells):
        cells = _matching(_bare(cells, mark), r"-?\d{1,18}")
    return cells.cast(pa.int64())


def _numbers(cells: pa.Array, mark: str) -> pa.Array:
    body = rf"(?:{_digits(mark)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    cells = _matching(cells, _signed(body, may_be_percent=True) + "|[-+]?(?i:inf|infinity)")
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    numbers = _bare(cells, mark).cast(pa.float64())
    return pc.if_else(pc.match_substring(cells, "%"), pc.divide(numbers, 100.0), numbers)


def _booleans(cells: pa.Array, _: str) -> pa.Array:
    return pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"])).cast(pa.bool_())


def _with_centuries(cells: pa.Array) -> pa.Array:
    """A year of two digits is from 1950 to 2049."""
    for century, decade in _CENTURIES.items():
        cells = pc.replace_substring_regex(cells, rf"^({_BEFORE_SHORT_YEAR})({decade}\d(?:$|[T ]))", rf"\1{century}\2")
    return cells


def _moments(cells: pa.Array, order: str, *, kind: str) -> pa.Array:
    """A timestamp is the time as it is written. An instant with no offset is in UTC."""
    pattern, iso = _DATES.get(order, (BEFORE_YEAR + r"\d{4}", ""))
    arrow_type = _TYPES[kind]
    cells = cells if order == "ymd" else _with_centuries(cells)
    cells = _matching(cells, pattern + f"{_TIME}?" * (kind != "date"))
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), arrow_type)
    if order == "ymd" and (quick := plain_cast(cells, arrow_type)) is not None:
        return quick
    if kind == "timestamp":
        cells = pc.replace_substring_regex(cells, TIME_WITH_OFFSET, r"\1")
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
    "instant": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}
_PARSERS: dict[str, Callable[[pa.Array, str], pa.Array]] = {
    "boolean": _booleans,
    "integer": _integers,
    "number": _numbers,
    **{kind: partial(_moments, kind=kind) for kind in ("date", "timestamp", "instant")},
}
CANDIDATES = (
    *(Parser(kind, mark) for kind in ("integer", "number") for mark in ".,"),
    *(Parser(kind, order) for kind in ("date", "timestamp") for order in (*_DATES, "named")),
    Parser("boolean"),
)
"""Every way that a column may be read other than as text."""
TEXT = Parser("text")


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
    """Null for NaN, and for each number or date that `missing` lists, however it is spelt: -999 covers -999.0."""
    if pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
        values = _only(values, pc.invert(is_nan))
    if may_hold_sentinels(values.type) and len(listed := sentinels(tuple(missing), values.type)):
        values = _only(values, pc.invert(pc.is_in(values, listed)))
    return values


def may_hold_sentinels(arrow_type: pa.DataType) -> bool:
    """Whether this is a type of number or date."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp)
    return any(test(arrow_type) for test in tests)


@cache
def sentinels(missing: tuple[str, ...], arrow_type: pa.DataType) -> pa.Array:
    """The values of a type of number or date that some spellings of a missing value stand for."""
    cells = pa.array([text for text in missing if text not in MISSING], pa.string())
    if pa.types.is_temporal(arrow_type):
        values = Parser("timestamp", "ymd")(cells)
    elif pa.types.is_floating(arrow_type):
        # A float may have been widened since it was stored.
        doubles = Parser("number", ".")(cells)
        values = pa.concat_arrays(
            [doubles.cast(kind, safe=False).cast(arrow_type) for kind in (pa.float32(), arrow_type)]
        )
    else:  # By way of text, because a double would round a long code.
        values = pc.coalesce(*(Parser(kind, ".")(cells).cast(pa.string()) for kind in ("integer", "number")))
    held = (plain_cast(values[at : at + 1], arrow_type) for at in range(len(values)))
    return pa.concat_arrays([pa.array([], arrow_type), *filter(None, held)]).drop_null().unique()
