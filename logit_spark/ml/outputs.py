"""Adds rawPrediction, probability and prediction to a DataFrame under Spark Connect."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from logit_spark.column_type import VECTOR
from logit_spark.data.inputs import Input
from logit_spark.data.missing import MissingRule
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.expressions.tree import Opaque
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.scoring.running import as_column
from logit_spark.scoring.scorer import Scorer
from logit_spark.terms.design import Design
from logit_spark.terms.vector import Vector

if TYPE_CHECKING:
    from logit_spark.ml.model import LogisticRegressionModel

OUTPUT_PARAMS = ("rawPredictionCol", "probabilityCol", "predictionCol")
_SCRATCH = "logit_spark_scratch"


def scored_in_python(model: LogisticRegressionModel, dataset: DataFrame) -> DataFrame:
    """Add the output columns with a Python UDF, since Spark Connect has no JVM to run MLlib's model."""
    # A step of its own, so that the margin is computed once.
    frame = dataset.withColumn(_SCRATCH, F.col(model.getFeaturesCol())).withColumn(_SCRATCH, _margin(model))
    margin = F.col(_SCRATCH)
    if model._numbers.is_multinomial:
        raw, probability = margin, _softmax(margin)
        prediction = _likeliest(probability, model._given("thresholds"))
    else:
        positive = F.expr(spark_sql(BinaryLogistic().probability_expression(Opaque(_SCRATCH, "number"))))
        raw, probability = F.array(-margin, margin), F.array(1 - positive, positive)
        prediction = positive > model.getThreshold()
    columns = array_to_vector(raw), array_to_vector(probability), prediction.cast("double")
    named = zip(map(model.getOrDefault, OUTPUT_PARAMS), columns, strict=True)
    return frame.select("*", *(column.alias(name) for name, column in named if name)).drop(_SCRATCH)


def _margin(model: LogisticRegressionModel) -> Column:
    name, numbers = model.getFeaturesCol(), model._numbers
    source = Input(name, "vector", Opaque(_SCRATCH, "vector"))
    design = Design((Vector(source, name, np.zeros(model.numFeatures)),))
    # The last column of a vector's design flags a missing vector, which is refused here.
    estimates = np.column_stack([numbers.intercepts, numbers.matrix, np.zeros(len(numbers.matrix))])
    return as_column(
        Scorer(design, estimates, None, MissingRule("error")).margins, {source: VECTOR}, numbers.is_multinomial
    )


def _softmax(margins: Column) -> Column:
    """Unlike the family's softmax, this allows the infinite margin of a model fitted to one class."""
    top = F.array_max(margins)
    odds = F.transform(margins, lambda margin: F.when(margin == top, 1.0).otherwise(F.exp(margin - top)))
    return F.aggregate(odds, F.lit(0.0), lambda a, b: a + b, lambda total: F.transform(odds, lambda a: a / total))


def _likeliest(scores: Column, thresholds: list[float] | None) -> Column:
    if thresholds:
        scores = F.zip_with(
            scores, F.array(*map(F.lit, thresholds)), lambda p, t: F.when(t > 0, p / t).when(p > 0, np.inf)
        )
    return F.call_function("array_position", scores, F.array_max(scores)) - 1
