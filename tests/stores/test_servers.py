"""The test stores themselves."""

import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_folder_is_uploaded_as_it_is(store, tmp_path):
    for name in ("a", ".hidden", "a._COPYING_", "_delta_log/0.json", "k=a b/t=00%3A00/é"):
        (tmp_path / "up" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "up" / name).write_text(name)
    store.upload(tmp_path / "up", "servers/as_it_is")
    assert contents(store.download("servers/as_it_is", tmp_path / "down")) == contents(tmp_path / "up")


def doubled(spark, source, target):
    spark.read.parquet(source).selectExpr("2 * x as x").write.parquet(target)


@pytest.mark.parametrize("session", ["on_driver", "on_client"])
def test_spark_reads_and_writes(store, session, request, tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}).to_parquet(tmp_path / "x.parquet")
    source = store.upload(tmp_path / "x.parquet", f"servers/{session}/x.parquet")
    request.getfixturevalue(session)(doubled, source, f"{store.root}/servers/{session}/doubled")
    assert list(pd.read_parquet(store.download(f"servers/{session}/doubled", tmp_path / "doubled")).x) == [2, 4, 6]
