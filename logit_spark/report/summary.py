"""The summary of a model."""

from logit_spark.model.record import Record


def summary_text(record: Record) -> str:
    return record.coefficients.to_string(max_rows=60)
