import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logit_spark.column_type import UNSUPPORTED, VECTOR, ColumnType, Schema
from logit_spark.errors import DataError
from logit_spark.options import ReadOptions
from logit_spark.readers import listing
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table
from logit_spark.readers.tables import decoded_frame
from tests.readers import awkward_folders


def read(data, like=None, **options):
    return read_table(data, Request(ReadOptions.of(**options), like or Schema()))


def test_pandas_columns_of_every_kind(spark):
    from pyspark.ml.linalg import Vectors

    vectors = [Vectors.dense([1.0, 2.0]), None, Vectors.sparse(2, {1: 3.0})]
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan, 2.0],
            "a.b": pd.array([1, pd.NA, 3], "Int64"),
            "level": pd.Categorical(["x", None, "y"]),
            "mixed": ["a", np.nan, 7],
            "array": [np.array([1.0, 2.0]), None, [3, 4]],
            "when": pd.to_datetime(["2024-01-01", None, "2024-01-02"]),
            "vector": vectors,
            "odd": [object(), None, 1j],
            "twice": np.array([1, 2, 3], np.uint8),
        }
    ).rename(columns={"twice": "level"})
    table = read(frame)
    expected = {
        "0": [1.5, None, 2.0],
        "a.b": [1, None, 3],
        "level": ["x", None, "y"],
        "mixed": ["a", None, "7"],
        "array": [[1.0, 2.0], None, [3.0, 4.0]],
        "when": [datetime.datetime(2024, 1, 1), None, datetime.datetime(2024, 1, 2)],
        "level_2": [1, 2, 3],
    }
    assert table.local(list(expected)).to_pydict() == expected
    assert table.schema.field("vector").type == VECTOR
    assert UNSUPPORTED in table.schema.field("odd").metadata
    rows = table.frame.collect()
    assert {name: [row[name] for row in rows] for name in expected} == expected
    assert [row.vector for row in rows] == vectors


def test_small_files_need_no_spark(tmp_path, t):
    t.to_csv(tmp_path / "t.csv")
    t.to_parquet(tmp_path / "t.parquet")
    program = (
        "import sys; from logit_spark.readers.sources import read_table, Request\n"
        "for path in sys.argv[1:]: assert len(read_table(path, Request()).local(['y'])) == 400\n"
        "assert 'pyspark' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", program, *tmp_path.iterdir()], check=True, env={"PYTHONPATH": ":".join(sys.path)}
    )


@pytest.fixture(scope="module")
def stored(spark, tmp_path_factory):
    from pyspark.ml.functions import array_to_vector

    path = str(tmp_path_factory.mktemp("stored") / "table")
    frame = spark.range(0, 60, 1, 2).selectExpr(
        "id",
        "cast(id / 7 as decimal(9, 2)) as `a.b`",
        "if(id % 5 = 0, null, concat('v', id % 4)) as level",
        "timestamp_seconds(1700000000 + id * 9999) as at",
        "date_add(date '2024-01-01', cast(id as int)) as day",
        "named_struct('x', id * 0.5D, 'tag', 'k') as inner",
        "array(id * 1D, 2D) as numbers",
        "id % 2 as part",
        "if(id % 3 = 0, null, 'a b/c') as place",
    )
    frame.withColumn("vector", array_to_vector("numbers")).write.partitionBy("part", "place").parquet(path)
    return path


@pytest.mark.parametrize("is_on_driver", [True, False])
def test_parquet_read_directly_is_what_spark_reads(spark, stored, monkeypatch, is_on_driver):
    monkeypatch.setattr(listing, "is_on_driver", lambda roots: is_on_driver)
    table, expected = read(stored), spark.read.parquet(stored)
    assert table.schema.names == expected.columns
    direct = decoded_frame(table.feed(table.schema.names), table.schema)
    assert sorted(direct.collect()) == sorted(expected.collect())
    assert table.frame.schema == expected.schema


def test_small_parquet_on_the_driver(stored):
    local = read(stored).local(["part", "id", "level"]).sort_by("id")
    assert local["part"].to_pylist() == [0, 1] * 30
    assert local["level"].to_pylist()[:3] == [None, "v1", "v2"]


def test_dates_in_the_old_calendar_are_left_to_spark(tmp_path):
    dates = pa.table({"day": [datetime.date(1000, 1, 1)], "x": [1]})
    pq.write_table(dates.replace_schema_metadata({"org.apache.spark.legacyDateTime": ""}), tmp_path / "old")
    assert read(tmp_path).local(["day"]) is None
    assert read(tmp_path).local(["x"]).to_pydict() == {"x": [1]}


def test_nanosecond_timestamps_reach_spark(spark, tmp_path):
    pq.write_table(pa.table({"at": pa.array([10**18], pa.timestamp("ns"))}), tmp_path / "rows.parquet")
    assert read(tmp_path).frame.selectExpr("hour(at)").first()[0] == 1


def test_orc_json_and_catalog_tables(spark, tmp_path):
    frame = spark.range(0, 3, 1, 1).selectExpr("id", "'a' as level")
    frame.write.orc(str(tmp_path / "orc"))
    frame.write.json(str(tmp_path / "json"))
    frame.createOrReplaceTempView("some_rows")
    for data in (tmp_path / "orc", f"{tmp_path}/json/part-*", "some_rows", frame):
        table = read(data)
        assert table.frame.collect() == frame.collect()
        assert table.saved_schema.types == {("id",): ColumnType("integer"), ("level",): ColumnType("text")}


def test_json_takes_the_types_of_training_and_refuses_broken_rows(spark, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"code": 7, "x": null}\n')
    table = read(path, like=Schema(("code", "x"), {("code",): ColumnType("text"), ("x",): ColumnType("number")}))
    assert table.frame.dtypes == [("code", "string"), ("x", "double")]
    path.write_text('{"x": 1}\n{"x": \n')
    with pytest.raises(DataError, match="not a JSON object"):
        read(path)


@pytest.mark.parametrize("data", ["no_such_table", "no/such.csv", "none*.csv", 7, [], ""])
def test_what_is_not_there_is_named(spark, data):
    with pytest.raises(DataError):
        read(data)


def test_a_link_into_a_delta_table_gives_the_live_rows(tmp_path):
    awkward_folders.overwritten_delta(tmp_path / "table", awkward_folders.rows(), partition_by=["g"])
    (tmp_path / "latest").symlink_to(tmp_path / "table/g=a")
    assert len(read(tmp_path / "latest").local(["y"])) == 200
