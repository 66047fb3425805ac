"""The table to score: opening it, checking its columns against the model's, and adding ours to it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.features.columns import (
    UNSUPPORTED,
    Input,
    fields_by_path,
    is_list,
    is_number,
    is_text,
    is_vector,
    type_name,
)
from logit_spark.features.factors import Category
from logit_spark.features.levels import is_long_code
from logit_spark.model.record import Record
from logit_spark.options import ReadOptions
from logit_spark.readers.cells import MISSING
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table
from logit_spark.readers.sql_names import names_in
from logit_spark.readers.tables import kind_of, known_types

_LEVEL_SPELLINGS = {"date": r"\d+-\d\d-\d\d", "timestamp": r"\d+-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}"}
"""What `level_texts` makes of each."""


def request_for(record: Record, options: ReadOptions, *roles: Input | None) -> Request:
    """What a model needs of a table: its inputs, its offset and these other columns, as they were in training."""
    inputs = [each for each in (*record.design.inputs, record.offset, *roles) if each]
    known = known_types(record.reading)
    kinds = {each.path: _kind_to_read(each, known.get(each.column)) for each in inputs if each.path}
    sql = tuple(each.sql for each in inputs if each.sql)
    request = Request(options, record.reading, kinds, sql)
    # What an expression reads is known only by name.
    computed_with = names_in(sql)
    kinds = {(name,): kind for name, kind in known.items() if name.casefold() in computed_with} | kinds
    return replace(request, kinds=kinds, levels=_untidy_levels(record, request))


def _kind_to_read(each: Input, trained: str | None) -> str:
    if trained == "number" and each.kind == "category":
        return "integer"  # Where the cells allow it, because a double would round a long code.
    if trained:
        return trained
    # The model does not keep the type of a struct's field.
    return "timestamp" if each.part else {"number": "number", "category": "text"}.get(each.kind, "other")


def _untidy_levels(record: Record, request: Request) -> dict[str, dict[str, str]]:
    """The levels, by column and trimmed text, that a DataFrame gave a model and that reading text would alter."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for factor in (each for group in record.design.groups for each in group.factors if isinstance(each, Category)):
        column, known = factor.input.column, factor.positions()
        usual = MISSING if request.given_missing(column) is None else ()
        for level in sorted(each for each in known if each != each.strip() or each in usual):
            if (text := level.strip()) and (text == level or text not in known):
                found[column][text] = level
    return dict(found)


def open_for_scoring(
    record: Record,
    data: Any,
    options: ReadOptions,
    added: Iterable[str],
    *,
    as_text: bool = False,
    wanted: Sequence[str] = (),
) -> Table:
    """The table, read with the model's types. It must not have a column of an `added` name."""
    request = replace(request_for(record, options), others="text" if as_text else "exact", wanted=tuple(wanted))
    table = read_table(data, request)
    refuse_clash(table.schema.names, added, str if isinstance(data, pd.DataFrame) else str.casefold)
    refuse_unmatchable_levels(record, table)
    return table


def trained_type(record: Record, each: Input) -> str:
    """boolean, integer, number, text, date or timestamp; other for a field of a struct or a SQL expression."""
    return known_types(record.reading).get(each.path[0], "other") if len(each.path) == 1 else "other"


def refuse_unmatchable_levels(record: Record, table: Table) -> None:
    """Levels are matched by their text, and one moment has a different text as a date, a timestamp and text."""
    fields = fields_by_path(table.schema)
    for factor in (each for group in record.design.groups for each in group.factors if isinstance(each, Category)):
        source = factor.input
        if source.part or source.path not in fields:
            continue
        is_rounded = pa.types.is_floating(fields[source.path].type) and not source.rounds_decimals
        if is_rounded and any(map(is_long_code, factor.positions())):
            raise DataError(
                f"Column {source.column!r} holds doubles, which have too few digits for the model's codes. "
                "Give it as integers, decimals or text."
            )
        trained, given = trained_type(record, source), kind_of(fields[source.path].type)
        if not _can_match(factor, trained, given):
            table.require(source.path[:1])  # A broken cell, which leaves a column as text, is the better error.
            wanted = "the type that it had in training" if trained == "other" else f"{trained}, as in training"
            raise DataError(
                f"Column {source.column!r} has the type {given}, so none of its values would match the model's "
                f"levels. Convert it to {wanted}, or fit again with this type."
            )


def _can_match(factor: Category, trained: str, given: str) -> bool:
    if given not in _LEVEL_SPELLINGS:
        return (trained, given) != ("timestamp", "text")
    if factor.input.buckets:  # Buckets do not show how the values were spelt.
        return trained in (given, "other")
    levels = (*factor.levels, *factor.pooled)
    return trained == given or any(re.fullmatch(_LEVEL_SPELLINGS[given], level) for level in levels)


def refuse_clash(columns: Iterable[str], added: Iterable[str], fold: Callable[[str], str] = str.casefold) -> None:
    """SQL does not tell names apart by case."""
    present = {fold(name): name for name in columns}
    for name in added:
        if fold(name) in present:
            raise OptionError(
                f"The table already has a column {present[fold(name)]!r}. Give the new columns other names with "
                "prefix, as in prefix='model_' (--prefix model_)."
            )


def source_types(table: Table, inputs: Sequence[Input]) -> dict[Input, pa.DataType]:
    """The type of each input that is a column of the table, or an error naming one that is lacking or unusable."""
    fields = fields_by_path(table.schema)
    stored = [each for each in inputs if each.path]
    if lacking := list(dict.fromkeys(each.column for each in stored if each.path not in fields)):
        others = f" It also lacks {len(lacking) - 1:,} more." if len(lacking) > 1 else ""
        hint = suggestion(lacking[0], [".".join(path) for path in fields])
        raise DataError(f"The table has no column {lacking[0]!r}, which the model needs.{others} {hint}")
    table.require([each.path[0] for each in stored])
    for each in stored:
        field = fields[each.path]
        if UNSUPPORTED in (field.metadata or {}) or not _can_hold(field.type, each):
            wanted = "date" if each.part else each.kind
            raise DataError(f"Column {each.column!r} holds {type_name(field)}, and the model needs a {wanted} there.")
    return {each: fields[each.path].type for each in stored}


def _can_hold(arrow_type: pa.DataType, each: Input) -> bool:
    is_moment = pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)
    if pa.types.is_null(arrow_type):
        return True
    if each.kind == "vector":
        return is_vector(arrow_type) or (is_list(arrow_type) and is_number(arrow_type.value_type))
    if each.part:
        return is_moment or is_text(arrow_type)
    return is_number(arrow_type) or is_text(arrow_type) or (is_moment and each.kind == "category")


def with_pandas_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A new DataFrame with these arrays as well, matched by position: the index may have repeats."""
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)
