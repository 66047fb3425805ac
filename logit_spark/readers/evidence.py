"""What the cells of a column of text say about its type. `column_types` decides on it."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.readers.cells import (
    BEFORE_YEAR,
    CANDIDATES,
    CURRENCY,
    MISSING,
    TIME_WITH_OFFSET,
    Parser,
    cleaned,
    has_value,
    plain_cast,
)

POINT, COMMA = Parser("number", "."), Parser("number", ",")
_NUMERIC = [parser for parser in CANDIDATES if parser.kind in ("integer", "number")]
# Not three decimals, because 1.234 may be over a thousand.
_SURE_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
# A number has no letter but the e of an exponent, and those of a currency.
_MAY_BE_NUMBER = rf"(?:[^A-DF-Za-df-z]|{CURRENCY})+|(?i:[-+]?inf(?:inity)?)"
_MAY_BE_TYPED = rf"^(?:{_MAY_BE_NUMBER}|\d+[-/.]\d+[-/.]\d.*|{BEFORE_YEAR}\d\d.*|(?i:true|false))$"
_SHORT_DATE = r"^(?P<first>\d\d)[-/.]\d\d?[-/.](?P<last>\d\d)(?:$|[T ])"
_MOST_SPELLINGS = 100_000


@dataclass
class Evidence:
    """What a column's cells say about its type. Evidence from different rows adds up."""

    cells: int = 0
    filled: int = 0
    """How many of the cells are neither blank nor spelt as missing."""
    numbers: int = 0
    """How many cells are numbers with one decimal mark or the other."""
    read: Counter[Parser] = field(default_factory=Counter)
    """How many cells each parser reads."""
    stray: dict[Parser, str] = field(default_factory=dict)
    """A cell that each parser cannot read."""
    twofold: dict[str, str] = field(default_factory=dict)
    """A cell that is two different numbers, such as 1,234, and one that is two different dates."""
    has_codes: bool = False
    """Whether a cell has a leading zero."""
    has_long_codes: bool = False
    """Whether a cell has too many digits for an integer."""
    has_marks: bool = False
    """Whether a cell has a point or a comma, as codes do not."""
    has_offsets: bool = False
    """Whether a cell is a time with an offset from UTC."""
    spellings: set[str] = field(default_factory=set)
    """The cells of a column that the user named a category, where they have marks."""
    least: float = math.inf
    greatest: float = -math.inf
    currencies: set[str] = field(default_factory=set)
    short_dates: set[tuple[str, str]] = field(default_factory=set)
    """The first and last part of each date such as 24/01/31."""

    def add(self, other: Evidence) -> None:
        self.cells += other.cells
        self.filled += other.filled
        self.numbers += other.numbers
        self.read.update(other.read)
        self.stray = other.stray | self.stray
        self.twofold = other.twofold | self.twofold
        self.has_codes |= other.has_codes
        self.has_long_codes |= other.has_long_codes
        self.has_marks |= other.has_marks
        self.has_offsets |= other.has_offsets
        self.least, self.greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        self.currencies |= other.currencies
        self.short_dates |= other.short_dates
        if len(self.spellings) < _MOST_SPELLINGS:
            self.spellings |= other.spellings

    def note_range(self, numbers: pa.Array) -> None:
        """Keep the least and greatest of the column's numbers."""
        if numbers.null_count < len(numbers):
            self.least, self.greatest = pc.min_max(numbers).as_py().values()

    def merges_spellings(self, parser: Parser) -> bool:
        """Whether two codes, such as 1.1 and 1.10, would be read as one value."""
        values = parser(pa.array(list(self.spellings), pa.string())).drop_null()
        return len(values.unique()) < len(values)

    @property
    def is_only_digits(self) -> bool:
        """Whether every cell is a plain whole number, as codes are. None is spelt as missing."""
        return self.read[Parser("integer", ".")] == self.cells > 0 and not (self.has_marks or self.currencies)

    @property
    def may_start_with_year(self) -> bool:
        """Whether the last parts of short dates could be days, and vary as days do: more than the first parts."""
        firsts, lasts = ({date[part] for date in self.short_dates} for part in (0, 1))
        return len(lasts) > len(firsts) and max(lasts) <= "31"


def looks_typed(cells: pa.Array, counts: pa.Array | None = None, missing: Sequence[str] = MISSING) -> bool:
    """Whether a sample of a column, or its distinct values and their counts, make it worth examining."""
    cells = cleaned(cells, missing)
    counts = pa.repeat(1, len(cells)) if counts is None else counts
    is_filled = pc.and_(cells.is_valid(), has_value(cells))
    is_hopeful = pc.and_(is_filled, pc.match_substring_regex(cells, _MAY_BE_TYPED))
    hopeful, filled = (pc.sum(counts.filter(where)).as_py() or 0 for where in (is_hopeful, is_filled))
    return 2 * hopeful >= filled


def examine(cells: pa.Array, missing: Sequence[str], is_category: bool = False) -> Evidence:
    """What some cells of a column say about its type."""
    cells = cells.drop_null()
    if not (count := len(cells)):
        return Evidence()
    if (found := _plain_numbers(cells)) is None:  # Cleaning is slow, and most numeric columns need none.
        cells = cleaned(cells, missing).drop_null()
        found = _plain_numbers(cells) or _by_every_parser(cells)
    if is_category and found.has_marks:
        found.spellings = set(cells.unique().to_pylist())
    found.cells = count
    return found


def _plain_numbers(cells: pa.Array) -> Evidence | None:
    """The quick way for most numeric columns."""
    first = cells[:32].to_pylist()
    if not first:
        return Evidence()
    if sample := next(filter(_SURE_POINT.fullmatch, first), None):
        parsers = [POINT] if (numbers := plain_cast(cells, pa.float64())) is not None else []
    elif (sample := first[0]).lstrip("-").isdigit() and (numbers := plain_cast(cells, pa.int64())) is not None:
        lengths = pc.binary_length(cells)
        leading_zero = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
        parsers = [] if pc.any(leading_zero).as_py() or pc.max(lengths).as_py() > 18 else _NUMERIC
    else:
        parsers = []
    if not parsers:
        return None
    strays = {parser: sample for parser in CANDIDATES if parser not in parsers}
    evidence = Evidence(
        filled=len(cells),
        numbers=len(cells),
        read=Counter(dict.fromkeys(parsers, len(cells))),
        stray=strays,
        has_marks="." in sample,
    )
    evidence.note_range(numbers)
    return evidence


def _by_every_parser(cells: pa.Array) -> Evidence:
    tally = cells.value_counts()
    cells, counts = tally.filter(has_value(tally.field("values"))).flatten()
    evidence = Evidence(filled=pc.sum(counts).as_py() or 0)
    # One cheap test spares most text the work of every parser.
    hopeful = pc.match_substring_regex(cells, _MAY_BE_TYPED)
    if (other := _first(cells, pc.invert(hopeful))) is not None:
        evidence.stray = dict.fromkeys(CANDIDATES, other)
    cells, counts = cells.filter(hopeful), counts.filter(hopeful)
    if not len(cells):
        return evidence
    values = {parser: parser(cells) for parser in CANDIDATES}
    for parser, column in values.items():
        evidence.read[parser] = pc.sum(counts.filter(column.is_valid())).as_py() or 0
        if column.null_count:
            evidence.stray.setdefault(parser, _first(cells, column.is_null()) or "")
    is_number = pc.or_(values[POINT].is_valid(), values[COMMA].is_valid())
    evidence.numbers = pc.sum(counts.filter(is_number)).as_py() or 0
    for one, another in ((POINT, COMMA), (Parser("timestamp", "dmy"), Parser("timestamp", "mdy"))):
        if (cell := _first(cells, pc.not_equal(values[one], values[another]))) is not None:
            evidence.twofold[one.kind] = cell
    evidence.has_codes = pc.any(pc.match_substring_regex(cells, r"^0\d+$")).as_py()
    evidence.has_long_codes = pc.any(pc.match_substring_regex(cells, r"^-?\d{19,}$")).as_py()
    evidence.has_marks = pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
    evidence.has_offsets = pc.any(pc.match_substring_regex(cells, TIME_WITH_OFFSET)).as_py()
    evidence.note_range(values[POINT])
    evidence.currencies = {found for (found,) in _extracted(cells.filter(is_number), f"(?P<currency>{CURRENCY})")}
    evidence.short_dates = {(first, last) for first, last in _extracted(cells, _SHORT_DATE)}
    return evidence


def _extracted(cells: pa.Array, pattern: str) -> list[tuple[str, ...]]:
    """The distinct matches of a pattern's groups."""
    matches = pc.extract_regex(cells, pattern).drop_null()
    distinct = pc.binary_join_element_wise(*matches.flatten(), "/").unique()
    return [tuple(match.split("/")) for match in distinct.to_pylist()]


def _first(cells: pa.Array, where: pa.Array) -> str | None:
    found = cells.filter(where)
    return found[0].as_py()[:60] if len(found) else None
