"""Delimited text as a table: sniff each file's layout, survey all the cells, then decode."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from logit_spark.errors import DataError
from logit_spark.readers.cells import MISSING, TEXT
from logit_spark.readers.csv.decoding import Decoder, DelimitedTable, Exact, Parsed
from logit_spark.readers.csv.records import Layout, Splitter
from logit_spark.readers.csv.sniffing import SEPARATORS, Sniffer, encoding_of
from logit_spark.readers.csv.survey import Survey, surveyed
from logit_spark.readers.files import Files
from logit_spark.readers.lines import heads, is_wide, numbering_bad_lines
from logit_spark.readers.partitions import Partitions
from logit_spark.readers.request import Request
from logit_spark.readers.survey import Examiner, types_of
from logit_spark.readers.tables import MemoryTable, Source, without_dictionaries


def read_delimited(files: Files, request: Request) -> Source:
    """Read delimited files. If the rows go back to the user, columns that the model does not read are not altered."""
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
        splitter, survey, cells = surveyed(files, splitter, names, Survey(examiner, passed_on), request)
    last = first.names[-1]
    if first.header is not None and last == f"_c{len(first.names) - 1}" and survey.is_blank(last):
        names.remove(last)  # No name and no values: the lines merely end with a separator.

    # In a file separated by semicolons, the point in 1.234 may mark thousands.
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


def _note(files: Files, splitter: Splitter, styles: set[str]) -> str:
    layout = next(iter(splitter.layouts.values()))
    has_header = layout.header is not None
    above = layout.skip - has_header
    facts = [
        f"separated by {SEPARATORS.get(layout.dialect.sep, repr(layout.dialect.sep))}",
        "" if layout.dialect.quote else "with no quoting",
        layout.encoding,
        "with a header" if has_header else "no header",
        f"{above} line{'s' * (above > 1)} skipped at the top" if above > 0 else "",
        "decimal commas" if "," in styles else "",
        "dates with the day first" if "dmy" in styles else "",
        "dates with the month first" if "mdy" in styles else "",
    ]
    return f"Read {files.name} as text: {', '.join(filter(None, facts))}."
