"""The same optimum as a tightly converged MLlib, by an objective that is computed here."""

from dataclasses import replace

import numpy as np
import pytest
from pyspark.ml.linalg import DenseMatrix, DenseVector
from scipy import special

from logit_spark.ml import LogisticRegression, estimator

INF = np.inf
# MLlib fails on an infinite bound for the constant feature.
BOUNDS = {
    "lowerBoundsOnCoefficients": DenseMatrix(1, 5, [-INF, 0, -INF, -INF, -1]),
    "upperBoundsOnCoefficients": DenseMatrix(1, 5, [0.5, INF, INF, INF, 1]),
}
CLASS_BOUNDS = {
    "labelCol": "three",
    "lowerBoundsOnCoefficients": DenseMatrix(3, 5, np.zeros(15)),
    "upperBoundsOnIntercepts": DenseVector([-0.5, INF, 0.2]),
}
NET = {"regParam": 0.05, "elasticNetParam": 0.6}
core, slow = pytest.mark.core, pytest.mark.slow
CASES = [
    pytest.param({"weightCol": "w", **NET}, id="weighted net", marks=core),
    pytest.param({"labelCol": "three", "weightCol": "w", **NET}, id="multinomial weighted net"),
    pytest.param({**BOUNDS, "regParam": 0.01}, id="bounds"),
    pytest.param({}, id="unpenalised", marks=slow),
    pytest.param({**NET, "standardization": False}, id="raw net", marks=slow),
    pytest.param({**NET, "fitIntercept": False}, id="net, no intercept", marks=slow),
    pytest.param({"regParam": 0.1, "fitIntercept": False, "standardization": False}, id="raw ridge", marks=slow),
    pytest.param({**BOUNDS, "lowerBoundsOnIntercepts": DenseVector([0.0])}, id="bounded intercept", marks=slow),
    pytest.param({"labelCol": "three"}, id="multinomial", marks=slow),
    pytest.param({"family": "multinomial", "regParam": 0.1}, id="multinomial of two", marks=slow),
    pytest.param({"labelCol": "three", **NET, "fitIntercept": False, "standardization": False}, id="bare", marks=slow),
    pytest.param({**CLASS_BOUNDS, "regParam": 0.05}, id="multinomial bounds", marks=slow),
    pytest.param({"labelCol": "with_gap", "regParam": 0.1, "fitIntercept": False}, id="absent class", marks=slow),
]


def objective(model, rows):
    weight = rows.weight if model.isSet("weightCol") else np.ones(len(rows.x))
    beta, labels = model.coefficientMatrix.toArray(), rows.labels[model.getLabelCol()]
    margins = rows.x @ beta.T + model.interceptVector.toArray()
    if len(beta) == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    loss = -special.log_softmax(margins, axis=1)[np.arange(len(labels)), labels]
    if model.getStandardization():
        beta = beta * np.sqrt(np.diag(np.cov(rows.x.T, aweights=weight)))
    alpha = model.getElasticNetParam()
    penalty = alpha * np.abs(beta).sum() + (1 - alpha) / 2 * (beta**2).sum()
    return np.average(loss, weights=weight) + model.getRegParam() * penalty


def fit_distributed(monkeypatch, params, frame, sample_rows=0):
    fit_candidates, modes = estimator.fit_candidates, []

    def in_spark(table, candidates, **rest):
        records = fit_candidates(table, [replace(each, sample_rows=sample_rows) for each in candidates], **rest)
        modes.append(records[0].convergence.mode)
        return records

    monkeypatch.setattr(estimator, "fit_candidates", in_spark)
    model = LogisticRegression(**params).fit(frame)
    assert modes == ["staged"]
    return model


def assert_same_optimum(ours, theirs, rows):
    assert objective(ours, rows) == pytest.approx(objective(theirs, rows), abs=1e-8)
    mine, expected = ours.coefficientMatrix, theirs.coefficientMatrix
    np.testing.assert_array_equal(mine.toArray() == 0, expected.toArray() == 0)
    np.testing.assert_allclose(mine.toArray(), expected.toArray(), atol=1e-3)
    np.testing.assert_allclose(ours.interceptVector.toArray(), theirs.interceptVector.toArray(), atol=1e-3)
    assert (type(mine), type(ours.interceptVector)) == (type(expected), type(theirs.interceptVector))
    assert ours.summary.objectiveHistory[-1] == pytest.approx(objective(theirs, rows), abs=1e-7)


@pytest.mark.parametrize("params", CASES)
def test_the_optimum_is_mllibs_on_the_driver_and_distributed(mllib, rows, params, monkeypatch):
    theirs = mllib.LogisticRegression(**params, tol=1e-14, maxIter=1000).fit(rows.frame)
    assert_same_optimum(LogisticRegression(**params).fit(rows.frame), theirs, rows)
    assert_same_optimum(fit_distributed(monkeypatch, params, rows.frame), theirs, rows)


@pytest.mark.parametrize(("params", "pilot"), [({}, 0), (NET, 0), pytest.param({}, 150, marks=slow)])
def test_a_class_with_no_rows_is_never_predicted_and_moves_no_other(rows, params, pilot, monkeypatch):
    whole = LogisticRegression(labelCol="three", **params).fit(rows.frame)
    params = {"labelCol": "from_one", **params}
    if pilot:
        shifted = fit_distributed(monkeypatch, params | {"tol": 1e-12}, rows.frame, pilot)
    else:
        shifted = LogisticRegression(**params).fit(rows.frame)
    assert shifted.numClasses == 4
    assert shifted.interceptVector.toArray().sum() == pytest.approx(0, abs=1e-9)
    assert shifted.summary.totalIterations < 15
    for vector in map(DenseVector, rows.x[:20]):
        expected = [0, *whole.predictProbability(vector)]
        np.testing.assert_allclose(shifted.predictProbability(vector), expected, atol=1e-6)


@slow
def test_redundant_features_give_mllibs_margins(spark, mllib, rows):
    x = np.column_stack([rows.x[:, :2], rows.x[:, :2].sum(axis=1), rows.x[:, 2] > 0, rows.x[:, 2] <= 0])
    data = zip(map(DenseVector, x), rows.labels["label"].tolist(), strict=True)
    frame = spark.createDataFrame(list(data), ["features", "label"]).coalesce(1)
    ours, theirs = LogisticRegression().fit(frame), mllib.LogisticRegression(tol=1e-14).fit(frame)
    for vector in map(DenseVector, x[:20]):
        np.testing.assert_allclose(ours.predictRaw(vector), theirs.predictRaw(vector), atol=1e-5)
    # The optimum is not unique, but the fit must not wander far along it.
    assert ours.coefficients.norm(2) < 2 * theirs.coefficients.norm(2)


def test_no_iterations_leave_mllibs_starting_point(mllib, rows):
    ours, theirs = (kind(maxIter=0).fit(rows.frame) for kind in (LogisticRegression, mllib.LogisticRegression))
    assert ours.coefficients == theirs.coefficients
    assert ours.intercept == pytest.approx(theirs.intercept)
    assert ours.summary.objectiveHistory == pytest.approx(theirs.summary.objectiveHistory)
    assert ours.summary.totalIterations == theirs.summary.totalIterations == 0


@pytest.mark.parametrize("where", ["three = 0", "three = 2", pytest.param("three = 1", marks=slow)])
def test_one_class_gives_mllibs_infinite_intercept(mllib, rows, where):
    frame, vector = rows.frame.where(where), DenseVector(rows.x[0])
    ours, theirs = (kind(labelCol="three").fit(frame) for kind in (LogisticRegression, mllib.LogisticRegression))
    assert (ours.numClasses, ours.numFeatures) == (theirs.numClasses, theirs.numFeatures)
    assert ours.interceptVector == theirs.interceptVector
    assert ours.coefficientMatrix == theirs.coefficientMatrix
    assert ours.predict(vector) == theirs.predict(vector) == ours.transform(frame).head().prediction
    assert ours.predictProbability(vector) == theirs.predictProbability(vector)
