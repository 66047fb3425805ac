"""A table of any source as a fit or a model sees it: its text has types, and its missing values are nulls."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logit_spark.column_type import NUMERIC, UNKNOWN_ZONE, ZONE, ColumnType, Path, Schema, fields_by_path, kind_of
from logit_spark.engine.table import Feed, Table
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.expressions.to_arrow import evaluate
from logit_spark.expressions.to_spark import quoted, spark_sql
from logit_spark.expressions.tree import Column, Expression, call, opaque_in, top_columns
from logit_spark.readers.cells import TEXT
from logit_spark.readers.cleaning import changes_clock, cleaned, on_trained_clock
from logit_spark.readers.conversions import (
    Conversion,
    Parse,
    converted_batches,
    converted_field,
    converted_frame,
    without_nan,
)
from logit_spark.readers.request import Request
from logit_spark.readers.sql_names import used_as_text
from logit_spark.readers.survey import types_of
from logit_spark.readers.tables import MemoryTable, Source
from logit_spark.readers.text_columns import evidence_of, may_be_typed, suspects
from logit_spark.spark.session import active_session, spark_session, time_zone, translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import DataType


class TypedTable(Table):
    """Text gets its type by the rule of a CSV file. Where finding it takes a pass, that waits for some sign of need."""

    def __init__(self, source: Source, request: Request, examined: Collection[Path] | None = None) -> None:
        self._source, self._request = source, request
        self._fields = fields_by_path(source.schema)
        _check_null_values(request, self._fields)
        unsettled = [path for path in self._fields if self._is_unsettled(path)]
        self._texts = [path for path in unsettled if self._may_be_retyped(path)]
        self._examined = suspects(source, self._texts, request) if examined is None else list(examined)
        self._types = types_of(evidence_of(source, self._examined, request), request, source.name)
        self._parsers = self._types.parsers()
        found = {path: self._conversion(path) for path in self._fields if self._may_change(path)}
        self._conversions = {path: conversion for path, conversion in found.items() if conversion}
        self.schema = pa.schema([converted_field(field, self._conversions) for field in source.schema])

    def _is_unsettled(self, path: Path) -> bool:
        request = self._request
        if path[0] in self._source.settled:
            return False
        return request.kinds is None or path in request.kinds or request.names(path[-1])

    def _may_change(self, path: Path) -> bool:
        """Most columns of a wide table are numbers, to which nothing is done."""
        request = self._request
        has_sentinels = request.options.null_values or request.like.null_values
        return bool(has_sentinels) or kind_of(self._fields[path].type) not in NUMERIC

    def _may_be_retyped(self, path: Path) -> bool:
        """Text that the user's SQL treats as text stays so, but in a file, which has no types to go by."""
        if kind_of(self._fields[path].type) != "text":
            return False
        is_expected = self._request.known.get(".".join(path), "text") != "text"
        return is_expected or self._source.is_text_file or path[-1].casefold() not in self._request.as_text

    def _conversion(self, path: Path) -> Conversion | None:
        request, name, field = self._request, ".".join(path), self._fields[path]
        parse = None
        if (parser := self._parsers.get(name, TEXT)) != TEXT and not self._holds_codes(name):
            parse, field = Parse(name, parser, request.missing(name)), field.with_type(parser.type)
        value: Expression
        value = column = Column(path, ColumnType.of(field), is_raw=True)
        arrow_type = field.type
        if self._is_unsettled(path) and not parse:
            value = cleaned(column, request, self._is_tidied(name))
            arrow_type = pa.string() if column.kind == "text" else arrow_type
        trained = request.like.types.get(path) if path in (request.kinds or ()) else None
        if trained and trained.zone == UNKNOWN_ZONE and column.type.zone and (parse or self._source.is_text_file):
            # Such a model read text with offsets as the wall-clock time in UTC.
            value, arrow_type = call("to_wall_clock", value, "UTC"), pa.timestamp("us")
        if trained and changes_clock(column.type, trained):
            value = on_trained_clock(value, self._with_zone(path, column.type, spark_session), trained)
            arrow_type = pa.date32() if trained.kind == "date" else pa.timestamp("us", trained.zone and "UTC")
        if value is column:
            return Conversion(arrow_type, parse) if parse else None
        return Conversion(arrow_type, parse, value)

    def _with_zone(self, path: Path, found: ColumnType, session: Callable[[], SparkSession | None]) -> ColumnType:
        """Instants that were not text, and that bring no zone of their own, are shown in the session's."""
        field = self._fields[path]
        has_own = ZONE in (field.metadata or {}) or self._source.is_text_file or kind_of(field.type) == "text"
        if not found.zone or has_own or (spark := session()) is None:
            return found
        return replace(found, zone=time_zone(spark))

    def _holds_codes(self, name: str) -> bool:
        """Whether text that could be read as numbers was made text on purpose."""
        source, evidence = self._source, self._types.evidence
        if name in self._request.known:
            return False
        if name in self._request.categorical:  # Levels keep their spelling, unless some cells are missing values.
            return evidence[name].filled == evidence[name].cells
        numbers = (other for other, parser in self._parsers.items() if parser.kind in ("integer", "number"))
        was_never_typed = source.is_all_text and not all(evidence[other].is_only_digits for other in numbers)
        return evidence[name].is_only_digits and not (source.is_text_file or name in source.mixed or was_never_typed)

    def _is_tidied(self, name: str) -> bool:
        """Whether a column is tidied as a text file's are, because this table or the model's was such a file."""
        if self._request.like.names:
            return self._request.tidies(name)
        return self._source.is_text_file and name not in self._source.declared_text

    @property
    def note(self) -> str | None:  # type: ignore[override]
        """Also says which text was given a type, since codes held as text are easily taken for numbers."""
        parsed = [each.parse.name for each in self._conversions.values() if each.parse]
        shown = ", ".join(parsed[:8]) + ", ..." * (len(parsed) > 8)
        retyped = f"Text was read as numbers, dates or booleans in {shown}: name any codes in categorical."
        return " ".join(filter(None, [self._source.note, retyped if parsed else None])) or None

    @property
    def saved_schema(self) -> Schema:
        request, fields = self._request, fields_by_path(self.schema)
        return Schema(
            names=tuple(self.schema.names),
            types={path: self._with_zone(path, ColumnType.of(each), active_session) for path, each in fields.items()},
            label=request.label if request.label in self.schema.names else None,
            is_text_file=self._source.is_text_file,
            styles=tuple(sorted({*self._source.styles, *self._types.styles})),
            null_values=request.options.null_values,
        )

    @property
    def is_in_spark(self) -> bool:
        return self._source.is_in_spark

    def require(self, columns: Sequence[str]) -> None:
        problems = {**self._source.problems, **self._types.problems}
        for column in columns:
            if column in problems:
                raise DataError(problems[column])

    def retyped(self, levels: Mapping[str, tuple[pa.Array, pa.Array]]) -> Table:
        unseen = {".".join(path): path for path in self._texts if path not in self._examined}
        found = [
            path
            for name, path in unseen.items()
            if name in levels
            and len(levels[name][0])
            and may_be_typed(self._source, path, *levels[name], self._request)
        ]
        if not found:
            return self
        table = TypedTable(self._source, self._request, [*self._examined, *found])
        return self if (table.schema, table._types.problems) == (self.schema, self._types.problems) else table

    def local(self, columns: Sequence[str]) -> pa.Table | None:
        table = self._source.local(columns)
        if table is None or not any(path[0] in columns for path in self._conversions):
            return table
        schema = pa.schema([self.schema.field(name) for name in columns])
        batches = converted_batches(iter, self._conversions, iter(table.to_batches()))
        return pa.Table.from_batches([pa.record_batch(batch.columns, schema=schema) for batch in batches], schema)

    def feed(self, columns: Sequence[str]) -> Feed | None:
        feed = self._source.feed(columns)
        if feed is None or not self._conversions:
            return feed
        return Feed(feed.frame, partial(converted_batches, feed.decode, self._conversions), feed.is_ordered)

    @cached_property
    def frame(self) -> DataFrame:
        return self._in_spark(self._source.frame, None)

    def picked(self, where: Expression | None) -> DataFrame:
        return self._in_spark(self._source.frame, where) if where else self.frame

    def holds(self, where: Expression) -> np.ndarray:
        from_spark = bool(opaque_in(where))
        local = self._source.local(self.schema.names) if from_spark else self.local(top_columns([where]))
        assert local is not None
        if not from_spark:
            return np.asarray(evaluate(where, local).fill_null(False))
        position, positions = f"position_{uuid.uuid4().hex}", np.arange(len(local))
        frame = MemoryTable(local.append_column(position, pa.array(positions))).frame
        with translate_spark_errors():
            return np.isin(positions, [row[0] for row in self._in_spark(frame, where).select(position).collect()])

    def extended(self, add: Callable[[DataFrame], DataFrame], where: Expression | None = None) -> DataFrame:
        frame = self._source.frame  # First, because it says what to install if there is no Spark.

        from pyspark.sql.functions import col

        changed = {path[0] for path in self._conversions} | set(self._with_nan(frame))
        if not changed:
            return add(self.picked(where))
        copies = {name: f"given_{uuid.uuid4().hex}" for name in changed}
        frame = frame.withColumns({copy: col(quoted(name)) for name, copy in copies.items()})
        restored = add(self._in_spark(frame, where)).withColumns({name: col(copy) for name, copy in copies.items()})
        return restored.drop(*copies.values())

    def _with_nan(self, frame: DataFrame) -> dict[str, DataType]:
        """The columns in which SQL might meet a NaN."""
        named = (field for field in frame.schema if field.name.casefold() in self._request.in_expressions)
        return {
            field.name: field.dataType for field in named if re.search("double|float", field.dataType.simpleString())
        }

    def _in_spark(self, frame: DataFrame, where: Expression | None) -> DataFrame:
        """A column that opaque SQL in `where` treats as text is parsed only after it has picked the rows."""
        from pyspark.sql.functions import col

        if floats := self._with_nan(frame):
            frame = frame.withColumns({name: without_nan(col(quoted(name)), kind) for name, kind in floats.items()})
        opaque = opaque_in(where) if where and not self._source.is_text_file else []
        texts = {name for sql in opaque for name in used_as_text(sql)}
        late = {path: each for path, each in self._conversions.items() if each.parse and path[-1].casefold() in texts}
        frame = converted_frame(frame, {path: each for path, each in self._conversions.items() if path not in late})
        return converted_frame(frame.where(spark_sql(where)) if where else frame, late)


def _check_null_values(request: Request, fields: Mapping[Path, pa.Field]) -> None:
    given, by_name = request.options.null_values, {".".join(path): field for path, field in fields.items()}
    for name in given if isinstance(given, dict) else ():
        field = next((field for known, field in by_name.items() if known.casefold() == name.casefold()), None)
        if field is None:
            raise OptionError(f"null_values names {name!r}, which is not a column. {suggestion(name, by_name)}")
        if pa.types.is_nested(field.type):
            raise OptionError(f"null_values cannot reach into the vector {name!r}. Put NaN in those entries.")
