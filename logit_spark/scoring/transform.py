"""Adds margin, probability and prediction to a table."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logit_spark.column_type import ColumnType, fields_by_path
from logit_spark.data.inputs import Input
from logit_spark.data.label import ClassValue
from logit_spark.engine.table import FrameTable, Table, arrow_field
from logit_spark.errors import NewLevelsWarning, OptionError
from logit_spark.expressions import tree
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.model.result import FitResult
from logit_spark.options import ReadOptions, RowOptions
from logit_spark.readers.columns import Columns
from logit_spark.readers.sources import Data, read_table
from logit_spark.scoring.in_memory import Values, as_table, is_in_memory, rows_at, with_columns
from logit_spark.scoring.native import spark_margin
from logit_spark.scoring.running import Types, as_column, on_driver
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import open_for_scoring, request_for
from logit_spark.spark.session import named_job, translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def output_names(fitted: FitResult, prefix: str = "") -> dict[str, str]:
    """The name of each column that scoring adds."""
    roles = ["margin", *["probability"] * fitted.family.has_probability, "prediction"]
    return {role: prefix + role for role in roles}


def transform(
    fitted: FitResult,
    data: Data | dict,
    options: RowOptions,
    prefix: str = "",
    *,
    as_text: bool = False,
    wanted: Sequence[str] = (),
) -> Any:
    """A table in memory gives one of its kind. Anything else gives a lazy Spark DataFrame.

    With `as_text`, the columns of a text file that the model does not read stay text, to be written as they were.
    A folder such as date=D at or above the path given adds its column if that is `wanted`.
    """
    names = output_names(fitted, prefix)
    table = open_for_scoring(fitted, data, options, names.values(), as_text=as_text, wanted=wanted)
    where = Columns(table).condition(options.where, "where")
    if is_in_memory(data):
        if where:
            return transform(fitted, _picked(data, table, where), replace(options, where=None), prefix)
        scores = _scores_in_memory(fitted, table, len(as_table(data)))
        return with_columns(data, {name: scores[role] for role, name in names.items()})

    def scored(frame: DataFrame) -> DataFrame:
        from pyspark.sql.functions import expr

        scorer, family = Scorer.of(fitted), fitted.family
        # Two steps, so that the margin is computed once.
        frame = frame.select("*", spark_margin(scorer, spark_types(table, scorer.inputs)).alias(names["margin"]))
        margin = tree.Column((names["margin"],), ColumnType("number"))
        columns = {
            "probability": expr(spark_sql(family.probability_expression(margin))),
            "prediction": spark_pick(fitted.classes, expr(spark_sql(family.prediction_expression(margin)))),
        }
        return frame.select("*", *(column.alias(names[role]) for role, column in columns.items() if role in names))

    with translate_spark_errors():
        return table.extended(scored, where)


def score_counts(fitted: FitResult, frame: DataFrame, options: ReadOptions | None = None) -> dict[str, int]:
    """How many rows there are, how many have a missing value, and how many a level that training did not see."""
    scorer = Scorer.of(fitted)
    reading = ReadOptions(decimal=options.decimal, null_values=options.null_values) if options else ReadOptions()
    table = read_table(frame, request_for(fitted, reading))
    with translate_spark_errors(), named_job(frame.sparkSession, "count missing values and new levels"):
        flags = as_column(scorer.missing_and_new_levels, spark_types(table, scorer.inputs), is_array=True)
        counts = ["count(*) rows", "count_if(f[0] > 0) rows_with_missing", "count_if(f[1] > 0) rows_with_new_levels"]
        return table.frame.select(flags.alias("f")).selectExpr(*counts).collect()[0].asDict()


def spark_types(table: Table, inputs: Sequence[Input]) -> Types:
    """The type that each input has in the table's DataFrame."""
    fields = fields_by_path(FrameTable(table.frame).schema)
    types = {each: fields[each.path].type for each in inputs if each.path}
    if computed := [each for each in inputs if not each.path]:
        schema = table.frame.selectExpr(*(spark_sql(each.expression) for each in computed)).schema
        types |= {each: arrow_field(field).type for each, field in zip(computed, schema, strict=True)}
    return types


def pandas_classes(fitted: FitResult, numbers: np.ndarray) -> Values:
    """The label's own value of each class number, and a missing value for −1."""
    classes = pd.Series(fitted.classes)
    if Scorer.of(fitted).missing.drops:
        return classes.convert_dtypes(convert_string=False).array.take(numbers, allow_fill=True)
    return classes.to_numpy().take(numbers)


def spark_pick(values: Sequence[ClassValue], position: Column) -> Column:
    """One of some constants, or null. In ANSI mode, indexing with [] would fail on a null position."""
    from pyspark.sql.functions import array, expr, get, lit

    # An integer of over 64 bits can only be written in SQL, where it is a decimal.
    constants = [expr(str(value)) if isinstance(value, int) and abs(value) >= 2**63 else lit(value) for value in values]
    return get(array(*constants), position.cast("int"))


def _scores_in_memory(fitted: FitResult, table: Table, count: int) -> dict[str, Values]:
    scorer, family = Scorer.of(fitted), fitted.family
    found = on_driver(scorer.margins_and_new_levels, scorer.inputs, table, count, len(fitted.estimates) + 1)
    margins, has_new_level = found[:, :-1].T, found[:, -1]
    if has_new_level.any():
        warnings.warn(NewLevelsWarning(int(has_new_level.sum()), count), stacklevel=4)
    unscored = np.isnan(margins[0])

    def column(by_output: np.ndarray) -> np.ndarray:
        if not family.has_margin_per_class:
            return by_output[0]
        return np.where(unscored, None, np.fromiter(by_output.T, object, count))  # type: ignore[call-overload]

    return {
        "margin": column(margins),
        "probability": column(family.probabilities(margins)),
        "prediction": pandas_classes(fitted, np.where(unscored, -1, family.predictions(margins))),
    }


def _picked(data: Data | dict, table: Table, where: tree.Expression) -> Data:
    """The rows of a table in memory for which `where` holds."""
    if isinstance(data, Mapping):
        raise OptionError("where picks among the rows of a table, and a dict is one row.")
    return rows_at(data, np.flatnonzero(table.holds(where)))
