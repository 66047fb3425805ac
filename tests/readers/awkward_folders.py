"""Tables as teams really keep them, each with the rows that it holds, and a check that every use finds those rows."""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import statsmodels.formula.api as smf
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import logit_spark

CASES = {}


def case(build):
    """`build` fills a folder, and gives what to add to its path, and the table's rows."""
    CASES[build.__name__] = build
    return build


def rows(levels=("a", "b", "c")):
    rng, count = np.random.default_rng(0), 600
    level, x = np.arange(count) % 3, rng.standard_normal(count)
    y = rng.logistic(size=count) < x + level - 1
    return pd.DataFrame({"row_id": np.arange(count), "x": x, "g": np.array(levels, object)[level], "y": y * 1})


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pandas(table, preserve_index=False), path)
    elif path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))


@case
def subfolders(folder):
    table = rows()
    save(table[:200], folder / "1.parquet")
    save(table[200:400], folder / "late/2.parquet")
    save(table[400:], folder / "2024/01/3.parquet")
    return "", table


@case
def unfinished_files(folder):
    table = rows()
    for name in ("1.parquet", "_temporary/0/1.parquet", ".1.parquet"):
        save(table, folder / name)
    shutil.copy(folder / "1.parquet", folder / "2.parquet._COPYING_")
    (folder / "3.parquet").touch()
    return "", table


@case
def a_file_beside_partitions(folder):
    table = rows()
    save(table.query("g == 'a'").drop(columns="g"), folder / "g=a/1.parquet")
    save(table.query("g == 'b'").drop(columns="g"), folder / "g=b/late/1.parquet")
    save(table.query("g == 'c'"), folder / "1.parquet")
    return "", table


@case
def a_column_added_later(folder):
    table = rows()
    save(table[:150].drop(columns="g"), folder / "2023.parquet")
    save(table[150:][["y", "g", "x", "row_id"]], folder / "2024.parquet")
    return "", table.assign(g=table.g.mask(table.index < 150))


@case
def types_that_differ(folder):
    table = rows()
    table.loc[:149, "x"] = table.x[:150].round()
    table.loc[450:, "g"] = None
    save(table[:150].astype({"row_id": "int32", "x": "int64"}), folder / "1.parquet")
    save(table[150:450].assign(at=pd.Timestamp("2024-01-01 00:00:00.000000001")), folder / "2.parquet")
    save(table[450:520], folder / "3.parquet")
    save(table[520:].assign(g=np.nan), folder / "4.parquet")
    save(table[:0].astype(str), folder / "5.parquet")
    return "", table


def partitioned(folder, extension, levels):
    table = rows(levels)
    for level, part in table.groupby("g"):
        save(part.drop(columns="g"), folder / f"g={level.replace('/', '%2F')}/1.{extension}")
    return "", table


@case
def partitions_like_numbers(folder):
    return partitioned(folder, "parquet", ["007", "07", "7"])


@case
def partitions_like_dates(folder):
    return partitioned(folder, "csv", ["2024-02-28", "2024-02-29", "2024-02-30"])


@case
def partitions_with_odd_names(folder):
    return partitioned(folder, "jsonl", ["NA", "a b/c", "é+1"])


@case
def a_glob(folder):
    table = rows()
    save(table[:300], folder / "day=1/1.csv")
    save(table[300:], folder / "day=2/deep/1.csv")
    save(table, folder / "other/1.csv")
    return "/day=*", table


@case
def a_streaming_sink(folder):
    table = rows()
    (folder / "_spark_metadata").mkdir(parents=True)
    for batch, part in enumerate([table[:300], table[300:], table]):
        save(part, folder / f"part-{batch}.parquet")
    for batch in range(2):  # The third batch failed.
        size = (folder / f"part-{batch}.parquet").stat().st_size
        entry = {"path": f"file:///where/it/was/part-{batch}.parquet", "size": size, "isDir": False, "action": "add"}
        entry |= {"modificationTime": 0, "blockReplication": 1, "blockSize": 1}
        (folder / f"_spark_metadata/{batch}").write_text(f"v1\n{json.dumps(entry)}")
    return "", table


def overwritten_delta(folder, table, **options):
    """Its deleted files have the opposite labels."""
    write_deltalake(folder, pa.Table.from_pandas(table.assign(y=1 - table.y), preserve_index=False), **options)
    DeltaTable(folder).create_checkpoint()
    write_deltalake(folder, pa.Table.from_pandas(table, preserve_index=False), mode="overwrite", **options)


@case
def a_delta_table(folder):
    table = rows(["007", "a b/c", "100%"])
    overwritten_delta(folder, table, partition_by=["g"])
    (folder / "metadata").mkdir()
    (folder / "metadata/v1.metadata.json").write_text("{}")  # Delta can keep Iceberg's metadata too.
    return "", table


@case
def a_delta_partition(folder):
    table = rows()
    overwritten_delta(
        folder, table.assign(day=[date(2024, 1, 1 + row % 2) for row in table.index]), partition_by=["day"]
    )
    return "/day=2024-01-02", table[1::2]


def build_all(folder):
    """By name, each case's path below the folder and its rows."""
    built = {name: build(Path(folder, name)) for name, build in CASES.items()}
    return {name: (name + suffix, table) for name, (suffix, table) in built.items()}


def check(data, table, **options):
    """`fit`, `evaluate` and `transform` find the table's rows, and give statsmodels' figures for them."""
    expected = smf.logit("y ~ x + g", table.fillna({"g": "~"})).fit(disp=0)
    model = logit_spark.fit(data, "y", features=["x", "g"], tol=1e-14, **options)
    assert model.account.rows_read == len(table)
    assert set(model.design.names()) >= {f"g={level}" for level in table.g.dropna()}
    assert_allclose(model.coefficients.estimate["x"], expected.params["x"], atol=1e-6)

    evaluation = model.evaluate(data)
    assert evaluation.rows == len(table)
    assert_allclose(evaluation.log_loss, log_loss(table.y, expected.predict()), atol=1e-8)

    scored = sorted(model.transform(data).select("row_id", "g", "probability").collect())
    assert [row[:2] for row in scored] == [(key, None if pd.isna(g) else g) for key, g in table[["row_id", "g"]].values]
    assert_allclose([row.probability for row in scored], expected.predict(), atol=1e-6)
