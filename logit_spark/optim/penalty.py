"""Penalties and bounds, one figure for each coefficient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Penalty:
    """Σ l1 |x| + ½ l2 x², for x between lower and upper."""

    l1: np.ndarray
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Penalty":
        return Penalty(self.l1[index], self.l2[index], self.lower[index], self.upper[index])

    @cached_property
    def is_smooth(self) -> bool:
        """Whether there is no lasso and no bound."""
        return not (self.l1.any() or self.bounded.any())

    @property
    def bounded(self) -> np.ndarray:
        """Which coefficients have a finite bound."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def penalized(self) -> np.ndarray:
        """Which coefficients have a lasso or a ridge."""
        return (self.l1 > 0) | (self.l2 > 0)

    def value(self, x: np.ndarray) -> float:
        """The penalty at `x`."""
        return float(np.vdot(self.l2 * x, x) / 2 + (0 if self.is_smooth else np.vdot(self.l1, np.abs(x))))

    def l1_change(self, x: np.ndarray, moved: np.ndarray) -> float:
        """How much the lasso grows from `x` to `moved`."""
        return 0.0 if self.is_smooth else float(self.l1 @ (np.abs(moved) - np.abs(x)))

    def steepest(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The shortest subgradient, given the smooth part's gradient. It is 0 where x has nowhere better to go."""
        rising = np.where(x < self.upper, gradient + np.where(x < 0, -self.l1, self.l1), 0)
        falling = np.where(x > self.lower, gradient + np.where(x > 0, self.l1, -self.l1), 0)
        return np.minimum(rising, 0) + np.maximum(falling, 0)

    def smooth_box(self, x: np.ndarray, steepest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limits within which the penalty has no corner, on the side where x is or is heading."""
        side = np.where(x != 0, x, -steepest)
        low = np.where((self.l1 > 0) & (side >= 0), np.maximum(self.lower, 0), self.lower)
        high = np.where((self.l1 > 0) & (side <= 0), np.minimum(self.upper, 0), self.upper)
        return low, high
