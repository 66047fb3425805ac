"""Splitting the lines of a delimited file into cells of text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logit_spark.errors import DataChangedError, DataError
from logit_spark.readers.lines import LONGEST_LINE, BadLine, Chunk, is_wide, joined, too_long
from logit_spark.readers.survey import StartAgain


@dataclass(frozen=True)
class Dialect:
    """How a file separates and quotes its cells."""

    sep: str = ","
    quote: str = '"'
    """Empty where a quote is a character like any other."""
    escape: str | None = None
    is_padded: bool = False
    """Whether spaces align the columns, or stand before opening quotes."""

    def unpadded(self, text: bytes) -> bytes:
        """The text without the spaces that only pad its cells."""
        if not (self.is_padded and self.quote):
            return text
        sep, quote = re.escape(self.sep).encode(), self.quote.encode()
        if self.sep == " ":
            cell = b"(%b[^%b]*%b|[^ \t\n]+)" % (quote, quote, quote)
            return re.sub(b"(?m)^[ \t]+| $", b"", re.sub(cell + b"[ \t]+", rb"\1 ", text))
        return re.sub(b"(?m)(^|%b) +(?=%b)" % (sep, quote), rb"\1", text)

    def record(self, *, strict: bool = False) -> str:
        """A regular expression for one whole record. If `strict`, a cell's closing quote must be its end."""
        sep, quote = re.escape(self.sep), self.quote
        inside = (
            rf"(?:[^{quote}\\]|\\.|{quote}{quote})*" if self.escape else f"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*"
        )
        quoted, plain = f"{quote}{inside}{quote}", f"(?:[^{sep}{quote}\n][^{sep}\n]*)?"
        padding = "" if self.sep == " " else " *"
        cell = f"(?:{quoted}{padding}|{plain})" if strict else f"(?:{quoted})?{plain}"
        return f"{cell}(?:{sep}{cell})*"


@dataclass(frozen=True)
class Layout:
    """Where one file keeps its cells."""

    dialect: Dialect
    encoding: str
    names: tuple[str, ...]
    skip: int = 0
    """How many lines that are not empty come before the first row, the header included."""
    header: bytes | None = None
    """The header's line in UTF-8, which files that were joined together repeat."""
    may_lack_quoting: bool = False
    """Whether it has tabs and no quoted cell in its first row. Many writers of such files never quote."""
    partition: Mapping[str, str | None] = field(default_factory=dict)


class WrongEncoding(StartAgain):
    """Further down, a file is not in the encoding that its top suggested. The arguments are its path and lines."""


class BrokenRecord(StartAgain):
    """A quoted cell goes on in the next line, which another task may have."""


class StrayQuote(StartAgain):
    """A cell of a tab-separated file starts with a quote that is part of its text, so its writer never quotes."""


@dataclass(frozen=True)
class Splitter:
    """Turns chunks of lines into tables of text."""

    layouts: Mapping[str, Layout]
    missing: tuple[str, ...]
    """The spellings that are missing in every column."""
    unsplit: bool
    """Whether each file's chunks come in order, so that a record may span lines."""
    keeps_blank_rows: bool = False
    """Whether a line of nothing but separators is a row, as it is where every row must get its score."""

    def tables(self, chunks: Iterable[Chunk], columns: Sequence[str], *, check: bool) -> Iterator[pa.Table]:
        """Split chunks into cells. `check` also looks for broken records and stray quotes, as a first pass must."""
        rest, path = b"", ""
        for chunk in chunks:
            if rest and chunk.path != path:  # The last file ended inside a quote, which is refused below.
                break
            path = chunk.path
            if (layout := self.layouts.get(path)) is None:
                raise DataChangedError(f"{path} appeared while the table was being read. Run again.")
            records, rest = self._records(rest + _text(chunk, layout), path, check)
            records = records.filter(pc.invert(self._is_no_row(records, layout)))
            if len(records):
                yield self._table(joined(records) + b"\n", path, columns)
        if rest:
            raise self._stray_quote(path, rest, "is never closed")

    def _records(self, text: bytes, path: str, check: bool) -> tuple[pa.Array, bytes]:
        """The whole records of some lines, and the lines of a last one that is still open."""
        layout = self.layouts[path]
        lines = pc.split_pattern(pa.array([text]), "\n").flatten()
        dialect = layout.dialect
        if not ((self.unsplit or check) and dialect.quote and dialect.quote.encode() in text):
            return lines, b""
        pattern = dialect.record(strict=layout.may_lack_quoting)
        if pc.all(pc.match_substring_regex(lines, f"^{pattern}$")).as_py():
            return lines, b""
        if not self.unsplit:
            raise BrokenRecord
        records, rest = _whole_records(text, dialect)
        if len(rest) > LONGEST_LINE:
            raise StrayQuote if layout.may_lack_quoting else too_long(path)
        if check and (stray := _first_with_stray_quote(records, layout)):
            raise self._stray_quote(path, stray, "takes in the lines below it")
        return pa.array(records, pa.binary()), rest

    def _stray_quote(self, path: str, record: bytes, effect: str) -> Exception:
        if self.layouts[path].may_lack_quoting:
            return StrayQuote()
        line = record.partition(b"\n")[0]
        return BadLine(path, line, f"{path} has a quote that {effect}, in the row {_shown(line)}. Mend the row.")

    def _is_no_row(self, records: pa.Array, layout: Layout) -> pa.Array:
        """Blank lines, and the header's repeats. \\x1a ends some files from DOS."""
        sep, quotes = re.escape(layout.dialect.sep), layout.dialect.quote * 2
        is_no_row = pc.match_substring_regex(records, rf"^(?:[ \t\x1a]|{sep}|{quotes}{sep})*(?:{sep}{quotes})?$")
        if self.keeps_blank_rows and len(layout.names) > 1:
            separators = pc.count_substring(records, layout.dialect.sep)
            is_no_row = pc.and_(is_no_row, pc.not_equal(separators, len(layout.names) - 1))
        for header in (layout.header, codecs.BOM_UTF8 + layout.header) if layout.header else ():
            is_no_row = pc.or_(is_no_row, pc.equal(records, pa.scalar(header)))
        return is_no_row

    def _table(self, text: bytes, path: str, columns: Sequence[str]) -> pa.Table:
        layout = self.layouts[path]
        dialect, uneven = layout.dialect, []

        def on_uneven_row(row: csv.InvalidRow) -> str:
            if row.text.startswith("#"):
                return "skip"
            uneven.append(row)
            return "error"

        present = set(layout.names) - set(layout.partition)
        stored = [name for name in columns if name in present] or [layout.names[0]]
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(text) + 1),
                csv.ParseOptions(
                    delimiter=dialect.sep,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=True,
                    invalid_row_handler=on_uneven_row,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(stored, pa.string()),
                    include_columns=stored,
                    null_values=["", *self.missing],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if not uneven:
                raise DataError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
            row = uneven[0].text.encode()
            message = (
                f"{path} has {len(layout.names)} columns, but a row with {uneven[0].actual_columns}: "
                f"{_shown(row)}. Mend or remove the row, or set sep or skip_rows."
            )
            raise BadLine(path, row.partition(b"\n")[0], message) from None
        table = table.select([name for name in columns if name in present])
        for name in set(columns) - present:
            value = pa.scalar(layout.partition.get(name), pa.string())
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table


def _shown(text: bytes) -> str:
    return repr(text[:80].decode(errors="replace"))


def _text(chunk: Chunk, layout: Layout) -> bytes:
    """The chunk's lines below the header, in UTF-8 and each with its line end."""
    lines = chunk.lines
    if chunk.at_top and layout.skip:
        filled = np.flatnonzero(pc.binary_length(lines).to_numpy())[: layout.skip]
        lines = lines[filled.max(initial=-1) + 1 :]
    text = joined(pa.concat_arrays([lines, pa.array([b""])])).removeprefix(codecs.BOM_UTF8)
    if not (text.isascii() or is_wide(layout.encoding)):
        try:
            text = text.decode(layout.encoding).encode()
        except UnicodeDecodeError:
            foreign = [line for line in lines.to_pylist() if not line.isascii()]
            raise WrongEncoding(chunk.path, b"\n".join(foreign)) from None
    return layout.dialect.unpadded(text)


def _whole_records(text: bytes, dialect: Dialect) -> tuple[list[bytes], bytes]:
    """The text's records, and what follows the last whole one."""
    record, end = re.compile(f"({dialect.record()})\n".encode(), re.DOTALL), 0
    records = []
    while found := record.match(text, end):
        records.append(found[1])
        end = found.end()
    return records, text[end:]


def _first_with_stray_quote(records: Sequence[bytes], layout: Layout) -> bytes | None:
    """A record that no writer would have quoted so: text follows a closing quote, or each of its lines is a row."""
    strict = re.compile(layout.dialect.record(strict=True).encode(), re.DOTALL)
    for record in records:
        lines = record.split(b"\n")
        if (len(lines) > 1 or layout.may_lack_quoting) and not strict.fullmatch(record):
            return record
        are_rows = len(lines) > 1 and all(line.count(b"\t") == len(layout.names) - 1 > 0 for line in lines if line)
        if are_rows and layout.may_lack_quoting:
            return record
    return None
