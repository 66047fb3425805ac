"""The passes that measure a model. They return sums of bounded size, on the driver and on executors alike."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.data.sums import Summable, merge
from logit_spark.evaluation.drift import Baseline, DriftCounts
from logit_spark.evaluation.ranking import Histogram, Ranking
from logit_spark.families.family import Family

_BINS_A_CLASS, _BINS_IN_ALL, _BYTES_A_BIN = 1 << 18, 1 << 21, 48
_SCORES_AT_ONCE = 1 << 20
_MOST_SPLITTING_PASSES = 12


def scores_of(family: Family, margins: np.ndarray) -> np.ndarray:
    """The family's scores, rounded. BLAS rounds a row by its place in the block, which must not break a tie."""
    return np.round(family.scores(margins) * 2.0**36) / 2.0**36


@dataclass
class Measurements(Summable):
    """What `Measure` finds. Rows with no label give only their number, weight and drift."""

    rows: int = 0
    weight: float = 0.0
    drift: DriftCounts | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """The weighted sum of each of the family's metrics."""
    confusion: np.ndarray | None = None
    labels: dict[str, int] = field(default_factory=dict)
    """The rows of each spelling."""
    histograms: dict[int, Histogram] = field(default_factory=dict)
    """Of each output's scores."""


@dataclass(frozen=True)
class Measure:
    """The pass that sums a model's metrics, score histograms and drift over some rows."""

    family: Family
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
        """The most bins that one output's histogram has."""
        return min(_BINS_A_CLASS, _BINS_IN_ALL // self.outputs)

    def __call__(self, blocks: Iterable[Rows]) -> Measurements:
        total = Measurements()
        output_classes = self.family.output_classes(self.outputs)
        for scores, classes, weights in _gathered(self._scored(blocks, total)):
            for output, bins in (self.within or dict.fromkeys(range(self.outputs))).items():
                is_positive = classes == output_classes[output]
                histogram = Histogram.of(scores[output], is_positive, weights, self.capacity, bins)
                merge(total.histograms, {output: histogram})
        return total

    def _scored(self, blocks: Iterable[Rows], total: Measurements) -> Iterator[tuple[np.ndarray, ...]]:
        """Each block's scores, classes and weights. What needs no ranking goes into `total` on the way."""
        for rows in (part for block in blocks for part in block.split(_SCORES_AT_ONCE // self.outputs)):
            margins = self.margins(rows)
            scores, weights = scores_of(self.family, margins), rows.weights
            drift = self.baseline.count(rows, scores) if self.baseline else None
            total.merge(Measurements(len(rows), weights.sum(), drift))
            if self.classes_of:
                classes = self.classes_of(rows)
                if not self.within:
                    total.merge(self._against_labels(rows, margins, classes))
                yield scores, classes, weights

    def _against_labels(self, rows: Rows, margins: np.ndarray, classes: np.ndarray) -> Measurements:
        assert rows.label is not None
        weights, count = rows.weights, max(self.outputs, 2)
        cells = classes * count + self.family.predictions(margins)
        label_rows = np.bincount(rows.label.codes, minlength=len(rows.label.hashes)).tolist()
        return Measurements(
            metrics={name: values @ weights for name, values in self.family.metrics(margins, classes).items()},
            confusion=np.bincount(cells, weights, count**2).reshape(count, count),
            labels={text: number for text, number in zip(rows.label.texts(), label_rows, strict=True) if number},
        )

    def rankings(self, first: Measurements, run: Callable[..., Measurements]) -> list[Ranking]:
        """Each output's ranking from this pass's result, made precise by further passes if need be."""
        rankings = [histogram.ranking for _, histogram in sorted(first.histograms.items())]
        for _ in range(_MOST_SPLITTING_PASSES):
            doubtful = {output: ranking.doubtful(self.capacity // 6) for output, ranking in enumerate(rankings)}
            within = {k: np.array([rankings[k].low[at], rankings[k].high[at]]) for k, at in doubtful.items() if len(at)}
            if not within:
                break
            finer = replace(self, baseline=None, within=within)
            found = run(finer, "ordering close scores", size=self.size(first.rows))
            for output, parts in found.histograms.items():
                rankings[output] = rankings[output].with_split(doubtful[output], parts.ranking)
        return rankings

    def size(self, rows: int) -> int:
        """About the bytes of one partition's result."""
        return min(rows, self.capacity) * self.outputs * _BYTES_A_BIN


def _gathered(pieces: Iterator[tuple[np.ndarray, ...]]) -> Iterator[list[np.ndarray]]:
    """Join pieces into longer ones, because merging a histogram costs as much for a few rows as for many."""
    pending: list[tuple[np.ndarray, ...]] = []
    for piece in pieces:
        pending.append(piece)
        if sum(each[0].size for each in pending) >= _SCORES_AT_ONCE:
            yield [np.concatenate(column, axis=-1) for column in zip(*pending, strict=True)]
            pending = []
    if pending:
        yield [np.concatenate(column, axis=-1) for column in zip(*pending, strict=True)]
