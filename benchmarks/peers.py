"""The peers' fits, and the objective that judges every fit alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse, special


@dataclass(frozen=True)
class Fitted:
    """Coefficients by term name. A term that is not there is 0. A vector's entries may come as one matrix."""

    intercept: Any
    slopes: pd.Series | np.ndarray
    model: Any = None


def from_ours(model: Any) -> Fitted:
    if model.design.inputs[0].use == "vector":
        width = len(model.design.terms[0].means)
        first = int(model.design.inputs[0].open_width)  # A LIBSVM file counts from 1.
        return Fitted(model.estimates[:, 0], model.estimates[:, 1 + first : 1 + width], model)
    estimates = model.coefficients.estimate
    return Fitted(estimates["(Intercept)"], estimates, model)


def from_estimator(model: Any) -> Fitted:
    return Fitted(model.interceptVector.toArray(), model.coefficientMatrix.toArray(), model)


def mllib(frame: Any, estimator: Any) -> Fitted:
    """MLlib from a raw table: its feature stages, then the estimator."""
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler

    if "features" in frame.columns:
        return from_estimator(estimator.fit(frame))
    texts = [name for name, kind in frame.dtypes if kind == "string"]
    numbers = [name for name in frame.columns if name not in (*texts, "label")]
    indexed, encoded = [f"{name}_index" for name in texts], [f"{name}_hot" for name in texts]
    stages = [VectorAssembler(inputCols=numbers + encoded, outputCol="features"), estimator]
    if texts:
        encoder = OneHotEncoder(inputCols=indexed, outputCols=encoded, dropLast=False)
        stages = [StringIndexer(inputCols=texts, outputCols=indexed), encoder, *stages]
    pipeline = Pipeline(stages=stages).fit(frame)
    levels = zip(texts, pipeline.stages[0].labelsArray, strict=True) if texts else ()
    terms = numbers + [f"{name}={level}" for name, its_levels in levels for level in its_levels]
    model = pipeline.stages[-1]
    return Fitted(model.intercept, pd.Series(model.coefficients.toArray(), terms), pipeline)


def glum(path: Path, reg_param: float) -> Fitted:
    from glum import GeneralizedLinearRegressor

    table = _read(path).to_pandas()
    label = table.pop("label")
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=reg_param, l1_ratio=0, categorical_format="{name}={category}"
    )
    model.fit(table, label)
    return Fitted(model.intercept_, pd.Series(model.coef_, model.feature_names_))


def _read(path: Path) -> pa.Table:
    schema = pq.read_schema(next(path.glob("*.parquet"))) if path.is_dir() else pq.read_schema(path)
    return pq.read_table(path, read_dictionary=[field.name for field in schema if field.type == pa.string()])


def objectives(path: Path, fits: list[Fitted], reg_param=0.0, alpha=0.0, standardize=False) -> list[float]:
    """Each fit's objective, from the stored rows with plain NumPy."""
    losses, rows, moments = np.zeros(len(fits)), 0, 0
    for file in sorted(path.glob("*.parquet")):
        table = _read(file)
        label, (matrix, terms) = np.asarray(table["label"]).astype(int), _matrix(table.drop_columns("label"))
        rows += len(label)
        if standardize:
            moments += np.array([matrix.T @ np.ones(len(label)), (matrix * matrix).T @ np.ones(len(label))])
        for at, fit in enumerate(fits):
            named = isinstance(fit.slopes, pd.Series)
            margins = matrix @ (fit.slopes.reindex(terms, fill_value=0).to_numpy()[None] if named else fit.slopes).T
            margins += fit.intercept
            if margins.shape[1] == 1:
                margins = np.column_stack([np.zeros(len(label)), margins])
            losses[at] += (special.logsumexp(margins, axis=1) - margins[np.arange(len(label)), label]).sum()
    scale = np.sqrt((moments[1] - moments[0] ** 2 / rows) / (rows - 1)) if standardize else 1
    slopes = [
        fit.slopes.drop("(Intercept)", errors="ignore") if isinstance(fit.slopes, pd.Series) else fit.slopes
        for fit in fits
    ]
    sizes = [np.abs(np.asarray(each) * scale) for each in slopes]
    penalties = [reg_param * (alpha * size + (1 - alpha) * size**2 / 2).sum() for size in sizes]
    return (losses / rows + penalties).tolist()


def _matrix(table: pa.Table) -> tuple[Any, list[str]]:
    if table.schema.names == ["features"]:
        _, size, indices, values = table["features"].combine_chunks().flatten()
        data = np.asarray(values.flatten())
        if size.null_count:
            return data.reshape(len(table), -1), []
        return sparse.csr_array((data, indices.flatten(), values.offsets), (len(table), size[0].as_py())), []
    frame = table.to_pandas()
    numbers, texts = frame.select_dtypes("number"), frame.select_dtypes("category")
    if texts.empty:
        return numbers.to_numpy(), list(numbers)
    blocks = [
        sparse.identity(len(texts[name].cat.categories), format="csr")[texts[name].cat.codes.to_numpy()]
        for name in texts
    ]
    terms = [f"{name}={level}" for name in texts for level in texts[name].cat.categories]
    return sparse.hstack([sparse.csr_array(numbers), *blocks], "csr"), [*numbers, *terms]
