"""The formats of a folder of rows, with the settings under which they lose nothing."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from logit_spark.storage.conforming import named, number_as_text
from logit_spark.storage.paths import escaped

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import DataType

# Spark's own patterns stop at milliseconds.
_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_JSON = _TIMES | {"ignoreNullFields": "false"}
_CSV: dict[str, str | bool] = {
    "header": True,
    "escape": '"',
    "ignoreLeadingWhiteSpace": False,
    "ignoreTrailingWhiteSpace": False,
}
FORMATS: dict[str, dict[str, str | bool]] = {"parquet": {}, "csv": {**_TIMES, **_CSV}, "json": {**_JSON}}


def flattened(frame: DataFrame) -> DataFrame:
    """With the types that CSV lacks as JSON or plain text, and numbers as they were spelt."""
    from pyspark.sql.functions import base64, to_json, translate

    columns = []
    for field in frame.schema:
        column, kind = named(field.name), field.dataType.typeName()
        if kind in ("array", "map", "struct"):
            column = to_json(column, _JSON)
        elif kind in ("vectorudt", "void"):
            column = column.cast("string")
        elif kind == "binary":
            column = translate(base64(column), "\r\n", "")  # Spark breaks it into lines.
        elif kind in ("float", "double"):
            column = number_as_text(column)
        columns.append(column.alias(field.name))
    return frame.select(columns)


def columns_of(spark: SparkSession, file: str, format: str) -> dict[str, DataType | None] | None:
    """The columns of one file, with their types if it records them. None for JSON with no row."""
    if format == "parquet":
        return {field.name: field.dataType for field in spark.read.parquet(escaped(file)).schema}
    if format == "csv":
        return dict.fromkeys(spark.read.options(**_CSV, multiLine=True).csv(escaped(file)).columns)
    first = spark.read.text(escaped(file)).first()
    return dict.fromkeys(json.loads(first[0])) if first else None
