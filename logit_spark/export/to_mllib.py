"""A model of one vector column as MLlib's own LogisticRegressionModel."""

import json
import time
import uuid
from os import PathLike
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import linalg
from pyspark.ml.classification import LogisticRegressionModel
from pyspark.ml.linalg import DenseMatrix, DenseVector, MatrixUDT, VectorUDT
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import BooleanType, IntegerType, StructField, StructType, UserDefinedType

from logit_spark.engine.session import is_connect, spark_session
from logit_spark.errors import OptionError
from logit_spark.export.inputs import refuse
from logit_spark.features.factors import Vector
from logit_spark.model.record import Record
from logit_spark.storage.writers import write_folder

_CLASS = "org.apache.spark.ml.classification.LogisticRegressionModel"
_SAVED = StructType(
    [
        StructField("numClasses", IntegerType(), False),
        StructField("numFeatures", IntegerType(), False),
        StructField("interceptVector", VectorUDT()),
        StructField("coefficientMatrix", MatrixUDT()),
        StructField("isMultinomial", BooleanType(), False),
    ]
)


def export(record: Record, path: str | PathLike | None, *, overwrite: bool = False) -> LogisticRegressionModel | None:
    vector, uid = _only_vector(record), f"LogisticRegression_{uuid.uuid4().hex[:12]}"
    slopes, intercepts = record.estimates[:, 1 : 1 + len(vector.means)], DenseVector(record.estimates[:, 0])
    matrix = DenseMatrix(slopes.shape[0], slopes.shape[1], slopes.ravel(), isTransposed=True)
    if path is not None:
        fields = (len(record.classes), len(vector.means), intercepts, matrix, record.is_multinomial)
        files = {"metadata/part-00000": _metadata(uid, vector), "data/part-00000.parquet": _parquet(fields)}
        write_folder(path, files, overwrite=overwrite)
        return None

    if is_connect(spark_session()):
        raise OptionError("Under Spark Connect, export to a path, and open that with LogisticRegressionModel.load.")
    model = jvm_model(uid, matrix, intercepts, len(record.classes), record.is_multinomial)
    model._transfer_params_from_java()
    return model.setFeaturesCol(vector.input.column)


def jvm_model(
    uid: str, matrix: linalg.Matrix, intercepts: linalg.Vector, classes: int, is_multinomial: bool
) -> LogisticRegressionModel:
    """MLlib's own model with these coefficients. Only its Scala constructor takes them, so this needs classic Spark."""
    in_java = LogisticRegressionModel._new_java_obj(_CLASS, uid, matrix, intercepts, classes, is_multinomial)
    return LogisticRegressionModel(in_java)


def _only_vector(record: Record) -> Vector:
    groups = record.design.groups
    vector = next((group.only for group in groups if isinstance(group.only, Vector)), None)
    others = [group.name for group in groups if group.only is not vector or vector is None]
    if vector is None or others:
        what = f"the column {others[0]!r}" if others else "a model with no column"
        refuse("MLlib's model", what, "It reads one vector column: fit on that alone, or choose another format.")
    if record.offset:
        refuse("MLlib's model", f"the offset {record.offset.name!r}")
    if not record.has_probability:
        refuse("MLlib's model", f"the loss {record.options['loss']}", "Choose another format.")
    if vector.flagged:
        refuse("MLlib's model", f"the missing entries of {vector.input.column!r}", "Fit with missing=drop.")
    return vector


def _metadata(uid: str, vector: Vector) -> bytes:
    # Later releases of Spark read what 3.5 saves.
    saved = {"class": _CLASS, "timestamp": int(1000 * time.time()), "sparkVersion": "3.5.0", "uid": uid}
    return json.dumps(saved | {"paramMap": {"featuresCol": vector.input.column}, "defaultParamMap": {}}).encode()


def _parquet(values: tuple[Any, ...]) -> bytes:
    """The one row that MLlib saves. Writing it here needs no session, and works on any store that we can write."""
    kinds = [field.dataType for field in _SAVED]
    stored = [to_arrow_type(kind.sqlType() if isinstance(kind, UserDefinedType) else kind) for kind in kinds]
    columns = [pa.array([value], kind) for value, kind in zip(_SAVED.toInternal(values), stored, strict=True)]
    sink, notes = pa.BufferOutputStream(), {"org.apache.spark.sql.parquet.row.metadata": _SAVED.json()}
    pq.write_table(pa.table(columns, _SAVED.names, metadata=notes), sink)
    return sink.getvalue().to_pybytes()
