"""The estimator inside MLlib's pipelines and validators, and on disk."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel, tuning
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import StandardScaler
from pyspark.ml.linalg import DenseMatrix, DenseVector, SparseMatrix
from pyspark.ml.util import JavaMLReader

from logit_spark import LogitSparkError
from logit_spark.ml import LogisticRegression, LogisticRegressionModel, estimator
from logit_spark.spark.session import is_connect

BOUNDS = {
    "lowerBoundsOnCoefficients": SparseMatrix(1, 5, [0, 1, 1, 1, 1, 1], [0], [-1.0]),
    "upperBoundsOnCoefficients": DenseMatrix(1, 5, [1, 2, 3, np.inf, 5]),
    "upperBoundsOnIntercepts": DenseVector([np.inf]),
}


def set_params(instance):
    given = {param.name: instance.getOrDefault(param) for param in instance.params if instance.isSet(param)}
    return {name: value.toArray().tolist() if "Bounds" in name else value for name, value in given.items()}


def predictions(model, frame):
    return [row.prediction for row in model.transform(frame).collect()]


def test_fit_multiple_shares_passes_and_serves_threads(rows, monkeypatch):
    lr = LogisticRegression()
    grid = tuning.ParamGridBuilder().addGrid(lr.regParam, [0.0, 0.1]).addGrid(lr.elasticNetParam, [0.0, 1.0])
    maps = [*grid.build(), {lr.fitIntercept: False}]
    alone = [lr.fit(rows.frame, each) for each in maps]
    fit_candidates, batches = estimator.fit_candidates, []

    def counting(table, candidates, **rest):
        batches.append(len(candidates))
        return fit_candidates(table, candidates, **rest)

    monkeypatch.setattr(estimator, "fit_candidates", counting)
    models = lr.fitMultiple(rows.frame, maps)
    with ThreadPoolExecutor(5) as pool:
        together = dict(pool.map(lambda _: next(models), maps))
    assert sorted(batches) == [1, 4]
    for index, expected in enumerate(alone):
        np.testing.assert_allclose(together[index].coefficients, expected.coefficients, atol=1e-6)
        assert set_params(together[index]) == set_params(expected)


@pytest.mark.core
def test_saving_keeps_params_and_replaces_only_when_told(spark, tmp_path):
    lr, path = LogisticRegression(thresholds=[0.3, 0.7], **BOUNDS), str(tmp_path / "lr")
    LogisticRegression().save(path)
    with pytest.raises(LogitSparkError, match="overwrite"):
        lr.save(path)
    lr.write().overwrite().save(path)
    loaded = LogisticRegression.load(path)
    assert (loaded.uid, set_params(loaded)) == (lr.uid, set_params(lr))
    with pytest.raises(LogitSparkError, match="not a LogisticRegressionModel"):
        LogisticRegressionModel.load(path)
    with pytest.raises(LogitSparkError, match="not a saved"):
        LogisticRegression.load(str(tmp_path / "nothing"))


@pytest.mark.slow
def test_a_model_that_mllib_saved_loads(mllib, rows, tmp_path):
    theirs = mllib.LogisticRegression(maxIter=3, threshold=0.3, **BOUNDS).fit(rows.frame)
    theirs.save(str(tmp_path / "model"))
    ours = LogisticRegressionModel.load(str(tmp_path / "model"))
    assert (ours.coefficients, ours.intercept, ours.hasSummary) == (theirs.coefficients, theirs.intercept, False)
    assert set_params(ours) == set_params(theirs)
    assert predictions(ours, rows.frame) == predictions(theirs, rows.frame)


@pytest.mark.core
@pytest.mark.usefixtures("mllib")
def test_a_pipeline_fits_saves_and_loads(rows, tmp_path):
    stages = [StandardScaler(inputCol="features", outputCol="scaled"), LogisticRegression(featuresCol="scaled")]
    model = Pipeline(stages=stages).fit(rows.frame)
    model.write().overwrite().save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    assert loaded.stages[1].coefficients == model.stages[1].coefficients
    assert predictions(loaded, rows.frame) == predictions(LogisticRegression().fit(rows.frame), rows.frame)


@pytest.mark.core
@pytest.mark.parametrize("params", [{"threshold": 0.3, **BOUNDS}, {"labelCol": "three", "thresholds": [0.2, 0.5, 0.3]}])
def test_mllib_loads_the_model_and_scala_its_pipeline(spark, mllib, rows, tmp_path, params):
    pipeline = Pipeline(stages=[LogisticRegression(regParam=0.01, **params)]).fit(rows.frame)
    (ours,), alone = pipeline.stages, str(tmp_path / "alone")
    ours.save(alone)
    pipeline.save(str(tmp_path / "pipeline"))
    assert set_params(LogisticRegressionModel.load(alone)) == set_params(ours)
    # JavaMLReader calls Scala's loader. Under Spark Connect, Scala cannot load even MLlib's own pipelines.
    reader = PipelineModel.read() if is_connect(spark) else JavaMLReader(PipelineModel)
    for theirs in (mllib.LogisticRegressionModel.load(alone), *reader.load(str(tmp_path / "pipeline")).stages):
        assert type(theirs) is mllib.LogisticRegressionModel
        assert (theirs.uid, theirs.getRegParam()) == (ours.uid, 0.01)
        np.testing.assert_array_equal(theirs.coefficientMatrix.toArray(), ours.coefficientMatrix.toArray())
        assert predictions(theirs, rows.frame) == predictions(ours, rows.frame)


@pytest.mark.slow
def test_params_that_only_we_accept_do_not_stop_scala_loading(rows, tmp_path):
    pipeline = Pipeline(stages=[LogisticRegression(aggregationDepth=1).setWeightCol(None)]).fit(rows.frame)
    pipeline.save(str(tmp_path / "pipeline"))
    assert PipelineModel.load(str(tmp_path / "pipeline")).stages[0].coefficients == pipeline.stages[0].coefficients


def test_an_unfitted_pipeline_keeps_our_estimator(spark, tmp_path):
    Pipeline(stages=[LogisticRegression()]).save(str(tmp_path / "pipeline"))
    assert [type(stage) for stage in Pipeline.load(str(tmp_path / "pipeline")).getStages()] == [LogisticRegression]


@pytest.mark.core
def test_a_pipeline_that_names_our_model_class_still_loads(spark):
    (model,) = PipelineModel.load(str(Path(__file__).parent / "saved/pipeline-0.1.0")).stages
    assert (model.coefficients.tolist(), model.intercept) == ([0.5, 0.6470278683246047], -0.7487279397022518)
    assert (model.getThreshold(), model.getUpperBoundsOnIntercepts().tolist()) == (0.3, [np.inf])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metrics"), [("CrossValidator", "avgMetrics"), ("TrainValidationSplit", "validationMetrics")]
)
def test_validators_score_as_with_mllib_and_are_saved(mllib, rows, tmp_path, name, metrics):
    def tuned(lr):
        grid = tuning.ParamGridBuilder().addGrid(lr.regParam, [0.02, 0.15]).build()
        evaluator = BinaryClassificationEvaluator()
        validator = getattr(tuning, name)(estimator=lr, estimatorParamMaps=grid, evaluator=evaluator)
        return validator.setSeed(1).setParallelism(2).fit(rows.frame)

    ours, theirs = (
        tuned(kind(elasticNetParam=1, tol=1e-10)) for kind in (LogisticRegression, mllib.LogisticRegression)
    )
    assert getattr(ours, metrics) == pytest.approx(getattr(theirs, metrics), abs=1e-9)
    ours.save(str(tmp_path / "tuned"))
    loaded = type(ours).load(str(tmp_path / "tuned"))
    assert loaded.bestModel.getRegParam() == theirs.bestModel.getRegParam()
    assert loaded.getEstimatorParamMaps() == ours.getEstimatorParamMaps()
    assert predictions(loaded, rows.frame) == predictions(theirs, rows.frame)


@pytest.mark.slow
def test_one_versus_rest_predicts_as_with_mllib_and_is_saved(mllib, rows, tmp_path):
    ours, theirs = (
        mllib.OneVsRest(classifier=kind(regParam=0.01, tol=1e-10), labelCol="three", weightCol="w", parallelism=3).fit(
            rows.frame
        )
        for kind in (LogisticRegression, mllib.LogisticRegression)
    )
    ours.save(str(tmp_path / "model"))
    loaded = mllib.OneVsRestModel.load(str(tmp_path / "model"))
    assert predictions(loaded, rows.frame) == predictions(theirs, rows.frame)
