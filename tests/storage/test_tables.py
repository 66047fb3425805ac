"""Rows written to a catalog table."""

import sys

import pytest

from logit_spark.errors import OutputError
from logit_spark.storage import tables
from logit_spark.storage.conforming import Layout
from logit_spark.storage.inputs import refuse_overlap
from logit_spark.storage.locations import Location
from logit_spark.storage.server import ServerStore
from logit_spark.storage.tables import TableWriter
from tests.cluster.standalone import Driver

pytestmark = pytest.mark.core

NAME = "spark_catalog.default.written"
FAILING = "SELECT if(id = 3, int(raise_error('on purpose')), int(id)) id, 'a' day FROM range(0, 4, 1, 4)"


@pytest.fixture
def write(spark):
    def write_rows(query, mode="overwrite", by=(), name=NAME, inputs=()):
        writer = TableWriter(name, Layout(mode, by), inputs)
        writer.write(writer.prepared(spark.sql(query)))

    yield write_rows
    spark.sql(f"DROP TABLE IF EXISTS {NAME}")


@pytest.fixture(params=["shared", pytest.param("only the server's", marks=pytest.mark.slow)])
def is_shared(request, monkeypatch):
    if request.param != "shared":
        monkeypatch.setattr(tables, "for_rows", lambda path: Location(ServerStore(), path))
    return request.param == "shared"


def rows(spark, name=NAME):
    return sorted(map(tuple, spark.table(name).select("id", "day").collect()))


def test_a_table_is_replaced_whole_or_not_at_all(spark, write, is_shared):
    write("SELECT 1 id, 'a' day", "new")
    write("SELECT 'b' DAY, 2L id", inputs=["rows.csv"])
    refusals = {
        "--overwrite": {"mode": "new"},
        "is an input": {"inputs": ["default.WRITTEN"]},
        "an input": {"query": f"SELECT * FROM {NAME}"},
        "has no column 'other'": {"query": "SELECT 3 id, 'c' day, 1 other"},
        "that the new rows lack": {"query": "SELECT 3 id"},
        "would not survive": {"query": "SELECT '007' id, 'c' day"},
        "not partitioned": {"by": ["day"]},
    }
    for message, arguments in refusals.items():
        with pytest.raises(OutputError, match=message):
            write(**{"query": "SELECT 3 id, 'c' day"} | arguments)
    with pytest.raises(Exception, match=r"on purpose|TASK_WRITE_FAILED"):
        write(FAILING)
    assert rows(spark) == [(2, "b")]


def test_a_table_keeps_what_it_is_and_its_other_days(spark, write, tmp_path, is_shared):
    folder, setting = tmp_path / "a table", "spark.sql.sources.partitionOverwriteMode"
    spark.sql(
        f"CREATE TABLE {NAME} (day string, id int) USING orc PARTITIONED BY (day) LOCATION '{folder}' "
        "TBLPROPERTIES (team = 'risk')"
    )
    before = spark.sql(f"SHOW CREATE TABLE {NAME}").collect(), spark.conf.get(setting)
    write("SELECT * FROM VALUES (1, 'a'), (2, 'b:1'), (3, NULL) AS t(id, day)", "append")
    (day,) = folder.glob("day=b*")
    for path in (day, *day.iterdir()):
        path.chmod(0o700)

    spark.catalog.cacheTable(NAME)
    write("SELECT * FROM VALUES (4, 'b:1'), (5, NULL), (6, 'c') AS t(id, day)", by=["day"])
    with pytest.raises(OutputError, match="would delete every partition"):
        write("SELECT 7 id, 'a' day")
    with pytest.raises(OutputError, match="replace the input"):
        write("SELECT 7 id, 'a' day", by=["day"], inputs=[day])
    assert spark.catalog.isCached(NAME)
    assert rows(spark) == [(1, "a"), (4, "b:1"), (5, None), (6, "c")]
    assert (spark.sql(f"SHOW CREATE TABLE {NAME}").collect(), spark.conf.get(setting)) == before
    if is_shared:
        assert {path.stat().st_mode & 0o777 for path in (day, *day.glob("*.orc"))} == {0o700}


@pytest.mark.slow
def test_a_partition_that_the_table_pads_is_replaced(spark, write):
    spark.sql(f"CREATE TABLE {NAME} (id int, day char(3)) USING parquet PARTITIONED BY (day)")
    for number in (1, 2):
        write(f"SELECT {number} id, 'a' day", by=["day"])
    assert rows(spark) == [(2, "a  ")]


def test_text_that_a_csv_table_would_alter_is_refused(spark, write):
    spark.sql(f"CREATE TABLE {NAME} (id int, day string) USING csv OPTIONS (ignoreLeadingWhiteSpace false)")
    for text in (r"two\nlines", "padded "):
        with pytest.raises(OutputError, match="delimited text"):
            write(f"SELECT 1 id, '{text}' day")
    write("SELECT 1 id, ' a b' day", "append")
    assert rows(spark) == [(1, " a b")]


def test_the_folder_of_a_table_that_is_read_is_an_input(spark, write, tmp_path):
    spark.sql(f"CREATE TABLE {NAME} (id int) USING parquet LOCATION '{tmp_path}/lake'")
    with pytest.raises(OutputError, match="lies within the input"):
        refuse_overlap(f"{tmp_path}/lake/scores", [NAME], ())
    refuse_overlap(f"{tmp_path}/scores", [NAME, "no such-table"], ())


def test_a_view_is_refused(spark, write):
    spark.range(1).createOrReplaceTempView("only_a_view")
    with pytest.raises(OutputError, match="is a view"):
        write("SELECT 1 id", name="only_a_view")


@pytest.mark.slow
def test_a_table_of_another_catalog(spark, write):
    catalog = "spark.sql.catalog.derby"
    spark.conf.set(catalog, "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog")
    spark.conf.set(f"{catalog}.url", "jdbc:derby:memory:scores;create=true")
    name = "derby.APP.SCORES"
    write("SELECT 1 id, 'a' day", "new", name=name)
    write("SELECT 'b' day, 2 id", name=name)
    write("SELECT 3 id, 'c' day", "append", name=name)
    for mode in ("overwrite", "append"):
        with pytest.raises(Exception, match="on purpose"):
            write(FAILING, mode, name=name)
    assert rows(spark, name) == [(2, "b"), (3, "c")]


def replace_a_day_in_hive(spark, format):
    spark.sql(f"CREATE TABLE {format}_days (id int) PARTITIONED BY (day string) STORED AS {format}")
    for values in ("(1, 'a'), (2, 'b')", "(3, 'b')"):
        writer = TableWriter(f"{format}_days", Layout("overwrite", ["day"]))
        writer.write(writer.prepared(spark.sql(f"SELECT * FROM VALUES {values} AS t(id, day)")))
    return rows(spark, f"{format}_days"), spark.conf.get("hive.exec.dynamic.partition.mode", None)


@pytest.mark.slow
def test_hive_tables(tmp_path):
    driver = Driver(tmp_path, sys.executable, {"spark.master": "local[2]", "spark.sql.catalogImplementation": "hive"})
    try:
        for format in ("orc", "textfile"):
            assert driver(replace_a_day_in_hive, format) == ([(1, "a"), (3, "b")], None)
    finally:
        driver.stop()
