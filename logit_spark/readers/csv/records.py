"""Splitting the lines of a delimited file into cells of text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logit_spark.errors import DataChangedError, DataError
from logit_spark.readers.lines import LONGEST_LINE, Chunk, is_wide, joined, too_long


@dataclass(frozen=True)
class Dialect:
    sep: str = ","
    quote: str = '"'
    escape: str | None = None
    is_padded: bool = False
    """Whether spaces align the columns, or stand before opening quotes."""

    def unpadded(self, text: bytes) -> bytes:
        if not self.is_padded:
            return text
        sep, quote = re.escape(self.sep).encode(), self.quote.encode()
        if self.sep == " ":
            cell = b"(%b[^%b]*%b|[^ \t\n]+)" % (quote, quote, quote)
            return re.sub(b"(?m)^[ \t]+| $", b"", re.sub(cell + b"[ \t]+", rb"\1 ", text))
        return re.sub(b"(?m)(^|%b) +(?=%b)" % (sep, quote), rb"\1", text)

    @property
    def record(self) -> str:
        """A regular expression for one whole record. A quote counts only at the start of a cell."""
        sep, quote = re.escape(self.sep), self.quote
        inside = (
            rf"(?:[^{quote}\\]|\\.|{quote}{quote})*" if self.escape else f"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*"
        )
        plain = f"(?:[^{sep}{quote}\n][^{sep}\n]*)?"
        cell = f"(?:{quote}{inside}{quote})?{plain}"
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
    """The header's line, which files that were joined together repeat."""
    partition: Mapping[str, str | None] = field(default_factory=dict)


class WrongEncoding(Exception):
    """Further down, a file is not in the encoding that its top suggested. The arguments are its path and lines."""


class BrokenRecord(Exception):
    """A quoted cell goes on in the next line, which another task may have."""


@dataclass(frozen=True)
class Splitter:
    """Turns chunks of lines into tables of text."""

    layouts: Mapping[str, Layout]
    missing: tuple[str, ...]
    unsplit: bool
    """Whether each file's chunks come in order, so that a record may span lines."""

    def tables(self, chunks: Iterable[Chunk], columns: Sequence[str], *, check: bool) -> Iterator[pa.Table]:
        """With `check`, make sure of what only the first pass over a file has to find out."""
        rest, path = b"", ""
        for chunk in chunks:
            if rest and chunk.path != path:  # The last file ended inside a quote, which is refused below.
                break
            path = chunk.path
            if (layout := self.layouts.get(path)) is None:
                raise DataChangedError(f"{path} appeared while the table was being read. Run again.")
            text = rest + _text(chunk, layout)
            if (self.unsplit or check) and _has_broken_records(text, layout.dialect):
                if not self.unsplit:
                    raise BrokenRecord
                text, rest = _whole_records(text, layout.dialect)
                if len(rest) > LONGEST_LINE:
                    raise too_long(path)
            else:
                rest = b""
            if text.strip():
                yield self._table(text, path, columns)
        if rest:
            raise DataError(f"{path} has a quote that is never closed, in the row {_shown(rest)}. Mend the row.")

    def _table(self, text: bytes, path: str, columns: Sequence[str]) -> pa.Table:
        layout = self.layouts[path]
        dialect, uneven = layout.dialect, []

        def on_uneven_row(row: Any) -> str:
            if row.text.startswith("#"):
                return "skip"
            uneven.append(row)
            return "error"

        present = set(layout.names)
        stored = [name for name in columns if name in present] or [layout.names[0]]
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(text) + 1),
                csv.ParseOptions(
                    delimiter=dialect.sep,
                    quote_char=dialect.quote,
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
            raise DataError(
                f"{path} has {len(layout.names)} columns, but a row with {uneven[0].actual_columns}: "
                f"{_shown(uneven[0].text.encode())}. Mend or remove the row, or set sep or skip_rows."
            ) from None
        for name in set(columns) - present:
            value = pa.scalar(layout.partition.get(name), pa.string())
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table


def _shown(text: bytes) -> str:
    return repr(text[:80].decode(errors="replace"))


def _text(chunk: Chunk, layout: Layout) -> bytes:
    """The chunk's rows in UTF-8, each with its line end."""
    lines = chunk.lines[layout.skip :] if chunk.at_top else chunk.lines
    sep, quote = re.escape(layout.dialect.sep), layout.dialect.quote
    # Rows with nothing in any cell. \x1a ends some files from DOS.
    unwanted = pc.match_substring_regex(lines, rf"^(?:[ \t\x1a]|{sep}|{quote}{quote}{sep})*(?:{sep}{quote}{quote})?$")
    if layout.header:
        for header in (layout.header, codecs.BOM_UTF8 + layout.header):
            unwanted = pc.or_(unwanted, pc.equal(lines, pa.scalar(header)))
    if pc.any(unwanted).as_py():
        lines = lines.filter(pc.invert(unwanted))
    text = joined(pa.concat_arrays([lines, pa.array([b""])])).removeprefix(codecs.BOM_UTF8)
    if not (text.isascii() or is_wide(layout.encoding)):
        try:
            text = text.decode(layout.encoding).encode()
        except UnicodeDecodeError:
            foreign = [line for line in lines.to_pylist() if not line.isascii()]
            raise WrongEncoding(chunk.path, b"\n".join(foreign)) from None
    return layout.dialect.unpadded(text)


def _has_broken_records(text: bytes, dialect: Dialect) -> bool:
    if dialect.quote.encode() not in text:
        return False
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    return not pc.all(pc.match_substring_regex(lines, f"^{dialect.record}$")).as_py()


def _whole_records(text: bytes, dialect: Dialect) -> tuple[bytes, bytes]:
    """The text up to the end of its last whole record, and the rest."""
    record, end = re.compile(f"{dialect.record}\n".encode(), re.DOTALL), 0
    while found := record.match(text, end):
        end = found.end()
    return text[:end], text[end:]
