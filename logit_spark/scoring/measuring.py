"""What evaluation runs on executors, before the metrics: rows become margins, and labels become classes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from logit_spark.errors import DataError
from logit_spark.features.label import label_key
from logit_spark.features.reader import Reader
from logit_spark.features.rows import Rows
from logit_spark.kernels.sums import merge
from logit_spark.scoring.scorer import Scorer, missing_message
from logit_spark.stats.drift import Baseline
from logit_spark.stats.metrics import scores_of


@dataclass(frozen=True, kw_only=True)
class MarginReader(Reader):
    """Its blocks have margins for their numbers, so that later passes stage and read next to nothing."""

    scorer: Scorer
    baseline: Baseline | None
    """The columns are here only now, so their drift is counted on the way, into the account."""

    def blocks(self, batches: Iterable, account: Counter, remember_twins: bool = False) -> Iterator[Rows]:
        for rows in super().blocks(batches, account):
            margins = self.scorer.margins_of(rows)
            if self.baseline:
                merge(account, {"drift": self.baseline.count(rows, scores_of(margins))})
            yield Rows(margins, positions={}, has_gaps=False, label=rows.label, weight=rows.weight, key=rows.key)
        if self.missing == "error":
            for each in self.inputs:
                if account["missing", each.name]:
                    raise DataError(missing_message(each))


def named_classes(classes: dict[str, int], others: int, rows: Rows) -> np.ndarray:
    """Each row's class, where the user named the values of one class or both."""
    assert rows.label is not None
    return np.array([classes.get(label_key(text), others) for text in rows.label.texts()]).take(rows.label.codes)
