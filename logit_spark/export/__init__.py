"""Models that leave the package: SQL, ONNX, MLflow and MLlib."""

from importlib import import_module
from inspect import signature
from os import PathLike
from typing import Any

from logit_spark.errors import OptionError, SetupError, suggestion
from logit_spark.model.result import FitResult

# The extra that each format needs, and the package that it brings.
_FORMATS = {"sql": None, "onnx": ("onnx", "onnx"), "mlflow": ("mlflow", "mlflow"), "mllib": ("spark", "pyspark")}


def export(fitted: FitResult, to: str, path: str | PathLike | None = None, **settings: str | bool) -> Any:
    """Write the model at `path` in another format, or with no path return it. See docs/export.md."""
    if to not in _FORMATS:
        raise OptionError(f"There is no export format {to!r}. {suggestion(str(to), _FORMATS)}")
    if needs := _FORMATS[to]:
        extra, package = needs
        try:
            import_module(package)
        except ImportError:
            raise SetupError(
                f'Export to {to} needs {package}: install logit_spark with its extra, pip install ".[{extra}]"'
            ) from None
    write = import_module(f"logit_spark.export.to_{to}").export
    known = list(signature(write).parameters)[2:]  # After the record and the path.
    if unknown := [name for name in settings if name not in known]:
        raise OptionError(f"Export to {to} has no setting {unknown[0]!r}. {suggestion(unknown[0], known)}")
    return write(fitted, path, **settings)
