"""The printed summary, and the files of a saved model."""

import io
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import logit_spark
from logit_spark.errors import OptionError
from logit_spark.report.folder import evaluation_files, model_files


def test_the_summary_reads_like_r(clean_model):
    text = str(clean_model)
    age = next(line.split() for line in text.splitlines() if line.startswith("  age"))
    np.testing.assert_allclose(
        np.array(age[1:4], float), clean_model.coefficients.loc["age"][:3].astype(float), rtol=1e-3
    )
    for told in ("Converged in", "Positive class: 'yes'", "AIC", "validation", "1,200 read", "plan=basic"):
        assert told in text
    assert "Needs attention" not in text


def test_what_needs_attention_comes_before_the_coefficients(separated_model):
    assert {"separation", "redundancy", "leak"} <= {finding.kind for finding in separated_model.findings}
    for text in (
        str(separated_model),
        separated_model._repr_html_(),
        model_files(separated_model)["report.html"].decode(),
    ):
        lead = text[: text.index("Coefficients")]
        assert all(name in lead for name in ("plan=trial", "months", "refund"))


def test_a_fit_that_stopped_short_says_so(churn):
    model = logit_spark.fit(churn, "churned", max_iter=1, allow_unconverged=True)
    assert "DID NOT CONVERGE" in str(model).splitlines()[1]
    assert b"verdict failed" in model_files(model)["report.html"]


def test_the_account_of_the_data(churn):
    rows = churn.assign(
        id=churn.index, age=churn.age.mask(churn.index < 7), churned=churn.churned.mask(churn.index > 1196)
    )
    model = logit_spark.fit(rows, "churned")
    account = json.loads(model_files(model)["metrics.json"])["account"]
    assert (account["rows_read"], account["rows_used"], account["missing"]) == (1200, 1197, {"age": 7})
    assert list(account["columns_left_out"]) == ["id"]
    assert all(told in str(model) for told in ("3 left out (no label)", "age (7)", "id ("))


def test_thousands_of_terms_are_cut_to_the_strongest(wide_model):
    text, files = str(wide_model), model_files(wide_model)
    assert len(text.splitlines()) < 120
    assert all(told in text for told in ("strongest of 5,005", "(Intercept)", "  age ", "plan=gold"))
    assert len(files["report.html"]) < 400_000
    assert len(pd.read_csv(io.BytesIO(files["coefficients.csv"]))) == 5005


def test_awkward_names_stay_text(awkward_model):
    files = model_files(awkward_model)
    for page in (files["report.html"].decode(), awkward_model._repr_html_()):
        assert "<script" not in page and "<b>gone" not in page
        assert "&lt;script&gt;alert(1)" in page
    drawn = set(ElementTree.fromstring(awkward_model.plot.odds_ratios().svg()).itertext())
    assert {"$a^{$", "${x}", "<script>alert(1)</script>", "日本語"} <= drawn

    table = pd.read_csv(io.BytesIO(files["coefficients.csv"]), float_precision="round_trip")
    assert {"'=1+1", "'@cmd", "two\nlines", "plan==1+1"} <= set(table.term)
    np.testing.assert_array_equal(table.estimate, awkward_model.coefficients.estimate)


def test_no_file_holds_a_row(clean_model, churn):
    written = b"".join(model_files(clean_model).values()).decode()
    cells = [*churn.age, *clean_model.transform(churn).margin]
    assert not [cell for cell in cells if repr(cell)[:11] in written]


def test_a_loaded_model_writes_the_same_files(clean_model, tmp_path):
    clean_model.save(tmp_path / "model")
    for name, content in model_files(logit_spark.load(tmp_path / "model")).items():
        assert content == (tmp_path / "model" / name).read_bytes(), name


@pytest.mark.parametrize(
    ("options", "lacks"),
    [
        ({"label": "plan", "family": "multinomial"}, {"cv_curve"}),
        ({"label": "churned", "loss": "hinge", "reg_param": 0.01}, {"cv_curve", "calibration"}),
        ({"label": "churned", "reg_param": [0, 0.01, 0.1], "elastic_net_param": [0, 1]}, set()),
        ({"label": "churned", "features": []}, {"cv_curve", "odds_ratios"}),
    ],
    ids=["multinomial", "hinge", "cross-validated", "intercept alone"],
)
def test_each_kind_of_model_has_the_plots_that_apply(churn, options, lacks):
    model = logit_spark.fit(churn, **options)
    page = model_files(model)["report.html"].decode()
    plots = {"odds_ratios", "roc", "precision_recall", "calibration", "lift", "convergence", "cv_curve"}
    assert {name for name in plots if f'alt="{name.replace("_", " ")} plot"' not in page} == lacks
    assert "nan" not in str(model).lower().split()


def test_plots_draw_the_models_figures(clean_model, churn):
    evaluation = clean_model.evaluate(churn)
    drawn = clean_model.plot.roc(evaluation).axes[0].lines[-1].get_xydata()
    np.testing.assert_array_equal(drawn, evaluation.roc[["false_positive_rate", "true_positive_rate"]])
    points = clean_model.plot.odds_ratios().axes[0].collections[-1].get_offsets()[:, 0]
    np.testing.assert_array_equal(points, sorted(clean_model.coefficients.estimate.iloc[1:]))
    with pytest.raises(OptionError, match="not cross-validated"):
        clean_model.plot.cv_curve()


def test_the_report_of_an_evaluation_names_drift(clean_model, churn):
    for rows in (churn, churn.drop(columns="churned"), churn[churn.churned == "no"]):
        files = evaluation_files(clean_model, clean_model.evaluate(rows.assign(age=rows.age + 20)))
        assert b"age (PSI" in files["report.html"]
        assert json.loads(files["metrics.json"])["rows"] == len(rows)


def test_a_model_with_no_assessment_still_has_a_report(clean_model):
    bare = replace(clean_model, assessment={}, statistics={}, tables={})
    assert "plan=gold" in str(bare)
    assert b"plan=gold" in model_files(bare)["report.html"]
