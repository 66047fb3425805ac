"""Delimited text as a table: sniff each file's layout, survey all the cells, then decode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from logit_spark.engine import wire
from logit_spark.engine.session import named_job, spark_session, task_slots
from logit_spark.engine.shipping import on_workers
from logit_spark.engine.table import Batches, Feed
from logit_spark.errors import DataError
from logit_spark.features.design import Design
from logit_spark.features.factors import Category
from logit_spark.options import ReadOptions
from logit_spark.readers.cells import MISSING, Parser, parsed
from logit_spark.readers.column_types import Evidence, Types, examine
from logit_spark.readers.csv.records import BrokenRecord, Layout, Splitter, WrongEncoding
from logit_spark.readers.csv.sniffing import SEPARATORS, Sniffer, detect_encoding, encoding_of
from logit_spark.readers.files import Files
from logit_spark.readers.lines import Chunk, driver_chunk, heads, is_wide, line_frame, worker_chunks
from logit_spark.readers.tables import DecodedTable, MemoryTable, Source, known_types, without_dictionaries

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Survey = dict[str, Evidence]


def read_delimited(
    files: Files, options: ReadOptions, categorical: Sequence[str], like: Mapping[str, Any], design: Design | None
) -> Source:
    given_missing = like.get("null_values") if options.null_values is None else list(options.null_values)
    missing = MISSING if given_missing is None else tuple(given_missing)
    levels = _untidy_levels(design, missing) if design and given_missing is None else {}
    always_missing = tuple(text for text in missing if not any(text in each for each in levels.values()))
    splitter = Splitter(_layouts(files, options, like), always_missing, unsplit=files.are_small)
    first = next(iter(splitter.layouts.values()))
    names = list(dict.fromkeys([*first.names, *(n for each in splitter.layouts.values() for n in each.partition)]))
    categories = set(categorical) - {getattr(options, "label", None)}
    splitter, evidence, cells = _survey(files, splitter, names, categories, options)
    if first.header is not None and names[-1] == f"_c{len(names) - 1}" and not evidence[names[-1]].filled:
        names.pop()  # No name and no values: the lines merely end with a separator.

    types = Types(
        {name: evidence[name] for name in names},
        source=files.name,
        decimal=options.decimal,
        known=known_types(like),
        known_styles=like.get("styles", ()),
        trusts_points=first.dialect.sep != ";",  # Semicolons are the separator where 1.234 is over a thousand.
        categorical=categorical,
    )
    decoder = Decoder(splitter, types.parsers(), missing, levels)
    table: Source
    if files.are_small:
        table = MemoryTable(pa.Table.from_batches(map(without_dictionaries, decoder.typed(cells)), decoder.schema))
    else:
        table = DelimitedTable(files, decoder)
    table.problems = types.problems
    table.conventions = {"styles": sorted(types.styles)} | (
        {} if given_missing is None else {"null_values": given_missing}
    )
    table.note = _note(files, splitter, types.styles)
    return table


def _untidy_levels(design: Design, missing: Sequence[str]) -> dict[str, dict[str, str]]:
    """The levels, by column and trimmed text, that a DataFrame gave a model and that reading text would alter."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for factor in (each for group in design.groups for each in group.factors if isinstance(each, Category)):
        known = {*factor.levels, *factor.pooled}
        for level in sorted(each for each in known if each != each.strip() or each in missing):
            if (text := level.strip()) and (text == level or text not in known):
                found[factor.input.column][text] = level
    return dict(found)


def _layouts(files: Files, options: ReadOptions, like: Mapping[str, Any]) -> dict[str, Layout]:
    """The first file settles the dialect. Each has its own encoding, title and order of columns."""
    skip, sniffer = options.skip_rows or 0, Sniffer(options, like)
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
            layouts[file.path] = replace(found, partition=files.partition(file))
    if first is None:
        raise DataError(f"{files.name} is empty: it has no rows.")
    return layouts | {file.path: first for file in files.all if file.path not in layouts}


def _survey(
    files: Files, splitter: Splitter, names: Sequence[str], categories: set[str], options: ReadOptions
) -> tuple[Splitter, Survey, list[pa.Table]]:
    """Examine every cell, starting again where the rest of a file is unlike its top. Small files' cells are kept."""
    while True:
        try:
            if not files.are_small:
                return splitter, _survey_in_spark(files, splitter, names, categories), []
            chunks = (driver_chunk(file, splitter.layouts[file.path].encoding) for file in files.all)
            cells = list(splitter.tables(chunks, names, check=True))
            return splitter, _examined(cells, splitter.missing, categories), cells
        except BrokenRecord:
            splitter = replace(splitter, unsplit=True)
        except WrongEncoding as error:
            path, sample = error.args
            before = splitter.layouts[path].encoding
            if options.encoding or before != "utf-8" or (encoding := detect_encoding(sample, path)) == before:
                raise DataError(f"{path} is not all in {before}. Set encoding, or save it as UTF-8.") from None
            layout = replace(splitter.layouts[path], encoding=encoding)
            splitter = replace(splitter, layouts={**splitter.layouts, path: layout})


def _examined(tables: Iterable[pa.Table], missing: Sequence[str], categories: set[str]) -> Survey:
    survey: Survey = defaultdict(Evidence)
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            for cells in column.chunks:
                survey[name].add(examine(cells, missing, name in categories))
    return survey


def _survey_in_spark(files: Files, splitter: Splitter, names: Sequence[str], categories: set[str]) -> Survey:
    spark, lines = spark_session(), _lines(files, splitter)
    if slots := task_slots(spark):
        lines = lines.coalesce(slots)
    with named_job(spark, "find the columns' types"):
        task = on_workers(partial(_survey_task, splitter, names, categories))
        rows = lines.mapInArrow(task, "found binary").collect()
    survey: Survey = defaultdict(Evidence)
    results = [wire.loads(row.found) for row in rows]
    if errors := [found for found in results if isinstance(found, Exception)]:
        # A broken record or a wrong encoding comes first, because it may be the cause of the other tasks' errors.
        raise min(errors, key=lambda error: isinstance(error, DataError))
    for found in results:
        for name, evidence in found.items():
            survey[name].add(evidence)
    return survey


def _survey_task(splitter: Splitter, names: Sequence[str], categories: set[str], batches: Batches) -> Batches:
    found: Survey | Exception
    try:
        tables = splitter.tables(_chunks(splitter, batches), names, check=True)
        found = _examined(tables, splitter.missing, categories)
    except (BrokenRecord, WrongEncoding, DataError) as error:
        # Returned, because a task that starts inside a quoted cell sees errors that are none.
        found = error
        for _ in batches:  # Take the rest of the input, which Spark is still sending.
            pass
    yield pa.RecordBatch.from_pydict({"found": [wire.dumps(found)]})


def _lines(files: Files, splitter: Splitter) -> DataFrame:
    return line_frame(files, unsplit=splitter.unsplit, encoding=next(iter(splitter.layouts.values())).encoding)


def _chunks(splitter: Splitter, batches: Batches) -> Iterable[Chunk]:
    return worker_chunks(batches, next(iter(splitter.layouts)))


@dataclass(frozen=True)
class Decoder:
    """Turns Spark's batches of lines into the columns that it has parsers for."""

    splitter: Splitter
    parsers: Mapping[str, Parser]
    missing: tuple[str, ...]
    levels: Mapping[str, Mapping[str, str]]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, parser.type) for name, parser in self.parsers.items()])

    def typed(self, tables: Iterable[pa.Table]) -> Batches:
        for batch in (batch for table in tables for batch in table.to_batches()):
            columns = [parsed(batch[name], p, self.missing, self.levels.get(name)) for name, p in self.parsers.items()]
            yield pa.record_batch(columns, names=list(self.parsers))

    def __call__(self, batches: Batches) -> Batches:
        return self.typed(self.splitter.tables(_chunks(self.splitter, batches), list(self.parsers), check=False))


class DelimitedTable(DecodedTable):
    def __init__(self, files: Files, decoder: Decoder) -> None:
        self._files, self._decoder, self.schema = files, decoder, decoder.schema

    def feed(self, columns: Sequence[str]) -> Feed:
        decoder = replace(self._decoder, parsers={name: self._decoder.parsers[name] for name in columns})
        return Feed(_lines(self._files, decoder.splitter), decoder)


def _note(files: Files, splitter: Splitter, styles: set[str]) -> str:
    layout = next(iter(splitter.layouts.values()))
    has_header = layout.header is not None
    above = layout.skip - has_header
    facts = [
        f"separated by {SEPARATORS.get(layout.dialect.sep, repr(layout.dialect.sep))}",
        layout.encoding,
        "with a header" if has_header else "no header",
        f"{above} line{'s' * (above > 1)} skipped at the top" * (above > 0),
        "decimal commas" * ("," in styles),
        "dates with the day first" * ("dmy" in styles),
        "dates with the month first" * ("mdy" in styles),
    ]
    return f"Read {files.name} as text: {', '.join(filter(None, facts))}."
