from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import logit_spark
from logit_spark.errors import DataError

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("far_from_utc")]


@pytest.fixture
def far_from_utc(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    yield
    spark.conf.set("spark.sql.session.timeZone", before)


def saved(table, path):
    table.to_json(path, orient="records", lines=True, double_precision=15)
    return path


def test_iso_text_becomes_dates_and_timestamps_in_utc(tmp_path):
    moments = {
        "2024-03-10 02:30:00": datetime(2024, 3, 10, 2, 30),  # The session's clocks skip this hour.
        "2024-01-31T23:30:00.250-03:30": datetime(2024, 2, 1, 3, 0, 0, 250_000),
        "2024-01-01T00:10+0545": datetime(2023, 12, 31, 18, 25),
        "2024-11-03T09:30Z": datetime(2024, 11, 3, 9, 30),
        "2024-06-01": datetime(2024, 6, 1),
        "": None,
    }
    days = ["2024-02-29"] * 4 + ["NA", None]
    table = pd.DataFrame({"at": list(moments), "a.${day}": days, "code": "2024-01-31-07"})
    rows = logit_spark.read(saved(table, tmp_path / "rows.jsonl")).collect()
    assert [row["at"] for row in rows] == list(moments.values())
    assert [row["a.${day}"] for row in rows] == [date(2024, 2, 29)] * 4 + [None, None]
    assert {row["code"] for row in rows} == {"2024-01-31-07"}


def test_json_fits_and_scores_as_csv_does(tmp_path, t):
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) * 6, "h")
    t["day"], t["at"] = moments[::-1].strftime("%Y-%m-%d"), moments.strftime("%Y-%m-%dT%H:%M:%S+02:00")
    t.to_csv(tmp_path / "t.csv", index=False)
    path = saved(t, tmp_path / "t.jsonl")
    from_csv, from_json = (logit_spark.fit(data, "y", reg_param=0.1, tol=1e-14) for data in (tmp_path / "t.csv", path))
    assert any(term.startswith("at.hour") for term in from_json.coefficients.index)
    expected = [row.margin for row in from_csv.transform(tmp_path / "t.csv").collect()]
    for model in (from_csv, from_json):
        assert [row.margin for row in model.transform(path).collect()] == pytest.approx(expected, abs=1e-6)

    t.loc[7, "day"] = "2024-02-30"
    saved(t, path)
    with pytest.raises(DataError, match="'2024-02-30', which is not a date"):
        logit_spark.fit(path, "y")
    with pytest.raises(DataError, match="'2024-02-30', which is not a date"):
        from_json.transform(path)
