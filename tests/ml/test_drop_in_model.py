"""Params, output columns, summaries and refusals."""

import numpy as np
import pytest
from pyspark.ml import classification
from pyspark.ml.linalg import DenseMatrix, Vectors
from pyspark.sql import functions as F

from logit_spark import LogitSparkError, ml
from logit_spark.ml import LogisticRegression
from logit_spark.ml.outputs import scored_in_python

CLASS_METRICS = [
    *("labels", "accuracy", "precisionByLabel", "recallByLabel", "truePositiveRateByLabel", "falsePositiveRateByLabel"),
    *("weightedPrecision", "weightedRecall", "weightedTruePositiveRate", "weightedFalsePositiveRate"),
]


@pytest.fixture(scope="module")
def binary(rows):
    return LogisticRegression(weightCol="w", regParam=0.01).fit(rows.frame)


@pytest.fixture(scope="module")
def multinomial(rows):
    return LogisticRegression(labelCol="three", regParam=0.01).fit(rows.frame)


def twin_of(model, mllib, rows):
    params = {param.name: value for param, value in model.extractParamMap().items()}
    return mllib.LogisticRegression(**params | {"tol": 1e-14}).fit(rows.frame)


@pytest.mark.core
def test_every_public_name_and_default_of_mllib_is_here(binary, multinomial, mllib):
    instances = {"LogisticRegression": LogisticRegression(), "LogisticRegressionModel": binary}
    instances |= {type(model.summary).__name__: model.summary for model in (binary, multinomial)}
    assert instances.keys() <= set(ml.__all__)
    for name, ours in instances.items():
        assert {each for each in dir(getattr(classification, name)) if not each.startswith("_")} <= set(dir(ours))
    assert LogisticRegression().explainParams() == mllib.LogisticRegression().explainParams()


def test_each_setter_sets_its_own_param():
    values = {"featuresCol": "f", "family": "binomial", "thresholds": [0.3, 0.7]}
    for param in LogisticRegression().params:
        lr, title = LogisticRegression(), param.name[0].upper() + param.name[1:]
        by_type = {
            "toString": "a",
            "toBoolean": False,
            "toVector": Vectors.dense(1),
            "toMatrix": DenseMatrix(1, 1, [0]),
        }
        value = values.get(param.name, by_type.get(param.typeConverter.__name__, 1))
        assert getattr(lr, f"set{title}")(value) is lr
        assert getattr(lr, f"get{title}")() == value
        assert [each.name for each in lr.params if lr.isSet(each)] == [param.name]


@pytest.mark.core
@pytest.mark.parametrize(
    ("fixture", "thresholds"), [("binary", [0.8, 0.2]), ("multinomial", None), ("multinomial", [0.2, 0.5, 0.9])]
)
def test_both_ways_of_scoring_and_single_rows_agree(request, rows, fixture, thresholds):
    model = request.getfixturevalue(fixture).copy()
    if thresholds:
        model.setThresholds(thresholds)
    # On classic Spark, `transform` is MLlib's own code.
    for scored in (model.transform(rows.frame), scored_in_python(model, rows.frame)):
        assert scored.columns == [*rows.frame.columns, "rawPrediction", "probability", "prediction"]
        for row in scored.collect():
            np.testing.assert_allclose(row.rawPrediction, model.predictRaw(row.features), atol=1e-12)
            np.testing.assert_allclose(row.probability, model.predictProbability(row.features), atol=1e-12)
            assert (
                row.prediction == model.predict(row.features) == np.argmax(row.probability / np.array(thresholds or 1))
            )


@pytest.mark.core
def test_an_empty_name_skips_a_column_but_not_the_summary(binary, rows):
    model = binary.copy().setProbabilityCol("").setRawPredictionCol("").setPredictionCol("guess")
    assert model.transform(rows.frame).columns == [*rows.frame.columns, "guess"]
    assert model.evaluate(rows.frame).areaUnderROC == binary.summary.areaUnderROC


@pytest.mark.parametrize("fixture", ["binary", pytest.param("multinomial", marks=pytest.mark.slow)])
def test_the_summary_is_mllibs(request, mllib, rows, fixture):
    model = request.getfixturevalue(fixture)
    twin = twin_of(model, mllib, rows)
    ours, theirs = model.summary, twin.summary
    assert type(ours).__name__ == type(theirs).__name__
    for name in ("featuresCol", "labelCol", "weightCol", "probabilityCol", "predictionCol"):
        assert getattr(ours, name) == getattr(theirs, name)
    for name in CLASS_METRICS:
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-12), name
    assert ours.fMeasureByLabel(2.0) == pytest.approx(theirs.fMeasureByLabel(2.0), abs=1e-12)
    assert ours.weightedFMeasure() == pytest.approx(theirs.weightedFMeasure(), abs=1e-12)
    assert ours.totalIterations == len(ours.objectiveHistory) - 1 > 0
    if fixture == "binary":
        assert ours.objectiveHistory[0] == pytest.approx(theirs.objectiveHistory[0])
        assert ours.areaUnderROC == pytest.approx(theirs.areaUnderROC, abs=1e-12)
        for name in ("roc", "pr", "fMeasureByThreshold", "precisionByThreshold", "recallByThreshold"):
            assert getattr(ours, name).dtypes == getattr(theirs, name).dtypes
            np.testing.assert_allclose(getattr(ours, name).collect(), getattr(theirs, name).collect(), atol=1e-6)


@pytest.mark.slow
def test_a_long_curve_is_thinned_and_its_area_is_exact(spark, binary):
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(1)
    x = rng.standard_normal((5003, 5))
    y = (x[:, 0] + rng.logistic(size=len(x)) > 0) * 1
    frame = spark.createDataFrame(list(zip(map(Vectors.dense, x), y.tolist(), strict=True)), ["features", "label"])
    summary = binary.evaluate(frame)
    assert summary.areaUnderROC == pytest.approx(roc_auc_score(y, x @ binary.coefficients.toArray()), abs=1e-9)
    recalls = [row.recall for row in summary.recallByThreshold.collect()]
    assert (len(recalls), recalls[-1]) == (1001, 1)


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        ({"label": "label - 1"}, {}, "whole numbers from 0"),
        ({"label": "label / 2"}, {}, "one is 0.5"),
        ({"label": "if(w > 2.9, null, label)"}, {}, "null or NaN in label"),
        ({"label": "string(label)"}, {}, "must hold numbers"),
        ({"features": "w"}, {}, "VectorAssembler"),
        ({"w": "-w"}, {"weightCol": "w"}, "0 or more"),
        ({}, {"labelCol": "nothing"}, "nothing"),
        ({}, {"labelCol": "with_gap", "family": "binomial"}, "go up to 2"),
        ({}, {"family": "poisson"}, "choose from auto"),
        ({}, {"regParam": -1}, "at least 0"),
        ({}, {"regparam": 1}, "Did you mean 'regParam'"),
        ({}, {"threshold": 2}, "from 0 to 1"),
        ({}, {"thresholds": [0.2, 0.3, 0.5]}, "needs 2 positive"),
        ({}, {"lowerBoundsOnCoefficients": DenseMatrix(1, 4, [0] * 4)}, r"needs \(1, 5\)"),
        ({}, {"lowerBoundsOnIntercepts": Vectors.dense(0), "fitIntercept": False}, "needs fitIntercept"),
    ],
)
def test_bad_input_is_refused(rows, change, params, message):
    frame = rows.frame.withColumns({name: F.expr(sql) for name, sql in change.items()}) if change else rows.frame
    with pytest.raises(LogitSparkError, match=message):
        LogisticRegression(**params).fit(frame)


def test_a_nan_feature_is_refused(spark):
    data = [(Vectors.dense(value), label) for value, label in [(0, 0), (1, 1), (np.nan, 1)]]
    with pytest.raises(LogitSparkError, match=r"NaN in features \(1 row\)"):
        LogisticRegression().fit(spark.createDataFrame(data, ["features", "label"]).coalesce(1))


def test_the_model_refuses_what_it_cannot_do(binary, multinomial, rows):
    with pytest.raises(LogitSparkError, match="use coefficientMatrix"):
        multinomial.coefficients  # noqa: B018
    with pytest.raises(LogitSparkError, match="length 1"):
        binary.predict(Vectors.dense(1))
    with pytest.raises(LogitSparkError, match="exists already"):
        binary.transform(binary.transform(rows.frame))


def test_the_labels_metadata_can_declare_more_classes(rows):
    frame = rows.frame.withMetadata("label", {"ml_attr": {"type": "nominal", "vals": ["a", "b", "c"]}})
    assert LogisticRegression().fit(frame).coefficientMatrix.numRows == 3
