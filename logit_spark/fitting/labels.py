"""A raw label as a column of −1/+1 or 0/1."""

from __future__ import annotations

from typing import TYPE_CHECKING

from logit_spark.data.label import label_key, resolve_label
from logit_spark.engine.open_table import Layout, open_table
from logit_spark.errors import DataError, OptionError
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.fitting.plan import label_reader, own_orders
from logit_spark.options import LabelOptions
from logit_spark.passes.column_stats import ColumnStatsPass
from logit_spark.readers.columns import Columns
from logit_spark.readers.request import Request
from logit_spark.readers.sources import Data, read_table
from logit_spark.spark.session import translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def with_label_column(data: Data, options: LabelOptions, name: str | None, *, as_text: bool = False) -> DataFrame:
    """Add the label's class as a column, decided as `fit` decides it. A row in neither class gets null."""
    table = read_table(data, Request(options, kinds={(options.label,): "other"}, others="text" if as_text else "exact"))
    name = name or f"{options.formulation}_label"
    if name.casefold() in {column.casefold() for column in table.schema.names}:
        raise OptionError(f"The table already has a column {name!r}. Name the new one with output_column.")
    columns = Columns(table)
    where, reader = columns.condition(options.where, "where"), label_reader(columns, options)
    assert reader.label
    with open_table(table, reader, ColumnStatsPass({}), Layout(where)) as opened:
        counts = opened.result.label_rows
    if not counts:
        raise DataError(f"No row has a usable value of the label {options.label!r}.")
    order = own_orders(columns, [reader.label]).get(reader.label.name, ())
    kind = reader.label.expression.kind
    label = resolve_label(reader.label, kind, counts, options.positive, options.negative, own_order=order)

    def labelled(frame: DataFrame) -> DataFrame:
        from pyspark.sql.functions import expr, lit, when

        raw = expr(spark_sql(label.input.expression))
        # Spark spells numbers in its own way, so they are compared as numbers, in the column's own type.
        raw_type = frame.select(raw).schema[0].dataType if kind in ("integer", "number") else "string"
        spellings: list[list] = [[], []]
        for text in counts:
            spellings[label.classes[label_key(text)]].append(lit(text).cast(raw_type))
        negative, positive = (raw.cast(raw_type).isin(side) for side in spellings)
        return frame.withColumn(name, when(positive, 1).when(negative, -1 if options.formulation == "signed" else 0))

    with translate_spark_errors():
        return table.extended(labelled, where)
