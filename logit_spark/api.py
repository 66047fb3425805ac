"""The public functions, and the model that they return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Never, TypeVar, Unpack, overload

import pandas as pd

from logit_spark.keywords import (
    LabelKeywords,
    LabelValue,
    LabelValues,
    Names,
    NullValues,
    ReadKeywords,
    RowKeywords,
    TermKey,
)
from logit_spark.model.result import FitResult
from logit_spark.options import LabelOptions, Options, ReadOptions, RowOptions
from logit_spark.readers.request import Request
from logit_spark.readers.sources import Data, Place, read_table
from logit_spark.spark.session import translate_spark_errors

if TYPE_CHECKING:
    import polars
    import pyarrow as pa
    from pyspark.sql import DataFrame

    from logit_spark.evaluation.results import Evaluation
    from logit_spark.report.plots import Plots

Scored = TypeVar("Scored", "DataFrame", pd.DataFrame, "polars.DataFrame", "pa.Table", dict)

# Each method imports what it needs, so that loading and scoring a model stay light.


@dataclass(frozen=True, eq=False, repr=False)
class Model(FitResult):
    """A fitted model. `print` it for the summary.

    >>> model = logit_spark.fit("churn.csv", label="churned")
    >>> model.positive_label, model.convergence.converged
    ('yes', True)
    """

    @classmethod
    def _of(cls, fitted: FitResult) -> Model:
        return cls(**{field.name: getattr(fitted, field.name) for field in fields(FitResult)})

    @overload
    def transform(self, data: Place, *, prefix: str = "", **reading: Unpack[RowKeywords]) -> DataFrame: ...
    @overload
    def transform(self, data: Scored, *, prefix: str = "", **reading: Unpack[RowKeywords]) -> Scored: ...
    def transform(self, data: Data | dict, *, prefix: str = "", **reading: Unpack[RowKeywords]) -> object:
        """Every row and column of `data`, with `margin`, `probability` and `prediction`.

        A table comes back as one of its own kind, a dict as a dict, and a path or a name as a Spark DataFrame.
        `prefix` goes before the new names. Rows in memory that have new levels give a `NewLevelsWarning`.

        >>> model.transform({"age": 70, "plan": "gold", "support_calls": 0})["prediction"]
        'no'
        """
        from logit_spark.scoring.transform import transform

        return transform(self, data, RowOptions.of(**reading), prefix)

    @overload
    def explain(
        self, data: Place, *, top: int | None = 3, prefix: str = "", **reading: Unpack[ReadKeywords]
    ) -> DataFrame: ...
    @overload
    def explain(
        self, data: Scored, *, top: int | None = 3, prefix: str = "", **reading: Unpack[ReadKeywords]
    ) -> Scored: ...
    def explain(
        self, data: Data | dict, *, top: int | None = 3, prefix: str = "", **reading: Unpack[ReadKeywords]
    ) -> object:
        """Every row and column of `data`, with the `top` columns that contribute most to its margin.

        >>> model.explain({"age": 45, "plan": "basic", "support_calls": 9}, top=1)["reason_1"]
        'support_calls'
        """
        from logit_spark.scoring.explain import explain

        return explain(self, data, ReadOptions.of(**reading), top, prefix)

    def evaluate(self, data: Data, *, label: str | None = None, **options: Unpack[LabelKeywords]) -> Evaluation:
        """Metrics and curves on a labelled table, and drift on any table. `label` is the model's by default.

        >>> model.evaluate("churn.csv", where="age > 30").auc > 0.6
        True
        """
        from logit_spark.evaluation.evaluate import evaluate

        return evaluate(self, data, LabelOptions.of(label=label, **options))

    @property
    def validation(self) -> Evaluation | None:
        """The evaluation of the rows that the `validation` option held out.

        >>> logit_spark.fit("churn.csv", label="churned", validation=0.2).validation.auc > 0.6
        True
        """
        from logit_spark.evaluation.assessment import stored

        return stored(self, "validation")

    @property
    def wald_tests(self) -> pd.DataFrame | None:
        """A joint test of each column that has several terms.

        >>> int(model.wald_tests.loc["plan", "df"])
        2
        """
        return self._table("wald_tests", ["column"])

    @property
    def variance_inflation(self) -> pd.DataFrame | None:
        """How many times larger each term's variance is for its correlation with the others.

        >>> bool(model.variance_inflation.loc["age", "vif"] < 2)
        True
        """
        return self._table("variance_inflation", ["term"])

    @property
    def marginal_effects(self) -> pd.DataFrame | None:
        """The derivative of the probability by each term, averaged over the training rows.

        >>> bool(model.marginal_effects.loc["support_calls", "estimate"] > 0)
        True
        """
        return self._table("marginal_effects", ["class", "term"])

    @property
    def cv_curve(self) -> pd.DataFrame | None:
        """The cross-validated loss of each penalty, with the best and the one-standard-error choice.

        >>> logit_spark.fit("churn.csv", label="churned", reg_param=[0.1, 0.001]).cv_curve.best.tolist()
        [False, True]
        """
        return self._table("cv_curve", [])

    @property
    def cv_path(self) -> pd.DataFrame | None:
        """The non-zero coefficients under each penalty, fitted on all rows.

        >>> list(logit_spark.fit("churn.csv", label="churned", reg_param=[0.1, 0.001]).cv_path)
        ['reg_param', 'elastic_net_param', 'term', 'estimate']
        """
        return self._table("cv_path", [])

    @property
    def plot(self) -> Plots:
        """The report's plots, as methods that return Matplotlib figures.

        >>> model.plot.roc().savefig("roc.png")
        """
        from logit_spark.report.plots import Plots

        return Plots(self)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write model.json, coefficients.csv, metrics.json and report.html: all of them, or none.

        >>> model.save("churn-model", overwrite=True)
        """
        from logit_spark.report.folder import model_files
        from logit_spark.storage.writers import write_folder

        write_folder(path, model_files(self), overwrite=overwrite)

    def export(
        self, to: Literal["sql", "onnx", "mlflow", "mllib"], path: str | PathLike | None = None, **settings: str | bool
    ) -> Any:
        """Write the model in another format, or with no path return it as that format's library holds it.

        The settings are `overwrite`; `dialect` and `table` for SQL; `prefix` for SQL and ONNX; and `name` for MLflow.

        >>> model.export("sql", dialect="postgres", table="customers").startswith("SELECT")
        True
        """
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


def fit(
    data: Data,
    label: str | None = None,
    *,
    # The label, and the rows to use.
    positive: LabelValues | None = None,
    negative: LabelValues | None = None,
    formulation: Literal["binary", "signed"] | None = None,
    where: str | None = None,
    # Terms.
    features: Names | None = None,
    exclude: Names | None = None,
    formula: str | None = None,
    categorical: Names | None = None,
    reference: Mapping[str, object] | None = None,
    min_count: int | None = None,
    missing: Literal["indicator", "drop", "error"] | None = None,
    # The model.
    weight: str | None = None,
    class_weight: Literal["balanced"] | Mapping[LabelValue, float] | None = None,
    offset: str | None = None,
    loss: str | None = None,
    family: Literal["binomial", "multinomial"] | None = None,
    # The penalty.
    reg_param: float | Sequence[float] | Literal["auto"] | None = None,
    elastic_net_param: float | Sequence[float] | None = None,
    standardize: bool | None = None,
    fit_intercept: bool | None = None,
    penalty_factor: Mapping[TermKey, float] | None = None,
    bounds: Mapping[TermKey, tuple[float | None, float | None]] | None = None,
    folds: int | None = None,
    fold_group: str | None = None,
    select: Literal["best", "one_se"] | None = None,
    # Statistics.
    firth: bool | None = None,
    cov_type: Literal["classical", "robust"] | None = None,
    cluster: str | None = None,
    validation: float | str | None = None,
    # The solver.
    tol: float | None = None,
    max_iter: int | None = None,
    allow_unconverged: bool | None = None,
    sample_rows: int | None = None,
    warm_start: Model | str | PathLike | None = None,
    checkpoint: str | PathLike | None = None,
    num_partitions: int | None = None,
    aggregation_depth: int | None = None,
    seed: int | None = None,
    # Reading a file.
    format: str | None = None,
    sep: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    null_values: NullValues | None = None,
    **misspelt: Never,
) -> Model:
    """Fit a model to a Spark, pandas, Polars or Arrow table, a path, a glob or a table's name.

    `label` is a column, or a SQL condition. Every other column is a feature, unless `features`, `exclude` or `formula`
    says otherwise. None leaves an option at its default. docs/options.md describes each.

    >>> model = logit_spark.fit("churn.csv", formula="churned ~ log(age) + plan")
    >>> list(model.coefficients.index)
    ['(Intercept)', 'log(age)', 'plan=gold', 'plan=silver']
    """
    given = dict(locals())
    del given["data"], given["misspelt"]

    from logit_spark.training import fit_table

    options = Options.of(**given, **misspelt)
    if isinstance(warm_start, str | PathLike):
        options = replace(options, warm_start=load(warm_start))
    return Model._of(fit_table(data, options))


def load(path: str | PathLike) -> Model:
    """Open a saved model. A local one needs no Spark.

    >>> model.save("churn-model", overwrite=True)
    >>> logit_spark.load("churn-model").coefficients.equals(model.coefficients)
    True
    """
    from logit_spark.errors import ModelFileError
    from logit_spark.model.file import loads
    from logit_spark.storage.writers import read_file

    name = str(path) if str(path).endswith("model.json") else f"{str(path).rstrip('/')}/model.json"
    try:
        return Model._of(loads(read_file(name), name))
    except (FileNotFoundError, NotADirectoryError):
        raise ModelFileError(f"There is no model at {path}: {name} does not exist.") from None
    except OSError as error:
        raise ModelFileError(f"{name} cannot be read: {error}") from None


def read(data: Data, **reading: Unpack[ReadKeywords]) -> DataFrame:
    """The Spark DataFrame that `fit` would see.

    >>> logit_spark.read("churn.csv").dtypes[1]
    ('age', 'bigint')
    """
    with translate_spark_errors():
        return read_table(data, Request(ReadOptions.of(**reading))).frame


def labels(data: Data, label: str, *, output_column: str | None = None, **options: Unpack[LabelKeywords]) -> DataFrame:
    """The table with one more column: the label as −1/+1 (`signed_label`) or 0/1 (`binary_label`).

    >>> logit_spark.labels("churn.csv", "churned", formulation="signed").columns[-1]
    'signed_label'
    """
    from logit_spark.fitting.labels import with_label_column

    return with_label_column(data, LabelOptions.of(label=label, **options), output_column)
