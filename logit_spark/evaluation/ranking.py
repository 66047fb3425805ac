"""How scores order two classes: a histogram of bounded size, with bounds on the error of its metrics.

Each bin keeps its lowest and highest score. A bin with one score is a true tie. In any other bin the order
is unknown, which bounds the error of each metric. Bins that allow too much error are split by another pass.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

TOLERANCE = 1e-6
"""The most that AUC and KS can be off, whatever the order within bins."""

# Average precision is estimated within bins, which lands far closer than this worst case.
_PRECISION_TOLERANCE = 3e-5
# No bin straddles a threshold of four decimals, so the confusion matrix there is exact.
_ROUND_CUTS = special.logit(np.arange(1, 10_000) / 10_000)
_PLACE_BITS = 44
"""A score's key is the number of its cell, between two cuts, then this many bits for its place."""


@dataclass(frozen=True)
class Ranking:
    """Disjoint bins of scores, in rising order."""

    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray
    """Shaped (3, bins): the weight of negatives, of positives, and the positives' sum of squared weights."""

    def __len__(self) -> int:
        return len(self.low)

    def merged(self, starts: np.ndarray) -> "Ranking":
        """One bin for each run of bins."""
        if len(starts) == len(self):
            return self
        low, high = np.minimum.reduceat(self.low, starts), np.maximum.reduceat(self.high, starts)
        return Ranking(low, high, np.add.reduceat(self.sums, starts, axis=1))

    def take(self, bins: np.ndarray) -> "Ranking":
        """Some of the bins, by position."""
        return Ranking(self.low[bins], self.high[bins], self.sums.take(bins, axis=1))

    def joined(self, other: "Ranking") -> tuple["Ranking", np.ndarray]:
        """The bins of both, and the order that they were put in."""
        low = np.concatenate([self.low, other.low])
        both = Ranking(low, np.concatenate([self.high, other.high]), np.hstack([self.sums, other.sums]))
        order = np.argsort(low, kind="stable")
        return both.take(order), order

    @cached_property
    def above(self) -> np.ndarray:
        """Shaped (2, bins + 1): the weight of negatives and of positives in each bin and all higher ones."""
        return np.hstack([np.cumsum(self.sums[:2, ::-1], axis=1)[:, ::-1], np.zeros((2, 1))])

    @property
    def has_both_classes(self) -> bool:
        """Whether both the negatives and the positives have weight."""
        return bool(self.above[:, 0].all())

    @cached_property
    def rates(self) -> np.ndarray:
        """`above` as false and true positive rates."""
        with np.errstate(invalid="ignore"):
            return self.above / self.above[:, :1]

    def auc(self) -> float:
        """The area under the ROC curve."""
        false, true = self.rates
        return float((false[:-1] - false[1:]) @ (true[:-1] + true[1:]) / 2)

    def ks(self) -> float:
        """The Kolmogorov–Smirnov distance between the two classes' scores."""
        return float(np.abs(self.rates[1] - self.rates[0]).max())

    def average_precision(self) -> float:
        """The mean of the precision at each positive. NaN if there is none."""
        bins = np.flatnonzero(self.sums[1])
        negative, positive, squares = self.sums[:, bins]
        # A tie is passed all at once. Elsewhere a positive has, on average, itself and half the others ahead.
        tie = self.low[bins] == self.high[bins]
        true = self.above[1, bins + 1] + np.where(tie, positive, (positive + squares / positive) / 2)
        false = self.above[0, bins + 1] + np.where(tie, negative, negative / 2)
        return float(positive @ (true / (true + false)) / positive.sum()) if len(bins) else np.nan

    def best_cut(self) -> float:
        """The score above which predicting positive gives the greatest true less false positive rate."""
        first = int(np.argmax(self.rates[1, 1:] - self.rates[0, 1:])) + 1
        return float(self.high[-1] if first == len(self) else (self.high[first - 1] + self.low[first]) / 2)

    def cut_at(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cuts, each moved to the top of any bin that it falls in, and the first bin above each."""
        first = np.searchsorted(self.low, cuts, side="right")
        return np.where(first > 0, np.maximum(cuts, self.high[first - 1]), cuts), first

    def auc_doubts(self) -> np.ndarray:
        """How far each bin can move the AUC."""
        return np.diff(self.rates[0]) * np.diff(self.rates[1]) / 2 * (self.low < self.high)

    def doubtful(self, most: int) -> np.ndarray:
        """Up to `most` bins to split, in order. Empty once every metric is within its tolerance."""
        wide = self.low < self.high
        if not (wide.any() and self.has_both_classes):
            return np.zeros(0, np.intp)
        (false, true), (negatives, positives) = self.rates, self.above
        greatest_distance = np.maximum(true[:-1] - false[1:], false[:-1] - true[1:])
        hides_ks = wide & (greatest_distance > self.ks() + TOLERANCE)
        with np.errstate(invalid="ignore"):
            best = positives[:-1] / (positives[:-1] + negatives[1:])
            worst = positives[1:] / (positives[1:] + negatives[:-1])
        precision_doubts = np.nan_to_num(-np.diff(true) * (best - worst)) * wide

        urgency = hides_ks.astype(float)
        for doubts in (self.auc_doubts() / TOLERANCE, precision_doubts / _PRECISION_TOLERANCE):
            if doubts.sum() > 1:
                urgency += doubts
        worst_first = np.argsort(-urgency)[:most]
        return np.sort(worst_first[urgency[worst_first] > 0])

    def with_split(self, bins: np.ndarray, parts: "Ranking") -> "Ranking":
        """With some bins replaced by their finer parts."""
        return self.take(np.delete(np.arange(len(self)), bins)).joined(parts)[0]


@dataclass(frozen=True)
class Histogram:
    """A ranking that can be merged. Scores share a bin when their keys agree but for the last `shift` bits.

    The shift is the least that keeps to the capacity, so the result is the same however rows are partitioned.
    """

    ranking: Ranking
    keys: np.ndarray
    shift: int
    capacity: int

    @staticmethod
    def of(
        scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, capacity: int, within: np.ndarray | None
    ) -> "Histogram":
        """The histogram of some scores. `within`, shaped (2, bins), keeps only those between a low and its high."""
        order = np.argsort(scores)
        if within is None:
            cells = np.searchsorted(_ROUND_CUTS, scores[order])
            places = _float_places(scores[order])
        else:
            cells = np.searchsorted(within[0], scores[order], side="right") - 1
            inside = (cells >= 0) & (scores[order] <= within[1, cells])
            order, cells = order[inside], cells[inside]
            low, high = within[:, cells]
            places = ((scores[order] - low) / (high - low) * (2**_PLACE_BITS - 1)).astype(np.int64)
        scores, weights, positive = scores[order], weights[order], positive[order]
        sums = np.array([weights * ~positive, weights * positive, weights**2 * positive])
        return Histogram(Ranking(scores, scores, sums), cells << _PLACE_BITS | places, 0, capacity)._compact()

    def __add__(self, other: "Histogram") -> "Histogram":
        ranking, order = self.ranking.joined(other.ranking)
        keys = np.concatenate([self.keys, other.keys])[order]
        return Histogram(ranking, keys, max(self.shift, other.shift), self.capacity)._compact()

    def _compact(self) -> "Histogram":
        if not len(self.keys):
            return self
        # Neighbours are in different bins while the shift leaves a bit in which they differ.
        differences, shift = self.keys[1:] ^ self.keys[:-1], self.shift
        if len(differences) >= self.capacity:
            decisive = int(np.partition(differences, -self.capacity)[-self.capacity])
            shift = min(max(shift, decisive.bit_length()), _PLACE_BITS)
        starts = np.append(0, np.flatnonzero(differences >> shift) + 1)
        return Histogram(self.ranking.merged(starts), self.keys[starts], shift, self.capacity)


def _float_places(scores: np.ndarray) -> np.ndarray:
    """Integers in the order of the scores, evenly spaced around zero and logarithmic far from it."""
    return ((np.arcsinh(scores).clip(-63, 63) + 64) * 2 ** (_PLACE_BITS - 7)).astype(np.int64)
