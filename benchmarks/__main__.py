"""python -m benchmarks [CASE ...]: run the cases, and print the latest figure of each as a table."""

import json
import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import click
import pyspark
from pyspark.sql import SparkSession

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.cases import CASES, ELSEWHERE
from benchmarks.summary import chart, table


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*CASES, *ELSEWHERE, "none"]))
@click.option("--scale", default=1.0, help="Multiply every table's rows.")
@click.option("--repeats", default=3, help="Runs to take the median of.")
@click.option("--master", default="local[*]", help="For two executors: local-cluster[2,1,6000].")
@click.option("--memory", default="10g", help="Of the Spark driver. MLlib needs room to cache its rows.")
@click.option("--folder", default="build/benchmarks", type=Path, help="For the tables (15 GB) and the results.")
def main(names: tuple[str, ...], scale: float, repeats: int, master: str, memory: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if names != ("none",):
        platform = f"Spark {pyspark.__version__}, {master}"
        bench = Bench(_session(master, memory), folder.resolve(), scale, repeats, platform)
        warm_up = replace(bench, scale=0.02, repeats=1, is_warming_up=True)
        for case in ELSEWHERE.values():  # The JVM's compiler and the Python workers, for both sides.
            case(warm_up)
        if find_spec("glum"):
            peers.glum(warm_up.table("mixed"), 1e-5)
        for name in names or CASES:
            (CASES | ELSEWHERE)[name](bench)
    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    latest = {(line["platform"], line["work"], line.get("peer")): line for line in lines if line["scale"] == scale}
    print(table(list(latest.values())))
    chart(list(latest.values()), folder / "ratios.png")


def _session(master: str, memory: str) -> SparkSession:
    os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    os.environ.setdefault("SPARK_SCALA_VERSION", "2.12" if pyspark.__version__ < "4" else "2.13")
    settings = {"spark.driver.memory": memory, "spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
    if master.startswith("local-cluster"):
        settings["spark.executor.memory"] = f"{master.rstrip(']').split(',')[-1]}m"
    # One BLAS thread a task, as MLlib's guide advises. This process, and so glum, keeps all its threads.
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1", PYSPARK_PYTHON=sys.executable):
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    advice = "" if blas == "JNIBLAS" else " Install OpenBLAS to give it the native one."
    print(f"MLlib's BLAS is {blas}.{advice}", file=sys.stderr)
    return spark


main()
