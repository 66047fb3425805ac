"""What evaluation runs on executors, before the metrics: rows become margins, and labels become classes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.data.label import label_key
from logit_spark.data.reader import Reader, RowCounts
from logit_spark.data.rows import Rows
from logit_spark.data.sums import merge
from logit_spark.evaluation.drift import Baseline
from logit_spark.evaluation.metrics import scores_of
from logit_spark.families.family import Family
from logit_spark.scoring.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class MarginReader(Reader):
    """A reader whose blocks hold margins instead of numbers, so that later passes stage and read very little."""

    family: Family
    scorer: Scorer
    baseline: Baseline | None
    """If given, drift is counted while reading, because the blocks no longer hold the columns."""

    def blocks(self, batches: Iterable, counts: RowCounts, remember_duplicates: bool = False) -> Iterator[Rows]:
        for rows in super().blocks(batches, counts):
            margins = self.scorer.margins_of(rows)
            if self.baseline:
                counts.drift = merge(counts.drift, self.baseline.count(rows, scores_of(self.family, margins)))
            yield Rows(margins, positions={}, has_missing=False, label=rows.label, weight=rows.weight, key=rows.key)


def named_classes(classes: dict[str, int], others: int, rows: Rows) -> np.ndarray:
    """Each row's class, where the user named the values of one class or both."""
    assert rows.label is not None
    return np.array([classes.get(label_key(text), others) for text in rows.label.texts()]).take(rows.label.codes)
