import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
from databricks.bundles.jobs import Task

import logit_spark

ROOT = Path(__file__).parents[2]
AIRFLOW = ROOT / ".venv-airflow/bin"
ONE_TRY = {"train": 1, "gate": 1, "promote": 1, "score": 1}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not AIRFLOW.exists(), reason="Airflow needs its own environment: run make test-slow"),
]

# The real spark-submit, which once reports a failure after `promote` has done its work.
FLAKY_SUBMIT = """#!/bin/sh
"{home}/bin/spark-submit" "$@" || exit
case "$*" in *promote.py*) mkdir "{marker}" 2>/dev/null && exit 1;; esac
exit 0
"""


@pytest.fixture
def environment(tmp_path):
    spark_home, submit = Path(pyspark.__file__).parent, tmp_path / "spark-submit"
    submit.write_text(FLAKY_SUBMIT.format(home=spark_home, marker=tmp_path / "failed-once"))
    submit.chmod(0o755)
    return os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'jobs/dags'}",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(spark_home),
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs/dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "AIRFLOW_VAR_LOGIT_SPARK_ROOT": str(tmp_path),
        "AIRFLOW_VAR_LOGIT_SPARK_JOBS": str(ROOT / "jobs"),
    }


@pytest.fixture
def drive(environment, tmp_path):
    def in_airflow(*arguments):
        command = [AIRFLOW / "python", Path(__file__).with_name("drive_airflow.py"), tmp_path / "result", *arguments]
        subprocess.run(command, env=environment, cwd=tmp_path, check=True, timeout=600)
        return json.loads((tmp_path / "result").read_text())

    return in_airflow


def test_a_promotion_a_retry_and_a_rejection(environment, drive, tmp_path, spark, capfd):
    subprocess.run([AIRFLOW / "airflow", "db", "migrate"], env=environment, check=True)
    held_out = spark.range(2000).selectExpr("pmod(xxhash64(id), 5) = 0 as held").toPandas().held
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"customer_id": np.arange(2000), "x": rng.standard_normal(2000)})
    table["churned"] = rng.logistic(size=2000) < 2 * table.x
    # On the second day the labels of the training rows are noise.
    days = {
        "2025-03-01": table,
        "2025-03-02": table.assign(churned=table.churned.where(held_out, table.index % 2 == 0)),
    }
    for day, rows in days.items():
        for folder, columns in {"labelled": rows, "unscored": rows.drop(columns="churned")}.items():
            (tmp_path / folder / f"date={day}").mkdir(parents=True)
            columns.to_parquet(tmp_path / folder / f"date={day}/part.parquet")

    assert drive("run", "2025-03-01") == {"state": "success", "tries": ONE_TRY | {"promote": 2}}
    assert "starting cold" in capfd.readouterr().out
    assert drive("run", "2025-03-02") == {"state": "success", "tries": ONE_TRY}
    assert "starting cold" not in capfd.readouterr().out

    assert [json.loads((tmp_path / f"decisions/{day}.json").read_text())["accepted"] for day in days] == [True, False]
    promoted = logit_spark.load(tmp_path / "candidates/2025-03-01")
    assert logit_spark.load(tmp_path / "serving").coefficients.equals(promoted.coefficients)
    for day in days:
        scores = pd.read_parquet(tmp_path / f"scores/date={day}").sort_values("customer_id")
        np.testing.assert_allclose(scores.probability, promoted.transform(table).probability, atol=1e-12)


def test_the_databricks_variant_renders_valid_wheel_tasks(drive):
    tasks = drive("render")
    assert list(tasks) == ["train", "gate", "promote", "score"]
    parameters = {name: Task.from_dict(task).python_wheel_task.parameters for name, task in tasks.items()}
    assert parameters["promote"] == ["promote", "--decision=/Volumes/root/decisions/2025-03-01.json"]
