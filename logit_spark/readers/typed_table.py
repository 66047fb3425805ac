"""A table of any source as a fit or a model sees it: its text has types, and its missing values are nulls."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from logit_spark.engine.sql import bracketed, quoted
from logit_spark.engine.table import Feed, Table
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.features.columns import fields_by_path, is_text
from logit_spark.readers.cells import TEXT, may_hold_sentinels, sentinels
from logit_spark.readers.conversions import (
    Blank,
    Conversion,
    Parse,
    Tidy,
    converted_batches,
    converted_field,
    converted_frame,
    without_nan,
)
from logit_spark.readers.request import Path, Request
from logit_spark.readers.sql_names import used_as_text
from logit_spark.readers.survey import types_of
from logit_spark.readers.tables import Source, kind_of
from logit_spark.readers.text_columns import evidence_of, may_be_typed, suspects

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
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
        found = {path: self._conversion(path) for path in unsettled}
        self._conversions = {path: conversion for path, conversion in found.items() if conversion}
        self.schema = pa.schema([converted_field(field, self._conversions) for field in source.schema])

    def _is_unsettled(self, path: Path) -> bool:
        request = self._request
        if path[0] in self._source.settled:
            return False
        return request.kinds is None or path in request.kinds or request.names(path[-1])

    def _may_be_retyped(self, path: Path) -> bool:
        """Text that the user's SQL treats as text stays so, but in a file, which has no types to go by."""
        if not is_text(self._fields[path].type):
            return False
        is_expected = self._request.known.get(".".join(path), "text") != "text"
        return is_expected or self._source.is_text_file or path[-1].casefold() not in self._request.as_text

    def _conversion(self, path: Path) -> Conversion | None:
        request, name, arrow_type = self._request, ".".join(path), self._fields[path].type
        given = request.given_missing(name) or ()
        if not is_text(arrow_type):
            has_sentinels = given and may_hold_sentinels(arrow_type) and len(sentinels(given, arrow_type))
            return Blank(given, arrow_type) if has_sentinels else None
        if (parser := self._parsers.get(name, TEXT)) != TEXT and not self._holds_codes(name):
            return Parse(name, parser, request.missing(name))
        if self._is_tidied(name):
            return Tidy(request.missing(name), trims=True)
        return Tidy(given, trims=False) if given else None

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
        request, source = self._request, self._source
        if not request.like:
            return source.is_text_file and name not in source.declared_text
        # An untidy level came from the name of a folder, and is to be matched as it is.
        return "styles" in request.like and request.known.get(name) == "text" and name not in request.levels

    @property
    def note(self) -> str | None:  # type: ignore[override]
        """Also says which text was given a type, since codes held as text are easily taken for numbers."""
        parsed = [each.name for each in self._conversions.values() if isinstance(each, Parse)]
        shown = ", ".join(parsed[:8]) + ", ..." * (len(parsed) > 8)
        retyped = f"Text was read as numbers, dates or booleans in {shown}: name any codes in categorical."
        return " ".join(filter(None, [self._source.note, retyped if parsed else None])) or None

    @property
    def reading(self) -> dict[str, Any]:
        request = self._request
        styles = sorted({*self._source.styles, *self._types.styles})
        conventions = {
            "label": request.label if request.label in self.schema.names else None,
            # A model that has "styles", even none, also trims text and knows the usual missing values.
            "styles": styles if self._source.is_text_file else None,
            "text_styles": styles if styles and not self._source.is_text_file else None,
            "null_values": request.null_values,
        }
        kinds = {"columns": self.schema.names, "types": [kind_of(field.type) for field in self.schema]}
        return kinds | {key: value for key, value in conventions.items() if value is not None}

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

    def picked(self, where: str | None) -> DataFrame:
        return self._in_spark(self._source.frame, where) if where else self.frame

    def extended(self, add: Callable[[DataFrame], DataFrame], where: str | None = None) -> DataFrame:
        from pyspark.sql.functions import col

        frame = self._source.frame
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

    def _in_spark(self, frame: DataFrame, where: str | None) -> DataFrame:
        """A column that `where` treats as text is parsed only after it has picked the rows."""
        from pyspark.sql.functions import col

        if floats := self._with_nan(frame):
            frame = frame.withColumns({name: without_nan(col(quoted(name)), kind) for name, kind in floats.items()})
        parsed = {path: each for path, each in self._conversions.items() if isinstance(each, Parse)}
        texts = used_as_text(where) if where and parsed and not self._source.is_text_file else set()
        late: dict[Path, Conversion] = {path: each for path, each in parsed.items() if path[-1].casefold() in texts}
        frame = converted_frame(frame, {path: each for path, each in self._conversions.items() if path not in late})
        return converted_frame(frame.where(bracketed(where)) if where else frame, late)


def _check_null_values(request: Request, fields: Mapping[Path, pa.Field]) -> None:
    given, by_name = request.options.null_values, {".".join(path): field for path, field in fields.items()}
    for name in given if isinstance(given, dict) else ():
        field = next((field for known, field in by_name.items() if known.casefold() == name.casefold()), None)
        if field is None:
            raise OptionError(f"null_values names {name!r}, which is not a column. {suggestion(name, by_name)}")
        if pa.types.is_nested(field.type):
            raise OptionError(f"null_values cannot reach into the vector {name!r}. Put NaN in those entries.")
