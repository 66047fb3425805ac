import io

import numpy as np
import pandas as pd
import pytest
import sqlglot

import logit_spark
from tests.scoring import awkward
from tests.scoring.awkward import assert_same_scores, collected
from tests.scoring.scorers import from_sql_columns, in_duckdb

PORTABLE = [*awkward.WITHOUT_SPARK, "expression"]


def assert_matches_transform(scored, model):
    assert_same_scores(from_sql_columns(scored, model), model.transform(awkward.new_rows()))


@pytest.mark.parametrize("name", PORTABLE)
def test_duckdb(spark, name):
    model = awkward.model(name)
    assert_matches_transform(in_duckdb(model.export("sql", dialect="duckdb"), awkward.new_rows()), model)


@pytest.mark.core
@pytest.mark.parametrize("name", awkward.OPTIONS)
def test_spark(spark, tmp_path, name):
    awkward.new_rows().to_parquet(tmp_path / "rows.parquet", coerce_timestamps="us")
    model = awkward.model(name)
    query = model.export("sql", table=f"parquet.`{tmp_path}/rows.parquet`")
    assert_matches_transform(collected(spark.sql(query)), model)


@pytest.mark.slow
@pytest.mark.parametrize("name", PORTABLE)
def test_postgres(spark, psql, name):
    model, rows = awkward.model(name), awkward.new_rows()
    types = ["int", "float8", "float8", "text", "text", "bigint", "float8", "boolean", "timestamptz", "float8"]
    names = [sqlglot.exp.to_identifier(column, quoted=True).sql("postgres") for column in rows]
    cells = rows.assign(dose=rows.dose.map(repr)).to_csv(index=False, header=False, na_rep="NULL")
    script = (
        "SET TIME ZONE 'Australia/Adelaide';\n"
        f"CREATE TEMP TABLE data ({', '.join(map('{} {}'.format, names, types))});\n"
        f"COPY data FROM STDIN (FORMAT csv, NULL 'NULL');\n{cells}\\.\n{model.export('sql', dialect='postgres')};"
    )
    assert_matches_transform(pd.read_csv(io.StringIO(psql(script))), model)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_warehouse_dialects_parse_and_read_the_columns_by_name(dialect):
    query = sqlglot.parse_one(awkward.model("plain").export("sql", dialect=dialect, table="s.t"), read=dialect)
    assert {"x", "unit price", "plan", "seen"} <= {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert query.named_selects == ["*", "probability", "prediction"]


def test_an_infinity_gives_null_and_a_huge_margin_is_scored(t):
    rows = pd.DataFrame({"x1": [np.inf, 1e4, -1e4], "x2": 0.0})
    scored = in_duckdb(logit_spark.fit(t, label="y").export("sql", dialect="duckdb"), rows)
    np.testing.assert_array_equal(scored.probability, [np.nan, 1, 0])


def test_a_file_is_replaced_only_on_request(tmp_path):
    model, path = awkward.model("hinge"), tmp_path / "model.sql"
    assert model.export("sql", path) == path.read_text()
    with pytest.raises(logit_spark.LogitSparkError, match="overwrite"):
        model.export("sql", path)
    assert model.export("sql", path, table="other", overwrite=True) == path.read_text()


@pytest.mark.parametrize(
    ("to", "settings", "message"),
    [
        ("onx", {}, "Did you mean 'onnx'"),
        ("sql", {"dialekt": "duckdb"}, "Did you mean 'dialect'"),
        ("sql", {"dialect": "postgresql"}, "Did you mean 'postgres'"),
        ("sql", {"table": "a b c d"}, "not a table's name"),
        ("sql", {"dialect": "duckdb"}, "the hashed column 'plan'"),
    ],
)
def test_refusals(to, settings, message):
    with pytest.raises(logit_spark.LogitSparkError, match=message):
        awkward.model("hashed").export(to, **settings)
