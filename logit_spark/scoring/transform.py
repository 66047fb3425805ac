"""Adds margin, probability and prediction to a table."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from logit_spark.engine.session import named_job, plain_errors
from logit_spark.engine.sql import column_sql, source_sql
from logit_spark.engine.table import FrameTable, Table, arrow_field
from logit_spark.features.columns import Input
from logit_spark.model.record import Record
from logit_spark.options import ReadOptions, RowOptions
from logit_spark.readers.columns import Columns
from logit_spark.readers.sources import read_table
from logit_spark.scoring.native import spark_margin
from logit_spark.scoring.running import Types, as_column, on_driver
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import open_for_scoring, request_for, source_types, with_pandas_columns

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


def output_names(record: Record, prefix: str = "") -> dict[str, str]:
    """The name of each column that scoring adds."""
    roles = ["margin", *["probability"] * record.has_probability, "prediction"]
    return {role: prefix + role for role in roles}


def transform(
    record: Record,
    data: Any,
    options: RowOptions,
    prefix: str = "",
    *,
    as_text: bool = False,
    wanted: Sequence[str] = (),
) -> Any:
    """pandas gives pandas. Anything else gives a lazy Spark DataFrame.

    With `as_text`, the columns of a text file that the model does not read stay text, to be written as they were.
    A folder such as date=D at or above the path given adds its column if that is `wanted`.
    """
    names = output_names(record, prefix)
    table = open_for_scoring(record, data, options, names.values(), as_text=as_text, wanted=wanted)
    if options.where:
        Columns(table).check_condition(options.where, "where")
    if isinstance(data, pd.DataFrame):
        if options.where:
            picked = data.iloc[_rows_where(data, options, record)]
            return transform(record, picked, replace(options, where=None), prefix)
        scores = _pandas_scores(record, table, len(data))
        return with_pandas_columns(data, {name: scores[role] for role, name in names.items()})

    def scored(frame: DataFrame) -> DataFrame:
        scorer = Scorer.of(record)
        # Two steps, so that the margin is computed once.
        frame = frame.select("*", spark_margin(scorer, spark_types(table, scorer.inputs)).alias(names["margin"]))
        columns = _spark_scores(record, column_sql(names["margin"]))
        return frame.select("*", *(column.alias(names[role]) for role, column in columns.items() if role in names))

    with plain_errors():
        return table.extended(scored, options.where)


def score_counts(record: Record, frame: DataFrame, options: ReadOptions | None = None) -> dict[str, int]:
    """How many rows there are, how many have a missing value, and how many a level that training did not see."""
    scorer = Scorer.of(record)
    reading = ReadOptions(decimal=options.decimal, null_values=options.null_values) if options else ReadOptions()
    table = read_table(frame, request_for(record, reading))
    with plain_errors(), named_job(frame.sparkSession, "count missing values and new levels"):
        flags = as_column(scorer.oddities, spark_types(table, scorer.inputs), is_array=True)
        counts = ["count(*) rows", "count_if(f[0] > 0) rows_with_missing", "count_if(f[1] > 0) rows_with_new_levels"]
        return table.frame.select(flags.alias("f")).selectExpr(*counts).collect()[0].asDict()


def spark_types(table: Table, inputs: Sequence[Input]) -> Types:
    """The type that each input has in the table's DataFrame."""
    source_types(table, inputs)  # Only the table itself knows of cells that cannot be read.
    types = source_types(FrameTable(table.frame), inputs)
    if computed := [each for each in inputs if not each.path]:
        schema = table.frame.selectExpr(*map(source_sql, computed)).schema
        types |= {each: arrow_field(field).type for each, field in zip(computed, schema, strict=True)}
    return types


def pandas_classes(record: Record, numbers: np.ndarray) -> Any:
    """The label's own value of each class number, and a missing value for −1."""
    classes = pd.Series(record.classes)
    if record.options["missing"] == "drop":
        return classes.convert_dtypes(convert_string=False).array.take(numbers, allow_fill=True)
    return classes.to_numpy().take(numbers)


def spark_pick(values: Sequence[Any], position: Column) -> Column:
    """One of some constants, or null. In ANSI mode, indexing with [] would fail on a null position."""
    from pyspark.sql.functions import array, expr, get, lit

    # An integer of over 64 bits can only be written in SQL, where it is a decimal.
    constants = [expr(str(value)) if isinstance(value, int) and abs(value) >= 2**63 else lit(value) for value in values]
    return get(array(*constants), position.cast("int"))


def _pandas_scores(record: Record, table: Table, count: int) -> dict[str, Any]:
    scorer = Scorer.of(record)
    source_types(table, scorer.inputs)
    margins = on_driver(scorer.margins, scorer.inputs, table, count, len(record.estimates))
    unscored = np.isnan(margins[:, 0])
    if record.is_multinomial:
        best = margins.argmax(axis=1)
        margin, probability = (_arrays(each, unscored) for each in (margins, special.softmax(margins, axis=1)))
    else:
        margin = margins[:, 0]
        best, probability = margin > 0, special.expit(margin)
    prediction = pandas_classes(record, np.where(unscored, -1, best))
    return {"margin": margin, "probability": probability, "prediction": prediction}


def _rows_where(data: pd.DataFrame, options: RowOptions, record: Record) -> list[int]:
    """The positions of the rows that `where` picks."""
    position = f"position_{uuid.uuid4().hex}"
    table = read_table(data.assign(**{position: np.arange(len(data))}), request_for(record, options))
    with plain_errors():
        return sorted(row[0] for row in table.picked(options.where).select(position).collect())


def _arrays(matrix: np.ndarray, unscored: np.ndarray) -> np.ndarray:
    return np.where(unscored, None, np.fromiter(matrix, object, len(matrix)))  # type: ignore[call-overload]


def _spark_scores(record: Record, margin: str) -> dict[str, Column]:
    from pyspark.sql.functions import expr

    if record.is_multinomial:
        odds = f"transform({margin}, m -> exp(m - array_max({margin})))"
        probability = f"aggregate({odds}, 0D, (total, o) -> total + o, total -> transform({odds}, o -> o / total))"
        best = f"array_position({margin}, array_max({margin})) - 1"
    else:
        probability, best = f"1 / (1 + exp(-{margin}))", f"{margin} > 0"
    return {"probability": expr(probability), "prediction": spark_pick(record.classes, expr(best))}
