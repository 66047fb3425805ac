"""Which files are the table, and what their folders add."""

import json
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_allclose

import logit_spark
from logit_spark.errors import DataError
from tests.readers.awkward_folders import CASES, check, overwritten_delta, partitioned, rows, save

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("spark")]


@pytest.mark.parametrize("name", CASES)
def test_every_use_finds_the_same_rows(tmp_path, name):
    suffix, table = CASES[name](tmp_path / "table")
    check(f"{tmp_path}/table{suffix}", table)


def test_a_real_sink_gives_the_rows_that_spark_sees(spark, tmp_path):
    save(rows(), tmp_path / "source/1.parquet")
    stream = spark.readStream.schema("x double, g string, y long").parquet(str(tmp_path / "source"))
    writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "steps")).partitionBy("g")
    writer.trigger(availableNow=True).start(str(tmp_path / "sink")).awaitTermination()
    save(rows(), tmp_path / "sink/g=a/part-uncommitted.parquet")
    assert logit_spark.fit(tmp_path / "sink", "y").account.rows_read == 600
    assert logit_spark.read(tmp_path / "sink/g=a").count() == 200


@pytest.mark.parametrize("extension", ["parquet", "csv", "jsonl"])
def test_a_folders_name_supplies_the_column_that_a_model_needs(tmp_path, extension):
    _, table = partitioned(tmp_path, extension, ["1", "2", "x"])
    model = logit_spark.fit(tmp_path, "y")
    scored = sorted(model.transform(tmp_path / "g=2").select("row_id", "g", "margin").collect())
    assert {row.g for row in scored} == {"2"}
    assert_allclose([row.margin for row in scored], model.transform(table.query("g == '2'")).margin)
    assert logit_spark.read(tmp_path / "g=2").columns == ["row_id", "x", "y"]


def test_a_stored_column_is_not_replaced_by_a_folder_above_the_path(tmp_path):
    save(rows(), tmp_path / "g=export/t.parquet")
    check(tmp_path / "g=export/t.parquet", rows())


def test_a_filter_skips_the_other_partitions(tmp_path):
    for day in (1, 2):
        save(rows(), tmp_path / f"day=2024-01-0{day}/1.parquet")
    frame = logit_spark.read(tmp_path)
    (tmp_path / "day=2024-01-01/1.parquet").write_text("A scan that opened this would fail.")
    assert frame.where("day = '2024-01-02'").select("day").distinct().collect()[0].day == date(2024, 1, 2)


def test_orc_is_listed_as_parquet_is(spark, tmp_path):
    spark.range(2).write.orc(str(tmp_path / "g=007"))
    spark.range(2, 3).selectExpr("id", "1 as added").write.orc(str(tmp_path / "late"))
    assert sorted(map(tuple, logit_spark.read(tmp_path).collect())) == [
        (0, None, "007"),
        (1, None, "007"),
        (2, 1, None),
    ]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (pa.array([0.5], pa.float32()), pa.array([0.1]), [0.1, 0.5]),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("100.25")]), [Decimal("1.5"), Decimal("100.25")]),
        (pa.array([{"a": 1}]), pa.array([{"a": 2.5, "b": "x"}]), [(1.0, None), (2.5, "x")]),
    ],
)
def test_types_are_widened(tmp_path, one, other, expected):
    for name, column in {"1": one, "2": other}.items():
        extra = pa.array([[("k", b"v")]], pa.map_(pa.string(), pa.binary()))
        pq.write_table(pa.table({"v": column, "extra": extra}), tmp_path / f"{name}.parquet")
    read = logit_spark.read(tmp_path).collect()
    assert sorted(row.v for row in read) == expected
    assert read[0].extra == {"k": b"v"}


@pytest.mark.parametrize(
    ("other", "message"),
    [(["a"], r"'x' is double in .*1\.parquet, but string in .*2\.parquet"), ([2**53 + 1], r"'x' of .*2\.parquet")],
)
def test_types_that_cannot_be_widened_are_named(tmp_path, other, message):
    save(rows(), tmp_path / "1.parquet")
    pq.write_table(pa.table({"x": other, "y": [1]}), tmp_path / "2.parquet")
    with pytest.raises(DataError, match=message):
        logit_spark.fit(tmp_path, "y")


def test_a_glob_of_delta_partitions_gives_the_live_rows(tmp_path):
    overwritten_delta(tmp_path, rows(), partition_by=["g"])
    DeltaTable(tmp_path).delete("row_id < 30")
    check(f"{tmp_path}/g=*", rows()[30:])


@pytest.mark.parametrize("log", [".hoodie/hoodie.properties", "metadata/v1.metadata.json", "_delta_log/0.json"])
def test_the_files_of_a_table_format_are_not_read_as_they_lie(tmp_path, log):
    root = tmp_path / "lake/table"
    save(rows(), root / "data/day=1/1.parquet")
    (root / log).parent.mkdir()
    (root / log).write_text("{}")
    for path in (root / "data/day=1", f"{root}/data/*/*.parquet", root.parent):
        with pytest.raises(DataError, match=f"Give .*{root} alone as the data, and pick rows with where"):
            logit_spark.fit(path, "y")
    with pytest.raises(DataError, match="Spark has no jars"):
        logit_spark.fit(root, "y")


def test_a_delta_table_that_cannot_be_read_exactly_is_refused_by_name(tmp_path, monkeypatch):
    write_deltalake(tmp_path, pa.table({"y": [0, 1]}), configuration={"delta.enableDeletionVectors": "true"})
    assert logit_spark.read(tmp_path).count() == 2  # They are allowed, but there are none.

    log = tmp_path / f"_delta_log/{0:020}.json"
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "sizeInBytes": 34, "cardinality": 1}
    log.write_text(log.read_text().replace('{"add":{', f'{{"add":{{"deletionVector":{json.dumps(vector)},'))
    with pytest.raises(DataError, match="uses deletion vectors"):
        logit_spark.read(tmp_path)

    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(DataError, match=r"\[delta\]"):
        logit_spark.read(tmp_path)


def test_a_delta_table_with_column_mapping_is_refused(tmp_path):
    write_deltalake(tmp_path, pa.table({"y": [0, 1]}), configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(DataError, match="uses column mapping"):
        logit_spark.read(tmp_path)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [(["g=0.5", "g=1"], [0.5, 1]), (["g=1.1", "g=1.10"], ["1.1", "1.10"]), (["G=a", "g=b", "g="], ["a", "b", None])],
)
@pytest.mark.parametrize("extension", ["parquet", "feather"])
def test_the_values_of_folders(tmp_path, folders, expected, extension):
    for position, folder in enumerate(folders):
        (tmp_path / "g=old/t" / folder).mkdir(parents=True)
        getattr(rows()[position : position + 1].reset_index(drop=True), f"to_{extension}")(
            tmp_path / f"g=old/t/{folder}/1.{extension}"
        )
    assert [row[-1] for row in sorted(logit_spark.read(tmp_path / "g=old/t").collect())] == expected


def test_folders_are_read_with_the_types_of_training(tmp_path):
    table = rows([True, False, None])
    for folder, part in zip(["true", "False", "NA"], (table[start::3] for start in range(3)), strict=True):
        save(part.drop(columns="g"), tmp_path / f"g={folder}/1.parquet")
    model = logit_spark.fit(table, "y")
    assert_allclose([row.margin for row in sorted(model.transform(tmp_path).collect())], model.transform(table).margin)


def test_sparks_instants_stay_instants_when_another_column_is_widened(spark, tmp_path):
    for kind in ("int", "bigint"):
        spark.sql(f"select timestamp_seconds(0) at, cast(1 as {kind}) n").write.mode("append").parquet(str(tmp_path))
    assert logit_spark.read(tmp_path).dtypes == [("at", "timestamp"), ("n", "bigint")]
