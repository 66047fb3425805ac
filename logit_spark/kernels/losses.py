"""Pointwise losses. Margins have one row per output: one for two classes, one per class for more."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


class Loss(ABC):
    def targets(self, classes: np.ndarray) -> np.ndarray:
        """Class numbers (0 is negative, 1 positive) in the coding that this loss's formula is written in."""
        return classes

    @abstractmethod
    def value_and_slope(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, and its derivative by each margin."""

    @abstractmethod
    def curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's second derivatives, shaped (outputs, outputs, rows)."""


class BinaryLogistic(Loss):
    """−y log σ(m) − (1 − y) log(1 − σ(m)), for y in {0, 1}."""

    def targets(self, classes: np.ndarray) -> np.ndarray:
        return classes.astype(np.float64)

    def value_and_slope(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        m, y = margins[0], targets
        # σ(m) = a / (a + b) and 1 − σ(m) = b / (a + b), with neither exponent above zero.
        log_a, log_b = np.minimum(m, 0), np.minimum(-m, 0)
        a, b = np.exp(log_a), np.exp(log_b)
        log_sum = np.log1p(a * b)
        value = y * (log_sum - log_a) + (1 - y) * (log_sum - log_b)
        # σ(m) − y, arranged so that nothing cancels when σ(m) is near 1.
        return value, (((1 - y) * a - y * b) / (a + b))[None]

    def curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        tail = np.exp(-np.abs(margins))
        return (tail / (1 + tail) ** 2)[None]


class MarginLoss(Loss):
    """A loss of the agreement z = gm, for g in {−1, +1}. A new one defines the two methods of z."""

    @abstractmethod
    def of_agreement(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss and its derivative by z."""

    @abstractmethod
    def bend(self, z: np.ndarray) -> np.ndarray:
        """The second derivative by z."""

    def targets(self, classes: np.ndarray) -> np.ndarray:
        return 2.0 * classes - 1

    def value_and_slope(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.of_agreement(targets * margins[0])
        return value, (targets * slope)[None]

    def curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.bend(targets * margins)[None]


class SignedLogistic(MarginLoss):
    """log(1 + e^−gm)."""

    def of_agreement(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tail = np.exp(-np.abs(z))
        return np.log1p(tail) - np.minimum(z, 0), -np.maximum(tail, z < 0) / (1 + tail)

    def bend(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))))


class SquaredHinge(MarginLoss):
    """max(0, 1 − gm)²."""

    def of_agreement(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shortfall = np.maximum(1 - z, 0)
        return shortfall**2, -2 * shortfall

    def bend(self, z: np.ndarray) -> np.ndarray:
        return 2.0 * (z < 1)


@dataclass(frozen=True)
class Hinge(MarginLoss):
    """max(0, 1 − gm), with its corner rounded from above over about `width`. Width 0 is the hinge itself."""

    width: float = 0.0

    def of_agreement(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.width:
            return np.maximum(1 - z, 0), -1.0 * (z < 1)
        value, slope = SignedLogistic().of_agreement((z - 1) / self.width)
        return self.width * value, slope

    def bend(self, z: np.ndarray) -> np.ndarray:
        return SignedLogistic().bend((z - 1) / self.width) / self.width if self.width else np.zeros_like(z)


class Multinomial(Loss):
    """log Σ e^m − m[class]."""

    def value_and_slope(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = margins - margins.max(axis=0)
        slope = np.exp(shifted)
        total = slope.sum(axis=0)
        slope /= total
        own = targets, np.arange(len(targets))
        slope[own] -= 1
        return np.log(total) - shifted[own], slope

    def curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        p = probabilities(margins)
        return p[:, None] * (np.eye(len(p))[:, :, None] - p)


def probabilities(margins: np.ndarray) -> np.ndarray:
    """The probability of the positive class from one row of margins, or of each class from several."""
    if len(margins) == 1:
        tail = np.exp(-np.abs(margins))
        return np.maximum(tail, margins > 0) / (1 + tail)
    odds = np.exp(margins - margins.max(axis=0))
    return odds / odds.sum(axis=0)


def loss_named(loss: str, family: str = "binomial", formulation: str = "binary") -> Loss:
    if family == "multinomial":
        return Multinomial()
    logistic = SignedLogistic() if formulation == "signed" else BinaryLogistic()
    return {"logistic": logistic, "hinge": Hinge(), "squared_hinge": SquaredHinge()}[loss]
