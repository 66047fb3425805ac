"""Working out a delimited file's layout from its first lines."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from logit_spark.column_type import Schema
from logit_spark.errors import DataError, OptionError
from logit_spark.options import ReadOptions
from logit_spark.readers.cells import MISSING
from logit_spark.readers.csv.records import Dialect, Layout
from logit_spark.readers.lines import is_wide
from logit_spark.readers.tables import distinct_names

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030"]
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be"]
_VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[-+\d.,:/'\u2019%)$€£eETZ\s]*|[-+]?inf|true|false", re.IGNORECASE)
_SNIFFED_CHARACTERS = 6000
_MOST_TITLE_ROWS = 30


def detect_encoding(sample: bytes, path: str) -> str:
    """The likeliest encoding of some bytes: UTF-8 if they are valid in it."""
    has_zeros = b"\0" in sample
    if not has_zeros and sample.decode(errors="ignore").encode() == sample:
        return "utf-8"
    from charset_normalizer import from_bytes

    choices = _WIDE_ENCODINGS if has_zeros else _CODE_PAGES
    matches = from_bytes(sample, cp_isolation=choices, threshold=1.0, preemptive_behaviour=False)
    # A few accented letters fit many code pages, so the commonest wins if it fits at all.
    if any("cp1252" in match.could_be_from_charset for match in matches):
        return "cp1252"
    if best := matches.best():
        return codecs.lookup(best.encoding).name
    if has_zeros:
        raise DataError(f"{path} is not text: it has zero bytes (NUL). Remove them, or set encoding or format.")
    raise DataError(f"{path} is not text in an encoding that can be told. Set encoding, or format.")


def encoding_of(head: bytes, path: str, given: str | None) -> str:
    """A file's encoding: the given one, else that of its byte order mark, else the likeliest."""
    if given is None:
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        return detect_encoding(head[: len(head) // 2 * 2] if b"\0" in head else head, path)
    try:
        return codecs.lookup(given).name.removesuffix("-sig")
    except LookupError:
        raise OptionError(f"encoding cannot be {given!r}: try utf-8, cp1252 or utf-16.") from None


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    stop: int
    """The row's lines are start to stop, counting those that are not empty."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def _rows(lines: Sequence[str], dialect: Dialect) -> list[_Row]:
    text = dialect.unpadded("\n".join(lines).encode()).decode()
    reader = csv.reader(
        (line + "\n" for line in text.split("\n")),
        delimiter=dialect.sep,
        quotechar=dialect.quote,
        escapechar=dialect.escape,
    )
    rows, start = [], 0
    try:
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], start, reader.line_num))
            start = reader.line_num
    except csv.Error:
        pass  # The rows before a cell too long for this reader are enough to go by.
    return [row for row in rows if row.filled]


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. Single cells count only if there is no other."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return widths.most_common(1)[0] if 4 * widths.total() > len(rows) else (1, len(rows))


def detect_dialect(lines: Sequence[str], sep: str | None) -> Dialect:
    """The separator, quote, escape and padding that best fit some lines. `sep` is the user's, if given."""
    from clevercsv import Detector

    sep = {"\\t": "\t", "tab": "\t", "space": " "}.get(sep or "", sep)
    if sep is not None and (len(sep.encode()) != 1 or sep in '"\r\n'):
        raise OptionError(f"sep cannot be {sep!r}: it must be one ASCII character, or tab.")
    # The last lines are the likeliest to be rows of the table, and not its title.
    count = max(3, _SNIFFED_CHARACTERS * len(lines) // sum(map(len, lines)))
    sample = "\n".join(line[:_SNIFFED_CHARACTERS] for line in lines[-count:])
    choices = [sep] if sep else _even_separators(lines)
    found = Detector().detect(sample, delimiters=choices)
    sep = found.delimiter if found and found.delimiter in choices else choices[0]
    around = re.escape(sep)
    single = found and found.quotechar == "'" and re.search(f"(?m)(^|{around})'[^'\n]*'({around}|$)", sample)
    dialect = Dialect(sep, "'" if single and '"' not in sample else '"')
    text = "\n".join(lines)
    if re.search(rf'(?m)(^|{around})"[^"\\\n]*\\"[^"{around}\n]', text):
        dialect = replace(dialect, escape="\\")
    if sep != " ":
        return replace(dialect, is_padded=bool(re.search(f'(?m)(^|{around}) +"[^"]', text)))
    aligned = replace(dialect, is_padded=True)
    return max(dialect, aligned, key=lambda choice: _evenness(lines, choice))


def _evenness(lines: Sequence[str], dialect: Dialect) -> tuple[int, int]:
    """How many lines are in rows of the usual width; then, the fewer columns the better."""
    rows = _rows(lines, dialect)
    width, _ = _usual_width(rows)
    return sum(row.stop - row.start for row in rows if len(row.cells) == width > 1), -width


def _even_separators(lines: Sequence[str]) -> list[str]:
    """The separators that make the most even table. Spaces are mostly padding or prose, so they must do better."""
    present = [sep for sep in SEPARATORS if any(sep in line for line in lines)]
    scores = {sep: max(_evenness(lines, Dialect(sep, is_padded=p))[0] for p in (False, True)) for sep in present}
    best = max(scores.values(), default=0)
    if not best:
        return [","]
    if scores.get(" ") == best > scores.get(",", 0) and not re.search(r"\D,|,\D", "\n".join(lines)):
        scores.pop(",", None)  # Every comma is a decimal mark.
    marks = {sep: score for sep, score in scores.items() if sep != " " and score >= 0.8 * best}
    return [sep for sep, score in marks.items() if score == max(marks.values())] or [" "]


def _is_quoted(line: str, dialect: Dialect) -> bool:
    """Whether a line has a cell that is quoted from end to end."""
    return any(len(cell) > 1 and cell[0] == cell[-1] == dialect.quote for cell in line.split(dialect.sep))


def _is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a boolean, and so not like a column's name."""
    return _VALUE.fullmatch(cell) is not None


@dataclass(frozen=True)
class Sniffer:
    """Finds a file's dialect, title rows and header from its first bytes."""

    options: ReadOptions
    like: Schema
    """The schema of the table that a model was trained on. Empty in training."""

    def layout(self, head: bytes, path: str, encoding: str, dialect: Dialect | None = None) -> Layout | None:
        """The layout of a file that starts with `head`. None for a file of blank lines."""
        physical = head.removeprefix(codecs.BOM_UTF8).splitlines()
        skipped = sum(map(bool, physical[: self.options.skip_rows or 0]))
        raw = [line for line in physical if line][skipped:]
        lines = [line.decode("utf-8" if is_wide(encoding) else encoding, "replace") for line in raw]
        if not any(line.strip() for line in lines):
            return None
        if any("\0" in line for line in lines):
            raise DataError(f"{path} is not a text file. Set format, or encoding.")
        if not (dialect or self.options.sep) and lines[0].strip(' "') in self.like.names:
            # One column: whatever looks like a separator is part of a cell.
            dialect = Dialect(next((sep for sep in SEPARATORS if sep not in "".join(lines)), "\t"))
        dialect = dialect or detect_dialect(lines, self.options.sep)
        if not (rows := _rows(lines, dialect)):
            return None
        width = len(rows[0].cells) if len(rows) == 1 else _usual_width(rows)[0]
        rows = rows[self._title_rows(rows, width) :]
        first, body = rows[0], [row for row in rows[1:] if len(row.cells) == width]
        line = lines[first.start]
        layout = partial(
            Layout, dialect, encoding, may_lack_quoting=dialect.sep == "\t" and not _is_quoted(line, dialect)
        )
        if not self._is_header(first, body):
            return layout(self._names_by_position(width, path), skipped + first.start)
        names = _fitted(first.cells, width, body)
        repeatable = first.stop - first.start == 1 and not all(map(_is_value, first.cells))
        header = dialect.unpadded(line.encode()) if repeatable and width > 1 else b""
        return layout(tuple(distinct_names(names)), skipped + first.stop, header)

    def _title_rows(self, rows: Sequence[_Row], width: int) -> int:
        """How many rows stand above the header, or above the table if it has none."""
        if self.options.skip_rows is not None:
            return 0
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
            if row.filled > 1 and self._names_known_columns(row) and not all(map(_is_value, row.cells)):
                return index
        # A row of numbers is never a title: if it has the wrong length, that is an error.
        is_data = (len(row.cells) == width or sum(map(_is_value, row.cells)) > max(1, width // 2) for row in rows)
        start = next((index for index, found in enumerate(is_data) if found), 0)
        # A header may lack a name for row names, or differ from the rows by a separator at the end.
        above = rows[start - 1] if start else None
        if above and above.filled > 1 and abs(len(above.cells) - width) == 1:
            is_named = not any(map(_is_value, above.cells)) and not above.cells[0].startswith("#")
            if is_named and width - 1 <= above.filled <= width and any(map(_is_value, rows[start].cells)):
                return start - 1
        # Spreadsheets pad a title with separators. The header is then a full row of words below sparse rows.
        for index, row in enumerate(rows[start : start + _MOST_TITLE_ROWS], start):
            if row.filled > 2 or row.filled == width:
                is_header = row.filled >= width - 1 and not any(map(_is_value, row.cells))
                return index if is_header and len(set(row.cells)) == width else start
        return start

    def _names_known_columns(self, row: _Row) -> bool:
        shared = set(self.like.names) & set(row.cells)
        return (getattr(self.options, "label", "") or None) in row.cells or 2 * len(shared) >= len(row.cells)

    def _is_header(self, first: _Row, body: Sequence[_Row]) -> bool:
        if self.options.header is not None:
            return self.options.header
        if self._names_known_columns(first):
            return True
        known, label = self.like.names, getattr(self.options, "label", "")
        columns = [
            [cell for cell in cells if cell and cell not in MISSING]
            for cells in zip(*(r.cells for r in body), strict=True)
        ]
        # The first row's cells in the columns that are mostly values. A word there is a name.
        above_values = [
            top
            for top, cells in zip(first.cells, columns, strict=False)
            if top and top not in MISSING and sum(map(_is_value, cells)) > 0.8 * len(cells)
        ]
        if known and known[0] == "_c0" and known[-1] == f"_c{len(known) - 1}":  # The training file had no header.
            return bool(above_values) and not any(map(_is_value, first.cells))
        if re.fullmatch(r"_c\d+", label) and any(map(_is_value, first.cells)):
            return False
        if len(first.cells) > 2 and not known and first.cells == list(map(str, range(len(first.cells)))):
            return True  # pandas numbers the columns that have no names.
        if above_values:
            return not all(map(_is_value, above_values))
        # All is text. A name would not turn up again in its own column.
        repeats = any(top in cells for top, cells in zip(first.cells, columns, strict=False))
        return not (repeats or any(map(_is_value, first.cells)))

    def _names_by_position(self, width: int, path: str) -> tuple[str, ...]:
        known = self.like.names
        if not known:
            return tuple(f"_c{position}" for position in range(width))
        for names in (known, [name for name in known if name != self.like.label]):
            if len(names) == width:
                return tuple(names)
        raise DataError(
            f"{path} has {width} columns and no header, but the model was trained on {len(known)}. "
            "Add a header, or set header or sep."
        )


def _fitted(names: list[str], width: int, body: Sequence[_Row]) -> list[str]:
    """A header's names, with a blank one added or dropped if the rows have one cell more or fewer."""
    if len(names) == width + 1 and not names[-1]:
        return names[:-1]
    if len(names) == width - 1:
        return ["", *names] if any(row.cells[-1] for row in body) else [*names, ""]
    return names
