"""The table to score: opening it as the training table was read, and checking its columns against the model's."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from logit_spark.column_type import NUMERIC, TEMPORAL, ColumnType, Kind, Path, fields_by_path, type_name
from logit_spark.data.inputs import Input
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.expressions.exporting import is_long_code
from logit_spark.expressions.tree import Column, Expression, columns_in, opaque_in
from logit_spark.model.result import FitResult
from logit_spark.options import ReadOptions
from logit_spark.readers.cells import MISSING
from logit_spark.readers.cleaning import cleaned
from logit_spark.readers.columns import Columns
from logit_spark.readers.request import Request
from logit_spark.readers.sources import Data, read_table
from logit_spark.readers.sql_names import names_in
from logit_spark.scoring.in_memory import as_table, is_in_memory
from logit_spark.scoring.scorer import Scorer
from logit_spark.terms.category import Category

_LEVEL_SPELLINGS = {"date": r"\d+-\d\d-\d\d", "timestamp": r"\d+-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}"}
"""What `level_texts` makes of each."""

_USABLE: dict[str, tuple[Kind, ...]] = {
    "vector": ("vector",),
    "date": (*TEMPORAL, "text"),
    "number": (*NUMERIC, "text"),
    "category": (*NUMERIC, *TEMPORAL, "text"),
}
"""The kinds of column that each use can be made of."""


def request_for(fitted: FitResult, options: ReadOptions, *roles: Input | None) -> Request:
    """What a model needs of a table: its inputs, its offset and these other columns, as they were in training."""
    inputs = [each for each in (*Scorer.of(fitted).inputs, *roles) if each]
    computed = [each.expression for each in inputs if not each.path]
    sql = [text for each in computed for text in opaque_in(each)]
    computed_with = frozenset(
        name.casefold() for each in computed for column in columns_in(each) for name in column.path
    )
    named = names_in(sql) | computed_with  # What opaque SQL reads is known only by name.
    kinds: dict[Path, str] = {
        path: each.kind for path, each in fitted.schema.types.items() if path[-1].casefold() in named
    }
    kinds |= {each.path: _kind_to_read(each) for each in inputs if each.path}
    request = Request(options, fitted.schema, kinds, tuple(sql), computed_with)
    return replace(request, levels=_untidy_levels(fitted, request))


def _kind_to_read(source: Input) -> str:
    kind = source.expression.kind
    if source.use == "category" and kind == "number":
        return "integer"  # Where the cells allow it, because a double would round a long code.
    # An early format did not keep the type of a struct's field.
    return "text" if source.use == "category" and kind == "other" else kind


def _untidy_levels(fitted: FitResult, request: Request) -> dict[str, dict[str, str]]:
    """The levels, by column and trimmed text, that a DataFrame gave a model and that reading text would alter."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for category in fitted.design.categories.values():
        column, known = category.input.column, {*category.levels, *category.pooled}
        usual = MISSING if request.given_missing(column) is None else ()
        for level in sorted(each for each in known if each != each.strip() or each in usual):
            if (text := level.strip()) and (text == level or text not in known):
                found[column][text] = level
    return dict(found)


def cleaned_columns(fitted: FitResult) -> dict[Path, Expression]:
    """For an export: what reading would do to each column that the model reads, where it does anything."""
    request = request_for(fitted, ReadOptions())
    columns = [Column(path, fitted.schema.types[path], is_raw=True) for path in request.kinds or ()]
    found = {column: cleaned(column, request, request.tidies(".".join(column.path))) for column in columns}
    return {column.path: value for column, value in found.items() if value is not column}


def open_for_scoring(
    fitted: FitResult,
    data: Data | dict,
    options: ReadOptions,
    added: Iterable[str],
    *,
    as_text: bool = False,
    wanted: Sequence[str] = (),
) -> Table:
    """The table, read with the model's types. It must not have a column of an `added` name."""
    request = replace(request_for(fitted, options), others="text" if as_text else "exact", wanted=tuple(wanted))
    table = read_table(as_table(data), request)
    refuse_clash(table.schema.names, added, str if is_in_memory(data) else str.casefold)
    check_columns(table, Scorer.of(fitted).inputs)
    check_levels(table, fitted)
    return table


def refuse_clash(columns: Iterable[str], added: Iterable[str], fold: Callable[[str], str] = str.casefold) -> None:
    """SQL does not tell names apart by case."""
    present = {fold(name): name for name in columns}
    for name in added:
        if fold(name) in present:
            raise OptionError(
                f"The table already has a column {present[fold(name)]!r}. Give the new columns other names with "
                "prefix, as in prefix='model_' (--prefix model_)."
            )


def check_columns(table: Table, inputs: Sequence[Input]) -> None:
    """Raise for a column that these inputs read, and that is lacking or unusable."""
    fields = fields_by_path(table.schema)
    read = [(each, column) for each in inputs for column in columns_in(each.expression)]
    if lacking := list(dict.fromkeys(".".join(column.path) for _, column in read if column.path not in fields)):
        others = f" It also lacks {len(lacking) - 1:,} more." if len(lacking) > 1 else ""
        hint = suggestion(lacking[0], [".".join(path) for path in fields])
        raise DataError(f"The table has no column {lacking[0]!r}, which the model needs.{others} {hint}")
    table.require([column.path[0] for _, column in read])
    for source, column in read:
        _check_type(source, column, fields[column.path])
    for sql in (text for each in inputs for text in opaque_in(each.expression)):
        Columns(table).require_readable(sql)


def _check_type(source: Input, column: Column, field: pa.Field) -> None:
    name, trained, given = ".".join(column.path), column.kind, ColumnType.of(field).kind
    if {trained, given} == {"duration", "integer"}:
        raise DataError(
            f"Column {name!r} holds {type_name(field)}, and in training held {trained}s. Integers do not show their "
            "unit of time: give it the type that it had. Spark reads a pandas timedelta in Parquet as an integer."
        )
    wanted: str
    if source.path:
        wanted = "date" if source.part else source.use
        is_usable = given in _USABLE[wanted]
    else:  # An expression was made for one type.
        wanted = trained
        is_usable = given == trained or {given, trained} in ({"integer", "number"}, set(TEMPORAL))
    if not is_usable and given != "null":
        raise DataError(f"Column {name!r} holds {type_name(field)}, and the model needs a {wanted} there.")


def check_levels(table: Table, fitted: FitResult) -> None:
    """Raise for a category whose type keeps its values from being matched to the model's levels."""
    fields = fields_by_path(table.schema)
    for category in fitted.design.categories.values():
        source = category.input
        if source.part or not source.path:
            continue
        arrow_type = fields[source.path].type
        trained, given = source.expression.kind, ColumnType.of(fields[source.path]).kind
        if pa.types.is_floating(arrow_type) and not source.rounds_decimals:
            _refuse_long_codes(category)
        if given in NUMERIC and category.alike_as_numbers:
            first, second = category.alike_as_numbers
            raise DataError(
                f"Column {source.column!r} holds numbers, which cannot tell the model's levels {first!r} and "
                f"{second!r} apart. Read it as text."
            )
        if given in NUMERIC and source.buckets and source.trims:
            raise DataError(f"Column {source.column!r} holds numbers, and its text was hashed. Read it as text.")
        if not _can_match(category, trained, given):
            wanted = "the type that it had in training" if trained == "other" else f"{trained}, as in training"
            raise DataError(
                f"Column {source.column!r} has the type {given}, so none of its values would match the model's "
                f"levels. Convert it to {wanted}, or fit again with this type."
            )


def _refuse_long_codes(category: Category) -> None:
    if any(map(is_long_code, (*category.levels, *category.pooled))):
        raise DataError(
            f"Column {category.input.column!r} holds doubles, which have too few digits for the model's codes. "
            "Give it as integers, decimals or text."
        )


def _can_match(category: Category, trained: Kind, given: Kind) -> bool:
    """Levels are matched by their text, and one moment has a different text as a date, a timestamp and text."""
    if given not in TEMPORAL:
        return (trained, given) != ("timestamp", "text")
    if category.input.buckets:  # Buckets do not show how the values were spelt.
        return trained in (given, "other")
    levels = (*category.levels, *category.pooled)
    return trained == given or any(re.fullmatch(_LEVEL_SPELLINGS[given], level) for level in levels)
