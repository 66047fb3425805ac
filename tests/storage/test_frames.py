"""Rows written to a folder."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime

import pandas as pd
import pytest

from logit_spark.errors import LogitSparkError, OutputError
from logit_spark.storage.conforming import Layout
from logit_spark.storage.frames import FolderWriter

pytestmark = pytest.mark.core


@pytest.fixture
def out(tmp_path):
    return tmp_path / "scores"


@pytest.fixture
def write(spark, out):
    def write_rows(values, mode="new", by=(), columns="id, day", path=out, format="parquet"):
        frame = spark.sql(f"SELECT * FROM VALUES {values} AS t({columns})") if isinstance(values, str) else values
        writer = FolderWriter(path, format, Layout(mode, by))
        writer.write(writer.prepared(frame.coalesce(1)))

    return write_rows


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(folder):
    return sorted(pd.read_parquet(folder)[["id", "day"]].itertuples(index=False, name=None))


def test_rows_are_replaced_whole_or_not_at_all(spark, write, out):
    write("(1, 'a')")
    write("(2, 'a'), (3, 'b')", "overwrite")
    before = contents(out.parent)
    with pytest.raises(Exception, match=r"on purpose|TASK_WRITE_FAILED"):
        write(spark.range(4).selectExpr("if(id = 3, raise_error('on purpose'), id) as id"), "overwrite")
    with pytest.raises(OutputError, match="input"):
        write(spark.read.parquet(str(out)), "overwrite")
    with pytest.raises(OutputError, match="--overwrite"):
        write("(4, 'a')")
    assert contents(out.parent) == before
    assert rows(out) == [(2, "a"), (3, "b")]


def test_days_are_replaced_and_appended_by_either_spelling(spark, write, out):
    write("(1, 'a'), (2, 'b')", by=["DAY"])
    write("(3, 'b'), (4, 'c')", "overwrite", ["day"])
    assert rows(out) == [(1, "a"), (3, "b"), (4, "c")]
    write("(5, 'c')", "overwrite", path=out / "day=c")
    write("('a', 6)", "append", columns="day, id")
    assert rows(out) == [(1, "a"), (3, "b"), (5, "c"), (6, "a")]
    write("(7, 'a'), (8, 'c')", "overwrite", ["day"])
    write(spark.sql("SELECT 9 id, 'a' day LIMIT 0"), "overwrite", ["day"])
    assert rows(out) == [(3, "b"), (7, "a"), (8, "c")]
    assert sorted(path.name for path in out.iterdir()) == ["day=a", "day=b", "day=c"]


def test_what_would_lose_or_mix_rows_is_refused(write, out):
    write("(1, 'a')", by=["day"])
    before = contents(out.parent)
    refusals = {
        "would delete every partition": {"mode": "overwrite"},
        "Give --partition-by day": {"by": ["id"]},
        "not csv": {"format": "csv"},
        "has no column 'key'": {"columns": "key, day"},
        "would not survive": {"values": "(1.5, 'a')"},
        "empty text": {"values": "(2, '')"},
        "already one partition": {"path": out / "day=b", "by": ["day"]},
        "Did you mean 'day'": {"path": out.with_name("new"), "by": ["days"]},
    }
    for message, arguments in refusals.items():
        with pytest.raises(LogitSparkError, match=message):
            write(**{"values": "(2, 'a')", "mode": "append"} | arguments)
    assert contents(out.parent) == before


def test_other_types_are_conformed_where_no_value_changes(spark, write, out):
    write("(1.5D, 'a')")
    write("(2L, NULL)", "append")
    assert sorted(spark.read.parquet(str(out)).collect()) == [(1.5, "a"), (2.0, None)]


def test_awkward_partition_values_come_back(spark, write, out):
    values = "(1, NULL), (2, 'a/b=c %41'), (3, '[*]'), (4, '_x')"
    for mode in ("new", "overwrite"):
        write(values, mode, ["day"])
    assert sorted(spark.read.parquet(str(out)).collect()) == [(1, None), (2, "a/b=c %41"), (3, "[*]"), (4, "_x")]


def test_a_column_stays_if_the_folders_name_does_not_give_it(write, out):
    write("(1, 'a'), (2, 'b')", path=out / "day=a")
    (file,) = out.glob("day=a/part-*")
    assert pd.read_parquet(file, partitioning=None).day.tolist() == ["a", "b"]


def test_what_others_wrote_is_not_replaced(spark, write, out):
    spark.sql("SELECT 1 id, 'a' day").write.partitionBy("day").parquet(str(out))
    write("(2, 'b')", "overwrite", ["day"])
    for arguments in ({"by": ["day"]}, {"path": out / "day=a"}):
        with pytest.raises(OutputError, match="not part of this output"):
            write("(3, 'a')", "overwrite", **arguments)
    assert rows(out) == [(1, "a"), (2, "b")]
    (out / "_delta_log").mkdir()
    with pytest.raises(OutputError, match="Delta"):
        write("(3, 'c')", path=out / "day=c")


def test_csv_takes_every_type_and_appends_by_name(spark, write, out):
    from pyspark.ml.linalg import Vectors

    row, names = (' say "hi",\r\n', [1, 2], (3,), Vectors.dense([0.5])), ["a.b", "l${x}", "s", "v"]
    write(spark.createDataFrame([row], names), format="csv")
    write(spark.createDataFrame([row[::-1]], names[::-1]), "append", format="csv")
    for file in out.glob("part-*"):
        assert pd.read_csv(file).columns.tolist() == names
        assert pd.read_csv(file).to_numpy().tolist() == [[row[0], "[1,2]", '{"_1":3}', "[0.5]"]]


def test_text_formats_keep_microseconds_and_empty_text(write, out):
    values = "(timestamp'2024-01-02 03:04:05.678901Z', timestamp_ntz'2024-01-02 03:04:05.678901', '', string(NULL))"
    moment = datetime(2024, 1, 2, 3, 4, 5, 678901)
    lines = {}
    for format in ("csv", "json"):
        write(values, columns="a, b, c, d", path=out / format, format=format)
        lines[format] = next(out.glob(f"{format}/part-*")).read_text().splitlines()[-1]
    for cells, blanks in ((lines["csv"].split(","), ['""', ""]), ([*json.loads(lines["json"]).values()], ["", None])):
        assert list(map(datetime.fromisoformat, cells[:2])) == [moment.replace(tzinfo=UTC), moment]
        assert cells[2:] == blanks


def test_a_day_named_by_its_folder_takes_the_other_days_types_or_warns(spark, write, out, caplog):
    write("('A7', 'a')", path=out / "day=a")
    write("(8, 'b')", path=out / "day=b")
    assert sorted(spark.read.parquet(str(out)).collect()) == [("8", "b"), ("A7", "a")]
    assert not caplog.messages
    write("(9, 'new')", columns="id, more", path=out / "day=c")
    assert "may no longer read as one table" in caplog.text
    assert pd.read_parquet(out / "day=c").more.tolist() == ["new"]


def test_a_partition_is_not_put_among_unpartitioned_rows(write, out):
    write("(1, 'a')")
    with pytest.raises(OutputError, match="no partitions"):
        write("(2, 'b')", path=out / "day=b")


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", "metadata/notes.txt"])
def test_no_folder_below_a_table_with_a_log_is_written(out, log):
    (out / log).parent.mkdir(parents=True)
    (out / log).touch()
    with nullcontext() if "notes" in log else pytest.raises(OutputError, match="whose log would not list"):
        FolderWriter(out / "data" / "day=a", "parquet", Layout())
    FolderWriter(out / "_scores", "parquet", Layout())


def test_numbers_that_become_text_are_spelt_as_they_were_read(spark, write, out):
    cells = ["12345678.5", "0.0001", "-0.00012345", "1e-05", "1.5e+16", "1e+300", "447700900123.0", "0.5", "-0.0"]
    numbers = "VALUES " + ", ".join(f"({cell}D)" for cell in cells) + " AS t(id)"
    write(spark.sql("SELECT 'text' id"))
    write(spark.sql(f"SELECT * FROM {numbers}"), "append")
    assert sorted(pd.read_parquet(out).id) == sorted([*cells, "text"])
    csv = out.with_name("csv")
    write(spark.sql(f"SELECT id, binary(repeat('a', 90)) b FROM {numbers}"), path=csv, format="csv")
    assert next(csv.glob("part-*")).read_text().splitlines()[1:] == [f"{cell},{'YWFh' * 30}" for cell in cells]
