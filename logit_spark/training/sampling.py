"""Decides which rows the pilot gets. A plain random sample would miss the rare classes and levels."""

import numpy as np

from logit_spark.engine.opening import DRIVER_BYTES, DRIVER_ROWS
from logit_spark.features.label import Label
from logit_spark.features.rows import Rows
from logit_spark.passes.survey import Sampler
from logit_spark.training.encoding import Counts


def sample_size(counts: Counts, categories: set[str], row_bytes: float, chosen: int | None) -> int:
    """As the user chose; else all of a table that is within the driver's limits, or as much as is worth having."""
    if chosen:
        return chosen
    most = min(DRIVER_ROWS, int(DRIVER_BYTES / (row_bytes + 8)))  # Each row gets a weight.
    if most >= counts.rows:
        return most
    # A larger sample than this takes longer to fetch and fit than the passes that it saves.
    terms = len(counts.numbers.means) + sum(len(sums.means) for sums in counts.vectors.values())
    terms += sum(counts.levels[name].levels for name in categories)
    return min(most, max(40_000, 150 * terms))


def make_sampler(
    label: Label, class_rows: np.ndarray, counts: Counts, categories: set[str], size: int, seed: int
) -> Sampler:
    """Up to half the sample gives every rare level an equal quota, and the rest gives every class one."""
    if size >= counts.rows:
        return Sampler(label, np.ones(len(class_rows)), np.zeros(0), {}, {}, seed)
    size = int(0.95 * size)  # The number drawn varies.
    tallies = {name: tally for name, tally in counts.levels.items() if name in categories}
    supports = [counts.numbers.nonzero, *(tally.rows for tally in tallies.values())]
    support = np.concatenate(supports + [sums.nonzero for sums in counts.vectors.values()])
    quota = _quota(support[support < counts.rows / 2], size / 2)

    def rates(rows: np.ndarray) -> np.ndarray:
        """What a level adds to the rate that its rows would get anyway. Under a few rows each is no use."""
        wanted = np.minimum(quota / np.maximum(rows, 1), 1) * (rows > 0) * (quota >= 5)
        return np.where(wanted > size / 2 / counts.rows, wanted, 0)

    level_rates = {}
    for name, tally in tallies.items():
        order = np.argsort(tally.hashes)
        level_rates[name] = tally.hashes[order], np.append(rates(tally.rows)[order], 0)
    vector_rates = {name: rates(sums.nonzero) for name, sums in counts.vectors.items()}
    class_rates = np.minimum(_quota(class_rows, size - rates(support) @ support) / class_rows, 1)
    return Sampler(
        label,
        class_rates,
        rates(counts.numbers.nonzero),
        {name: each for name, each in level_rates.items() if each[1].any()},
        {name: each for name, each in vector_rates.items() if each.any()},
        seed,
    )


def _quota(sizes: np.ndarray, budget: float) -> float:
    """The q at which Σ min(size, q) is the budget."""
    if not len(sizes):
        return 0.0
    sizes = np.sort(sizes)
    spent = np.cumsum(sizes) + sizes * np.arange(len(sizes) - 1, -1, -1)
    return float(np.interp(budget, np.append(0, spent), np.append(0, sizes)))


def as_blocks(pieces: list[Rows]) -> list[Rows]:
    """Many small pieces as a few blocks of a good size."""
    blocks, pending, size = [], [], 0
    for piece in pieces:
        pending.append(piece)
        size += piece.nbytes
        if size > piece.block_bytes / 2 or piece is pieces[-1]:
            blocks.append(Rows.concatenate(pending) if len(pending) > 1 else piece)
            pending, size = [], 0
    return blocks
