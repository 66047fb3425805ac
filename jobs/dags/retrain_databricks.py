"""Train, gate, promote and score each day, as Databricks wheel tasks. See docs/airflow.md."""

from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator
from airflow.sdk import DAG, chain
from retrain_steps import SETTINGS, STEPS

with DAG("logit_spark_retrain_databricks", doc_md=__doc__, **SETTINGS) as dag:
    tasks = [
        DatabricksSubmitRunOperator(
            task_id=command,
            databricks_conn_id="databricks_default",
            tasks=[
                {
                    "task_key": command,
                    "existing_cluster_id": "{{ var.value.logit_spark_cluster_id }}",
                    "libraries": [{"whl": "{{ var.value.logit_spark_wheel }}"}],
                    "python_wheel_task": {
                        "package_name": "logit_spark",
                        "entry_point": "task",
                        "parameters": [command, *arguments],
                    },
                }
            ],
        )
        for command, arguments in STEPS.items()
    ]
    chain(*tasks)
