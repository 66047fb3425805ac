import os
import subprocess
import sys

import pandas as pd
import pytest

from logit_spark.engine.session import is_connect
from logit_spark.errors import OutputError
from logit_spark.storage import stores, writers
from logit_spark.storage.writers import check_output, read_file, write_file, write_folder, write_frame, write_table

OLD = {"model.json": b"old", "metrics.json": b"old"}
NEW = {"model.json": b"new", "metrics.json": b"new"}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    write_folder(tmp_path / "out", OLD, overwrite=False)
    return tmp_path / "out"


def test_output_is_replaced_only_with_overwrite(out):
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(out, overwrite=False)
    write_folder(f"file://{out}/", NEW, overwrite=True)
    assert contents(out) == NEW
    assert os.listdir(out.parent) == ["out"]


def test_files_and_nested_folders(tmp_path):
    for overwrite in (False, True):
        write_file(tmp_path / "a" / "b.gz", b"plain", overwrite=overwrite)
        write_folder(tmp_path / "export", {"data/x": b"1"}, overwrite=overwrite)
    assert read_file(tmp_path / "a" / "b.gz") == b"plain"
    assert read_file(tmp_path / "export" / "data" / "x") == b"1"
    with pytest.raises(FileNotFoundError):
        read_file(tmp_path / "none")
    with pytest.raises(OutputError, match="is a folder"):
        write_file(tmp_path / "export", b"", overwrite=True)
    with pytest.raises(OutputError, match="cannot be written"):
        write_file(tmp_path / "a" / "b.gz" / "c", b"", overwrite=True)


def test_overwrite_spares_other_files(out):
    with pytest.raises(OutputError, match=r"model\.json"):
        write_folder(out, {"metrics.json": b"new"}, overwrite=True)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match=r"notes\.txt"):
        write_folder(out, NEW, overwrite=True)
    assert contents(out) == OLD | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["out", "out/model.json", "o*/*.json", "link", "out/../out", "."])
def test_overwrite_spares_the_input(out, monkeypatch, name):
    monkeypatch.chdir(out.parent)
    os.symlink(out, "link")
    with pytest.raises(OutputError, match="input"):
        write_folder(out, NEW, overwrite=True, inputs=[name])
    assert contents(out) == OLD


def test_a_failed_write_leaves_the_earlier_output(out):
    with pytest.raises(TypeError):
        write_folder(out, {"model.json": b"new", "metrics.json": None}, overwrite=True)
    assert contents(out.parent) == {f"out/{name}": data for name, data in OLD.items()}


@pytest.mark.parametrize(("step", "left"), [("write", OLD), ("delete", NEW)])
def test_a_killed_write_leaves_one_whole_output(out, step, left):
    program = f"""
import os
from logit_spark.storage import stores, writers
real = stores.ArrowStore.{step}
stores.ArrowStore.{step} = lambda *arguments: (real(*arguments), os._exit(9))
writers.write_folder({str(out)!r}, {NEW!r}, overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": ":".join(sys.path)}).returncode == 9
    assert contents(out) == left


def test_an_output_set_aside_by_a_killed_run_comes_back(out):
    out.rename(out.with_name(".out.logit_spark-previous"))
    check_output(out, overwrite=True)
    assert contents(out) == OLD


def test_sparks_own_storage(spark, out, monkeypatch):
    if is_connect(spark):
        pytest.skip("Spark Connect gives no access to Hadoop")
    monkeypatch.setattr(writers, "open_store", stores.hadoop_store)
    for _ in range(2):
        write_folder(out, NEW, overwrite=True)
    assert read_file(out / "model.json") == b"new"
    with pytest.raises(OutputError, match="input"):
        write_folder(out, OLD, overwrite=True, inputs=[out])


def test_frames_are_replaced_whole_or_not_at_all(spark, tmp_path):
    path, rows = tmp_path / "scores", spark.range(0, 4, 1, 2)
    write_frame(rows.limit(1), path, "parquet", overwrite=False)
    write_frame(rows, path, "parquet", overwrite=True)
    before = contents(tmp_path)
    with pytest.raises(Exception, match=r"on purpose|TASK_WRITE_FAILED"):
        write_frame(rows.selectExpr("if(id = 3, raise_error('on purpose'), id) as id"), path, "parquet", overwrite=True)
    with pytest.raises(OutputError, match="input"):
        write_frame(spark.read.parquet(str(path)), path, "parquet", overwrite=True)
    assert contents(tmp_path) == before
    assert sorted(pd.read_parquet(path)["id"]) == [0, 1, 2, 3]


def test_a_table_that_others_wrote_is_not_replaced(spark, tmp_path):
    spark.range(1).write.parquet(str(tmp_path / "theirs"))
    with pytest.raises(OutputError, match="not part of this output"):
        write_frame(spark.range(1), tmp_path / "theirs", "parquet", overwrite=True)


def test_csv_takes_every_type(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    row = (' say "hi", ', [1, 2], (3,), Vectors.dense([0.5]))
    write_frame(spark.createDataFrame([row], ["a.b", "l${x}", "s", "v"]), tmp_path / "csv", "csv", overwrite=False)
    written = pd.concat(map(pd.read_csv, (tmp_path / "csv").glob("part-*")))
    assert written.to_dict("records") == [{"a.b": row[0], "l${x}": "[1,2]", "s": '{"_1":3}', "v": "[0.5]"}]


def test_tables_are_replaced_whole_or_not_at_all(spark):
    write_table(spark.range(1), "written", overwrite=False)
    write_table(spark.range(2), "default.written", overwrite=True, inputs=["rows.csv"])
    with pytest.raises(OutputError, match="--overwrite"):
        write_table(spark.range(3), "written", overwrite=False)
    with pytest.raises(OutputError, match="input"):
        write_table(spark.table("written"), "written", overwrite=True)
    with pytest.raises(OutputError, match="input"):
        write_table(spark.range(3), "written", overwrite=True, inputs=["default.WRITTEN"])
    with pytest.raises(Exception, match=r"on purpose|TASK_WRITE_FAILED"):
        write_table(spark.range(1).selectExpr("id + raise_error('on purpose') as id"), "written", overwrite=True)
    assert spark.table("written").count() == 2
    assert [table.name for table in spark.catalog.listTables() if "written" in table.name] == ["written"]
    spark.sql("DROP TABLE written")
