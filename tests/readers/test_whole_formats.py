"""Workbooks, archives, and the files of SAS, Stata and Arrow."""

import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import logit_spark
from logit_spark.errors import DataError, LimitError, OptionError
from logit_spark.readers import files
from tests.readers.test_delimited import columns

WRITERS = {
    "t.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "t.dta": lambda table, path: table.to_stata(path, write_index=False),
    "t.feather": lambda table, path: table.to_feather(path),
    "t.csv.zip": lambda table, path: table.to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_model(tmp_path, t, name):
    t["g"] = ["Zoë", "b"] * 200
    WRITERS[name](t, tmp_path / name)
    model = logit_spark.fit(tmp_path / name, "y", tol=1e-14)
    assert model.account.references == {"g": "b"}
    assert_allclose(model.transform(t).probability, smf.logit("y ~ x1 + x2 + g", t).fit(disp=0).predict(), atol=1e-6)


def test_a_sas_file_and_the_bytes_that_pandas_reads_from_it(datasets):
    path = datasets / "hmeq/hmeq.sas7bdat"
    expected = smf.logit("BAD ~ LOAN + JOB", pd.read_sas(path, encoding="ascii").fillna({"JOB": "none"})).fit(disp=0)
    for data in (path, pd.read_sas(path)):
        model = logit_spark.fit(data, "BAD", features=["LOAN", "JOB"], tol=1e-14)
        assert_allclose(
            model.coefficients.estimate[["LOAN", "JOB=Sales"]], expected.params[["LOAN", "JOB[T.Sales]"]], 1e-5
        )


def test_a_categorical_keeps_its_order(tmp_path, t):
    t["g"] = pd.Categorical(["low", "mid", "high", "mid"] * 100, ["low", "mid", "high"], ordered=True)
    t.to_stata(tmp_path / "t.dta", write_index=False)
    t.to_feather(tmp_path / "t.feather")
    for data in (t, tmp_path / "t.dta", tmp_path / "t.feather"):
        assert list(logit_spark.fit(data, "y").coefficients.index[3:]) == ["g=mid", "g=high"]


def test_a_workbooks_cells_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Loans")
    sheet.append(["Loans in May"])
    sheet.append(["region", "code", "amount", "day", "at", "paid"])
    sheet.append(["north", "007", 1.234, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), True])
    sheet.append([None, "12", 5, date(2024, 2, 1), datetime(2024, 1, 3), False])
    sheet.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    expected = {
        "region": ["north", "north"],
        "code": ["007", "12"],
        "amount": [1.234, 5],
        "day": [date(2024, 1, 2), date(2024, 2, 1)],
        "at": [datetime(2024, 1, 2, 3, 4), datetime(2024, 1, 3)],
        "paid": [True, False],
    }
    assert columns(tmp_path / "t.xlsx") == expected

    book["Sheet"].append(["A note"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match=r"'Sheet', 'Loans'\. Name one with sheet"):
        columns(tmp_path / "t.xlsx")
    with pytest.raises(OptionError, match="Did you mean 'Loans'"):
        columns(tmp_path / "t.xlsx", sheet="loan")
    with pytest.raises(OptionError, match="no sheet '0'"):
        columns(tmp_path / "t.xlsx", sheet=0)
    assert columns(tmp_path / "t.xlsx", sheet="Loans") == expected


def test_an_archive_holds_one_table(tmp_path, t, monkeypatch):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/train.parquet", t.to_parquet())
        archive.writestr("README.txt", "Notes. " * 10_000)
        archive.writestr("__MACOSX/data/._train.parquet", "x")
    assert columns(tmp_path / "t.zip") == t.to_dict("list")
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("data/test.parquet", t.to_parquet())
    with pytest.raises(DataError, match="not one table"):
        columns(tmp_path / "t.zip")
    monkeypatch.setattr(files, "WHOLE_BYTES", 50_000)
    with pytest.raises(LimitError, match="unpacked"):
        columns(tmp_path / "t.zip")


@pytest.mark.parametrize("name", ["t.xlsx", "t.dta", "t.sas7bdat", "t.feather", "t.zip"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match=f"{name} cannot be read as"):
        columns(tmp_path / name)
