"""The second pass: draw the pilot's sample, and take the moments of every column of the design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logit_spark.data.hashing import uniform
from logit_spark.data.label import Label
from logit_spark.data.rows import Rows
from logit_spark.data.sums import Summable
from logit_spark.linalg.parts import with_values
from logit_spark.passes.encoder import EncodedBlock, Encoder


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

    def __call__(self, blocks: Iterable[Rows]) -> list[Rows]:
        return [drawn for drawn in map(self._draw, blocks) if len(drawn)]

    def _draw(self, rows: Rows) -> Rows:
        assert rows.key is not None
        chance = self._chance(rows)
        lots = uniform(rows.key, self.seed + 2**40)
        # Identical rows share a key, so each duplicate gets a random draw of its own.
        duplicates = pd.Index(rows.key).duplicated()
        random = np.random.default_rng([self.seed, int(rows.key.sum()), int(rows.key[0])])
        lots[duplicates] = random.random(duplicates.sum())
        kept = np.flatnonzero(lots < chance)
        return Rows.concatenate([replace(rows[kept], weight=rows.weights[kept] / chance[kept])])

    def _chance(self, rows: Rows) -> np.ndarray:
        chance = self.class_rates[self.label.classes_of(rows)]
        rare = np.flatnonzero(self.number_rates)
        chance += self.number_rates[rare] @ (rows.numbers[rare] != 0)
        for name, (hashes, rates) in self.level_rates.items():
            levels = rows.categories[name]
            chance += rates[levels.positions(hashes)].take(levels.codes)
        for name, rates in self.vector_rates.items():
            matrix = rows.vectors[name].matrix(len(rates))
            chance += (matrix != 0 if isinstance(matrix, np.ndarray) else with_values(matrix, matrix.data != 0)) @ rates
        return np.minimum(chance, 1)


@dataclass
class MomentSums(Summable):
    """Sums of the design's columns. The arrays are flat, so that the tree can shard them."""

    first: np.ndarray
    """Σ w x by (fold, class, column)."""
    second: np.ndarray
    """Σ w x² by (fold, column)."""
    squared_weights: np.ndarray
    """By fold."""
    counts: np.ndarray | None = None
    """Σ x by (class, column). None if the rows have no weights."""


@dataclass
class SampleAndMoments(Summable):
    """The second pass's result."""

    sample: list[Rows]
    moments: MomentSums


@dataclass(frozen=True)
class SampleAndMomentsPass:
    """Takes the moments, and draws the sample unless there is one already."""

    sampler: Sampler | None
    encoder: Encoder
    folds: int

    @property
    def result_bytes(self) -> int:
        """About the size of one partition's moments."""
        return 8 * self.encoder.design.width * (len(self.encoder.label.values) + 1) * max(self.folds, 1)

    def __call__(self, blocks: Iterator[Rows]) -> SampleAndMoments:
        classes, folds, width = len(self.encoder.label.values), max(self.folds, 1), self.encoder.design.width
        sums = MomentSums(np.zeros(folds * classes * width), np.zeros(folds * width), np.zeros(folds))
        sample = []
        for rows in blocks:
            sample += self.sampler([rows]) if self.sampler else []
            for encoded in self.encoder.encoded(iter([rows]), folds * classes):
                self._add(encoded, sums)
        return SampleAndMoments(sample, sums)

    def _add(self, encoded: EncodedBlock, sums: MomentSums) -> None:
        classes, width = len(self.encoder.label.values), self.encoder.design.width
        in_class = encoded.classes == np.arange(classes)[:, None]
        in_fold = encoded.rows.fold == np.arange(self.folds)[:, None] if self.folds else np.ones((1, 1))
        by_fold = encoded.weights * in_fold
        by_fold_and_class = (by_fold[:, None] * in_class).reshape(len(by_fold) * classes, -1)
        encoded.block.rmatvec(by_fold_and_class, sums.first.reshape(-1, width))
        encoded.block.squared().rmatvec(by_fold, sums.second.reshape(-1, width))
        sums.squared_weights += by_fold @ encoded.weights
        if encoded.rows.weight is not None or self.encoder.class_weights is not None:
            if sums.counts is None:
                sums.counts = np.zeros(classes * width)
            encoded.block.rmatvec(in_class.astype(np.float64), sums.counts.reshape(-1, width))
