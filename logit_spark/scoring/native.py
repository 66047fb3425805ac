"""The margin as a Spark column: plain SQL for what Spark compiles well, and a UDF for the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from logit_spark.column_type import TEMPORAL, kind_of
from logit_spark.data.inputs import Input
from logit_spark.expressions.to_spark import SparkCompiler
from logit_spark.scoring.running import Types, as_column
from logit_spark.scoring.scorer import Scorer
from logit_spark.terms.term import Term

if TYPE_CHECKING:
    from pyspark.sql import Column

_MOST_TERMS = 400
"""Past this many, Spark takes longer to plan the SQL than Python takes to score a large table."""


def spark_margin_sql(scorer: Scorer, input_types: Types) -> tuple[str, Scorer] | None:
    """SQL for the intercept, the offset and most terms, and a scorer for the rest. None if SQL would not pay."""
    in_sql = [term for term in scorer.design.terms if _suits_sql(term, input_types)]
    outputs, offset = len(scorer.estimates), scorer.offset
    if len(in_sql) * outputs > _MOST_TERMS or (offset and not _is_cast_alike(offset, input_types[offset])):
        return None
    compiler = SparkCompiler({each.path: arrow_type for each, arrow_type in input_types.items()})
    margins = compiler.for_each_output(scorer.expression(in_sql), outputs)
    rest = scorer.part(term for term in scorer.design.terms if term not in in_sql)
    return f"array({', '.join(margins)})" if outputs > 1 else margins[0], rest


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
    return _null_if_unscored(margin) if is_array and scorer.missing.drops else margin


def _null_if_unscored(margins: Column) -> Column:
    """Null in the place of an array of nulls."""
    from pyspark.sql.functions import array, transform, when

    # The lambda names the array, so that it is computed once.
    return transform(array(margins), lambda each: when(each[0].isNotNull(), each))[0]


def _suits_sql(term: Term, input_types: Types) -> bool:
    return term.is_in_spark_sql and all(_is_cast_alike(each.input, input_types[each.input]) for each in term.factors)


def _is_cast_alike(source: Input, arrow_type: pa.DataType) -> bool:
    """Whether Spark's cast reads this type just as training does."""
    if source.use == "number":
        return kind_of(arrow_type) in ("boolean", "integer", "number")
    return kind_of(arrow_type) in (TEMPORAL if source.part else ("boolean", "integer", "text"))
