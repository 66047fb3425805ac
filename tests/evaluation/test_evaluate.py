"""`evaluate` and `validation`, against scikit-learn on the model's own scores."""

import json

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions
from sklearn import calibration, metrics

import logit_spark
from logit_spark.errors import DataError, LabelError, OptionError


def expected(y, probability, weights=None):
    given = {"sample_weight": weights}
    false, true, _ = metrics.roc_curve(y, probability, **given)
    return {
        "auc": metrics.roc_auc_score(y, probability, **given),
        "average_precision": metrics.average_precision_score(y, probability, **given),
        "ks": np.abs(true - false).max(),
        "log_loss": metrics.log_loss(y, probability, **given),
        "brier": metrics.brier_score_loss(y, probability, **given),
        "accuracy": metrics.accuracy_score(y, probability > 0.5, **given),
    }


def assert_figures(evaluation, figures, tolerance=1e-9):
    assert {name: getattr(evaluation, name) for name in figures} == pytest.approx(figures, abs=tolerance)


@pytest.fixture
def model(t):
    return logit_spark.fit(t, "y")


def test_weighted_metrics_with_an_offset(t):
    rng = np.random.default_rng(0)
    t = t.assign(w=rng.exponential(size=400), o=rng.normal(size=400))
    model = logit_spark.fit(t, "y", weight="w", offset="o")
    probability = model.transform(t).probability
    assert_figures(model.evaluate(t), expected(t.y, probability, t.w))
    assert_figures(model.evaluate(t.drop(columns="w")), expected(t.y, probability))
    assert model.assessment["training"]["auc"] == pytest.approx(expected(t.y, probability, t.w)["auc"], abs=1e-9)


def test_equal_rows_tie(t):
    t = t.assign(x1=t.x1.round(), x2=t.x2.round(), x3=np.arange(400) % 3 / 7).head(397)
    model = logit_spark.fit(t, "y")
    assert_figures(model.evaluate(t), expected(t.y, model.transform(t).probability.round(12)))


@pytest.mark.parametrize("threshold", [0, 0.1234567, 0.5, 0.8, 1])
def test_confusion_at_any_threshold(model, t, threshold):
    predicted, found = model.transform(t).probability > threshold, model.evaluate(t).confusion(threshold)
    counts = found.true_negatives, found.false_positives, found.false_negatives, found.true_positives
    assert counts == tuple(metrics.confusion_matrix(t.y, predicted).ravel())
    assert found.threshold == threshold
    assert found.f1 == pytest.approx(metrics.f1_score(t.y, predicted))


def test_curves_and_the_best_threshold(model, t):
    probability, evaluation = model.transform(t).probability, model.evaluate(t)
    false, true, _ = metrics.roc_curve(t.y, probability, drop_intermediate=False)
    np.testing.assert_allclose(evaluation.roc[["false_positive_rate", "true_positive_rate"]].T, [false, true])
    precision, recall, _ = metrics.precision_recall_curve(t.y, probability)
    np.testing.assert_allclose(
        evaluation.precision_recall[["recall", "precision"]].T, [recall[-2::-1], precision[-2::-1]]
    )

    best = probability > evaluation.best_threshold
    assert metrics.balanced_accuracy_score(t.y, best, adjusted=True) == pytest.approx((true - false).max())
    observed, predicted = calibration.calibration_curve(t.y, probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(evaluation.calibration[["observed", "predicted"]][::-1].T, [observed, predicted])
    np.testing.assert_allclose(evaluation.lift.lift[::-1], observed / t.y.mean(), atol=1e-12)


def test_multinomial_by_class(t):
    t["y"] = np.where(t.y == 1, "a", np.where(t.x2 + np.sin(np.arange(400)) > 0, "b", "c"))
    model = logit_spark.fit(t, "y", family="multinomial")
    scored, evaluation = model.transform(t), model.evaluate(t)
    probability, indicators = np.stack(scored.probability), pd.get_dummies(t.y).to_numpy(int)
    figures = {
        "log_loss": metrics.log_loss(t.y, probability),
        "auc": metrics.roc_auc_score(t.y, probability, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(t.y, scored.prediction),
        "brier": ((probability - indicators) ** 2).sum(axis=1).mean(),
    }
    assert_figures(evaluation, figures)
    by_class = evaluation.per_class
    np.testing.assert_allclose(by_class.auc, metrics.roc_auc_score(indicators, probability, average=None))
    hits = metrics.precision_recall_fscore_support(t.y, scored.prediction)
    np.testing.assert_allclose(by_class[["precision", "recall", "f1", "weight"]].T, hits)
    np.testing.assert_array_equal(evaluation.confusion_matrix, metrics.confusion_matrix(t.y, scored.prediction))
    assert evaluation.confusion(0.3, positive="b").true_positives == ((probability[:, 1] > 0.3) & (t.y == "b")).sum()
    with pytest.raises(OptionError, match="Name a class"):
        evaluation.confusion(0.3)


def test_a_hinge_model_has_no_probability_metrics(t):
    model = logit_spark.fit(t, "y", loss="squared_hinge", reg_param=0.01)
    margin, evaluation = model.transform(t).margin, model.evaluate(t)
    assert (evaluation.log_loss, evaluation.brier, evaluation.calibration) == (None, None, None)
    assert evaluation.auc == pytest.approx(metrics.roc_auc_score(t.y, margin))
    assert evaluation.confusion(-0.4).true_positives == ((margin > -0.4) & (t.y == 1)).sum()


def test_labels_that_training_did_not_see(model, t):
    dotted = t.assign(y=t.y.map({0: "no.", 1: "yes."}))
    with pytest.raises(LabelError, match="training did not see"):
        model.evaluate(dotted)
    for named in ({"positive": "yes."}, {"negative": "no."}, {"positive": "yes.", "negative": "no."}):
        assert model.evaluate(dotted, **named).metrics == model.evaluate(t).metrics
    assert model.evaluate(t.rename(columns={"y": "z"}), label="z").metrics == model.evaluate(t).metrics
    with pytest.raises(LabelError, match="no row has the positive value"):
        model.evaluate(dotted, positive="yes")
    dotted.loc[0, "y"] = "maybe"
    with pytest.raises(LabelError, match="more than two values"):
        model.evaluate(dotted, positive="yes.")


def test_rows_are_left_out_as_in_training(t):
    t = t.assign(y=t.y.map({0: "paid", 1: "lost"}))
    t.loc[:9, "y"], t.loc[10:14, "y"], t.loc[15:17, "x1"] = "open", None, np.nan
    model = logit_spark.fit(t, "y", positive="lost", negative="paid", missing="drop")
    evaluation = model.evaluate(t)
    assert evaluation.rows_left_out == {"label in neither class": 10, "no label": 5, "missing values": 3}
    assert_figures(evaluation, expected(t.y[18:] == "lost", model.transform(t[18:]).probability))
    with pytest.raises(DataError, match=r"no rows to evaluate.*10 left out"):
        model.evaluate(t[:10])
    with pytest.raises(DataError, match="'x1' has a missing value"):
        logit_spark.fit(t[18:], "y", positive="lost", missing="error").evaluate(t[15:])


def test_one_class_has_a_loss_and_no_auc(model, t):
    evaluation = model.evaluate(t[t.y == 0])
    assert evaluation.auc is None
    assert evaluation.log_loss == pytest.approx(-np.log1p(-model.transform(t[t.y == 0]).probability).mean())
    assert json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["auc"] is None
    assert "log_loss" in repr(evaluation)


def test_a_lacking_column_is_named(model, t):
    with pytest.raises(DataError, match="no column 'x2'"):
        model.evaluate(t.drop(columns="x2"))


@pytest.mark.core
def test_spark_agrees_with_pandas(spark, t):
    t = t.assign(plan=np.resize(["a", "b", "c"], 400), w=1.0 + np.arange(400) % 3)
    t.loc[::17, "x1"] = np.nan
    model = logit_spark.fit(t, "y", weight="w")
    kept = t[t.x2 > -1]
    local = model.evaluate(kept)
    found = model.evaluate(spark.createDataFrame(t).repartition(5), where="x2 > -1")
    assert_figures(found, expected(kept.y, model.transform(kept).probability, kept.w))
    pd.testing.assert_frame_equal(found.drift, local.drift)


@pytest.mark.parametrize("missing", ["indicator", "drop"])
def test_many_numbers_are_summed_in_spark(spark, t, missing):
    rng = np.random.default_rng(1)
    t = t.assign(**{f"n.{k}": rng.normal(size=400).astype("float32") for k in range(20)}, o=rng.normal(size=400))
    t = t.assign(plan=np.resize(["a", "b", "c"], 400), count=np.arange(400) % 7, x1=t.x1.mask(t.index % 17 == 0))
    model = logit_spark.fit(t, "y", offset="o", missing=missing)
    t = t.assign(x2=t.x2.mask(t.index % 19 == 0))
    frame = spark.createDataFrame(t).withColumn("x2", functions.expr("nanvl(x2, null)"))
    local, found = model.evaluate(t), model.evaluate(frame)
    assert "ask for .drift" in repr(found)
    assert_figures(found, local.metrics | {"rows": local.rows})
    pd.testing.assert_frame_equal(found.drift, local.drift)
    if missing == "drop":
        with pytest.raises(DataError, match="'x1' holds an infinity"):
            model.evaluate(frame.withColumns({"x1": functions.lit(np.inf), "x2": functions.lit(np.inf)}))


def test_a_label_condition(spark, t):
    frame = spark.createDataFrame(t.assign(days=t.y * 30))
    model = logit_spark.fit(frame, "days > 15", features=["x1", "x2"])
    assert_figures(model.evaluate(frame), expected(t.y, model.transform(t).probability))
    assert not model.evaluate(frame.drop("days")).has_labels


def test_validation_is_the_evaluation_of_the_held_out_rows(spark, t, tmp_path):
    frame = spark.createDataFrame(t.assign(late=np.arange(400) >= 300)).repartition(2)
    logit_spark.fit(frame, "y", features=["x1", "x2"], validation="late", sample_rows=0).save(tmp_path / "model")
    model = logit_spark.load(tmp_path / "model")
    y, probability = t.y[300:], model.transform(t[300:]).probability
    assert_figures(model.validation, expected(y, probability))
    assert model.validation.confusion(0.3).threshold == 0.3
    for threshold in (0.3, 0.31415):
        found = model.validation.confusion(threshold)
        assert threshold <= found.threshold <= threshold + 0.01
        assert found.true_positives == y[probability > found.threshold].sum()


@pytest.mark.slow
def test_more_rows_than_bins_on_spark(spark, model):
    frame = spark.range(0, 700_000, 1, 4).selectExpr("randn(1) x1", "randn(2) x2", "int(randn(1) + randn(3) > 1) y")
    table = frame.toPandas()
    figures = expected(table.y, model.transform(table).probability)
    assert_figures(model.evaluate(frame), figures, tolerance=1e-6)
