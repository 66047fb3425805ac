"""What MLflow imports to load an exported model. It is code beside model.json: there is no pickle."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from logit_spark.model.file import loads
from logit_spark.model.result import FitResult
from logit_spark.options import RowOptions
from logit_spark.scoring.transform import output_names, transform

_PREFIX = "logit_spark/"  # Keeps the scores clear of an input named margin.


@dataclass(frozen=True)
class Predictor:
    """The object that MLflow calls."""

    fitted: FitResult

    def predict(self, rows: pd.DataFrame, params: object = None) -> pd.DataFrame:
        """The margin, probability and prediction of each row."""
        scored = transform(self.fitted, rows, RowOptions(), _PREFIX)
        return scored.iloc[:, rows.shape[1] :].set_axis(list(output_names(self.fitted)), axis=1)


def _load_pyfunc(folder: str) -> Predictor:
    path = Path(folder, "model.json")
    return Predictor(loads(path.read_bytes(), str(path)))
