"""What is timed. Every timing runs from the stored table to the result."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections import deque
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.regression import GeneralizedLinearRegression
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import logit_spark
from benchmarks import peers, tables
from benchmarks.bench import Bench
from logit_spark import ml
from logit_spark.column_type import VECTOR
from logit_spark.engine.transfer import vector_fields

RIDGE = 1e-5


def ours(data, reg_param=0.0, **options):
    """An unpenalised fit is left at its defaults, with standard errors and every diagnosis."""
    penalty = {"reg_param": reg_param, "standardize": False} if reg_param else {}
    return peers.from_ours(logit_spark.fit(data, label="label", **penalty | options))


def theirs(bench, path, reg_param=0.0, **params):
    estimator = LogisticRegression(**{"regParam": reg_param, "standardization": not reg_param} | params)
    return bench.time(lambda: peers.mllib(bench.frame(path), estimator))


def race(bench, work, target, path, mine, peer, name="MLlib", **objective):
    values = peers.objectives(path, [mine.result, peer.result], **objective)
    bench.compare(work, name, target, mine, peer, values)


def drain(frame):
    frame.select("probability", "prediction").write.format("noop").mode("overwrite").save()


def to_python(frame):
    """The floor of a fit from a DataFrame: Spark sends the rows, packed as we pack them, to tasks that drop them."""

    def drop(batches):
        deque(batches, maxlen=0)
        return iter(())

    by_type = {kind: [name for name, its in frame.dtypes if its == kind] for _, kind in frame.dtypes}
    if "vector" in by_type:
        packed = frame.select("label", *vector_fields(frame.features)).toDF("label", *(each.name for each in VECTOR))
    else:
        packed = frame.selectExpr(*(f"array({', '.join(names)}) as {kind}s" for kind, names in by_type.items()))
    packed.coalesce(frame.sparkSession.sparkContext.defaultParallelism).mapInArrow(drop, "id long").collect()


def floors(bench: Bench, name: str) -> None:
    path = bench.table(name)
    works = {
        "pyarrow reading the bytes once": lambda: pq.read_table(path).num_rows,
        "Spark scanning it": lambda: bench.frame(path).write.format("noop").mode("overwrite").save(),
        "Spark sending it to Python": lambda: to_python(bench.frame(path)),
    }
    for work, run in works.items():
        bench.note(work=f"{name}, {work}", seconds=round(bench.time(run).seconds, 2))


def main_table(bench: Bench, name: str, reg_param: float, everything: bool = True) -> None:
    path = bench.table(name)
    judged = partial(race, bench, path=path, reg_param=reg_param)
    mllib, from_path = theirs(bench, path, reg_param), bench.time(lambda: ours(path, reg_param))
    judged(f"{name}, from a Parquet path", 10 if everything else 4, mine=from_path, peer=mllib)
    from_frame = bench.time(lambda: ours(bench.frame(path), reg_param))
    judged(f"{name}, from a DataFrame", 5 if everything else 4, mine=from_frame, peer=mllib)
    bench.note(work=f"{name}, peak memory of a worker", megabytes=_worker_megabytes())
    if not everything:
        return
    judged(
        f"{name}, from a Parquet path",
        2,
        mine=from_path,
        peer=bench.time(lambda: peers.glum(path, reg_param)),
        name="glum",
    )
    with mock.patch.object(type(bench.frame(path)), "persist", side_effect=RuntimeError):
        streamed = bench.time(lambda: ours(bench.frame(path), reg_param))
    judged(f"{name}, streamed from a DataFrame", 1, mine=streamed, peer=mllib)
    floors(bench, name)

    model, pipeline = from_path.result.model, mllib.result.model
    scored = (bench.time(lambda each=each: drain(each.transform(bench.frame(path)))) for each in (model, pipeline))
    bench.compare(f"scoring {name}", "PipelineModel.transform", 2, *scored)
    auc = bench.time(lambda: BinaryClassificationEvaluator().evaluate(pipeline.transform(bench.frame(path))))
    for source, data in {"a Parquet path": lambda: path, "a DataFrame": lambda: bench.frame(path)}.items():
        evaluated = bench.time(lambda data=data: model.evaluate(data()).auc)
        bench.compare(f"all metrics of {name}, from {source}", "MLlib's AUC alone", 2, evaluated, auc)


def wide(bench: Bench) -> None:
    path = bench.table("wide")
    # MLlib solves the standardised problem more finely than our default does, so there we ask for as much.
    kinds = ("raw", 5, RIDGE, False, None), ("standardised", 3, 1e-2, True, 5e-10)
    for kind, target, reg_param, standardize, tol in kinds:
        mllib = theirs(bench, path, reg_param, standardization=standardize)
        mine = bench.time(partial(ours, path, reg_param, standardize=standardize, tol=tol))
        race(bench, f"wide, {kind} penalty", target, path, mine, mllib, reg_param=reg_param, standardize=standardize)
    bench.note(work="wide, peak memory of a worker", megabytes=_worker_megabytes())
    scored = (bench.time(lambda fit=fit: drain(fit.result.model.transform(bench.frame(path)))) for fit in (mine, mllib))
    bench.compare("scoring wide", "PipelineModel.transform", 2, *scored)
    floors(bench, "wide")


def drop_in(bench: Bench) -> None:
    path = bench.table("dense vectors")
    mine = bench.time(lambda: peers.mllib(bench.frame(path), ml.LogisticRegression()))
    race(bench, "the drop-in, from a vector column", 4, path, mine, theirs(bench, path))
    floors(bench, "dense vectors")


def standard_errors(bench: Bench) -> None:
    def with_summary():
        fitted = peers.mllib(bench.frame(path), GeneralizedLinearRegression(family="binomial"))
        assert fitted.model.stages[-1].summary.pValues
        return fitted

    path = bench.table("dense")
    mine = bench.time(lambda: ours(bench.frame(path)))
    race(bench, "dense with standard errors, from a DataFrame", 5, path, mine, bench.time(with_summary), "MLlib's GLM")


def rules(bench: Bench) -> None:
    """Our own fit under other sizes of the pilot and the tree, and with no standard errors."""
    variations = {
        "dense": [{}, {"reg_param": 1e-12}, *({"sample_rows": rows} for rows in (0, 5000, 20_000, 200_000))],
        "mixed": [{"reg_param": RIDGE, "sample_rows": rows} for rows in (None, 0, 20_000)],
        "2 million rows": [{"num_partitions": 16, "aggregation_depth": depth} for depth in (None, 2)],
    }
    for name, choices in variations.items():
        for options in choices:
            timed = bench.time(partial(ours, bench.table(name), **options))
            bench.note(work=f"{name}, {options}", seconds=timed.seconds, passes=timed.result.model.convergence.passes)


def beyond_memory(bench: Bench) -> None:
    """Run it with a --memory well under the dense table's 1.6 GB."""
    timed = bench.time(lambda: ours(bench.frame(bench.table("dense"))))
    memory = bench.spark.conf.get("spark.driver.memory")
    bench.note(
        work=f"dense, from a DataFrame, in {memory}", seconds=timed.seconds, mode=timed.result.model.convergence.mode
    )


def models(bench: Bench) -> None:
    path, options = bench.table("500,000 vectors"), {"reg_param": 1e-3, "standardize": True}
    mine = bench.time(lambda: ours(path, elastic_net_param=1, **options))
    race(
        bench,
        "lasso, 500,000 × 100",
        5,
        path,
        mine,
        theirs(bench, path, 1e-3, elasticNetParam=1, standardization=True),
        alpha=1,
        **options,
    )
    path = bench.table("five classes")
    mine = bench.time(lambda: ours(path, family="multinomial", **options))
    race(
        bench, "five classes, 500,000 × 100", 5, path, mine, theirs(bench, path, 1e-3, standardization=True), **options
    )


def cross_validation(bench: Bench) -> None:
    path, penalties = bench.table("500,000 vectors"), np.geomspace(1e-1, 1e-5, 10).tolist()
    estimator = LogisticRegression()
    grid = ParamGridBuilder().addGrid(estimator.regParam, penalties).build()
    validator = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=5,
        parallelism=2,
    )
    mine = bench.time(lambda: ours(path, penalties, standardize=True))
    bench.compare(
        "5 folds × 10 penalties, 500,000 × 100",
        "CrossValidator",
        20,
        mine,
        bench.time(lambda: validator.fit(bench.frame(path))),
    )


def text(bench: Bench) -> None:
    source, read = bench.table("1 GB of text"), bench.spark.read
    readers = {
        "csv": partial(read.csv, header=True, inferSchema=True),
        "json": read.json,
        "libsvm": bench.spark.read.format("libsvm").load,
    }
    for format, reader in readers.items():
        path = tables.as_text(source, format)
        mllib = bench.time(lambda path=path, reader=reader: peers.mllib(reader(str(path)), LogisticRegression()))
        race(bench, f"a 1 GB {format.upper()} file", 3, source, bench.time(partial(ours, path)), mllib)


def delta(bench: Bench) -> None:
    """MLlib reads the same files as plain Parquet, since it needs Delta's jars for the log."""
    source = bench.table("mixed")
    mine = bench.time(partial(ours, tables.as_delta(source), RIDGE))
    race(bench, "mixed, as a Delta table by path", 10, source, mine, theirs(bench, source, RIDGE), reg_param=RIDGE)


def small(bench: Bench) -> None:
    for name in ("1,000 rows", "10,000 rows", "50,000 rows"):
        path = bench.table(name)
        mllib = theirs(bench, path, RIDGE)
        race(bench, f"{name}, from a path", 5, path, bench.time(partial(ours, path, RIDGE)), mllib, reg_param=RIDGE)
        mine = bench.time(lambda path=path: ours(bench.frame(path), RIDGE))
        race(bench, f"{name}, from a DataFrame", 5, path, mine, mllib, reg_param=RIDGE)


def cold(bench: Bench) -> None:
    def run(*command):
        subprocess.run(list(map(str, command)), check=True, capture_output=True)

    programs = Path(sys.executable).parent
    for name in () if bench.is_warming_up else ("1,000 rows", "50,000 rows", "dense"):
        path = bench.table(name)
        with tempfile.TemporaryDirectory() as folder:
            train = [
                sys.executable,
                "-m",
                "logit_spark",
                "train",
                path,
                "--label=label",
                "--overwrite",
                f"--output={folder}/ours",
            ]
            script = [
                "env",
                f"PYSPARK_PYTHON={sys.executable}",
                "OPENBLAS_NUM_THREADS=1",
                programs / "spark-submit",
                "--driver-memory=8g",
                Path(__file__).with_name("mllib_job.py"),
            ]
            mine, mllib = bench.time(partial(run, *train)), bench.time(partial(run, *script, path, f"{folder}/theirs"))
        bench.compare(f"{name}, the whole command", "spark-submit with MLlib", 2, mine, mllib)


def shape(bench: Bench, name: str, reg_param: float = 0.0) -> None:
    path = bench.table(name)
    race(
        bench,
        f"{name}, from a path",
        6.7,  # Within a third of the main tables' target.
        path,
        bench.time(lambda: ours(path, reg_param)),
        theirs(bench, path, reg_param),
        reg_param=reg_param,
    )


def growth(bench: Bench) -> None:
    for name in ("2 million rows", "20 million rows"):
        path = bench.table(name)
        timed = bench.time(partial(ours, path))
        tracemalloc.start()
        ours(path)
        peak = tracemalloc.get_traced_memory()[1] >> 20
        tracemalloc.stop()
        passes = timed.result.model.convergence.passes
        bench.note(
            work=f"{name} × 10",
            seconds=timed.seconds,
            passes=passes,
            driver_megabytes=peak,
            worker_megabytes=_worker_megabytes(),
        )


def _worker_megabytes() -> int:
    """The greatest peak resident size among the live Python workers."""
    peaks = [0]
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if b"pyspark.daemon" in (process / "cmdline").read_bytes():
                peaks += [
                    int(line.split()[1]) >> 10 for line in (process / "status").open() if line.startswith("VmHWM")
                ]
        except OSError:
            continue
    return max(peaks)


CASES = {
    "dense": partial(main_table, name="dense", reg_param=0.0),
    "mixed": partial(main_table, name="mixed", reg_param=RIDGE),
    "wide": wide,
    "drop-in": drop_in,
    "errors": standard_errors,
    "models": models,
    "cv": cross_validation,
    "text": text,
    "delta": delta,
    "small": small,
    "cold": cold,
    "growth": growth,
    "rules": rules,
    "memory": beyond_memory,
    "columns": partial(shape, name="1,000 columns"),
    "rows": partial(shape, name="20 million rows"),
    "rare": partial(shape, name="one positive in 1,000"),
    "sorted": partial(shape, name="sorted by label"),
    "files": partial(shape, name="500 files"),
    "levels": partial(shape, name="100,000 levels", reg_param=RIDGE),
    "flights": partial(shape, name="flights", reg_param=RIDGE),
}
ELSEWHERE = {f"{name}-fit": partial(CASES[name], everything=False) for name in ("dense", "mixed")}
"""The fits alone, for another release of Spark or another master."""
