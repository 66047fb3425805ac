"""The files of a saved model."""

from logit_spark.model.file import dumps
from logit_spark.model.record import Record


def model_files(record: Record) -> dict[str, bytes]:
    return {"model.json": dumps(record), "coefficients.csv": record.coefficients.to_csv().encode()}
