import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from logit_spark import LogitSparkError, fit
from logit_spark.column_type import ColumnType
from logit_spark.data.inputs import Input
from logit_spark.data.reader import Reader, RowCounts
from logit_spark.expressions.tree import Column

OPTIONS = {"label": "y", "features": ["a", "b", "c", "d", "plan"], "weight": "w"}


def folds_of(groups, count):
    group = Input("g", "category", Column(("g",), ColumnType("text")))
    (rows,) = Reader((), group=group, folds=count).blocks([pa.table({"c0": groups})], RowCounts())
    return rows.fold


@pytest.mark.parametrize("alpha", [0, 1])
def test_cross_validated_losses_equal_those_of_separate_fits(mixed, alpha):
    mixed["g"] = mixed.index // 4
    # A level that one fold's training rows lack.
    mixed["plan"] = mixed.plan.replace("silver", "basic").where(mixed.g > 0, "rare")
    penalties, folds = [0.1, 0.01, 0.0001], folds_of(mixed.g, 3)
    model = fit(mixed, **OPTIONS, reg_param=penalties, elastic_net_param=alpha, folds=3, fold_group="g")
    for at, reg_param in enumerate(penalties):
        for fold in range(3):
            held = mixed[folds == fold]
            separate = fit(mixed[folds != fold], **OPTIONS, reg_param=reg_param, elastic_net_param=alpha)
            expected = log_loss(held.y, separate.transform(held).probability, sample_weight=held.w)
            assert model.cv_curve[f"fold_{fold}"][at] == pytest.approx(expected, abs=1e-7)

    best = model.cv_curve.reg_param[model.cv_curve.loss.idxmin()]
    refit = fit(mixed, **OPTIONS, reg_param=best, elastic_net_param=alpha).coefficients.estimate
    assert model.statistics["reg_param"] == best
    assert_allclose(model.coefficients.estimate, refit, atol=1e-7)
    on_path = model.cv_path[model.cv_path.reg_param == best].set_index("term").estimate
    assert_allclose(on_path, refit[refit != 0], atol=1e-5)


def test_the_automatic_path_starts_empty_and_one_se_is_sparser(mixed):
    model = fit(mixed, **OPTIONS, reg_param="auto", elastic_net_param=1, select="one_se")
    curve = model.cv_curve
    assert curve.nonzero.iloc[0] <= 1 < curve.nonzero.iloc[-1]
    (best,), (one_se,) = curve[curve.best].itertuples(), curve[curve.one_se].itertuples()
    assert model.statistics["reg_param"] == one_se.reg_param > best.reg_param
    assert one_se.loss <= best.loss + best.std_error < curve.loss[one_se.Index - 1]


def test_folds_ignore_row_order_and_follow_the_seed(mixed):
    def losses(table, seed):
        return fit(table, **OPTIONS, reg_param=[0.1, 0.01], seed=seed).cv_curve.fold_0

    assert_allclose(losses(mixed[::-1], 0), losses(mixed, 0), atol=1e-7)
    assert not np.allclose(losses(mixed, 1), losses(mixed, 0), atol=1e-4)


def test_identical_rows_are_split_one_by_one(monkeypatch):
    monkeypatch.setattr("logit_spark.data.reader._BLOCK_ROWS", 50)
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1] * 500, "y": [0, 0, 1, 0, 1, 1] * 500})
    model = fit(table, label="y", validation=0.25)
    assert model.account.rows_held_out == pytest.approx(750, abs=70)
    assert model.validation.auc == pytest.approx(2 / 3, abs=0.05)


def test_too_few_groups_for_the_folds(mixed):
    with pytest.raises(LogitSparkError, match="too few rows or groups"):
        fit(mixed, label="y", features=["a"], reg_param=[1, 0.1], fold_group="plan")


@pytest.mark.core
def test_distributed_folds_and_validation_are_the_drivers_whatever_the_partitions(spark, mixed):
    table = pd.concat([mixed, mixed[:300]], ignore_index=True)
    options = OPTIONS | {"reg_param": [0.03, 0.003], "elastic_net_param": [0.5, 1], "validation": 0.2, "tol": 1e-13}
    expected = fit(table, **options)
    found = fit(spark.createDataFrame(table).repartition(5), **options, sample_rows=600)
    assert found.account.rows_used + found.account.rows_held_out == 2300
    assert found.account.rows_used == expected.account.rows_used
    assert_allclose(found.cv_curve.loss, expected.cv_curve.loss, atol=1e-7)
    assert found.validation.auc == pytest.approx(expected.validation.auc, abs=1e-6)
    assert found.convergence.passes < 20  # For 24 fits.
