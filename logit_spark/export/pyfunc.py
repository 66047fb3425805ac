"""What MLflow imports to load an exported model. It is code beside model.json: there is no pickle."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from logit_spark.errors import DataError
from logit_spark.model.file import loads
from logit_spark.model.record import Record
from logit_spark.options import RowOptions
from logit_spark.scoring.transform import output_names, transform

_PREFIX = "logit_spark/"  # Keeps the scores clear of an input named margin.


@dataclass(frozen=True)
class Predictor:
    record: Record

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The margin, probability and prediction of each row."""
        # A hashed column's levels are buckets, so only now can it show that its codes are too long for a double.
        for name in (each.column for each in self.record.design.inputs if each.buckets):
            if rows[name].dtype.kind == "f" and (rows[name].abs() > 2**53).any():
                raise DataError(f"Column {name!r} holds codes too long for a double. Score them with transform.")
        scored = transform(self.record, rows, RowOptions(), _PREFIX)
        return scored.iloc[:, rows.shape[1] :].set_axis(list(output_names(self.record)), axis=1)


def _load_pyfunc(folder: str) -> Predictor:
    path = Path(folder, "model.json")
    return Predictor(loads(path.read_bytes(), str(path)))
