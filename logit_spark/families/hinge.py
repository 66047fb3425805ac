"""Support vector machines."""

from dataclasses import dataclass

import numpy as np

from logit_spark.families.family import MarginFamily
from logit_spark.families.logistic import SignedLogistic


@dataclass(frozen=True)
class Hinge(MarginFamily):
    """max(0, 1 − gm), with its corner rounded from above over about `width`. Width 0 is the hinge itself."""

    title = "Hinge-loss SVM"
    has_corner = True
    has_flat_part = True

    width: float = 0.0

    def loss(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.width:
            return np.maximum(1 - z, 0), -1.0 * (z < 1)
        value, derivative = SignedLogistic().loss((z - 1) / self.width)
        return self.width * value, derivative

    def second_derivative(self, z: np.ndarray) -> np.ndarray:
        if not self.width:
            return np.zeros_like(z)
        return SignedLogistic().second_derivative((z - 1) / self.width) / self.width

    def smoothed(self, width: float) -> "Hinge":
        return Hinge(width)


class SquaredHinge(MarginFamily):
    """max(0, 1 − gm)²."""

    title = "Squared-hinge SVM"
    has_flat_part = True

    def loss(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shortfall = np.maximum(1 - z, 0)
        return shortfall**2, -2 * shortfall

    def second_derivative(self, z: np.ndarray) -> np.ndarray:
        return 2.0 * (z < 1)
