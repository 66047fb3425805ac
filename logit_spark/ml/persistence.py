"""Saves and loads in MLlib's layout, which pipelines and validators expect, through the DataFrame API alone."""

import json
import os
import time
from typing import Any, Self

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector, Matrix, SparseMatrix, SparseVector, Vector
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import lit

from logit_spark.errors import DataError, ModelFileError, OutputError
from logit_spark.spark.session import translate_spark_errors

_LARGEST = np.finfo(float).max


class Saveable(MLReadable, MLWritable):
    """Gives an estimator or a model MLlib's `write` and `read`. Params go in `metadata`, and coefficients in `data`."""

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)

    def _saved_class(self) -> str:
        """The class that a pipeline or a validator will load this as."""
        kind = type(self)
        module = "logit_spark.ml" if kind.__module__.startswith("logit_spark.") else kind.__module__
        return f"{module}.{kind.__name__}"

    def _saved_params(self: Any) -> dict[str, Any]:
        return {param.name: _finite(value) for param, value in self._paramMap.items() if value is not None}

    def _data(self, spark: SparkSession) -> DataFrame | None:
        return None

    @classmethod
    def _restore(cls, spark: SparkSession, data_path: str) -> Self:
        return cls()


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str | os.PathLike[str]) -> None:
        """MLlib's own overwriting needs the JVM, and deletes all that the folder holds."""
        instance, spark = self._instance, self.sparkSession
        metadata = {
            "class": instance._saved_class(),
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": instance.uid,
            "paramMap": instance._saved_params(),
            "defaultParamMap": {param.name: value for param, value in instance._defaultParamMap.items()},
        }
        text = spark.range(1, numPartitions=1).select(lit(json.dumps(metadata, default=_encoded)).alias("value"))
        mode = "overwrite" if self.shouldOverwrite else "error"
        try:
            with translate_spark_errors():
                text.write.mode(mode).text(f"{path}/metadata")
                if (data := instance._data(spark)) is not None:
                    data.coalesce(1).write.mode(mode).parquet(f"{path}/data")
        except DataError as error:
            if "PATH_ALREADY_EXISTS" not in str(error):
                raise
            raise OutputError(f"{path} exists. Use write().overwrite().save(path) to replace it.") from None


class _Reader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str | os.PathLike[str]) -> Any:
        """What MLlib saved loads too."""
        spark, wanted = self.sparkSession, self._kind.__name__
        try:
            with translate_spark_errors():
                metadata = json.loads(spark.read.text(f"{path}/metadata").collect()[0].value)
                if metadata["class"].rpartition(".")[2] != wanted:
                    raise ModelFileError(f"{path} holds a {metadata['class']}, not a {wanted}.")
                instance = self._kind._restore(spark, f"{path}/data")._resetUid(metadata["uid"])
                return instance._set(**{name: _decoded(value) for name, value in metadata["paramMap"].items()})
        except (DataError, ValueError, LookupError) as error:
            raise ModelFileError(f"{path} is not a saved {wanted}. {error}") from None


def _finite(value: Any) -> Any:
    """MLlib cannot load an infinite bound, so the largest double stands for it."""
    if not isinstance(value, Vector | Matrix):
        return value
    array = np.clip(value.toArray(), -_LARGEST, _LARGEST)
    return DenseVector(array) if array.ndim == 1 else DenseMatrix(len(array), array.shape[1], array.ravel("F"))


def _encoded(value: Vector | Matrix) -> dict[str, Any]:
    """Bounds, in MLlib's JSON."""
    array = value.toArray()
    encoded = {"type": 1, "values": array.ravel().tolist()}
    if array.ndim == 1:
        return encoded
    return encoded | {"class": "matrix", "numRows": array.shape[0], "numCols": array.shape[1], "isTransposed": True}


def _decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    values = [number * np.inf if abs(number) == _LARGEST else number for number in map(float, value["values"])]
    is_dense = value["type"] == 1
    if "numRows" not in value:
        return DenseVector(values) if is_dense else SparseVector(value["size"], value["indices"], values)
    rows, columns, is_transposed = value["numRows"], value["numCols"], value["isTransposed"]
    if is_dense:
        return DenseMatrix(rows, columns, values, is_transposed)
    return SparseMatrix(rows, columns, value["colPtrs"], value["rowIndices"], values, is_transposed)
