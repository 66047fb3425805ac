"""A model of one vector column as MLlib's own LogisticRegressionModel."""

import json
import time
import uuid
from os import PathLike

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.classification import LogisticRegressionModel
from pyspark.ml.linalg import DenseMatrix, DenseVector, MatrixUDT, VectorUDT
from pyspark.sql.types import BooleanType, IntegerType, StructField, StructType, UserDefinedType

from logit_spark.errors import OptionError
from logit_spark.expressions.exporting import refuse
from logit_spark.model.result import FitResult
from logit_spark.spark.private import MLLIB_MODEL, jvm_model, to_arrow_type, with_java_params
from logit_spark.spark.session import is_connect, spark_session
from logit_spark.storage.writers import write_folder
from logit_spark.terms.vector import Vector

_SAVED = StructType(
    [
        StructField("numClasses", IntegerType(), False),
        StructField("numFeatures", IntegerType(), False),
        StructField("interceptVector", VectorUDT()),
        StructField("coefficientMatrix", MatrixUDT()),
        StructField("isMultinomial", BooleanType(), False),
    ]
)


def export(
    fitted: FitResult, path: str | PathLike | None, *, overwrite: bool = False
) -> LogisticRegressionModel | None:
    """With no path, the model is made in the session's JVM."""
    vector, uid = _only_vector(fitted), f"LogisticRegression_{uuid.uuid4().hex[:12]}"
    slopes, intercepts = fitted.estimates[:, 1 : 1 + vector.width], DenseVector(fitted.estimates[:, 0])
    matrix = DenseMatrix(slopes.shape[0], slopes.shape[1], slopes.ravel(), isTransposed=True)
    if path is not None:
        fields = (len(fitted.classes), vector.width, intercepts, matrix, fitted.family.has_margin_per_class)
        files = {"metadata/part-00000": _metadata(uid, vector), "data/part-00000.parquet": _parquet(fields)}
        write_folder(path, files, overwrite=overwrite)
        return None

    if is_connect(spark_session()):
        raise OptionError("Under Spark Connect, export to a path, and open that with LogisticRegressionModel.load.")
    model = jvm_model(uid, matrix, intercepts, len(fitted.classes), fitted.family.has_margin_per_class)
    return with_java_params(model).setFeaturesCol(vector.input.column)


def _only_vector(fitted: FitResult) -> Vector:
    vector = next((term for term, _ in fitted.design.vectors), None)
    others = [term.name for term in fitted.design.terms if term is not vector]
    if vector is None or others:
        what = f"the column {others[0]!r}" if others else "a model with no column"
        refuse("MLlib's model", what, "It reads one vector column: fit on that alone, or choose another format.")
    if fitted.offset:
        refuse("MLlib's model", f"the offset {fitted.offset.name!r}")
    if not fitted.family.has_probability:
        refuse("MLlib's model", f"the loss {fitted.options['loss']}", "Choose another format.")
    if vector.flagged:
        refuse("MLlib's model", f"the missing entries of {vector.input.column!r}", "Fit with missing=drop.")
    return vector


def _metadata(uid: str, vector: Vector) -> bytes:
    # Later releases of Spark read what 3.5 saves.
    saved = {"class": MLLIB_MODEL, "timestamp": int(1000 * time.time()), "sparkVersion": "3.5.0", "uid": uid}
    return json.dumps(saved | {"paramMap": {"featuresCol": vector.input.column}, "defaultParamMap": {}}).encode()


def _parquet(values: tuple) -> bytes:
    """The one row that MLlib saves. Writing it here needs no session, and works on any store that we can write."""
    kinds = [field.dataType for field in _SAVED]
    stored = [to_arrow_type(kind.sqlType() if isinstance(kind, UserDefinedType) else kind) for kind in kinds]
    columns = [pa.array([value], kind) for value, kind in zip(_SAVED.toInternal(values), stored, strict=True)]
    sink, notes = pa.BufferOutputStream(), {"org.apache.spark.sql.parquet.row.metadata": _SAVED.json()}
    pq.write_table(pa.table(columns, _SAVED.names, metadata=notes), sink)
    return sink.getvalue().to_pybytes()
