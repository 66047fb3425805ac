"""The passes that measure a model. They return sums of bounded size, on the driver and on executors alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from logit_spark.features.rows import Rows
from logit_spark.kernels.losses import loss_named, probabilities
from logit_spark.kernels.sums import Sums, merge
from logit_spark.stats.drift import Baseline
from logit_spark.stats.ranking import Histogram, Ranking

_BINS_A_CLASS, _BINS_IN_ALL, _BYTES_A_BIN = 1 << 18, 1 << 21, 48
_SCORES_AT_ONCE = 1 << 20
_MOST_SPLITTING_PASSES = 12


def scores_of(margins: np.ndarray) -> np.ndarray:
    """The log-odds of the positive class, or of each class against the rest."""
    if len(margins) > 1:
        is_top = np.arange(len(margins))[:, None] == margins.argmax(axis=0)
        total = special.logsumexp(margins, axis=0)
        # For the likeliest class, 1 − p would lose its digits.
        rest_of_top = special.logsumexp(np.where(is_top, -np.inf, margins), axis=0)
        margins = margins - np.where(is_top, rest_of_top, total + np.log1p(-np.exp(margins - total) * ~is_top))
    # BLAS rounds a row by its place in the block, which must not break a tie between equal rows.
    return np.round(margins * 2.0**36) / 2.0**36


@dataclass(frozen=True)
class Measure:
    """The operation that sums all there is to know about a model on some rows."""

    margins: Callable[[Rows], np.ndarray]
    """Shaped (outputs, rows)."""
    outputs: int
    classes_of: Callable[[Rows], np.ndarray] | None
    """None for rows with no label."""
    baseline: Baseline | None = None
    within: dict[int, np.ndarray] | None = None
    """If given, only these bins of these outputs are wanted."""

    @property
    def capacity(self) -> int:
        return min(_BINS_A_CLASS, _BINS_IN_ALL // self.outputs)

    def __call__(self, blocks: Iterable[Rows]) -> Sums:
        sums: Sums = {}
        for scores, classes, weights in _gathered(self._scored(blocks, sums)):
            for output, bins in (self.within or dict.fromkeys(range(self.outputs))).items():
                positive = classes == (output if self.outputs > 1 else 1)
                histogram = Histogram.of(scores[output], positive, weights, self.capacity, bins)
                merge(sums, {"histograms": {output: histogram}})
        return sums

    def _scored(self, blocks: Iterable[Rows], sums: Sums) -> Iterator[tuple[np.ndarray, ...]]:
        """Each block's scores, classes and weights. What needs no ranking goes into `sums` on the way."""
        for rows in (part for block in blocks for part in block.split(_SCORES_AT_ONCE // self.outputs)):
            margins = self.margins(rows)
            scores, weights = scores_of(margins), rows.weights
            merge(sums, {"rows": len(rows), "weight": weights.sum()})
            if self.baseline:
                merge(sums, {"drift": self.baseline.count(rows, scores)})
            if self.classes_of:
                classes = self.classes_of(rows)
                if not self.within:
                    merge(sums, _totals(margins, classes, weights) | {"labels": _label_counts(rows)})
                yield scores, classes, weights

    def rankings(self, first: Sums, run: Callable[..., Sums]) -> list[Ranking]:
        """Each output's ranking from this operation's result, made precise by further passes if need be."""
        rankings = [histogram.ranking for _, histogram in sorted(first.get("histograms", {}).items())]
        for _ in range(_MOST_SPLITTING_PASSES):
            doubtful = {output: ranking.doubtful(self.capacity // 6) for output, ranking in enumerate(rankings)}
            within = {k: np.array([rankings[k].low[at], rankings[k].high[at]]) for k, at in doubtful.items() if len(at)}
            if not within:
                break
            finer = replace(self, baseline=None, within=within)
            sums = run(finer, "ordering close scores", size=self.size(first["rows"]))
            for output, parts in sums["histograms"].items():
                rankings[output] = rankings[output].with_split(doubtful[output], parts.ranking)
        return rankings

    def size(self, rows: int) -> int:
        """About the bytes of one partition's result."""
        return min(rows, self.capacity) * self.outputs * _BYTES_A_BIN


def _totals(margins: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> Sums:
    is_binary, count = len(margins) == 1, max(len(margins), 2)
    loss = loss_named("logistic", "binomial" if is_binary else "multinomial")
    predicted = margins[0] > 0 if is_binary else margins.argmax(axis=0)
    errors = probabilities(margins) - (classes if is_binary else classes == np.arange(count)[:, None])
    return {
        "log_loss": loss.value_and_slope(margins, loss.targets(classes))[0] @ weights,
        "brier": (errors**2).sum(axis=0) @ weights,
        "confusion": np.bincount(classes * count + predicted, weights, count**2).reshape(count, count),
    }


def _label_counts(rows: Rows) -> Counter:
    assert rows.label is not None
    counts = np.bincount(rows.label.codes, minlength=len(rows.label.hashes))
    return Counter({text: count for text, count in zip(rows.label.texts(), counts.tolist(), strict=True) if count})


def _gathered(pieces: Iterator[tuple[np.ndarray, ...]]) -> Iterator[list[np.ndarray]]:
    """Longer pieces, because merging a histogram costs as much for a few rows as for many."""
    pending: list[tuple[np.ndarray, ...]] = []
    for piece in pieces:
        pending.append(piece)
        if sum(each[0].size for each in pending) >= _SCORES_AT_ONCE:
            yield [np.concatenate(column, axis=-1) for column in zip(*pending, strict=True)]
            pending = []
    if pending:
        yield [np.concatenate(column, axis=-1) for column in zip(*pending, strict=True)]
