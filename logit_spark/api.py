"""The public functions, and the model that they return."""

from __future__ import annotations

from dataclasses import dataclass, fields
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from logit_spark.engine.session import plain_errors
from logit_spark.model.record import Record
from logit_spark.options import LabelOptions, Options, ReadOptions, RowOptions
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from logit_spark.report.plots import Plots
    from logit_spark.scoring.results import Evaluation

# Each method imports what it needs, so that loading and scoring a model stay light.


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """A fitted model. `print` it for the summary."""

    @classmethod
    def of(cls, record: Record) -> Model:
        return cls(**{field.name: getattr(record, field.name) for field in fields(Record)})

    def transform(self, data: Any, *, prefix: str = "", **reading: Any) -> Any:
        """Every row and column of `data`, with margin, probability and prediction."""
        from logit_spark.scoring.transform import transform

        return transform(self, data, RowOptions.of(**reading), prefix)

    def explain(self, data: Any, *, top: int | None = 3, prefix: str = "", **reading: Any) -> Any:
        """Every row and column of `data`, with the columns that contribute most to its margin."""
        from logit_spark.scoring.explain import explain

        return explain(self, data, ReadOptions.of(**reading), top, prefix)

    def evaluate(self, data: Any, **options: Any) -> Evaluation:
        """Metrics and curves on a labelled table, and drift on any table."""
        from logit_spark.scoring.evaluation import evaluate

        return evaluate(self, data, LabelOptions.of(**options))

    @property
    def validation(self) -> Evaluation | None:
        """The evaluation of the rows that the `validation` option held out."""
        from logit_spark.scoring.assessment import stored

        return stored(self, "validation")

    @property
    def wald_tests(self) -> pd.DataFrame | None:
        """A joint test of each column that has several terms."""
        return self._table("wald_tests", ["column"])

    @property
    def variance_inflation(self) -> pd.DataFrame | None:
        """How many times larger each term's variance is for its correlation with the others."""
        return self._table("variance_inflation", ["term"])

    @property
    def marginal_effects(self) -> pd.DataFrame | None:
        """The derivative of the probability by each term, averaged over the training rows."""
        return self._table("marginal_effects", ["class", "term"])

    @property
    def cv_curve(self) -> pd.DataFrame | None:
        """The cross-validated loss of each penalty, with the best and the one-standard-error choice."""
        return self._table("cv_curve", [])

    @property
    def cv_path(self) -> pd.DataFrame | None:
        """The non-zero coefficients under each penalty, fitted on all rows."""
        return self._table("cv_path", [])

    @property
    def plot(self) -> Plots:
        """The report's plots, as methods: `model.plot.roc()`."""
        from logit_spark.report.plots import Plots

        return Plots(self)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write model.json, coefficients.csv, metrics.json and report.html: all of them, or none."""
        from logit_spark.report.folder import model_files
        from logit_spark.storage.writers import write_folder

        write_folder(path, model_files(self), overwrite=overwrite)

    def export(self, to: str, path: str | PathLike | None = None, **settings: Any) -> Any:
        """The model as sql, onnx, mlflow or mllib."""
        from logit_spark.export import export

        return export(self, to, path, **settings)

    def __repr__(self) -> str:
        from logit_spark.report.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from logit_spark.report.summary import summary_html

        return summary_html(self)

    def _table(self, name: str, index: list[str]) -> pd.DataFrame | None:
        if name not in self.tables:
            return None
        table = pd.DataFrame(self.tables[name])
        keys = [column for column in index if column in table]
        return table.set_index(keys) if keys else table


def fit(data: Any, label: str | None = None, **options: Any) -> Model:
    """Fit a model to a Spark or pandas DataFrame, a path, a glob or a table name. See docs/options.md."""
    from logit_spark.training.fit import fit_table

    checked = Options.of(label=label, **options)
    if isinstance(checked.warm_start, str | PathLike):
        checked = Options.of(label=label, **options | {"warm_start": load(checked.warm_start)})
    return Model.of(fit_table(data, checked))


def load(path: str | PathLike) -> Model:
    """Open a saved model. A local one needs no Spark."""
    from logit_spark.errors import ModelFileError
    from logit_spark.model.file import loads
    from logit_spark.storage.writers import read_file

    name = str(path) if str(path).endswith("model.json") else f"{str(path).rstrip('/')}/model.json"
    try:
        return Model.of(loads(read_file(name), name))
    except (FileNotFoundError, NotADirectoryError):
        raise ModelFileError(f"There is no model at {path}: {name} does not exist.") from None
    except OSError as error:
        raise ModelFileError(f"{name} cannot be read: {error}") from None


def read(data: Any, **reading: Any) -> DataFrame:
    """The Spark DataFrame that `fit` would see."""
    with plain_errors():
        return read_table(data, Request(ReadOptions.of(**reading))).frame


def labels(data: Any, label: str, *, output_column: str | None = None, **options: Any) -> DataFrame:
    """The table with one more column: the label as −1/+1 (`signed_label`) or 0/1 (`binary_label`)."""
    from logit_spark.training.labels import with_label_column

    return with_label_column(data, LabelOptions.of(label=label, **options), output_column)
