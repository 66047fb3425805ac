"""Adds reason codes to a table: the columns that contribute most to each row's margin."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from logit_spark.engine.table import Table
from logit_spark.errors import OptionError
from logit_spark.expressions.to_spark import quoted
from logit_spark.model.result import FitResult
from logit_spark.options import ReadOptions
from logit_spark.readers.sources import Data
from logit_spark.scoring.contributions import Explainer
from logit_spark.scoring.in_memory import Values, as_table, is_in_memory, with_columns
from logit_spark.scoring.running import as_column, on_driver
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import open_for_scoring
from logit_spark.scoring.transform import pandas_classes, spark_pick, spark_types
from logit_spark.spark.session import translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


_CLASS_PLACE = 0


def explain(
    fitted: FitResult, data: Data | dict, read_options: ReadOptions, top: int | None = 3, prefix: str = ""
) -> Any:
    """Add base, then reason_1, contribution_1 and so on, the largest contribution of either sign first."""
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise OptionError(f"top must be a whole number, at least 1, or None for every column; it is {top!r}.")
    explainer = Explainer(Scorer.of(fitted), fitted.means, top)
    ranked = [f"{role}_{rank + 1}" for rank in range(explainer.shown) for role in ("reason", "contribution")]
    # Each new column's place in the explainer's result.
    places = {prefix + role: place for place, role in enumerate(["explained_class", "base", *ranked])}
    if not fitted.family.has_margin_per_class:
        del places[prefix + "explained_class"]
    table = open_for_scoring(fitted, data, read_options, places)
    if is_in_memory(data):
        return with_columns(data, _columns_in_memory(fitted, explainer, table, len(as_table(data)), places))
    with translate_spark_errors():
        return _spark_frame(fitted, explainer, table, places)


def _is_figure(place: int) -> bool:
    """The base and the contributions. The other places hold the number of a class or of a reason."""
    return place % 2 == 1


def _columns_in_memory(
    fitted: FitResult, explainer: Explainer, table: Table, count: int, places: dict[str, int]
) -> dict:
    result = on_driver(explainer, explainer.scorer.inputs, table, count, 2 + 2 * explainer.shown)
    reasons = np.array([*explainer.reasons, None], object)

    def column(place: int) -> Values:
        if _is_figure(place):
            return result[:, place]
        numbers = np.nan_to_num(result[:, place], nan=-1).astype(np.intp)
        return pandas_classes(fitted, numbers) if place == _CLASS_PLACE else reasons[numbers]

    return {name: column(place) for name, place in places.items()}


def _spark_frame(fitted: FitResult, explainer: Explainer, table: Table, places: dict[str, int]) -> DataFrame:
    from pyspark.sql.functions import col, get

    result = as_column(explainer, spark_types(table, explainer.scorer.inputs), is_array=True)
    # The first new column holds the whole result until it is replaced, so that the UDF runs once.
    holder = next(iter(places))

    def column(place: int) -> Column:
        value = get(col(quoted(holder)), place)
        if _is_figure(place):
            return value
        return spark_pick(fitted.classes if place == _CLASS_PLACE else explainer.reasons, value)

    columns = {name: column(place) for name, place in places.items()}
    return table.extended(lambda frame: frame.select("*", result.alias(holder)).withColumns(columns))
