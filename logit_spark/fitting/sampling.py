"""Decides which rows the pilot gets. A uniform random sample would miss the rare classes and levels."""

import numpy as np

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.label import Label
from logit_spark.data.rows import Rows
from logit_spark.engine.open_table import DRIVER_BYTES, DRIVER_ROWS
from logit_spark.passes.sample_and_moments import Sampler


def sample_size(stats: ColumnStats, categories: set[str], row_bytes: float, chosen: int | None) -> int:
    """How many rows to sample: `chosen`, else all of a table within the driver's limits, else enough for a pilot."""
    if chosen:
        return chosen
    most = min(DRIVER_ROWS, int(DRIVER_BYTES / (row_bytes + 8)))  # Each row gets a weight.
    if most >= stats.rows:
        return most
    # A larger sample than this takes longer to fetch and fit than the passes that it saves.
    columns = len(stats.numbers.mean) + sum(len(sums.mean) for sums in stats.vectors.values())
    columns += sum(stats.levels[name].levels for name in categories)
    return min(most, max(40_000, 150 * columns))


def make_sampler(
    label: Label, class_rows: np.ndarray, stats: ColumnStats, categories: set[str], size: int, seed: int
) -> Sampler:
    """Up to half the sample gives every rare level an equal quota, and the rest gives every class one."""
    if size >= stats.rows:
        return Sampler(label, np.ones(len(class_rows)), np.zeros(0), {}, {}, seed)
    size = int(0.95 * size)  # The number drawn varies.
    by_category = {name: level_counts for name, level_counts in stats.levels.items() if name in categories}
    supports = [stats.numbers.nonzero, *(level_counts.rows for level_counts in by_category.values())]
    support = np.concatenate(supports + [sums.nonzero for sums in stats.vectors.values()])
    quota = _quota(support[support < stats.rows / 2], size / 2)

    def rates(rows: np.ndarray) -> np.ndarray:
        """What each level adds to its rows' chance of being drawn. A quota under five rows is ignored."""
        wanted = np.minimum(quota / np.maximum(rows, 1), 1) * (rows > 0) * (quota >= 5)
        return np.where(wanted > size / 2 / stats.rows, wanted, 0)

    level_rates = {}
    for name, level_counts in by_category.items():
        order = np.argsort(level_counts.hashes)
        level_rates[name] = level_counts.hashes[order], np.append(rates(level_counts.rows)[order], 0)
    vector_rates = {name: rates(sums.nonzero) for name, sums in stats.vectors.items()}
    class_rates = np.minimum(_quota(class_rows, size - rates(support) @ support) / class_rows, 1)
    return Sampler(
        label,
        class_rates,
        rates(stats.numbers.nonzero),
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
    """Join many small pieces into a few blocks of the usual size."""
    blocks, pending, size = [], [], 0
    for piece in pieces:
        pending.append(piece)
        size += piece.nbytes
        if size > piece.block_bytes / 2 or piece is pieces[-1]:
            blocks.append(Rows.concatenate(pending) if len(pending) > 1 else piece)
            pending, size = [], 0
    return blocks
