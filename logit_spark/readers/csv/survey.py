"""The first pass over delimited files, which looks at every cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from logit_spark.engine.table import Batches
from logit_spark.errors import DataError
from logit_spark.readers.cells import TEXT, Parser
from logit_spark.readers.csv.decoding import chunks_for, lines_for
from logit_spark.readers.csv.records import BrokenRecord, Layout, Splitter, StrayQuote, WrongEncoding
from logit_spark.readers.csv.sniffing import detect_encoding
from logit_spark.readers.evidence import Evidence
from logit_spark.readers.exact_types import common_parser, exact_parser
from logit_spark.readers.files import Files
from logit_spark.readers.lines import driver_chunk
from logit_spark.readers.request import Request
from logit_spark.readers.survey import Examiner, on_executors


@dataclass(frozen=True)
class Survey:
    """The evidence for the types of the columns to parse, and of those to pass on unaltered."""

    examiner: Examiner
    passed_on: Sequence[str]
    evidence: dict[str, Evidence] = field(default_factory=partial(defaultdict, Evidence))
    exact: dict[str, Parser | None] = field(default_factory=dict)

    def of(self, tables: Iterable[pa.Table]) -> Survey:
        """A new survey of the same columns, from these cells."""
        survey = Survey(self.examiner, self.passed_on)
        for batch in (batch for table in tables for batch in table.to_batches()):
            undecided = (name for name in self.passed_on if survey.exact.get(name) != TEXT)
            survey.add(self.examiner(batch), {name: exact_parser(batch[name]) for name in undecided})
        return survey

    def add(self, evidence: Mapping[str, Evidence], exact: Mapping[str, Parser | None]) -> None:
        """Merge in the findings from more cells."""
        for name, more in evidence.items():
            self.evidence[name].add(more)
        for name, parser in exact.items():
            self.exact[name] = common_parser(self.exact.get(name), parser)

    def is_blank(self, name: str) -> bool:
        """Whether a column has no value in any row."""
        return not (self.evidence[name].filled or self.exact.get(name))


def surveyed(
    files: Files, splitter: Splitter, names: Sequence[str], survey: Survey, request: Request
) -> tuple[Splitter, Survey, list[pa.Table]]:
    """Examine every cell, starting again where the rest of a file is unlike its top. Small files' cells are kept."""
    while True:
        try:
            if files.are_small:
                chunks = (driver_chunk(file, splitter.layouts[file.path].encoding) for file in files.all)
                cells = list(splitter.tables(chunks, names, check=True))
                return splitter, survey.of(cells), cells
            task = partial(_survey_task, splitter, names, survey)
            for part in on_executors(lines_for(files, splitter), task, "find the columns' types"):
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
            may_detect = before == "utf-8" and not request.options.encoding
            encoding = detect_encoding(sample, path) if may_detect else before
            if encoding == before:
                raise DataError(f"{path} is not all in {before}. Set encoding, or save it as UTF-8.") from None
            layout = replace(splitter.layouts[path], encoding=encoding)
            splitter = replace(splitter, layouts={**splitter.layouts, path: layout})


def _without_quoting(layout: Layout) -> Layout:
    if not layout.may_lack_quoting:
        return layout
    return replace(layout, dialect=replace(layout.dialect, quote="", escape=None))


def _survey_task(splitter: Splitter, names: Sequence[str], survey: Survey, batches: Batches) -> Survey:
    return survey.of(splitter.tables(chunks_for(splitter, batches), names, check=True))
