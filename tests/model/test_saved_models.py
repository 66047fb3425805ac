"""A model of every format version must open, whole, in every later release. Never regenerate these files."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logit_spark
from logit_spark.model.file import FORMAT_VERSION

SAVED = sorted(Path(__file__).with_name("saved").iterdir())


def test_every_format_version_has_a_saved_model():
    versions = {json.loads((folder / "model.json").read_text())["format_version"] for folder in SAVED}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_an_old_model_scores_and_reports_as_it_did(folder, tmp_path, request):
    if folder.name in ("v1-sql", "v2-sql"):  # Spark computes their expressions.
        request.getfixturevalue("spark")
    model, then = logit_spark.load(folder), json.loads((folder / "expected.json").read_text())
    rows = pd.DataFrame(then["rows"]).astype({"opened": "datetime64[ns]"})
    scores = model.transform(rows)
    assert_allclose(scores.margin.tolist(), then["margin"], rtol=1e-12)
    assert scores.prediction.tolist() == then["prediction"]
    assert_allclose(model.coefficients.std_error, pd.Series(then["std_error"], dtype=float), rtol=1e-12)
    assert model.validation.log_loss == then["validation_log_loss"]
    assert len(model.evaluate(rows).drift) > 1
    model.save(tmp_path / "again")
    pd.testing.assert_frame_equal(logit_spark.load(tmp_path / "again").coefficients, model.coefficients)


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format_version": 99}', "format version 99"), ('{"format_version": 1}', "damaged"), ("{", "damaged")],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(logit_spark.LogitSparkError, match=message):
        logit_spark.load(tmp_path)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(logit_spark.LogitSparkError, match="There is no model at"):
        logit_spark.load(tmp_path / "nowhere")
