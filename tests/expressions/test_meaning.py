"""An expression means what it means in Spark SQL, by every compiler. Spark's own result is the expected one."""

import datetime
import io
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError
from logit_spark.expressions.onnx_graph import Graph
from logit_spark.expressions.to_arrow import evaluate
from logit_spark.expressions.to_dialect import DialectCompiler
from logit_spark.expressions.to_onnx import OnnxCompiler
from logit_spark.expressions.to_spark import spark_sql
from logit_spark.expressions.tree import call, opaque_in
from logit_spark.readers.columns import Columns
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table
from tests.scoring.scorers import as_tensor, in_duckdb

ROWS = pa.table(
    {
        "id": range(8),
        "x": [1.5, -2.0, 0.0, None, 0.3, 4.0, -0.0, 2.0],
        "n": [3, 0, -7, 2, None, 10, 3, 1],
        "d": pa.array(
            [*map(Decimal, ["0.10", "3.30", "-1.25", "0.00", "0.30", "1.10", "0.70"]), None], pa.decimal128(6, 2)
        ),
        "b": [True, False, None, True, False, True, None, False],
        "s": ["a", "b", None, "", "it's", "a", "B", "é"],
        "day": [*(datetime.date(2024, 1, day) for day in range(1, 8)), None],
        "at": [None, *(datetime.datetime(2024, 1, 2, hour) for hour in range(7))],
    }
)
CELLS = pd.DataFrame(ROWS.to_pylist(), dtype=object).to_csv(index=False, header=False, na_rep="NULL")
WRITTEN = [
    *(
        "n * 0.1 <= 0.3",
        "d * 3 = 0.3",
        "d + 0.2 = 0.3",
        "d = 3.3",
        "d - n * 0.1 >= 0",
        "n % 3",
        "x % 1.5",
        "-n % 2 = -1",
    ),
    *(
        "x / n",
        "log(x)",
        "log(2, n)",
        "log10(d)",
        "log2(n)",
        "log1p(x)",
        "exp(-x)",
        "ceil(x)",
        "floor(-d)",
        "pow(x, 2)",
    ),
    *("least(x, n, 1)", "greatest(x, d)", "coalesce(x, n, 0)", "nvl(s, 'z') = 'z'", "nullif(n, 3)", "X + `N`"),
    *("x in (0, 0.3)", "n not in (3, null)", "n in (x, 3)", "s in ('a', 'it\\'s', '')", "s != 'a'", 's = "é"'),
    *("n between 1 and 3", "x not between 0 and 1", "x is null", "s is not null", "isnotnull(b)", "b = true", "not b"),
    *("case s when 'a' then 1 when 'b' then 2.5 end", "if(b, x, n)", "case when b then s else 'a' end = 'a'"),
    *("day >= '2024-01-03'", "day = date '2024-01-02'", "at < '2024-01-02 03:00:00'", "at > '2024-01-02'"),
    *(
        "d % 0.05 = 0",
        "d / 0.1 = 3",
        "floor(d / 0.1)",
        "x % 0.1 = 0",
        "floor(log10(n * 100))",
        "(n + 1) % 2",
        "floor(x) % 2",
    ),
    *("cast(n as double) / 2", "x > 0 -- a comment", "b or x > 0", "b and x > 0", "1e1 * x"),
]


def random_sql(rng, depth, is_condition=False):
    def part(condition=False):
        return random_sql(rng, depth - 1, condition)

    if is_condition:
        forms = ["({n} < {n})", "({n} >= {n})", "({n} is null)", "({c} and {c})", "({c} or {c})", "(not {c})"]
    else:
        forms = ["({n} + {n})", "({n} - {n})", "({n} * {n})", "({n} / {n})", "abs({n})", "ln({n})", "sqrt(abs({n}))"]
        forms += ["least({n}, {n})", "coalesce({n}, {n})", "case when {c} then {n} else {n} end"]
    if not depth:
        return rng.choice(["b", "(s = 'a')"] if is_condition else ["x", "n", "2", "(-1.5e0)"])
    sql = str(rng.choice(forms))
    while "{" in sql:
        start = sql.index("{")
        sql = sql[:start] + part(sql[start + 1] == "c") + sql[start + 3 :]
    return sql


EXPRESSIONS = WRITTEN + [random_sql(np.random.default_rng(seed), 3, seed % 2) for seed in range(40)]


def tree(sql, rows=ROWS):
    return Columns(read_table(rows, Request())).expression(sql)


def numbers(values):
    return np.array([np.nan if pd.isna(value) else float(value) for value in values])


def in_onnx(expression):
    graph = Graph()
    graph.input("id", float)
    graph.output("value", graph.node("Reshape", OnnxCompiler(graph, {}).compile(expression), [-1]), float)
    session, rows = onnxruntime.InferenceSession(graph.model().SerializeToString()), ROWS.to_pandas()
    feeds = {each.name: as_tensor(rows[each.name], each.type == "tensor(string)") for each in session.get_inputs()}
    return session.run(None, feeds)[0]


@pytest.fixture(scope="module")
def in_spark(spark):
    """Of each expression: what Spark makes of the user's SQL, where log(0) and 1 / 0 are null, and of ours."""
    frame = read_table(ROWS, Request()).frame.sort("id")
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", "false")
    theirs = frame.selectExpr(*(f"({sql}\n)" for sql in EXPRESSIONS)).collect()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    ours = frame.selectExpr(*(spark_sql(tree(sql)) for sql in EXPRESSIONS)).collect()
    spark.conf.set("spark.sql.ansi.enabled", before)
    return dict(zip(EXPRESSIONS, zip(zip(*theirs, strict=True), zip(*ours, strict=True), strict=True), strict=True))


@pytest.mark.core
@pytest.mark.parametrize("sql", EXPRESSIONS)
def test_every_compiler_agrees_with_spark(in_spark, sql):
    expression, (expected, by_spark) = tree(sql), in_spark[sql]
    assert not opaque_in(expression)
    query = f"SELECT {DialectCompiler('duckdb', {}).compile(expression)} AS value FROM data ORDER BY id"
    found = [by_spark, evaluate(expression, ROWS).to_pylist(), in_duckdb(query, ROWS).value, in_onnx(expression)]
    for values in found:
        assert_allclose(np.broadcast_to(numbers(values), 8), numbers(expected), rtol=1e-14, atol=1e-15)


@pytest.mark.slow
def test_postgres_agrees(psql):
    # PostgreSQL has no remainder of doubles, and the formula in its place rounds otherwise.
    trees = [tree(sql) for sql in EXPRESSIONS if sql != "x % 0.1 = 0"]
    compiler = DialectCompiler("postgres", {})
    values = ", ".join(compiler.compile(call("to_number", each)) for each in trees)
    script = (
        "CREATE TEMP TABLE data (id int, x float8, n int, d numeric, b boolean, s text, day date, at timestamp);\n"
        f"COPY data FROM STDIN (FORMAT csv, NULL 'NULL');\n{CELLS}\\.\nSELECT {values} FROM data ORDER BY id;"
    )
    found = pd.read_csv(io.StringIO(psql(script)), skip_blank_lines=False).to_numpy().T
    assert_allclose(found, [numbers(evaluate(each, ROWS).to_pylist()) for each in trees], rtol=1e-14, atol=1e-15)


def test_a_value_outside_a_domain_is_null_and_not_the_greatest_of_numbers():
    assert evaluate(tree("sqrt(x) > 1"), ROWS).to_pylist()[:3] == [True, None, False]
    assert evaluate(tree("pow(x, -0.5) > 0"), ROWS).to_pylist()[:3] == [True, None, None]


ODD = [
    "abs(-id) % 2 = 1",
    "(id + 1) % 2 = 0",
    "coalesce(id, 0) % 2 = 1",
    f"id - {2**53} > 0",
    "least(id, id * 2) % 2 = 1",
]


def test_long_integers_are_compared_exactly():
    rows = pa.table({"id": [2**53 + 1, 2**53]})
    for sql in (f"id = {2**53 + 1}", "id % 2 = 1", f"id in ({2**53 + 1})", *ODD):
        assert evaluate(tree(sql, rows), rows).to_pylist() == [True, False]


@pytest.mark.parametrize("sql", ["s like 'a%'", "length(s) > 1", "n = '3'", "x <=> n", "day > '2024'", "round(x) > 1"])
def test_other_sql_is_left_to_spark(spark, sql):
    assert opaque_in(tree(sql)) == [sql]


def test_decimals_with_more_digits_than_a_double_are_left_to_spark(spark):
    rows = pa.table({"code": pa.array([1], pa.uint64()), "w": pa.array([Decimal("0.1")], pa.decimal128(38, 18))})
    for sql in ("code % 10 < 2", "abs(code) % 2", "w * 3 = 0.3", f"code = {10**18}"):
        assert opaque_in(tree(sql, rows)) == [sql]
    assert not opaque_in(tree("log(code) + w > 1 and w > 0.05 and code < 100", rows))


def test_text_that_is_not_one_expression_is_refused(spark):
    for sql in ("x > 1; drop table t", "s = 'open", "x >", "(select 1 from nowhere) = 1"):
        with pytest.raises(LogitSparkError, match="Spark"):
            tree(sql)
