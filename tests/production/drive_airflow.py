"""For Airflow's Python: `run DAY` runs the spark-submit DAG, and `render` shows the Databricks one's tasks."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from airflow.sdk.execution_time import macros


def run(day):
    from retrain_spark import dag

    for task in dag.tasks:
        task.retry_delay = timedelta(0)
    finished = dag.test(logical_date=datetime.fromisoformat(day).replace(tzinfo=UTC))
    return {"state": finished.state, "tries": {each.task_id: each.try_number for each in finished.get_task_instances()}}


def render():
    from retrain_databricks import dag

    values = {"logit_spark_root": "/Volumes/root", "logit_spark_cluster_id": "cluster", "logit_spark_wheel": "a.whl"}
    manual_run = SimpleNamespace(logical_date=None, run_after=datetime(2025, 3, 2, 9, tzinfo=UTC))
    for task in dag.tasks:
        task.render_template_fields({"var": {"value": values}, "dag_run": manual_run, "macros": macros})
    return {task.task_id: task.tasks[0] for task in dag.topological_sort()}


if __name__ == "__main__":
    result, action, *arguments = sys.argv[1:]
    Path(result).write_text(json.dumps({"run": run, "render": render}[action](*arguments)))
