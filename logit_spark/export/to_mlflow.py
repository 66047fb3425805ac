"""A model as an MLflow pyfunc: a folder, or logged to a run with its parameters, metrics and report."""

import json
from contextlib import nullcontext
from importlib.metadata import version
from inspect import signature
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from logit_spark.export import pyfunc
from logit_spark.expressions.exporting import refuse
from logit_spark.expressions.tree import Column, columns_in, opaque_in
from logit_spark.model.result import FitResult
from logit_spark.report.folder import model_files
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.transform import output_names
from logit_spark.storage.writers import write_folder

# What loading a model and scoring a pandas DataFrame import.
_REQUIREMENTS = ("numpy", "pandas", "pyarrow", "scipy")
_LONGEST_PARAMETER = 500
_WAY_OUT = "Make it a column of the table before the fit."
_LABEL_TYPES = {bool: DataType.boolean, int: DataType.long, float: DataType.double, str: DataType.string}


def export(fitted: FitResult, path: str | PathLike | None, *, name: str = "model", overwrite: bool = False) -> Any:
    """With no path, log to the active run or a new one, and return MLflow's ModelInfo."""
    model_signature, files = _signature(fitted), model_files(fitted)
    parameters = {key: value for key, value in fitted.options.items() if value not in (None, [], (), {})}
    metrics = _metrics(json.loads(files["metrics.json"]))
    with TemporaryDirectory() as scratch:
        data, saved = Path(scratch, "logit_spark_model"), Path(scratch, "saved")
        data.mkdir()
        for file_name, content in files.items():
            (data / file_name).write_bytes(content)
        arguments: dict[str, Any] = {
            "loader_module": pyfunc.__name__,
            "data_path": str(data),
            "code_paths": [str(Path(__file__).parents[1])],  # So serving needs no copy of the package.
            "signature": model_signature,
            "pip_requirements": [f"{each}=={version(each)}" for each in _REQUIREMENTS],
            "metadata": json.loads(json.dumps({"parameters": parameters, "metrics": metrics})),
        }
        if path is not None:
            mlflow.pyfunc.save_model(str(saved), **arguments)
            kept = (file for file in saved.rglob("*") if file.is_file() and file.suffix != ".pyc")
            contents = {file.relative_to(saved).as_posix(): file.read_bytes() for file in kept}
            write_folder(path, contents, overwrite=overwrite)
            return None
        with nullcontext() if mlflow.active_run() else mlflow.start_run():
            mlflow.log_params({key: str(value)[:_LONGEST_PARAMETER] for key, value in parameters.items()})
            mlflow.log_metrics(metrics)
            mlflow.log_artifacts(str(data), f"{name}_report")
            naming = "name" if "name" in signature(mlflow.pyfunc.log_model).parameters else "artifact_path"
            return mlflow.pyfunc.log_model(**arguments | {naming: name})


def _metrics(saved: dict[str, Any]) -> dict[str, float]:
    figures = saved["statistics"] | {key: saved["convergence"][key] for key in ("objective", "iterations", "passes")}
    for rows in ("training", "validation"):
        figures |= {f"{rows}_{key}": value for key, value in saved.get(rows, {}).items()}
    return {key: float(value) for key, value in figures.items() if type(value) in (int, float)}


def _signature(fitted: FitResult) -> ModelSignature:
    inputs: dict[str, Any] = {}
    for source in Scorer.of(fitted).inputs:
        if opaque_in(source.expression):
            refuse("An MLflow model", f"the SQL expression {source.name!r}", _WAY_OUT)
        inputs |= {".".join(column.path): _input_type(column) for column in columns_in(source.expression)}
    if not inputs:
        refuse("An MLflow model", "a model that reads no column", "Its score is a constant.")
    if any(isinstance(value, int) and abs(value) >= 2**63 for value in fitted.classes):
        refuse("An MLflow model", f"the values of {fitted.label.input.name!r} as 64-bit integers", "Shorten them.")
    score = Array(DataType.double) if fitted.family.has_margin_per_class else DataType.double
    types: dict[str, Any] = {"margin": score, "probability": score, "prediction": _LABEL_TYPES[type(fitted.classes[0])]}
    outputs: list = [ColSpec(types[role], role) for role in output_names(fitted)]
    return ModelSignature(Schema([ColSpec(kind, name) for name, kind in inputs.items()]), Schema(outputs))


def _input_type(column: Column) -> Any:
    """MLflow refuses an int64 for a double, a null among integers, a categorical and a time zone.

    So the signature names the columns, and `transform` checks their types.
    """
    if len(column.path) > 1:
        refuse("An MLflow model", f"the field {'.'.join(column.path)!r} of a struct", _WAY_OUT)
    return Array(DataType.double) if column.kind == "vector" else AnyType()
