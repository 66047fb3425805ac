"""What each column adds to a row's margin, against the average training row. Runs on executors."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logit_spark.scoring.scorer import Columns, Scorer


@dataclass(frozen=True, eq=False)
class Explainer:
    """Finds each row's `top` reasons. `means` are those of the design's columns in training."""

    scorer: Scorer
    means: np.ndarray
    top: int | None

    @cached_property
    def _columns(self) -> dict[str, tuple[Scorer, np.ndarray]]:
        """Each column's share of the model, and its mean effect on each output."""
        spans = defaultdict(list)
        for term, span in self.scorer.design.spans:
            spans[term.name].append((term, self.scorer.estimates[:, span] @ self.means[span]))
        return {
            name: (self.scorer.part(term for term, _ in own), np.sum([effect for _, effect in own], axis=0))
            for name, own in spans.items()
        }

    @property
    def reasons(self) -> list[str]:
        """The name of each term, and of the offset."""
        return [*self._columns, *([self.scorer.offset.name] if self.scorer.offset else [])]

    @property
    def shown(self) -> int:
        """How many reasons a row gets."""
        return min(self.top or len(self.reasons), len(self.reasons))

    def __call__(self, columns: Columns, count: int) -> np.ndarray:
        """For each row: the output explained, its base, then each reason's number and contribution in turn."""
        rows, effects = self.scorer.read(columns, count), self._columns.values()
        bases = self.scorer.estimates[:, 0] + sum(mean for _, mean in effects)
        shares = np.empty((len(self.reasons), len(bases), count))
        for share, (part, mean) in zip(shares, effects, strict=False):
            share[:] = part.products(rows) - mean[:, None]
        if rows.offset is not None:
            shares[-1] = rows.offset
        output = (bases[:, None] + shares.sum(axis=0)).argmax(axis=0)
        contributions = shares[:, output, np.arange(count)].T
        order = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, : self.shown]
        pairs = np.dstack([order, np.take_along_axis(contributions, order, axis=1)]).reshape(count, 2 * self.shown)
        result = np.column_stack([output, bases[output], pairs])
        result[self.scorer.unscored(rows)] = np.nan
        return result
