"""What every family can do. Margins are shaped (outputs, rows), and classes are numbers from 0."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from logit_spark.expressions.tree import Expression, call


@dataclass(frozen=True)
class Family(ABC):
    """A kind of model: its loss, and what its margins mean. The defaults suit two classes with no probability."""

    title: ClassVar[str]
    has_probability: ClassVar[bool] = False
    """Whether the loss is a log likelihood, which also gives standard errors, deviance and calibration."""
    has_margin_per_class: ClassVar[bool] = False
    """If not, one margin is that of the positive class, and the negative class has the margin 0."""
    has_corner: ClassVar[bool] = False
    """Whether the loss has no gradient somewhere, so that it must be fitted `smoothed`."""
    has_flat_part: ClassVar[bool] = False
    """Whether rows that are classified well enough have no loss at all."""

    def outputs(self, classes: int) -> int:
        """How many margins a row has."""
        return classes if self.has_margin_per_class else 1

    def targets(self, classes: np.ndarray) -> np.ndarray:
        """The classes in the coding that the loss is written in."""
        return classes

    @abstractmethod
    def value_and_gradient(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, and its derivative by each margin."""

    @abstractmethod
    def hessian(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's second derivatives, shaped (outputs, outputs, rows)."""

    def smoothed(self, width: float) -> "Family":
        """With any corner rounded over about this much of the margin."""
        return self

    def null_margins(self, class_weights: np.ndarray) -> np.ndarray:
        """The intercepts of a model with no terms, or a good start for them: each class's log odds on the first."""
        logs = np.log(np.maximum(class_weights, 1e-300))
        return (logs - logs[0])[-self.outputs(len(logs)) :]

    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        """Scores as users see a threshold: as probabilities, if there are any."""
        return scores

    def link(self, thresholds: np.ndarray) -> np.ndarray:
        """The inverse of `inverse_link`."""
        return thresholds

    def scores(self, margins: np.ndarray) -> np.ndarray:
        """What ranks the rows for each output's class, against all the others."""
        return margins

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        """Of each output's class."""
        return self.inverse_link(margins)

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        """Each row's class."""
        return (margins[0] > 0).astype(np.intp)

    def probability_expression(self, margin: Expression) -> Expression:
        """`probabilities`, for Spark and the exports."""
        return margin

    def prediction_expression(self, margin: Expression) -> Expression:
        """`predictions`, for Spark and the exports."""
        return call("to_number", call(">", margin, 0.0))

    def metrics(self, margins: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
        """Each row's share of the metrics that are means over rows, other than accuracy."""
        if not self.has_probability:
            return {}
        losses, _ = self.value_and_gradient(margins, self.targets(classes))
        errors = self.probabilities(margins) - (classes == self.output_classes(len(margins))[:, None])
        return {"log_loss": losses, "brier": (errors**2).sum(axis=0)}

    def output_classes(self, outputs: int) -> np.ndarray:
        """The class that each margin stands for."""
        return np.arange(outputs) if self.has_margin_per_class else np.ones(1, np.intp)


class MarginFamily(Family):
    """A loss of the agreement z = gm, for labels g in {−1, +1}. A new one defines `loss` and `second_derivative`."""

    @abstractmethod
    def loss(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss, and its derivative by z."""

    @abstractmethod
    def second_derivative(self, z: np.ndarray) -> np.ndarray:
        """Of the loss, by z."""

    def targets(self, classes: np.ndarray) -> np.ndarray:
        return 2.0 * classes - 1

    def value_and_gradient(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, derivative = self.loss(targets * margins[0])
        return value, (targets * derivative)[None]

    def hessian(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.second_derivative(targets * margins)[None]
