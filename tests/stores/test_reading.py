"""The awkward folders give the same rows and the same model from every store and session."""

import pandas as pd
import pytest

import logit_spark
from logit_spark.errors import DataError
from tests.readers import awkward_folders
from tests.readers.awkward_folders import CASES, check

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    cases = awkward_folders.build_all(folder)
    awkward_folders.save(pd.DataFrame({"x": ["a"], "y": [1]}), folder / "clash/1.parquet")
    awkward_folders.save(pd.DataFrame({"x": [0.5], "y": [0]}), folder / "clash/2.parquet")
    awkward_folders.rows().to_excel(folder / "rows.xlsx", index=False)
    return folder, cases


@pytest.fixture(scope="module")
def uploaded(store, built):
    return store.upload(built[0], "test_reading")


@pytest.fixture(params=["on_driver", "on_client"])
def call(request):
    return request.getfixturevalue(request.param)


def check_path(spark, path, table):
    check(path, table)


def check_dataframe(spark, path, table):
    """On the distributed path, since every other route brings so small a table to the driver."""
    check(logit_spark.read(path), table, sample_rows=0)


def check_refusal(spark, path, message):
    with pytest.raises(DataError, match=message):
        logit_spark.fit(path, "y")


@pytest.mark.parametrize("name", CASES)
def test_a_path_on_a_store(call, uploaded, built, name):
    path, table = built[1][name]
    call(check_path, f"{uploaded}/{path}", table)


@pytest.mark.parametrize("name", CASES)
def test_a_dataframe(on_driver, built, name):
    path, table = built[1][name]
    on_driver(check_dataframe, f"{built[0]}/{path}", table)


def test_a_workbook_on_a_store(call, uploaded):
    call(check_path, f"{uploaded}/rows.xlsx", awkward_folders.rows())


def test_refusals_name_the_cause(call, uploaded):
    call(check_refusal, f"{uploaded}/clash", r"'x' is string in .*1\.parquet, but double in .*2\.parquet")
    call(check_refusal, f"{uploaded}/none", "There is no file or folder")
    call(check_refusal, f"{uploaded}/a_delta_*", "is a Delta table")
