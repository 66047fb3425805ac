"""The engine that runs each operation as a Spark pass, and copes when staged rows are lost."""

from __future__ import annotations

import logging
import math
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from logit_spark.data.sums import Result
from logit_spark.engine import tree, worker
from logit_spark.engine.engines import Engine
from logit_spark.engine.envelope import Envelope, Fingerprint, Operation
from logit_spark.engine.progress import Progress
from logit_spark.engine.staging import Staging
from logit_spark.engine.worker import Allowance, Handle, Source
from logit_spark.errors import DataChangedError
from logit_spark.spark import serialization
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.session import is_connect, named_job, setting, task_slots, translate_spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

log = logging.getLogger("logit_spark")

_MOST_RESTAGINGS = 2
_WAITS_FOR_EXECUTOR = (0, 0.5, 1, 2)
"""Seconds before each new try, counted from the last one in which some task found its file."""


class SparkEngine(Engine):
    """Moves the rows to Python once, if it may; and makes sure that every pass sees the same rows."""

    def __init__(self, frame: DataFrame, source: Source, depth: int | None = None) -> None:
        self._frame, self._source, self._depth = frame, source, depth
        self._spark = frame.sparkSession
        # It names the fit's folders, and keeps Spark from sharing cached handles between two identical fits.
        self._token = uuid.uuid4().hex
        self._staged: DataFrame | None = None
        self._handles: list[Handle] = []
        self._handle_rows: DataFrame
        self._fingerprint: Fingerprint | None = None
        self._restagings = 0
        self._progress = Progress()

    def start(self, first: Operation[Result], allowance: Allowance) -> Envelope[Result]:
        """The first pass: stage the rows, and run `first` over them on the way."""
        with self._job("reading the table"):
            staging = Staging(self._token, is_local=str(setting(self._spark, "spark.master")).startswith("local"))
            may_stage = _allows_unencrypted_files(self._spark)
            results = self._staged = _persisted(self._staging(first, staging, allowance)) if may_stage else None
            self.mode = "streamed" if results is None else "staged"
            if results is None:
                results = self._staging(first, None, allowance)
            self._count("reading the table")
            # Not through Arrow, whose collect waits for the job to end even when the process is told to stop.
            rows = results.where(f"shard = '{worker.ATTACHED}'").collect()
            self._handles = [serialization.loads(handle) for *_, handle in rows if handle]
            self.partitions = 1 + max((handle.slot for handle in self._handles), default=0)
            if all(handle.is_attached for handle in self._handles):
                envelope = tree.assemble(tree.Piece("", *piece) for _, *piece, handle in rows if not handle)
            else:
                envelope = self._total_of_first(results)
        self._check(envelope)
        self._handle_rows = results.where("handle is not null").select("slot", "handle")
        if self._staged is not None and not all(handle.file for handle in self._handles):
            log.warning("An executor's local disk has too little room to stage rows, so each pass reads the source.")
            self._unstage()
        return envelope

    def run(self, operation: Operation[Result], name: str, *, size: int = 0, held_out: bool = False) -> Result:
        with self._job(f"pass {self.passes + 1}, {name}"):
            while self._staged is not None:
                self._count(name)
                if envelope := self._read_staged(operation, size, held_out):
                    return envelope.result_of(operation)
                self._restage()
            self._count(name)
            stream = on_workers(partial(self._source.stream, operation, held_out))
            envelope = tree.total(self._frame.mapInArrow(stream, tree.SCHEMA), self.partitions, size, self._depth)
        self._check(envelope)
        return envelope.result_of(operation)

    def close(self) -> None:
        """Remove the staged rows and the progress bar."""
        self._progress.close()
        self._unstage()

    @contextmanager
    def _job(self, name: str) -> Iterator[None]:
        with translate_spark_errors(), named_job(self._spark, name), _cancelled_if_interrupted(self._spark):
            yield

    def _count(self, name: str) -> None:
        self.passes += 1
        log.info("Pass %d: %s", self.passes, name)
        self._progress.step(name)

    def _staging(self, first: Operation, staging: Staging | None, allowance: Allowance) -> DataFrame:
        stage = on_workers(partial(self._source.stage, first, staging, allowance))
        return self._frame.mapInArrow(stage, worker.STAGED_SCHEMA)

    def _total_of_first(self, results: DataFrame) -> Envelope:
        """All the results, those already collected too: a second read may deal the rows to other partitions."""
        if self._staged is None:
            self._count("reading the table")
        pieces = results.where("handle is null").drop("handle").replace(worker.ATTACHED, "", ["shard"])
        return tree.total(pieces, self.partitions, max(handle.result_bytes for handle in self._handles), self._depth)

    def _read_staged(self, operation: Operation, size: int, held_out: bool) -> Envelope | None:
        """None if the staged rows are no longer all there."""
        read = on_workers(partial(worker.read_staged, operation, held_out))
        envelope: Envelope = Envelope()
        handles, waits, outstanding = self._handle_rows, iter(_WAITS_FOR_EXECUTOR), math.inf
        while True:
            pieces = handles.mapInPandas(read, tree.SCHEMA)
            envelope.merge(tree.total(pieces, self.partitions, size, self._depth))
            envelope.raise_errors()
            away, envelope.away = envelope.away, []
            if len(away) < outstanding:
                waits, outstanding = iter(_WAITS_FOR_EXECUTOR), len(away)
            wait = next(waits, None)
            if not away or envelope.is_lost or wait is None:
                break
            # Spark ran these tasks off their executors, which were busy. The files are most likely still there.
            log.info("%d tasks ran away from their staged rows; trying them again.", len(away))
            time.sleep(wait)
            handles = self._handle_rows.where(f"slot in ({', '.join(map(str, away))})")
        return envelope if envelope.fingerprint == self._fingerprint else None

    def _restage(self) -> None:
        """Stage everything again: a partition's number does not say which rows it would hold this time."""
        self._unstage()
        self._restagings += 1
        if self._restagings > _MOST_RESTAGINGS:
            log.warning("Staged rows keep getting lost, so each pass now reads the source.")
        else:
            log.warning("Some staged rows were lost; staging the table again.")
            self.start(worker.nothing, Allowance(1, 0, 0))

    def _check(self, envelope: Envelope) -> None:
        envelope.raise_errors()
        now = envelope.fingerprint
        before = self._fingerprint = self._fingerprint or now
        if now != before:
            raise DataChangedError(
                f"The table's rows changed during the fit ({before.rows:,} rows, then {now.rows:,}). Its source is "
                "being written to, or its query is not deterministic: save it, and fit the saved copy."
            )

    def _unstage(self) -> None:
        # After a restaging, an executor that was busy then may still hold the earlier copy.
        if self._staged is None and not self._restagings:
            return
        folders = {Path(handle.file.path).parent for handle in self._handles if handle.file}
        all_known = folders and all(handle.file for handle in self._handles) and not self._restagings
        on_this_machine = all_known and all(map(os.path.exists, folders))
        # Cleaning up must not hide the error that led here. What it misses expires.
        with suppress(Exception), named_job(self._spark, "removing staged rows"):
            if self._staged is not None:
                self._staged.unpersist()
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
            if not on_this_machine:
                # Not over the handles, which Spark would stage again if they were lost or never finished.
                count = max(2 * self.partitions + 2, task_slots(self._spark) or 0)
                tasks = self._spark.range(0, count, 1, count)
                tasks.mapInArrow(on_workers(partial(worker.sweep, self._token)), "id long").collect()
        self._staged, self.mode = None, "streamed"


@contextmanager
def _cancelled_if_interrupted(spark: SparkSession) -> Iterator[None]:
    """Classic Spark would run an interrupted job to its end, and so stage rows after the clean-up."""
    if is_connect(spark):
        yield
        return
    context, tag = spark.sparkContext, uuid.uuid4().hex
    context.addJobTag(tag)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):  # A failed job has ended, and on Spark 3.5.0 threads share tags.
        context.cancelJobsWithTag(tag)
        raise
    finally:
        context.removeJobTag(tag)


def _allows_unencrypted_files(spark: SparkSession) -> bool:
    """Staged files are not encrypted, so Spark must say that its own need not be."""
    try:
        return str(spark.conf.get("spark.io.encryption.enabled", "false")).strip().lower() == "false"
    except Exception:  # Each platform refuses with its own kind of error.
        log.info("This Spark does not say whether it encrypts its local files, so each pass reads the source.")
        return False


def _persisted(frame: DataFrame) -> DataFrame | None:
    """Persist the frame, so that Spark runs later tasks where their files are. None if the platform forbids it."""
    try:
        return frame.persist()
    except Exception as error:  # Each platform refuses with its own kind of error.
        log.info("This Spark cannot persist (%s), so each pass reads the source.", type(error).__name__)
        return None
