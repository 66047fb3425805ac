"""How much Spark lets travel between the driver and its tasks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from logit_spark.errors import LimitError
from logit_spark.spark.session import active_session, is_connect, setting

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_REST_OF_PLAN = 1 << 20
"""Room for the package's source and the user's query."""


def result_limit(spark: SparkSession) -> float:
    """How much one job may send the driver, with room to spare."""
    size = _bytes(setting(spark, "spark.driver.maxResultSize") or "1g")
    return 0.8 * size if size else math.inf  # To Spark, 0 is no limit.


def fits_in_plan(size: int) -> bool:
    """Whether a UDF may carry this many bytes. Spark Connect sends a plan, with its UDFs, as one gRPC message."""
    return size < _REST_OF_PLAN or size <= _plan_limit() - _REST_OF_PLAN


def require_room_in_plan(size: int) -> None:
    """Raise a `LimitError` if a UDF of this many bytes is too large for Spark Connect."""
    if not fits_in_plan(size):
        raise LimitError(
            f"Under Spark Connect a model travels in one message of at most {_plan_limit() / 2**20:,.0f} MB, and this "
            f"one needs {(size + _REST_OF_PLAN) / 2**20:,.0f} MB. Use classic Spark, or fewer terms: pool rare levels "
            "with min_count, or hash into fewer columns."
        )


def _plan_limit() -> float:
    spark = active_session()
    if spark is None or not is_connect(spark):
        return math.inf
    return _bytes(setting(spark, "spark.connect.grpc.maxInboundMessageSize") or "128m")


def _bytes(text: str) -> float:
    """A size as Spark spells it, such as 64m."""
    text = text.strip().lower().removesuffix("b")
    return float(text.rstrip("kmgt")) * _UNITS.get(text[-1], 1)
