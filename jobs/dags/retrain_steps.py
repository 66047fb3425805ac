"""The daily retraining as four commands, which both DAGs run. Edit the constants for your own table."""

from datetime import UTC, datetime

from airflow.timetables.interval import CronDataIntervalTimetable

ROOT = "{{ var.value.logit_spark_root }}"
LABEL = "churned"
KEY = "customer_id"

# A run started by hand may have no logical date. It takes the last whole day.
DAY = "{{ (dag_run.logical_date or dag_run.run_after - macros.timedelta(days=1)) | ds }}"
# A customer is held out on every day or on none, so neither model has seen the rows that the gate uses.
HELD_OUT = f"pmod(xxhash64({KEY}), 5) = 0"

_LABELLED = f"{ROOT}/labelled/date={DAY}"
_CANDIDATE = f"{ROOT}/candidates/{DAY}"
_DECISION = f"{ROOT}/decisions/{DAY}.json"
_SERVING = f"{ROOT}/serving"

# Each output belongs to one day and is replaced whole, so a retry is safe.
STEPS = {
    "train": [
        _LABELLED,
        f"--label={LABEL}",
        f"--exclude={KEY}",
        f"--where=not ({HELD_OUT})",
        f"--warm-start={_SERVING}",
        "--warm-start-optional",
        f"--output={_CANDIDATE}",
        "--overwrite",
    ],
    "gate": [
        _LABELLED,
        f"--where={HELD_OUT}",
        f"--candidate={_CANDIDATE}",
        f"--serving={_SERVING}",
        f"--output={_DECISION}",
        "--overwrite",
    ],
    "promote": [f"--decision={_DECISION}"],
    "score": [
        f"{ROOT}/unscored/date={DAY}",
        f"--model={_SERVING}",
        f"--output={ROOT}/scores/date={DAY}",
        "--overwrite",
    ],
}

SETTINGS = {
    # The logical date is the day that has just ended.
    "schedule": CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    "start_date": datetime(2025, 1, 1, tzinfo=UTC),
    "catchup": False,
    # Runs share the model in service, so they take turns.
    "max_active_runs": 1,
    "default_args": {"retries": 2},
}
