"""The moments of every column of the design, from one pass's sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logit_spark.passes.sample_and_moments import MomentSums


@dataclass(frozen=True)
class Moments:
    """Sums are of the columns less `center`. Column 0 is all ones, so it holds the weights."""

    center: np.ndarray
    first: np.ndarray
    """Σ w x by (fold, class, column)."""
    second: np.ndarray
    """Σ w x² by (fold, column)."""
    squared_weights: np.ndarray
    counts: np.ndarray
    """Σ x by (class, column): the rows of a level."""

    @classmethod
    def of(cls, sums: MomentSums, center: np.ndarray) -> "Moments":
        """From a pass's flat arrays."""
        second = sums.second.reshape(-1, len(center))
        first = sums.first.reshape(len(second), -1, len(center))
        counts = first.sum(axis=0) if sums.counts is None else sums.counts.reshape(-1, len(center))
        return cls(center, first, second, sums.squared_weights, counts)

    def of_folds(self, kept: np.ndarray) -> "Moments":
        """The moments of the folds in a mask. `counts` stays that of all rows."""
        return Moments(self.center, self.first[kept], self.second[kept], self.squared_weights[kept], self.counts)

    @cached_property
    def by_class(self) -> np.ndarray:
        """Σ w x by (class, column)."""
        return self.first.sum(axis=0)

    @property
    def class_weights(self) -> np.ndarray:
        """The total weight of each class."""
        return self.by_class[:, 0]

    @property
    def weight(self) -> float:
        """The total weight."""
        return float(self.class_weights.sum())

    @property
    def rows(self) -> int:
        """How many rows there are."""
        return round(self.counts[:, 0].sum())

    @cached_property
    def _centered_means(self) -> np.ndarray:
        return self.by_class.sum(axis=0) / self.weight

    @cached_property
    def means(self) -> np.ndarray:
        """Each column's weighted mean."""
        return self.center + self._centered_means

    @cached_property
    def variances(self) -> np.ndarray:
        """Each column's weighted variance, and exactly 0 if that is within rounding error."""
        squares = self.second.sum(axis=0) / self.weight
        variances = squares - self._centered_means**2
        return np.where(variances > np.maximum(1e-12 * squares, (1e-13 * self.center) ** 2), variances, 0)

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each column's standard deviation, with the weighted correction for bias that MLlib makes."""
        return np.sqrt(self.variances / max(1 - self.squared_weights.sum() / self.weight**2, 1e-300))

    def null_gradient(self) -> np.ndarray:
        """By (class, column), of the mean logistic loss of the model with only an intercept."""
        return (np.outer(self.class_weights, self._centered_means) - self.by_class) / self.weight
