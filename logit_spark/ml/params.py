"""MLlib's Params, and what they mean in our options."""

from typing import Any

import numpy as np
from pyspark.errors import IllegalArgumentException
from pyspark.ml.classification import _LogisticRegressionParams
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql.functions import col
from pyspark.sql.types import NumericType

from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.options import Options
from logit_spark.spark.session import translate_spark_errors

_DEFAULT_TOL, _DEFAULT_DEPTH = 1e-6, 2


class _NoColumnError(DataError, IllegalArgumentException):
    """MLflow finds a model's inputs by dropping each column, and looking for MLlib's error and "does not exist"."""


class LogisticParams(_LogisticRegressionParams):
    """The Params, defaults and getters are those of the installed MLlib, so they cannot drift from it."""

    def _given(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _features(self, dataset: DataFrame) -> Column:
        return _column(dataset, "featuresCol", self.getFeaturesCol(), VectorUDT, "ML vectors (use VectorAssembler)")

    def _label_and_weight(self, dataset: DataFrame) -> list[Column]:
        """Doubles named label and, if there is one, weight."""
        names = {"label": self.getLabelCol(), "weight": self._given("weightCol")}
        return [
            _column(dataset, f"{role}Col", name, NumericType, "numbers").cast("double").alias(role)
            for role, name in names.items()
            if name or role == "label"
        ]

    def _family(self) -> str | None:
        """None is auto."""
        family = self.getFamily().lower()
        if family not in ("auto", "binomial", "multinomial"):
            raise OptionError(f"family cannot be {family!r}: choose from auto, binomial and multinomial.")
        return None if family == "auto" else family

    def _options(self) -> Options:
        """For a table whose columns are named features, label and weight."""
        tol, depth = self.getTol(), self.getAggregationDepth()
        return Options.of(
            label="label",
            features=["features"],
            weight="weight" if self._given("weightCol") else None,
            missing="drop",  # The fit counts such rows, and then refuses them.
            family=self._family(),
            reg_param=self.getRegParam(),
            elastic_net_param=self.getElasticNetParam(),
            standardize=self.getStandardization(),
            fit_intercept=self.getFitIntercept(),
            bounds=self._bounds() or None,
            max_iter=self.getMaxIter(),
            # MLlib's tol bounds recent progress, and ours all that is left to gain.
            tol=None if tol >= _DEFAULT_TOL else tol / 100,
            aggregation_depth=None if depth == _DEFAULT_DEPTH else min(depth, 10),
        )

    def _bound_arrays(self) -> dict[str, np.ndarray]:
        """The bounds that are set, by Param name, each with a row for each output."""
        names = [f"{end}BoundsOn{what}" for end in ("lower", "upper") for what in ("Coefficients", "Intercepts")]
        arrays = {name: self._given(name).toArray() for name in names if self._given(name) is not None}
        return {name: array.reshape(len(array), -1) for name, array in arrays.items()}

    def _bounds(self) -> dict[str | tuple[int, str], list[float | None]]:
        bounds: dict[str | tuple[int, str], list[float | None]] = {}
        for name, array in self._bound_arrays().items():
            if name.endswith("Intercepts") and not self.getFitIntercept():
                raise OptionError(f"{name} needs fitIntercept=True.")
            for (output, index), value in np.ndenumerate(array):
                coefficient = "(Intercept)" if name.endswith("Intercepts") else f"features[{index}]"
                ends = bounds.setdefault((output, coefficient) if len(array) > 1 else coefficient, [None, None])
                ends[1 if name.startswith("upper") else 0] = value
        return bounds

    def _check_bounds(self, outputs: int, features: int) -> None:
        for name, array in self._bound_arrays().items():
            shape = (outputs, 1 if name.endswith("Intercepts") else features)
            if array.shape != shape:
                raise OptionError(f"{name} has the shape {array.shape}, and this model needs {shape}.")

    def _check_thresholds(self, classes: int) -> None:
        self._checkThresholdConsistency()
        if not 0 <= self.getOrDefault("threshold") <= 1:
            raise OptionError(f"threshold cannot be {self.getOrDefault('threshold')}: it must be from 0 to 1.")
        given = self._given("thresholds")
        if given is not None and (len(given) != classes or min(given) < 0 or given.count(0) > 1):
            raise OptionError(f"thresholds cannot be {given}: it needs {classes} positive values; one may be 0.")


def _column(dataset: DataFrame, param: str, name: str, kind: type, wanted: str) -> Column:
    try:
        with translate_spark_errors():
            found = dataset.select(name).schema[0].dataType
    except DataError as error:
        if "UNRESOLVED_COLUMN" not in str(error):
            raise
        raise _NoColumnError(
            f"{param} names {name!r}, which does not exist. {suggestion(name, dataset.columns)}"
        ) from None
    if not isinstance(found, kind):
        raise DataError(f"{param} names {name!r}, which holds {found.simpleString()}. It must hold {wanted}.")
    return col(name)
