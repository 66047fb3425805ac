"""Logistic regression for tables that live in Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logit_spark.errors import LogitSparkError, NewLevelsWarning

if TYPE_CHECKING:
    from logit_spark.api import Model, fit, labels, load, read

__version__ = "0.1.0"
__all__ = ["LogitSparkError", "Model", "NewLevelsWarning", "fit", "labels", "load", "read"]


def __getattr__(name: str) -> Any:
    # Executors import this package for its kernels alone, and lack what the rest of it needs.
    if name in __all__:
        return getattr(import_module("logit_spark.api"), name)
    if name == "reference":
        return import_module("logit_spark.reference")
    raise AttributeError(f"module 'logit_spark' has no attribute {name!r}")
