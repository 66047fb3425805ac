"""The margin as a Spark column: plain SQL for what Spark compiles well, and a UDF for the rest."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import types

from logit_spark.engine.sql import source_sql, text_sql
from logit_spark.features.columns import Input, is_number
from logit_spark.features.design import Group
from logit_spark.features.factors import Category, Coded, Spline, Vector
from logit_spark.features.rows import MISSING
from logit_spark.scoring.algebra import Algebra
from logit_spark.scoring.running import Types, as_column
from logit_spark.scoring.scorer import Scorer

if TYPE_CHECKING:
    from pyspark.sql import Column

# Past these, Spark takes longer to plan the SQL than Python takes to score a large table.
_MOST_TERMS, _MOST_LEVELS = 400, 20_000
_MOST_SEARCHED = 6
"""Up to this many levels are searched in one list, with no hashing."""

_UTC_CLOCK = (
    "CASE WHEN typeof({x}) = 'timestamp' "
    "THEN TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, unix_seconds(timestamp({x}))) "
    "ELSE CAST({x} AS TIMESTAMP_NTZ) END"
)
DATE_PARTS = {
    "weekday": f"(weekday({_UTC_CLOCK}) + 1)",
    "month": f"month({_UTC_CLOCK})",
    "hour": f"hour({_UTC_CLOCK})",
}
"""Templates that do not depend on the session's time zone."""


def spark_margin_sql(scorer: Scorer, input_types: Types) -> tuple[str, Scorer] | None:
    """SQL for the intercept, the offset and most groups, and a scorer for the rest. None if SQL would not pay."""
    suits = [_suits_sql(group, input_types) for group in scorer.design.groups]
    outputs = len(scorer.estimates)
    if sum(suits) * outputs > _MOST_TERMS or (
        scorer.offset and not _is_plain(scorer.offset, input_types[scorer.offset])
    ):
        return None
    algebra, groups = _SparkAlgebra(scorer, input_types), list(compress(scorer.design.groups, suits))
    margins = ", ".join(algebra.margin(output, groups) for output in range(outputs))
    rest = scorer.part(group for group, in_sql in zip(scorer.design.groups, suits, strict=True) if not in_sql)
    return f"array({margins})" if outputs > 1 else margins, rest


def spark_margin(scorer: Scorer, input_types: Types) -> Column:
    """A double, or an array of them if the model has several outputs."""
    from pyspark.sql.functions import expr, zip_with

    is_array = len(scorer.estimates) > 1
    if (split := spark_margin_sql(scorer, input_types)) is None:
        return as_column(scorer.margins, input_types, is_array)
    sql, rest = split
    margin = expr(sql)
    if rest.inputs:
        share = as_column(rest.margins, {each: input_types[each] for each in rest.inputs}, is_array)
        margin = zip_with(margin, share, lambda left, right: left + right) if is_array else margin + share
    return _null_if_unscored(margin) if is_array and scorer.missing == "drop" else margin


def _null_if_unscored(margins: Column) -> Column:
    """Null in the place of an array of nulls."""
    from pyspark.sql.functions import array, transform, when

    # The lambda names the array, so that it is computed once.
    return transform(array(margins), lambda each: when(each[0].isNotNull(), each))[0]


def _suits_sql(group: Group, input_types: Types) -> bool:
    coded = [factor for factor in group.factors if isinstance(factor, Coded)]
    return (
        len(coded) <= 1
        and all(len(each.positions()) < _MOST_LEVELS for each in coded if isinstance(each, Category))
        and not any(isinstance(factor, Spline | Vector) for factor in group.factors)
        and all(_is_plain(factor.input, input_types[factor.input]) for factor in group.factors)
    )


def _is_plain(each: Input, arrow_type: pa.DataType) -> bool:
    """Whether Spark's cast reads this type just as training does."""
    if each.kind == "number":
        return is_number(arrow_type) and not types.is_duration(arrow_type)
    if each.part:
        return types.is_date(arrow_type) or types.is_timestamp(arrow_type)
    return types.is_string(arrow_type) or types.is_integer(arrow_type) or types.is_boolean(arrow_type)


def _arrays(values: list, element: str) -> str:
    """One token to parse, which Spark folds into a constant."""
    return f"from_json({text_sql(json.dumps(values))}, 'array<array<{element}>>')"


def _constant(sql: str) -> float:
    return float(sql.strip("()"))


class _SparkAlgebra(Algebra):
    infinity = "double('inf')"

    def __init__(self, scorer: Scorer, input_types: Types) -> None:
        super().__init__(scorer)
        self._types = input_types

    def number(self, each: Input) -> str:
        # Casts that do nothing still take time to plan.
        return source_sql(each) if self._types[each] == pa.float64() else f"double({source_sql(each)})"

    def lookup(self, each: Input, by_level: Mapping[str, str], missing: str, unseen: str) -> str:
        """A hash table of constant arrays, because Spark searches a CASE or a map from end to end."""
        count = len(by_level) if len(by_level) > _MOST_SEARCHED else 1
        # array_position counts from 1 and gives 0 for no match, so each bucket's values start with the unseen one.
        levels: list[list[str]] = [[] for _ in range(count)]
        values: list[list[float | None]] = [[_constant(unseen)] for _ in range(count)]
        for level, value in [*((level, _constant(value)) for level, value in by_level.items()), (MISSING, None)]:
            bucket = zlib.crc32(level.encode()) % count
            levels[bucket].append(level)
            values[bucket].append(value)
        key = self._level(each)
        at = f"[int(crc32(binary({key})) % {count})]" if count > 1 else "[0]"
        position = f"int(array_position({_arrays(levels, 'string')}{at}, {key}))"
        return f"coalesce({_arrays(values, 'double')}{at}[{position}], {missing})"

    def failure(self, message: str) -> str:
        line = f"logit_spark.errors.DataError: {message}\n"  # As `plain_errors` expects it.
        return f"raise_error({text_sql(line)})"

    def bracket(self, terms: Sequence[str]) -> str:
        # The JVM does not compile a long method, and Spark gives a repeated expression a method of its own.
        return "greatest({0}, {0})".format(super().bracket(terms))

    def _level(self, each: Input) -> str:
        value = DATE_PARTS[each.part].format(x=source_sql(each)) if each.part else source_sql(each)
        return f"string(crc32(binary(string({value}))) % {each.buckets})" if each.buckets else f"string({value})"
