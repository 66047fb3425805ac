"""One rule types text and finds missing values, whatever the source."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import logit_spark
from logit_spark.errors import DataError, OptionError
from logit_spark.readers import files

pytestmark = pytest.mark.core
ROUTES = ["csv", "json", "pandas", "parquet", "large parquet", "dataframe"]


@pytest.fixture(params=ROUTES)
def as_source(request, spark, tmp_path, monkeypatch):
    """Gives a pandas table to the product by one route, with its NaN kept as NaN."""

    def as_source(table):
        if request.param == "pandas":
            return table
        if request.param == "csv":
            table.to_csv(tmp_path / "t.csv", index=False, na_rep="NaN")
            return tmp_path / "t.csv"
        if request.param == "json":
            (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, table.to_dict("records"))))
            return tmp_path / "t.jsonl"
        pq.write_table(pa.table({name: table[name].to_numpy() for name in table}), tmp_path / "t.parquet")
        if request.param == "large parquet":
            monkeypatch.setattr(files, "LOCAL_BYTES", 0)
        return (
            spark.read.parquet(str(tmp_path / "t.parquet")) if request.param == "dataframe" else tmp_path / "t.parquet"
        )

    return as_source


def scores(model, data, **options):
    scored = model.transform(data, **options)
    table = scored if isinstance(scored, pd.DataFrame) else pd.DataFrame(scored.collect(), columns=scored.columns)
    return table.sort_values("row_id")


def with_indicator(t, gaps):
    return smf.logit("y ~ x1 + gap + x2", t.assign(x1=t.x1.mask(gaps, 0), gap=gaps * 1.0)).fit(disp=0)


def test_numbers_with_a_few_missing_cells_are_numbers(as_source, t):
    gaps = t.index < 30
    typed = t.assign(x1=t.x1.map(repr).mask(gaps, np.resize(["?", "", "NaN"], 400)), x2=t.x2.map(" {!r}".format))
    data = as_source(typed.assign(row_id=t.index))
    model, expected = logit_spark.fit(data, "y", tol=1e-14), with_indicator(t, gaps)
    assert list(model.coefficients.index) == ["(Intercept)", "x1", "x1=(missing)", "x2"]
    assert_allclose(scores(model, data).probability, expected.predict(), atol=1e-6)


def test_null_values_apply_to_the_columns_named(as_source, t):
    gaps = t.index < 30
    table = t.assign(
        x1=t.x1.mask(gaps, -999), n=np.resize([-999, 0, 1], 400), g=np.resize(["a", "b", "unknown", "a"], 400)
    )
    data = as_source(table.assign(row_id=t.index))
    model = logit_spark.fit(data, "y", null_values={"x1": ["-999"], "g": "unknown"}, tol=1e-14)
    assert model.account.missing == {"x1": 30, "g": 100}
    known = table.assign(x1=t.x1.mask(gaps, 0), gap=gaps * 1.0)
    assert_allclose(
        scores(model, data).probability, smf.logit("y ~ x1 + gap + x2 + n + g", known).fit(disp=0).predict(), atol=1e-6
    )


def test_nan_is_missing_in_every_condition(as_source, t):
    delay = (15 + (2 * t.y - 1) * 5.0).mask(t.index < 100)
    data = as_source(t.drop(columns="y").assign(delay=delay, row_id=t.index))
    model = logit_spark.fit(data, "delay > 15", null_values=["-999"], tol=1e-14)
    assert model.account.rows_left_out == {"no label": 100}
    assert_allclose(model.coefficients.estimate, smf.logit("y ~ x1 + x2", t[100:]).fit(disp=0).params, atol=1e-6)
    assert list(scores(model, data, where="delay > 15").row_id) == list(t[100:].query("y == 1").index)
    assert model.evaluate(data, label="x1 > 0", where="isnan(delay)").rows == 100


def test_a_dataframe_comes_back_as_it_was_given(spark, t):
    model = logit_spark.fit(t.assign(x1=t.x1.mask(t.index < 30, -999)), "y", null_values=[-999])
    frame = spark.createDataFrame([(-999.0, " ? "), (1.0, "$2")], "x1 double, x2 string")
    for scored in (model.transform(frame), model.explain(frame)):
        assert [row[:2] for row in scored.collect()] == [(-999.0, " ? "), (1.0, "$2")]
    expected = model.transform(pd.DataFrame({"x1": [np.nan, 1], "x2": [np.nan, 2]})).margin
    assert_allclose([row.margin for row in model.transform(frame).collect()], expected)


def test_fields_of_a_struct_follow_the_same_rules(spark, t):
    rows = [((repr(x1), np.nan if row < 100 else 1.0 * y),) for row, (x1, y) in enumerate(zip(t.x1, t.y, strict=True))]
    model = logit_spark.fit(spark.createDataFrame(rows, "s struct<x: string, y: double>"), "s.y > 0", tol=1e-14)
    assert_allclose(model.coefficients.estimate, smf.logit("y ~ x1", t[100:]).fit(disp=0).params, atol=1e-6)


def test_a_stray_word_among_numbers_is_named(spark, t):
    table = t.assign(x1=t.x1.map(repr).mask(t.index == 7, "12..5"))
    for data in (table, spark.createDataFrame(table)):
        with pytest.raises(DataError, match=r"'x1'.*'12\.\.5'"):
            logit_spark.fit(data, "y")


def test_codes_and_classes_held_as_text_stay_text(t):
    codes = {
        "padded": ["007", "7"] * 200,
        "named": ["1", "2", "3", "3"] * 100,
        "kept": pd.Categorical(["1"] * 99 + ["2"] * 301),
    }
    model = logit_spark.fit(t.assign(y=t.y.astype(str), **codes), "y", categorical=["named"])
    assert list(model.coefficients.index[3:]) == ["padded=7", "named=2", "named=3", "kept=2"]
    assert model.classes == ("0", "1")


def test_words_and_codes_stay_categories_and_cost_a_dataframe_no_further_pass(spark, t):
    table = t.assign(g=["a", "b"] * 200, store=(t.index % 3).astype(str))
    for data in (table, spark.createDataFrame(table)):
        model = logit_spark.fit(data, "y")
        assert list(model.coefficients.index[3:]) == ["g=b", "store=1", "store=2"]
    assert model.convergence.passes == 1


def test_whole_numbers_are_no_codes_where_nothing_was_typed(spark, t):
    table = t.assign(n=t.index % 7)
    expected = smf.logit("y ~ x1 + x2 + n", table).fit(disp=0).params
    partly_quoted = table.assign(n=table.n.astype(object).mask(t.index == 0, "0"))
    for data in (table.astype(str), spark.createDataFrame(table.astype(str)), partly_quoted):
        assert_allclose(logit_spark.fit(data, "y", tol=1e-14).coefficients.estimate, expected, atol=1e-6)


def test_null_values_as_a_flag_gives_it_and_for_a_column_that_is_not_there(t):
    table = t.assign(x1=t.x1.mask(t.index < 3, -1).mask(t.index == 3, -2), x2=t.x2.mask(t.index < 9, -1))
    assert logit_spark.fit(table, "y", null_values=["x1=-1", "x1=-2"]).account.missing == {"x1": 4}
    with pytest.raises(OptionError, match="Did you mean 'x1'"):
        logit_spark.fit(t, "y", null_values={"x11": [-1]})


def test_sql_that_treats_text_as_text_sees_the_text(spark, t):
    table = t.assign(code=np.where(t.y, "250.10", "250.1"), x2=t.x2.map(repr).mask(t.index < 100, ""))
    frame = spark.createDataFrame(table.drop(columns="y").assign(row_id=t.index))
    model = logit_spark.fit(frame, "code = '250.10'", where="x2 != ''", tol=1e-14)
    assert_allclose(model.coefficients.estimate, smf.logit("y ~ x1 + x2", t[100:]).fit(disp=0).params, atol=1e-6)
    assert list(scores(model, frame, where="x2 = ''").row_id) == list(range(100))


def test_nan_within_a_column_is_missing_too(spark):
    frame = spark.sql(
        "select *, array(d) a, map('k', d) m, struct(d) s from values (double('nan')), (1D), (2D) as t(d)"
    )
    condition = """a[0] > 1 or m['k'] > 1 or s['d'] > 1 or ("O'Hare" != '' and d > 1 and "O'Neil" != '')"""
    assert [row.binary_label for row in logit_spark.labels(frame, condition).collect()] == [None, 0, 1]


def test_a_number_is_never_read_again_with_another_decimal_mark(spark, tmp_path, t):
    t.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    model, rows = logit_spark.fit(tmp_path / "t.csv", "y"), pd.DataFrame({"x1": [1.125, 2.375, "?"], "x2": 0})
    expected = model.transform(rows.assign(x1=[1.125, 2.375, np.nan])).margin
    rows.to_excel(tmp_path / "new.xlsx", index=False)
    rows.to_json(tmp_path / "new.jsonl", orient="records", lines=True)
    assert_allclose(model.transform(rows).margin, expected)
    for name in ("new.xlsx", "new.jsonl"):
        assert_allclose([row.margin for row in model.transform(tmp_path / name).collect()], expected)


def test_a_stream_is_read_with_the_models_decimal_mark(spark, tmp_path, t):
    t.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    model = logit_spark.fit(tmp_path / "t.csv", "y")
    spark.sql("select '1,125' x1, 0D x2").write.parquet(str(tmp_path / "new"))
    scored = model.transform(spark.readStream.schema("x1 string, x2 double").parquet(str(tmp_path / "new")))
    scored.writeStream.format("memory").queryName("commas").trigger(availableNow=True).start().awaitTermination()
    expected = model.transform(pd.DataFrame({"x1": [1.125], "x2": [0]})).margin[0]
    assert spark.table("commas").first().margin == pytest.approx(expected)


def test_null_values_at_scoring_add_to_the_models_own(t):
    model = logit_spark.fit(t.assign(x1=t.x1.mask(t.index < 30, -999)), "y", null_values={"x1": [-999]})
    scored = model.transform(pd.DataFrame({"x1": [-999, np.nan], "x2": [5, np.nan]}), null_values={"x2": [5]})
    assert scored.margin[0] == scored.margin[1]
