# A Databricks bundle: from this folder, run `databricks bundle deploy`. See docs/databricks.md.
bundle:
  name: logit_spark
  databricks_cli_version: ">= 0.256.0"  # Earlier ones mishandle dynamic_version with sync.paths or several wheels.

sync:
  paths: [..]

variables:
  table:
    description: The labelled table, as catalog.schema.name
  label:
    description: A column, or a SQL condition
  model:
    description: The model's folder, such as /Volumes/main/default/models/churn
  scores:
    description: The table to write, as catalog.schema.name

artifacts:
  wheel:
    type: whl
    path: ..
    build: python3 -m pip wheel --no-deps --wheel-dir dist .
    dynamic_version: true  # Serverless compute caches a wheel by its version, and would run the last deployment's code.

resources:
  jobs:
    train_and_score:
      name: logit_spark train and score
      max_concurrent_runs: 1
      environments:
        - environment_key: default
          spec:
            environment_version: "2"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: train
          environment_key: default
          python_wheel_task:
            package_name: logit_spark
            entry_point: task
            parameters: [train, "${var.table}", --label, "${var.label}", --output, "${var.model}", --overwrite]
        - task_key: score
          depends_on:
            - task_key: train
          environment_key: default
          python_wheel_task:
            package_name: logit_spark
            entry_point: task
            parameters: [score, "${var.table}", --model, "${var.model}", --output-table, "${var.scores}", --overwrite]

targets:
  dev:
    mode: development
    default: true
