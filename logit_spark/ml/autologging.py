"""Lets `mlflow.pyspark.ml.autolog()` log our model wherever it would log MLlib's."""

import sys
from fnmatch import fnmatchcase

_MLLIB_MODEL = "pyspark.ml.classification.LogisticRegressionModel"


def allow_autologging(kind: type) -> None:
    """MLflow logs only classes that are on its list, and has no call that adds one.

    Each `autolog()` reads the list afresh, so this must follow it.
    """
    allowed = getattr(sys.modules.get("mlflow.pyspark.ml"), "_log_model_allowlist", None)
    if isinstance(allowed, set) and any(fnmatchcase(_MLLIB_MODEL, pattern) for pattern in tuple(allowed)):
        allowed.add(f"{kind.__module__}.{kind.__name__}")
