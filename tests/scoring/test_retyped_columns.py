"""A table that another reader has given other types scores as the training table does, or is refused."""

import io
import warnings

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import sqlglot
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, NewLevelsWarning, fit
from tests.scoring.awkward import assert_same_scores, collected
from tests.scoring.scorers import in_duckdb, in_onnxruntime

NEW_YORK = "America/New_York"


def with_levels(t, levels):
    return t.assign(row_id=t.index, g=np.array(levels, object)[(t.index + t.y * (t.index % 3 == 0)) % len(levels)])


def reread(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


@pytest.mark.parametrize(
    ("levels", "retyped"),
    [
        (["01", "007", "10"], reread),
        (["1.0", "2.50", "3"], reread),
        (["True", "False"], reread),
        (["None", "low", "high"], reread),
        ([True, False], lambda table: table.astype({"g": int})),
        ([0, 1], lambda table: table.astype({"g": bool})),
        (["low   ", "mid   ", "higher"], lambda table: table.assign(g=table.g.str.rstrip())),
        (["low", "mid", "higher"], lambda table: table.assign(g=table.g.str.ljust(6))),
    ],
)
def test_retyped_codes_match_their_levels(spark, t, levels, retyped):
    table = with_levels(t, levels)
    model = fit(table, "y", features=["x1", "g"], categorical=["g"])
    expected, rows = model.transform(table), retyped(table)
    frame = spark.createDataFrame(rows.astype(object).where(rows.notna(), None))
    assert not rows.g.equals(table.g)
    assert_same_scores(model.transform(rows), expected)
    assert_same_scores(collected(model.transform(frame)), expected)
    if isinstance(levels[0], str):
        assert_same_scores(in_duckdb(model.export("sql", dialect="duckdb"), rows), expected)


def test_codes_that_are_one_number_cannot_be_scored_from_numbers(t):
    table = with_levels(t, ["01", "1", "2"])
    with pytest.raises(LogitSparkError, match="cannot tell the model's levels '01' and '1' apart"):
        fit(table, "y", features=["g"], categorical=["g"]).transform(reread(table))


def test_levels_that_differ_by_padding_stay_apart(t):
    table = with_levels(t, ["a", "a ", "b"])
    assert fit(table, "y", features=["g"]).transform(table).margin.nunique() == 3


def test_the_missing_values_of_a_file_hold_in_the_exports(t, tmp_path):
    table = with_levels(t, ["n/a", "north", " high\t", "not"]).assign(x1=t.x1.mask(t.index % 7 == 0, -999))
    table.to_csv(tmp_path / "t.csv", index=False)
    model = fit(tmp_path / "t.csv", "y", features=["x1", "g"], null_values={"x1": [-999]})
    clean = table.assign(x1=table.x1.replace(-999, np.nan), g=table.g.str.strip().replace("n/a", None))
    expected = fit(clean, "y", features=["x1", "g"]).transform(clean)
    assert_same_scores(in_duckdb(model.export("sql", dialect="duckdb"), table), expected)
    assert_same_scores(in_onnxruntime(model, table.assign(g=table.g.str.strip())), expected)


def test_a_sentinel_holds_within_opaque_sql(spark, t):
    table = t.assign(x1=t.x1.mask(t.index % 7 == 0, -999))
    model = fit(table, formula="y ~ atan(x1)", null_values=[-999])
    assert_same_scores(in_duckdb(model.export("sql", dialect="duckdb"), table), model.transform(table))


@pytest.fixture
def new_york(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", NEW_YORK)
    yield spark
    spark.conf.set("spark.sql.session.timeZone", before)


@pytest.mark.core
@pytest.mark.parametrize("trained", ["wall clock", "zoned", "offsets", "session"])
def test_wall_clock_times_and_instants_are_converted(new_york, t, tmp_path, trained):
    hours = np.where(t.y, t.index % 8, t.index % 20) + 4 + 24 * (t.index % 330)
    wall = t.assign(row_id=t.index, at=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))
    zoned = wall.assign(at=wall["at"].dt.tz_localize(NEW_YORK))
    zoned.to_csv(tmp_path / "offsets.csv", index=False)
    texts = new_york.createDataFrame(wall.astype({"at": str}))
    in_spark = {kind: texts.withColumn("at", texts["at"].cast(kind)) for kind in ("timestamp", "timestamp_ntz")}
    sources = {
        "wall clock": wall,
        "zoned": zoned,
        "offsets": tmp_path / "offsets.csv",
        "session": in_spark["timestamp"],
    }
    model = fit(sources[trained], "y", features=["at"], reg_param=0.01)
    expected = model.transform(zoned)
    assert model.evaluate(sources[trained]).log_loss == pytest.approx(model.evaluate(zoned).log_loss, abs=1e-12)
    # A file's offsets name no zone, so to its model a time with none is in UTC.
    others = [] if trained == "offsets" else [in_spark["timestamp_ntz"]]
    for data in (in_spark["timestamp"], tmp_path / "offsets.csv", *others):
        assert_same_scores(collected(model.transform(data).drop("at")), expected)
    if trained != "offsets":
        assert_same_scores(model.transform(wall), expected)
    in_spark["timestamp"].createOrReplaceTempView("data")
    assert_same_scores(collected(new_york.sql(model.export("sql")).drop("at")), expected)


def test_dates_given_as_instants_are_the_days_that_the_session_shows(new_york, t):
    table = t.assign(row_id=t.index, day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(t.index % 9, "D")).date)
    model = fit(table, formula="y ~ day + C(day)", reg_param=0.01)
    evenings = new_york.createDataFrame(table).selectExpr("row_id", "timestamp(day) + interval 22 hours day")
    assert_same_scores(collected(model.transform(evenings).drop("day")), model.transform(table))


@pytest.mark.core
def test_arrow_and_spark_convert_awkward_times_alike(new_york, t):
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(t.index * 5, "h")
    times = ["2024-03-09 21:30", "2024-03-10 02:30", "2024-11-03 01:30", "2040-07-01 12:00", "1950-07-01 12:00"]
    wall = pd.DataFrame({"row_id": range(5), "at": pd.to_datetime(times)})
    texts = new_york.createDataFrame(wall.astype({"at": str}))
    for zone in (NEW_YORK, "America/St_Johns"):
        model = fit(t.assign(at=moments.tz_localize("UTC").tz_convert(zone)), "y", features=["at"], reg_param=0.01)
        frame = texts.withColumn("at", texts["at"].cast("timestamp_ntz"))
        assert_same_scores(collected(model.transform(frame).drop("at")), model.transform(wall))


def test_a_zone_holds_within_a_struct_and_in_a_row_alone(t):
    wall = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(t.index * 5, "h"))
    nested = [
        pa.table({"s": pa.StructArray.from_arrays([pa.array(at)], ["at"]), "y": t.y})
        for at in (wall, wall.dt.tz_localize("Asia/Tokyo"))
    ]
    model = fit(nested[0], "y", reg_param=0.01)
    assert_allclose(model.transform(nested[1])["margin"], model.transform(nested[0])["margin"])
    assert model.transform({"s": None})["margin"] == model.transform({"s": {"at": None}})["margin"]
    by_day = fit(t.assign(day=wall.dt.date), "y", features=["day"], reg_param=0.01)
    evening = pd.Timestamp("2024-01-31 19:00", tz=NEW_YORK)
    assert by_day.transform({"day": evening})["margin"] == by_day.transform({"day": evening.date()})["margin"]


def test_hashed_text_ignores_padding_and_refuses_numbers(t):
    table = with_levels(t, ["01", "02", "007"])
    model = fit(table, formula="y ~ hash(g, 64)")
    assert_same_scores(model.transform(table.assign(g=table.g.str.ljust(6))), model.transform(table))
    with pytest.raises(LogitSparkError, match="its text was hashed"):
        model.transform(reread(table))


def test_a_char_column_compares_without_its_padding(spark, t):
    spark.createDataFrame(with_levels(t, ["ab", "cd"])).createOrReplaceTempView("unpadded")
    spark.sql("create table padded (row_id long, y long, g char(6)) using parquet")
    try:
        spark.sql("insert into padded select row_id, y, g from unpadded")
        model = fit("padded", formula="y ~ I(g == 'ab')")
        scored = collected(model.transform("padded"))
    finally:
        spark.sql("drop table padded")
    assert scored.margin.nunique() == 2
    assert_same_scores(model.transform(scored[["g"]]), scored)


def test_a_timedelta_in_parquet_has_one_unit(spark, t, tmp_path):
    table = t.assign(row_id=t.index, wait=pd.to_timedelta((t.x1 * 1000).round(), "s"))
    table.to_parquet(path := tmp_path / "t.parquet")
    model = fit(path, "y", features=["wait"])
    assert_same_scores(collected(model.transform(path)), model.transform(table))
    with pytest.raises(LogitSparkError, match="do not show their unit"):
        model.transform(spark.read.parquet(str(path)))


def test_a_map_scores_from_pandas(spark, t, tmp_path):
    frame = spark.createDataFrame(t.assign(row_id=t.index)).selectExpr("row_id", "y", "map('k', x1) m")
    frame.write.parquet(str(tmp_path / "t"))
    model = fit(frame, formula="""y ~ sql("m['k']")""")
    rows = pd.read_parquet(tmp_path / "t").sort_values("row_id")
    assert_same_scores(model.transform(rows), collected(model.transform(frame)))
    with pytest.raises(LogitSparkError, match="Column 'm' holds object"):
        model.transform(rows.assign(m=object()))


def test_an_expression_refuses_a_column_of_another_type(t):
    table = with_levels(t, ["01", "02"])
    with pytest.raises(LogitSparkError, match="'g' holds int64, and the model needs a text"):
        fit(table, formula="y ~ I(g == '01')").transform(reread(table))


def test_a_dict_and_arrow_and_polars_tables_come_back_as_they_came(t):
    table = with_levels(t, ["a", "b"])
    arrow, model = pa.Table.from_pandas(table), fit(table, "y", features=["x1", "g"])
    expected = model.transform(table)
    for data in (arrow, arrow.to_batches()[0], polars.from_arrow(arrow)):
        assert type(model.transform(data)) is type(model.explain(data)) is type(data)
        assert_same_scores(model.transform(data, where="x1 > 0").to_pandas(), expected[table.x1 > 0])
        assert_allclose(fit(data, "y", features=["x1", "g"]).estimates, model.estimates)
    row = {"x1": table.x1[0], "g": table.g[0], "note": "kept"}
    assert model.transform(row) == row | {name: pytest.approx(expected[name][0]) for name in list(expected)[-3:]}


def test_new_levels_are_counted_in_a_warning(t):
    table = with_levels(t, ["a", "b"])
    model = fit(table, "y", features=["g"])
    with pytest.warns(NewLevelsWarning, match="2 of 4 rows") as caught:
        model.transform(pd.DataFrame({"g": ["a", "c", None, "d"]}))
    assert (caught[0].message.rows, caught[0].filename) == (2, __file__)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.transform(table)


def test_sql_grows_in_proportion_to_the_classes(t):
    table = pd.concat([t] * 2)
    models = [fit(table.assign(y=np.arange(800) % k), "y", family="multinomial", reg_param=1.0) for k in (25, 100)]
    small, large = (model.export("sql", dialect="duckdb") for model in models)
    assert len(large) < 4.2 * len(small)
    scored = in_duckdb(large, t)
    assert_allclose(scored.filter(like="probability_"), np.stack(models[1].transform(t).probability), atol=1e-12)
    assert len(scored.columns) == len(t.columns) + 201
    for dialect in ("bigquery", "snowflake"):
        sqlglot.parse_one(models[0].export("sql", dialect=dialect), read=dialect)


def test_the_limits_of_the_warehouses(t):
    wide = pd.DataFrame(
        {"g": [f"{'level ' * 40}{row % 5000}" for row in range(20_000)], "y": np.arange(20_000) % 3 == 0}
    )
    with pytest.raises(LogitSparkError, match="bigquery takes 1,024,000"):
        fit(wide, "y", features=["g"], reg_param=1.0).export("sql", dialect="bigquery")
    query = sqlglot.parse_one(fit(t, "y").export("sql", dialect="snowflake"), read="snowflake")
    doubles = [each for each in query.find_all(sqlglot.exp.Literal) if each.is_number and "e" in each.name]
    assert doubles
    assert all(each.find_ancestor(sqlglot.exp.Cast).this in (each, each.parent, each.parent.parent) for each in doubles)
