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
from mlflow.types.schema import Array, ColSpec, DataType, Schema

from logit_spark.export import pyfunc
from logit_spark.export.inputs import refuse, refuse_long_codes
from logit_spark.features.columns import Input
from logit_spark.features.factors import Category
from logit_spark.model.record import Record
from logit_spark.report.folder import model_files
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import trained_type
from logit_spark.scoring.transform import output_names
from logit_spark.storage.writers import write_folder

# What loading a model and scoring a pandas DataFrame import.
_REQUIREMENTS = ("numpy", "pandas", "pyarrow", "scipy")
_LONGEST_PARAMETER = 500
_LABEL_TYPES = {bool: DataType.boolean, int: DataType.long, float: DataType.double, str: DataType.string}


def export(record: Record, path: str | PathLike | None, *, name: str = "model", overwrite: bool = False) -> Any:
    """With no path, log to the active run or a new one, and return MLflow's ModelInfo."""
    model_signature, files = _signature(record), model_files(record)
    parameters = {key: value for key, value in record.options.items() if value not in (None, [], (), {})}
    metrics = _metrics(json.loads(files["metrics.json"]))
    with TemporaryDirectory() as scratch:
        data, saved = Path(scratch, "logit_spark_model"), Path(scratch, "saved")
        data.mkdir()
        for file_name, content in files.items():
            (data / file_name).write_bytes(content)
        # The package travels with the model, so serving needs no copy of it. MLflow 2.11 calls that code_path.
        code = "code_paths" if "code_paths" in signature(mlflow.pyfunc.save_model).parameters else "code_path"
        arguments: dict[str, Any] = {
            "loader_module": pyfunc.__name__,
            "data_path": str(data),
            code: [str(Path(__file__).parents[1])],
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


def _signature(record: Record) -> ModelSignature:
    inputs = {each.column: _input_type(record, each) for each in Scorer.of(record).inputs}
    if not inputs:
        refuse("An MLflow model", "a model that reads no column", "Its score is a constant.")
    _refuse_long_codes(record, inputs)
    score = Array(DataType.double) if record.is_multinomial else DataType.double
    types: dict[str, Any] = {"margin": score, "probability": score, "prediction": _LABEL_TYPES[type(record.classes[0])]}
    outputs: list = [ColSpec(types[role], role) for role in output_names(record)]
    return ModelSignature(Schema([ColSpec(kind, column) for column, kind in inputs.items()]), Schema(outputs))


def _refuse_long_codes(record: Record, inputs: dict[str, Any]) -> None:
    for factor in (each for group in record.design.groups for each in group.factors if isinstance(each, Category)):
        if inputs[factor.input.column] == DataType.double:
            refuse_long_codes("An MLflow model", factor.input.column, factor.positions())
    if any(isinstance(value, int) and abs(value) >= 2**63 for value in record.classes):
        refuse("An MLflow model", f"the values of {record.label.input.name!r} as 64-bit integers", "Shorten them.")


def _input_type(record: Record, each: Input) -> Any:
    if len(each.path) != 1:
        what = f"the field {each.column!r} of a struct" if each.path else f"the SQL expression {each.name!r}"
        refuse("An MLflow model", what, "Make it a column of the table before the fit.")
    if each.kind == "vector":
        return Array(DataType.double)
    kind = trained_type(record, each)
    if kind in ("date", "timestamp"):
        return DataType.datetime
    # Integers and booleans are declared as doubles, which can hold a missing value.
    if each.kind == "number":
        return DataType.double
    return {"text": DataType.string, "boolean": DataType.boolean}.get(kind, DataType.double)
