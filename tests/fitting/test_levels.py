"""Which values are one level, and the order of levels."""

import unicodedata
import zlib
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit, labels
from tests.export.test_export_models import in_onnxruntime
from tests.export.test_export_sql import in_duckdb

NFC, NFD = (unicodedata.normalize(form, "Việt") for form in ("NFC", "NFD"))
HALF_COMPOSED = "Vi\u00ea\u0323t"
LONG_CODES = {
    "decimal": lambda codes: [Decimal(10**17 + code) for code in codes],
    "scaled": lambda codes: [Decimal(f"{10**24 + code}.0000000000") for code in codes],
    "uint64": lambda codes: np.array([10**19 + code for code in codes], "uint64"),
}
by_code_type = pytest.mark.parametrize("as_codes", LONG_CODES.values(), ids=LONG_CODES)


@pytest.fixture
def table():
    """k is a category of three levels with an effect, and c one of 40 clusters."""
    rng = np.random.default_rng(0)
    x, k, c = rng.standard_normal(600), rng.integers(0, 3, 600), rng.integers(0, 40, 600)
    return pd.DataFrame({"x": x, "k": k, "c": c, "y": (rng.logistic(size=600) < x + k - 1) * 1})


def peer(formula, table, **keywords):
    return smf.logit(formula, table).fit(disp=0, tol=1e-12, **keywords)


@by_code_type
def test_long_codes_stay_distinct(table, as_codes):
    coded = table.assign(k=as_codes(table.k.tolist()), c=as_codes(table.c.tolist()))
    first = coded.k[table.k == 0].iloc[0]
    model = fit(coded, formula="y ~ C(k) + x", cluster="c", reference={"k": first})
    expected = peer("y ~ C(k) + x", table, cov_type="cluster", cov_kwds={"groups": table.c})
    assert model.coefficients.index[1] == f"k={int(first) + 1}"
    assert_allclose(model.coefficients.std_error, expected.bse, rtol=1e-6)
    assert_allclose(model.transform(coded).probability, expected.predict(), atol=1e-8)
    with pytest.raises(LogitSparkError, match="'k' holds doubles, which have too few digits"):
        model.transform(coded.astype({"k": float}))

    buckets = {str(zlib.crc32(str(int(code)).encode()) % 1000) for code in coded.k}
    assert set(fit(coded, formula="y ~ hash(k, 1000)").design.terms[0].levels) == buckets
    held_out = fit(coded, formula="y ~ x", fold_group="c", validation=0.5).account.rows_held_out
    assert 150 < held_out < 450


@by_code_type
def test_long_codes_as_classes(table, as_codes):
    coded = table.assign(y=as_codes(table.y.tolist()))
    model, (low, high) = fit(coded, formula="y ~ x"), map(int, as_codes([0, 1]))
    assert model.classes == (low, high)
    assert fit(coded, formula="y ~ x", positive=min(coded.y)).classes == (high, low)
    assert model.transform(coded).prediction.tolist() == [low + int(p > 0.5) for p in peer("y ~ x", table).predict()]


def test_an_export_refuses_long_codes_that_it_would_round(table, tmp_path):
    coded = table.assign(k=LONG_CODES["uint64"](table.k.tolist()))
    levels, classes = fit(coded, formula="y ~ C(k)"), fit(coded, formula="k ~ x", family="multinomial")
    for model, to in [(levels, "onnx"), (classes, "onnx"), (classes, "mlflow")]:
        with pytest.raises(LogitSparkError, match="cannot express the values of 'k'"):
            model.export(to, tmp_path / "exported")


def test_codes_that_doubles_have_rounded_are_not_hashed(table):
    coded = table.assign(k=10**17 + table.k)
    with pytest.raises(LogitSparkError, match="'k' holds codes too long for a double"):
        fit(coded, formula="y ~ hash(k, 1000)").transform(coded.astype(float))


@pytest.mark.core
def test_long_codes_and_unicode_forms_in_spark(spark, table):
    forms = np.where(table.index % 2, NFC, NFD).astype(object)
    spelt = table.assign(g=np.where(table.c % 2, forms, "Bath"), firm=forms + table.c.astype(str))
    frame = spark.createDataFrame(spelt).selectExpr(
        "x", "g", "firm", "cast(1e17BD + k as decimal(38, 10)) k", "10000000000000000000 + y y"
    )
    model = fit(frame, formula="y ~ C(k) + g + x", cluster="firm", sample_rows=0, num_partitions=2, tol=1e-14)
    expected = peer("y ~ C(k) + C(c % 2) + x", table, cov_type="cluster", cov_kwds={"groups": table.c})
    assert model.statistics["clusters"] == 40
    assert_allclose(model.coefficients.std_error, expected.bse, rtol=1e-5)

    frame.createOrReplaceTempView("spelt")
    for scored in (model.transform(frame), spark.sql(model.export("sql", table="spelt"))):
        margins, predictions = zip(*scored.sort("x").select("margin", "prediction").collect(), strict=True)
        assert_allclose(margins, expected.fittedvalues[table.x.argsort()], atol=1e-5)
        assert [int(each) - 10**19 for each in predictions] == [margin > 0 for margin in margins]


def test_unicode_forms_are_one_level(table):
    forms = np.array([NFC, NFD, HALF_COMPOSED], object)[table.index % 3]
    spelt = table.assign(g=np.where(table.k == 1, forms, "Bath"), c=forms + table.c.astype(str))
    spelt["y"] = np.where(table.y, forms, "other")
    options = {"cluster": "c", "positive": NFD, "reference": {"g": NFD}, "min_count": 100}
    model = fit(spelt, formula="y ~ g + x", **options)
    expected = peer("y ~ I(k != 1) + x", table, cov_type="cluster", cov_kwds={"groups": table.c})
    assert model.account.references == {"g": NFC}
    assert_allclose(model.coefficients.std_error, expected.bse, rtol=1e-6)
    assert_allclose(model.transform(spelt).probability, expected.predict(), atol=1e-8)


@pytest.mark.parametrize("trained", [NFC, NFD], ids=["NFC", "NFD"])
def test_a_form_that_training_did_not_see_scores_as_its_level(table, tmp_path, trained):
    model = fit(table.assign(g=np.where(table.k == 2, trained, "Bath")), formula="y ~ g")
    rows, rate = pd.DataFrame({"g": [NFC, NFD]}), table.y[table.k == 2].mean()
    assert_allclose(model.transform(rows).probability, rate)
    assert_allclose(in_duckdb(model.export("sql", dialect="duckdb"), rows).probability, rate)
    assert_allclose(
        in_onnxruntime(
            model,
            rows,
        ).probability,
        rate,
    )


def test_a_finding_names_levels_that_differ_by_case_or_padding(table):
    city = np.array(["Bath", "BATH", "Bath ", "Leeds", "Bath.", "\uff22ath"])[table.c % 6]
    (finding,) = fit(table.assign(city=city), formula="y ~ city").findings
    assert finding.kind == "spelling"
    assert "a full stop: 'BATH', 'Bath', 'Bath ', 'Bath.', '\uff22ath'." in finding.message


def ordered(codes, levels):
    return pd.Categorical.from_codes(codes, levels, ordered=True)


def test_a_categorical_keeps_its_own_order(table):
    table["g"] = ordered(table.k, ["low", "mid", "high", "unused"])
    table["band"] = pd.cut(table.c, [-1, 0, 5, 10, 40])
    table = table.drop(table.index[table.c == 0][6:])  # The first level is the reference even if it is rare.
    model = fit(table, formula="y ~ g + band")
    expected = peer("y ~ g + band", table.assign(g=table.g.cat.remove_unused_categories()))
    assert list(model.coefficients.index[1:]) == ["g=mid", "g=high", "band=(0, 5]", "band=(5, 10]", "band=(10, 40]"]
    assert_allclose(model.coefficients.estimate, expected.params, rtol=1e-6)
    chosen = fit(table, formula="y ~ band", reference={"band": pd.Interval(5, 10)})
    assert chosen.account.references == {"band": "(5, 10]"}


def test_a_label_keeps_its_own_order(table):
    model = fit(table.assign(k=ordered(table.k, ["low", "mid", "high"])), formula="k ~ y", family="multinomial")
    assert model.classes == ("low", "mid", "high")
    assert_allclose(model.coefficients.estimate, smf.mnlogit("k ~ y", table).fit(disp=0).params.T.stack(), rtol=1e-6)
    for levels, positive in ((["low", "high"], "high"), (["yes", "no"], "yes")):
        assert fit(table.assign(y=ordered(table.y, levels)), formula="y ~ x").positive_label == positive
    halves = table.assign(y=pd.cut(table.c, [-1, 20, 40]))
    assert fit(halves, formula="y ~ x").positive_label == "(20, 40]"
    assert fit(halves, formula="y ~ x", positive=pd.Interval(-1, 20)).positive_label == "(-1, 20]"


def test_an_order_holds_in_spark(spark, table):
    table = table.assign(g=ordered(table.k, ["low", "mid", "high"]), level=ordered(table.y, ["low", "high"]))
    model = fit(table, formula="level ~ g", sample_rows=0, tol=1e-14)
    assert_allclose(model.coefficients.estimate, peer("y ~ g", table).params, rtol=1e-5)
    assert labels(table, "level").where("binary_label != y").count() == 0
