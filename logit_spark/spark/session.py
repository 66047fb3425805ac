"""The Spark session: finding or starting one, naming its jobs, and putting its errors in plain words."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING
from weakref import WeakSet

from logit_spark import errors
from logit_spark.spark.private import has_executors

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Set by spark-submit, Spark Connect and Databricks, which each decide where Spark runs.
_CLUSTER_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_MOST_DRIVER_MEGABYTES = 16_384
_started: WeakSet[SparkSession] = WeakSet()
"""The local sessions of our own."""


def active_session() -> SparkSession | None:
    """The running session, if there is one. It neither starts one nor imports PySpark."""
    if "pyspark" not in sys.modules:
        return None
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkException:
        return None


def spark_is_given() -> bool:
    """Whether the user has a session or names a cluster. If not, Spark is a local one of our own, or would be."""
    session = active_session()
    return any(name in os.environ for name in _CLUSTER_VARIABLES) if session is None else session not in _started


def spark_session() -> SparkSession:
    """The active session, else the launcher's, else a new local one."""
    if "pyspark" not in sys.modules and find_spec("pyspark") is None:
        raise errors.SetupError('This needs Spark: install logit_spark with its extra, pip install ".[spark]"')
    from pyspark.sql import SparkSession

    if session := active_session():
        return session
    if spark_is_given():
        return SparkSession.builder.getOrCreate()
    if not shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if os.getenv("JAVA_HOME") else None):
        raise errors.SetupError(
            "Spark needs Java 17, on PATH or at JAVA_HOME: sudo apt-get install openjdk-17-jre-headless "
            "(macOS: brew install openjdk@17)"
        )
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings: dict[str, bool | float | int | str | None] = {
        "spark.app.name": "logit_spark",
        "spark.driver.memory": f"{_driver_megabytes()}m",
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    _started.add(session)
    return session


def _driver_megabytes() -> int:
    """A third of the machine: Python workers and the page cache of staged files need the rest."""
    if not hasattr(os, "sysconf"):
        return 4096
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20
    return max(1024, min(machine // 3, _MOST_DRIVER_MEGABYTES))


def is_connect(spark: SparkSession) -> bool:
    """Whether the session is a Spark Connect client, with no JVM of its own."""
    return ".connect." in type(spark).__module__


def setting(spark: SparkSession, key: str) -> str | None:
    """A configuration value, or None where it is unset or the platform refuses to say."""
    try:
        return spark.conf.get(key, None)
    except Exception:  # Serverless compute raises its own kinds of error for most keys.
        return None


def time_zone(spark: SparkSession) -> str:
    """The zone in which the session shows instants."""
    return setting(spark, "spark.sql.session.timeZone") or spark.sql("select current_timezone()").collect()[0][0]


def task_slots(spark: SparkSession) -> int | None:
    """How many tasks run at once, or None where that is hidden or may grow."""
    elastic = ("spark.dynamicAllocation.enabled", "spark.databricks.clusterUsageTags.clusterScalingType")
    if is_connect(spark) or any(setting(spark, key) in ("true", "autoscaling") for key in elastic):
        return None
    context = spark.sparkContext
    if re.fullmatch(r"local(\[.*\])?", str(context.master)):
        return context.defaultParallelism
    # Spark counts only the executors that have registered so far, which just after start-up may be few or none.
    count = {
        key: int(setting(spark, f"spark.{key}") or 0) for key in ("cores.max", "executor.instances", "executor.cores")
    }
    promised = count["cores.max"] or count["executor.instances"] * max(count["executor.cores"], 1)
    return max(promised, context.defaultParallelism * has_executors(context)) or None


@contextmanager
def named_job(spark: SparkSession, name: str) -> Iterator[None]:
    """Name this thread's jobs in the Spark UI. Spark Connect names its jobs itself."""
    if is_connect(spark):
        yield
        return
    context = spark.sparkContext
    before = context.getLocalProperty("spark.job.description")
    context.setJobDescription(f"logit_spark: {name}")
    try:
        yield
    finally:
        context.setLocalProperty("spark.job.description", before)  # type: ignore[arg-type]


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise what Spark found wrong with the user's table or SQL as our own error, without the stack trace."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        if isinstance(error.__context__, KeyboardInterrupt | SystemExit):  # Spark reports the job that it ended.
            raise error.__context__ from None
        text = str(error)
        if ours := re.search(r"logit_spark\.errors\.(\w+): (.*)", text):
            raise getattr(errors, ours[1])(ours[2]) from None
        # Spark gives the errors that a user can cause a class, such as [CAST_INVALID_INPUT].
        if classed := re.search(r"\[[A-Z][A-Z_.]{5,}\] .*", text):
            raise errors.DataError(f"Spark: {classed[0]}") from error
        if type(error).__name__ in ("AnalysisException", "ParseException"):
            raise errors.DataError(f"Spark: {text.strip().splitlines()[0]}") from error
        raise
