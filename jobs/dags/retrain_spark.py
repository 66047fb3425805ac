"""Train, gate, promote and score each day, with spark-submit. See docs/airflow.md."""

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, chain
from retrain_steps import SETTINGS, STEPS

with DAG("logit_spark_retrain", doc_md=__doc__, **SETTINGS) as dag:
    tasks = [
        SparkSubmitOperator(
            task_id=command,
            name=f"logit_spark {command}",
            conn_id="spark_default",
            application=f"{{{{ var.value.logit_spark_jobs }}}}/{command}.py",
            application_args=list(arguments),
        )
        for command, arguments in STEPS.items()
    ]
    chain(*tasks)
