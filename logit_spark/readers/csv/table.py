"""Delimited text as a table: sniff each file's layout, survey all the cells, then decode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from logit_spark.engine.table import Batches, Feed
from logit_spark.errors import DataError
from logit_spark.readers.cells import MISSING, TEXT, Parser, parsed
from logit_spark.readers.column_types import Evidence
from logit_spark.readers.csv.records import BrokenRecord, Layout, Splitter, StrayQuote, WrongEncoding
from logit_spark.readers.csv.sniffing import SEPARATORS, Sniffer, detect_encoding, encoding_of
from logit_spark.readers.exact_types import common_parser, exact_parser
from logit_spark.readers.files import Files
from logit_spark.readers.lines import (
    Chunk,
    driver_chunk,
    heads,
    is_wide,
    line_frame,
    numbering_bad_lines,
    worker_chunks,
)
from logit_spark.readers.partitions import Partitions
from logit_spark.readers.request import Request
from logit_spark.readers.survey import Examiner, on_executors, types_of
from logit_spark.readers.tables import DecodedTable, MemoryTable, Source, without_dictionaries

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def read_delimited(files: Files, request: Request) -> Source:
    """Where the rows go back to the user, a column that the model does not read is not altered."""
    layouts = _layouts(files, request)
    first = next(iter(layouts.values()))
    partitions = Partitions.of(files, first.names, request)
    layouts = {path: replace(layout, partition=partitions.values.get(path, {})) for path, layout in layouts.items()}
    names = partitions.after(pa.field(name, pa.string()) for name in first.names).names
    stored = [name for name in names if name not in partitions.fields]
    passed_on = [name for name in stored if request.others != "ignored" and (name,) not in (request.kinds or ())]
    examiner = Examiner.of([name for name in stored if name not in passed_on], request)

    always_missing = () if passed_on else _always_missing(examiner, request)
    splitter = Splitter(layouts, always_missing, files.are_small, keeps_blank_rows=request.others != "ignored")
    with numbering_bad_lines(files):
        splitter, survey, cells = _survey(files, splitter, names, _Survey(examiner, passed_on), request)
    last = first.names[-1]
    if first.header is not None and last == f"_c{len(first.names) - 1}" and survey.is_blank(last):
        names.remove(last)  # No name and no values: the lines merely end with a separator.

    # Semicolons are the separator where 1.234 is over a thousand.
    evidence = {name: survey.evidence[name] for name in examiner.missing}
    types = types_of(evidence, request, files.name, trusts_points=first.dialect.sep != ";")
    parsers = types.parsers()
    cell_readers: dict[str, Parsed | Exact] = {name: Exact(each.type) for name, each in partitions.fields.items()}
    for name in passed_on:
        cell_readers[name] = Exact((survey.exact.get(name) or TEXT).type if request.others == "exact" else pa.string())
    for name, parser in parsers.items():
        cell_readers[name] = Parsed(parser, examiner.missing[name], request.levels.get(name))
    decoder = Decoder(splitter, {name: cell_readers[name] for name in names})

    table: Source
    if files.are_small:
        table = MemoryTable(pa.Table.from_batches(map(without_dictionaries, decoder.typed(cells)), decoder.schema))
    else:
        table = DelimitedTable(files, decoder)
    table.problems, table.styles, table.is_text_file = types.problems, types.styles, True
    table.settled = {*parsers, *partitions.fields}
    table.note = _note(files, splitter, types.styles)
    return table


def _always_missing(examiner: Examiner, request: Request) -> tuple[str, ...]:
    """The spellings that are missing in every column. Splitting drops these at no cost."""
    levels = {text for spellings in request.levels.values() for text in spellings}
    lists = list(examiner.missing.values()) or [MISSING]
    return tuple(text for text in lists[0] if text not in levels and all(text in each for each in lists))


def _layouts(files: Files, request: Request) -> dict[str, Layout]:
    """The first file settles the dialect. Each has its own encoding, title and order of columns."""
    options = request.options
    skip, sniffer = options.skip_rows or 0, Sniffer(options, request.like)
    tops = heads(files, skip=skip)
    encodings = {path: encoding_of(head, path, options.encoding) for path, head in tops.items()}
    if wide := next(filter(is_wide, encodings.values()), None):
        if len(set(encodings.values())) > 1:
            raise DataError(f"Some of the files in {files.name} are {wide} and some are not. Save them alike.")
        tops = heads(files, skip=skip, encoding=wide)
    layouts: dict[str, Layout] = {}
    first = None
    for file in files.all:
        found = sniffer.layout(tops[file.path], file.path, encodings[file.path], first.dialect if first else None)
        if found and first and set(found.names) != set(first.names):
            differing = sorted(set(found.names) ^ set(first.names))[:5]
            raise DataError(
                f"{file.path} has other columns than {next(iter(layouts))}: only one of them has "
                f"{', '.join(map(repr, differing))}. Name files that hold one table, saved alike."
            )
        if found:
            first = first or found
            layouts[file.path] = found
    if first is None:
        raise DataError(f"{files.name} is empty: it has no rows.")
    return layouts | {file.path: first for file in files.all if file.path not in layouts}


@dataclass(frozen=True)
class _Survey:
    """What the cells say: of the columns to parse, and of those to pass on."""

    examiner: Examiner
    passed_on: Sequence[str]
    evidence: dict[str, Evidence] = field(default_factory=partial(defaultdict, Evidence))
    exact: dict[str, Parser | None] = field(default_factory=dict)

    def of(self, tables: Iterable[pa.Table]) -> _Survey:
        """The same survey of these cells."""
        survey = _Survey(self.examiner, self.passed_on)
        for batch in (batch for table in tables for batch in table.to_batches()):
            undecided = (name for name in self.passed_on if survey.exact.get(name) != TEXT)
            survey.add(self.examiner(batch), {name: exact_parser(batch[name]) for name in undecided})
        return survey

    def add(self, evidence: Mapping[str, Evidence], exact: Mapping[str, Parser | None]) -> None:
        for name, more in evidence.items():
            self.evidence[name].add(more)
        for name, parser in exact.items():
            self.exact[name] = common_parser(self.exact.get(name), parser)

    def is_blank(self, name: str) -> bool:
        return not (self.evidence[name].filled or self.exact.get(name))


def _survey(
    files: Files, splitter: Splitter, names: Sequence[str], survey: _Survey, request: Request
) -> tuple[Splitter, _Survey, list[pa.Table]]:
    """Examine every cell, starting again where the rest of a file is unlike its top. Small files' cells are kept."""
    while True:
        try:
            if files.are_small:
                chunks = (driver_chunk(file, splitter.layouts[file.path].encoding) for file in files.all)
                cells = list(splitter.tables(chunks, names, check=True))
                return splitter, survey.of(cells), cells
            task = partial(_survey_task, splitter, names, survey)
            for part in on_executors(_lines(files, splitter), task, "find the columns' types"):
                survey.add(part.evidence, part.exact)
            return splitter, survey, []
        except BrokenRecord:
            splitter = replace(splitter, unsplit=True)
        except StrayQuote:
            layouts = {path: _without_quoting(layout) for path, layout in splitter.layouts.items()}
            splitter = replace(splitter, layouts=layouts, unsplit=files.are_small)
        except WrongEncoding as error:
            path, sample = error.args
            before = splitter.layouts[path].encoding
            if request.options.encoding or before != "utf-8" or (encoding := detect_encoding(sample, path)) == before:
                raise DataError(f"{path} is not all in {before}. Set encoding, or save it as UTF-8.") from None
            layout = replace(splitter.layouts[path], encoding=encoding)
            splitter = replace(splitter, layouts={**splitter.layouts, path: layout})


def _without_quoting(layout: Layout) -> Layout:
    return (
        replace(layout, dialect=replace(layout.dialect, quote="", escape=None)) if layout.may_lack_quoting else layout
    )


def _survey_task(splitter: Splitter, names: Sequence[str], survey: _Survey, batches: Batches) -> _Survey:
    return survey.of(splitter.tables(_chunks(splitter, batches), names, check=True))


def _lines(files: Files, splitter: Splitter) -> DataFrame:
    return line_frame(files, unsplit=splitter.unsplit, encoding=next(iter(splitter.layouts.values())).encoding)


def _chunks(splitter: Splitter, batches: Batches) -> Iterable[Chunk]:
    return worker_chunks(batches, next(iter(splitter.layouts)))


@dataclass(frozen=True)
class Parsed:
    """Reads cells as people type them."""

    parser: Parser
    missing: tuple[str, ...]
    levels: Mapping[str, str] | None

    @property
    def type(self) -> pa.DataType:
        return self.parser.type

    def __call__(self, cells: pa.Array) -> pa.Array:
        return parsed(cells, self.parser, self.missing, self.levels)


@dataclass(frozen=True)
class Exact:
    """Reads cells in a type that alters none of them."""

    type: pa.DataType

    def __call__(self, cells: pa.Array) -> pa.Array:
        return cells.cast(self.type)


@dataclass(frozen=True)
class Decoder:
    """Turns Spark's batches of lines into some of the table's columns."""

    splitter: Splitter
    columns: Mapping[str, Parsed | Exact]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, read.type) for name, read in self.columns.items()])

    def typed(self, tables: Iterable[pa.Table]) -> Batches:
        for batch in (batch for table in tables for batch in table.to_batches()):
            yield pa.record_batch([read(batch[name]) for name, read in self.columns.items()], names=list(self.columns))

    def __call__(self, batches: Batches) -> Batches:
        return self.typed(self.splitter.tables(_chunks(self.splitter, batches), list(self.columns), check=False))


class DelimitedTable(DecodedTable):
    """Delimited text that executors decode."""

    def __init__(self, files: Files, decoder: Decoder) -> None:
        self._files, self._decoder, self.schema = files, decoder, decoder.schema

    def feed(self, columns: Sequence[str]) -> Feed:
        decoder = replace(self._decoder, columns={name: self._decoder.columns[name] for name in columns})
        return Feed(_lines(self._files, decoder.splitter), decoder, is_ordered=True)


def _note(files: Files, splitter: Splitter, styles: set[str]) -> str:
    layout = next(iter(splitter.layouts.values()))
    has_header = layout.header is not None
    above = layout.skip - has_header
    facts = [
        f"separated by {SEPARATORS.get(layout.dialect.sep, repr(layout.dialect.sep))}",
        "with no quoting" * (not layout.dialect.quote),
        layout.encoding,
        "with a header" if has_header else "no header",
        f"{above} line{'s' * (above > 1)} skipped at the top" * (above > 0),
        "decimal commas" * ("," in styles),
        "dates with the day first" * ("dmy" in styles),
        "dates with the month first" * ("mdy" in styles),
    ]
    return f"Read {files.name} as text: {', '.join(filter(None, facts))}."
