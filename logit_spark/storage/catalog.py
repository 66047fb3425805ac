"""What a catalog says of a table."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from logit_spark.spark.session import active_session, spark_is_given, spark_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Description(NamedTuple):
    """A table's partition columns with their types, and its details, such as Provider and Location."""

    partition_types: dict[str, str]
    details: dict[str, str]


def described(spark: SparkSession, name: str) -> Description:
    """Describe a table that exists."""
    sections: dict[str, list[tuple[str, str]]] = {}
    heading = "columns"
    for label, value, _ in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect():
        if label.startswith("# ") and label != "# col_name":
            heading = label
        elif label and label != "# col_name":
            sections.setdefault(heading, []).append((label, value))
    keys = sections.get("# Partition Information", [])
    # A catalog lists its partitions apart if one is computed, such as days(ts).
    keys += [(value, "") for _, value in sections.get("# Partitioning", []) if value]
    details = dict(sections.get("# Detailed Table Information", []))
    return Description({key.strip("`"): kind for key, kind in keys}, details)


def table_location(name: str) -> str | None:
    """The folder of the table that an input names, if it names one. No local Spark is started to ask."""
    if "/" in name or os.path.exists(name) or not (active_session() or spark_is_given()):
        return None
    from pyspark.errors import PySparkException

    spark = spark_session()
    try:
        return described(spark, name).details.get("Location") if spark.catalog.tableExists(name) else None
    except PySparkException:  # A table could not have this name.
        return None
