"""A pass that looks at a table before it is used, to find its columns' types."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from logit_spark.engine.table import Batches
from logit_spark.errors import DataError, LogitSparkError
from logit_spark.readers.column_types import Types
from logit_spark.readers.evidence import Evidence, examine
from logit_spark.readers.request import Request
from logit_spark.spark import serialization
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.session import named_job, spark_session, task_slots

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Found = TypeVar("Found")


class StartAgain(LogitSparkError):
    """The rest of a file is unlike its top, so the survey must be made again in another way."""


def on_executors(frame: DataFrame, task: Callable[[Batches], Found], name: str) -> list[Found]:
    """What a picklable function finds in each partition."""
    spark = spark_session()
    slots = task_slots(spark)
    with named_job(spark, name):
        partitions = frame.coalesce(slots) if slots else frame
        rows = partitions.mapInArrow(on_workers(partial(_task, task)), "found binary").collect()
    results = [serialization.loads(row.found) for row in rows]
    if errors := [found for found in results if isinstance(found, Exception)]:
        # A reason to start again comes first, because it may be the cause of the other tasks' errors.
        raise min(errors, key=lambda error: isinstance(error, DataError))
    return results


def _task(task: Callable[[Batches], object], batches: Batches) -> Batches:
    try:
        found = task(batches)
    except LogitSparkError as error:
        found = error
    deque(batches, maxlen=0)  # Take the rest of the input, which Spark is still sending.
    yield pa.RecordBatch.from_pydict({"found": [serialization.dumps(found)]})


@dataclass(frozen=True)
class Examiner:
    """Gathers the evidence of some columns of text."""

    missing: Mapping[str, tuple[str, ...]]
    categories: frozenset[str]

    @staticmethod
    def of(names: Iterable[str], request: Request) -> Examiner:
        """The examiner of some columns, under the user's options."""
        missing = {name: request.missing(name) for name in names}
        return Examiner(missing, frozenset(request.categorical - {request.label}))

    def __call__(self, batch: pa.RecordBatch) -> dict[str, Evidence]:
        cells = {name: batch[name].cast(pa.string()) for name in self.missing}
        return {name: examine(cells[name], missing, name in self.categories) for name, missing in self.missing.items()}


def summed(parts: Iterable[Mapping[str, Evidence]]) -> dict[str, Evidence]:
    """The evidence of all the rows. A column that no part has seen has none."""
    total: dict[str, Evidence] = defaultdict(Evidence)
    for part in parts:
        for name, evidence in part.items():
            total[name].add(evidence)
    return total


def types_of(evidence: Mapping[str, Evidence], request: Request, source: str, trusts_points: bool = True) -> Types:
    """The choice of types from the evidence, the user's options and what the model was trained on."""
    return Types(
        evidence,
        source=source,
        decimal=request.options.decimal,
        known=request.known,
        known_styles=request.like.styles,
        wall_clocks=request.wall_clocks(),
        trusts_points=trusts_points,
        categorical=tuple(request.categorical),
        is_named=request.names,
    )
