"""What is kept of a ranking: its metrics, its deciles, and a curve short enough to save and to draw."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from logit_spark.evaluation.ranking import Ranking
from logit_spark.families.family import Family

_PERCENTS = np.arange(1, 100) / 100
_SHARES = np.arange(1, 60) / 60


def rank_metrics(ranking: Ranking, family: Family) -> dict[str, float]:
    """The metrics that depend only on the scores' order. They are NaN if one of the two classes has no rows."""
    names = "auc", "average_precision", "ks", "best_threshold", "auc_error_bound"
    if not ranking.has_both_classes:
        return dict.fromkeys(names, np.nan)
    best = float(family.inverse_link(np.array(ranking.best_cut())))
    values = ranking.auc(), ranking.average_precision(), ranking.ks(), best, ranking.auc_doubts().sum()
    return dict(zip(names, map(float, values), strict=True))


def deciles(ranking: Ranking, family: Family) -> dict[str, np.ndarray]:
    """Tenths of the weight, the highest scores first. A tie that spans two tenths is shared between them."""
    passed, found = ranking.above.sum(axis=0)[::-1], ranking.above[1, ::-1]
    tenth = passed[-1] / 10
    ends = tenth * np.arange(11)
    caught = np.interp(ends, passed, found)
    with np.errstate(invalid="ignore"):
        gain = caught / found[-1]
    columns = {
        "weight": np.full(10, tenth),
        "observed": np.diff(caught) / tenth,
        "lift": np.diff(gain) * 10,
        "cumulative_lift": gain[1:] * 10 / np.arange(1, 11),
        "gain": gain[1:],
    }
    if family.has_probability:
        expected = family.inverse_link((ranking.low + ranking.high) / 2) * ranking.sums[:2].sum(axis=0)
        columns["predicted"] = np.diff(np.interp(ends, passed, np.append(0, expected[::-1].cumsum()))) / tenth
    return columns


def coarse(ranking: Ranking, family: Family) -> Ranking:
    """At most about 220 bins, cut at whole percents and at rounded quantiles of each class."""
    rates = ranking.rates[ranking.above[:, 0] > 0]
    quantiles = ranking.high[np.concatenate([np.searchsorted(-rate, -_SHARES) - 1 for rate in rates])]
    # A score can give away its row's values. So the fewer the rows the coarser the grid, and the top is coarsest.
    spread = np.ptp(quantiles) or 1
    rows = max(len(ranking), ranking.sums[:2].sum())
    step, top_step = 10 ** np.floor(np.log10([spread * max(10 / rows, 1e-3), spread]))
    rounded = (np.ceil(quantiles / step) + 0.5) * step
    top = (np.ceil(ranking.high[-1] / top_step) + 0.5) * top_step
    round_cuts = family.link(_PERCENTS) if family.has_probability else [0]
    wanted = np.unique([*rounded[rounded < ranking.high[-1]], top, *round_cuts])
    cuts, firsts = ranking.cut_at(wanted)
    # A cut that was moved to the top of a bin is one row's score, so it goes on to halfway to the next bin.
    cuts = np.where(cuts == wanted, cuts, (cuts + np.append(ranking.low, top)[firsts]) / 2)
    cuts, distinct = np.unique(cuts, return_index=True)
    return from_columns({"margin": cuts, **_between(ranking.above[:, np.append(0, firsts[distinct])])})


def to_columns(ranking: Ranking) -> dict[str, np.ndarray]:
    """Each bin's top, and the weight of each class in it."""
    return {"margin": ranking.high, "negatives": ranking.sums[0], "positives": ranking.sums[1]}


def from_columns(columns: Mapping[str, ArrayLike]) -> Ranking:
    """The ranking that `to_columns` wrote."""
    high = np.array(columns["margin"], float)
    low = np.nextafter(np.append(-np.inf, high[:-1]), np.inf)
    return Ranking(low, high, np.array([columns["negatives"], columns["positives"], np.zeros(len(high))], float))


def _between(above: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(("negatives", "positives"), above[:, :-1] - above[:, 1:], strict=True))
