"""Every call into PySpark's private parts. Each but the last two needs classic Spark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import SparkContext
    from pyspark.ml import linalg
    from pyspark.ml.classification import LogisticRegressionModel
    from pyspark.sql.types import DataType

MLLIB_MODEL = "org.apache.spark.ml.classification.LogisticRegressionModel"


class Jvm(NamedTuple):
    """The driver's JVM, as Py4J shows it."""

    classes: Any
    gateway: Any
    hadoop_configuration: Any


def jvm_of(context: SparkContext) -> Jvm:
    """The way to Hadoop's file systems, with the session's own credentials."""
    return Jvm(context._jvm, context._gateway, context._jsc.hadoopConfiguration())  # type: ignore[union-attr]


def has_executors(context: SparkContext) -> bool:
    """Whether any executor has registered. The driver counts as one of the block managers."""
    return context._jsc.sc().getExecutorMemoryStatus().size() > 1  # type: ignore[union-attr]


def jvm_model(
    uid: str, matrix: linalg.Matrix, intercepts: linalg.Vector, classes: int, is_multinomial: bool
) -> LogisticRegressionModel:
    """MLlib's own model with these coefficients. Only its Scala constructor takes them."""
    from pyspark.ml.classification import LogisticRegressionModel

    in_java = LogisticRegressionModel._new_java_obj(MLLIB_MODEL, uid, matrix, intercepts, classes, is_multinomial)
    return LogisticRegressionModel(in_java)


def with_java_params(model: LogisticRegressionModel) -> LogisticRegressionModel:
    """The model, with the defaults that its Java object has."""
    model._transfer_params_from_java()
    return model


def released_to_java(model: LogisticRegressionModel) -> Any:
    """The model's Java object, with its Params. The Python model is of no more use."""
    in_java = model._to_java()
    model._java_obj = None  # Or the Java object would be freed when the Python one is collected.
    return in_java


def to_arrow_type(spark_type: DataType) -> pa.DataType:
    """Spark's own conversion."""
    from pyspark.sql.pandas import types

    return types.to_arrow_type(spark_type)


def from_arrow_type(arrow_type: pa.DataType) -> DataType:
    """Spark's own conversion. A timestamp with no zone stays a wall-clock time."""
    from pyspark.sql.pandas import types

    return types.from_arrow_type(arrow_type, prefer_timestamp_ntz=True)
