"""The second pass: draw the pilot's sample, and take the moments of every term."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logit_spark.features.label import Label
from logit_spark.features.rows import Rows
from logit_spark.kernels.hashing import uniform
from logit_spark.kernels.parts import with_values
from logit_spark.kernels.sums import Sums, merge
from logit_spark.passes.cases import Encoder


@dataclass(frozen=True)
class Sampler:
    """Keeps each row by chance, and weights it by the inverse. A rare class, level or flag raises the chance."""

    label: Label
    class_rates: np.ndarray
    number_rates: np.ndarray
    level_rates: dict[str, tuple[np.ndarray, np.ndarray]]
    """A category's sorted hashes, and their rates followed by a 0."""
    vector_rates: dict[str, np.ndarray]
    seed: int

    def draw(self, rows: Rows) -> Rows:
        assert rows.key is not None
        chance = self._chance(rows)
        lots = uniform(rows.key, self.seed + 2**40)
        # Identical rows share a key, and must not all come or all stay.
        twins = pd.Index(rows.key).duplicated()
        lots[twins] = np.random.default_rng([self.seed, int(rows.key.sum()), int(rows.key[0])]).random(twins.sum())
        kept = np.flatnonzero(lots < chance)
        return Rows.concatenate([replace(rows[kept], weight=rows.weights[kept] / chance[kept])])

    def _chance(self, rows: Rows) -> np.ndarray:
        chance, rare = self.class_rates[self.label.classes_of(rows)], np.flatnonzero(self.number_rates)
        chance += self.number_rates[rare] @ (rows.numbers[rare] != 0)
        for name, (hashes, rates) in self.level_rates.items():
            levels = rows.categories[name]
            chance += rates[levels.positions(hashes)].take(levels.codes)
        for name, rates in self.vector_rates.items():
            matrix = rows.vectors[name].matrix(len(rates))
            chance += (matrix != 0 if isinstance(matrix, np.ndarray) else with_values(matrix, matrix.data != 0)) @ rates
        return np.minimum(chance, 1)


@dataclass(frozen=True)
class Moments:
    encoder: Encoder
    folds: int

    @property
    def result_bytes(self) -> int:
        return 8 * self.encoder.design.width * (len(self.encoder.label.values) + 1) * max(self.folds, 1)

    def add(self, rows: Rows, total: Sums) -> None:
        """Flat arrays: "first" by (fold, class, term), "second" by (fold, term), "counts" by (class, term)."""
        classes, folds, width = len(self.encoder.label.values), max(self.folds, 1), self.encoder.design.width
        if "first" not in total:
            total |= {"first": np.zeros(folds * classes * width), "second": np.zeros(folds * width)}
        for cases in self.encoder.cases(iter([rows]), folds * classes):
            in_class = cases.classes == np.arange(classes)[:, None]
            by_fold = cases.weights * (cases.rows.fold == np.arange(folds)[:, None] if self.folds else np.ones((1, 1)))
            by_both = (by_fold[:, None] * in_class).reshape(folds * classes, -1)
            cases.block.rmatvec(by_both, total["first"].reshape(-1, width))
            cases.block.squared().rmatvec(by_fold, total["second"].reshape(-1, width))
            merge(total, {"squared weights": by_fold @ cases.weights})
            if rows.weight is not None or self.encoder.class_weights is not None:
                counts = total.setdefault("counts", np.zeros(classes * width))
                cases.block.rmatvec(in_class.astype(np.float64), counts.reshape(-1, width))


@dataclass(frozen=True)
class Survey:
    sampler: Sampler | None
    moments: Moments | None

    def __call__(self, blocks: Iterator[Rows]) -> Sums:
        total: Sums = {}
        drawn = []
        for rows in blocks:
            if self.sampler:
                drawn.append(self.sampler.draw(rows))
            if self.moments:
                self.moments.add(rows, total)
        return total | {"sample": [rows for rows in drawn if len(rows)]}
