"""The histogram's metrics against scikit-learn, on scores chosen to be hard for a histogram."""

from functools import reduce
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pytest
from scipy import special
from sklearn import metrics

from logit_spark.data.arrow import read_levels
from logit_spark.data.rows import Rows
from logit_spark.data.sums import merge
from logit_spark.engine.engines import Engine
from logit_spark.evaluation import metrics as ours
from logit_spark.evaluation.curves import coarse, deciles
from logit_spark.evaluation.ranking import Histogram
from logit_spark.families.logistic import BinaryLogistic
from logit_spark.spark import serialization


class Partitioned(Engine):
    """Runs an operation on each block apart, and merges the results as they would arrive from executors."""

    def __init__(self, scores, y, weights, partitions):
        rows = Rows(scores[None], {}, False, label=read_levels(pa.array(y)), weight=weights, fold=y.astype(np.uint8))
        self.blocks = list(rows.split(-(-len(y) // partitions)))

    def run(self, operation, name, *, size=0, held_out=False):
        self.passes += 1
        return reduce(merge, (serialization.loads(serialization.dumps(operation([rows]))) for rows in self.blocks))


def ranked(scores, y, weights=None, partitions=3):
    engine = Partitioned(scores, y, weights, partitions)
    measure = ours.Measure(BinaryLogistic(), attrgetter("numbers"), 1, lambda rows: rows.fold.astype(int))
    return measure.rankings(engine.run(measure, ""), engine.run)[0], engine.passes


def assert_matches_sklearn(ranking, scores, y, weights):
    false, true, _ = metrics.roc_curve(y, scores, sample_weight=weights)
    precision = metrics.average_precision_score(y, scores, sample_weight=weights)
    assert ranking.auc() == pytest.approx(metrics.auc(false, true), abs=1e-6)
    assert ranking.ks() == pytest.approx(np.abs(true - false).max(), abs=1e-6)
    assert ranking.average_precision() == pytest.approx(precision, abs=1e-6)
    assert ranking.auc_doubts().sum() <= 1e-6


def drawn(kind, count, rng):
    z = rng.standard_normal(count)
    y = rng.random(count) < special.expit(z - (9.7 if kind == "rare" else 1))
    scores = {"ties": z.round(1), "narrow": 3 + 1e-3 * z, "huge": 1e4 * z, "half tied": np.maximum(z, 0)}
    return scores.get(kind, z), y


@pytest.mark.parametrize("kind", ["plain", "ties", "rare", "narrow", "huge", "half tied"])
def test_more_scores_than_bins(kind):
    rng = np.random.default_rng(1)
    scores, y = drawn(kind, 600_000, rng)
    weights = rng.exponential(size=len(y)) if kind in ("ties", "half tied", "huge") else None
    ranking, passes = ranked(scores, y, weights)
    assert_matches_sklearn(ranking, scores, y, weights)
    assert passes <= 4


def test_an_order_hidden_inside_bins_is_found(monkeypatch):
    """Each positive is a hair above its negative twin, so the first pass takes every pair for a tie."""
    monkeypatch.setattr(ours, "_BINS_A_CLASS", 1024)
    scores = np.repeat(np.arange(400) / 100 + 0.001234, 4) + np.tile([0, 1e-9, 2e-9, 3e-9], 400)
    y = np.tile([False, False, True, True], 400)
    ranking, passes = ranked(scores, y)
    assert passes > 1
    assert_matches_sklearn(ranking, scores, y, None)


@pytest.mark.parametrize("seed", range(25))
def test_small_tables_are_exact_in_one_pass(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 300)
    scores = (rng.standard_normal(count) * 10.0 ** rng.integers(-1, 3)).round(rng.integers(0, 4))
    y, weights = np.append([True, False], rng.random(count - 2) < rng.random()), rng.exponential(size=count)
    ranking, passes = ranked(scores, y, weights, partitions=rng.integers(1, 9))
    assert passes == 1
    assert_matches_sklearn(ranking, scores, y, weights)

    short = coarse(ranking, BinaryLogistic())
    np.testing.assert_allclose(short.above[1, 1:], [weights[y & (scores > cut)].sum() for cut in short.high], atol=1e-9)
    np.testing.assert_allclose(short.above[:, 0], [weights[~y].sum(), weights[y].sum()])
    assert deciles(ranking, BinaryLogistic())["observed"].mean() == pytest.approx(np.average(y, weights=weights))


def test_a_full_histogram_is_the_same_however_rows_are_partitioned():
    scores, y = drawn("plain", 100_000, np.random.default_rng(2))

    def histogram(part):
        return Histogram.of(scores[part], y[part], np.ones(len(part)), 20_000, None)

    whole = histogram(np.arange(len(y))).ranking
    merged = reduce(Histogram.__add__, map(histogram, np.array_split(np.argsort(y), 7))).ranking
    assert len(whole) <= 20_000
    for name in ("low", "high", "sums"):
        np.testing.assert_array_equal(getattr(merged, name), getattr(whole, name))

    cuts = special.logit(np.array([0.0123, 0.5, 0.7777]))
    used, first = whole.cut_at(cuts)
    np.testing.assert_array_equal(used, cuts)
    assert whole.above[1, first].tolist() == [y[scores > cut].sum() for cut in cuts]
