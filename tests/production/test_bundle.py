import re
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import yaml
from databricks.bundles.jobs import Job

ROOT = Path(__file__).parents[2]
BUNDLE = yaml.safe_load((ROOT / "conf/databricks.yml").read_text())
JOB = BUNDLE["resources"]["jobs"]["train_and_score"]


def test_the_job_has_databricks_own_types():
    assert [task.task_key for task in Job.from_dict(JOB).tasks] == ["train", "score"]
    with pytest.raises(ValueError, match="max_concurrent_run"):
        Job.from_dict(JOB | {"max_concurrent_run": 1})


def test_each_deployment_gives_the_wheel_a_new_version():
    assert [artifact["dynamic_version"] for artifact in BUNDLE["artifacts"].values()] == [True]


@pytest.mark.core
def test_the_wheel_tasks_run(spark, serverless, t, monkeypatch, tmp_path):
    spark.createDataFrame(t).createOrReplaceTempView("bundle_rows")
    values = {"table": "bundle_rows", "label": "y", "model": str(tmp_path / "model"), "scores": "bundle_scores"}
    assert values.keys() == BUNDLE["variables"].keys()
    entry_points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["databricks"]
    for task in (each["python_wheel_task"] for each in JOB["tasks"]):
        arguments = [re.sub(r"\$\{var\.(\w+)\}", lambda name: values[name[1]], each) for each in task["parameters"]]
        monkeypatch.setattr("sys.argv", ["python", *arguments])
        assert EntryPoint("", entry_points[task["entry_point"]], "").load()() is None
    assert spark.table("bundle_scores").where("probability between 0 and 1").count() == len(t)
    spark.sql("drop table bundle_scores")
