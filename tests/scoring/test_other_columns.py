"""The cells of a text file that a model does not read come back as they were."""

import csv
import json
from datetime import date

import pytest

import logit_spark
from logit_spark.readers import files

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("spark")]

ALTERED_BY_PARSING = {
    "phone": ["+447700900123", "+447700900124"],
    "icd": ["001.10", "250"],
    "sku": ["1000E3", "10e400"],
    "country": ["NA", "?"],
    "at": ["2024-01-01T10:00:00.123456789+02:00", "2024-01-02 00:00"],
    "amount": ["1,200.50", "12.50"],
    "flag": ["TRUE", "false"],
    "padded": [" 1", "2 "],
    "note": ["one\n\n,,\ntwo", 'say "hi"'],
}
EXACT = {"key": [7, 10**17 + 1], "score": [0.1, 1e-05], "day": [date(2024, 1, 1), date(2024, 2, 29)]}


@pytest.mark.parametrize("local_bytes", [files.LOCAL_BYTES, 0], ids=["on the driver", "on executors"])
def test_cells_and_blank_rows_come_back(tmp_path, monkeypatch, t, local_bytes):
    monkeypatch.setattr(files, "LOCAL_BYTES", local_bytes)
    given = {"x1": ["1", "NA"], "x2": ["2", "3"]} | ALTERED_BY_PARSING | EXACT
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([given, *zip(*given.values(), strict=True), [""] * len(given)])
    model = logit_spark.fit(t, "y")
    scored = model.transform(tmp_path / "t.csv").collect()
    for name, cells in (ALTERED_BY_PARSING | EXACT).items():
        assert [row[name] for row in scored] == [*cells, None]
    assert scored[2].margin == pytest.approx(model.transform(t[["x1", "x2"]].mean().to_frame().T).margin[0])
    assert [row.amount for row in model.transform(tmp_path / "t.csv", where="amount > 100").collect()] == ["1,200.50"]


def test_labels_and_json_alter_no_cell(tmp_path, t):
    rows = [{"x1": 1, "x2": 2, "y": y} | {name: cells[y] for name, cells in ALTERED_BY_PARSING.items()} for y in (0, 1)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for frame in (
        logit_spark.fit(t, "y").transform(tmp_path / "t.jsonl"),
        logit_spark.labels(tmp_path / "t.jsonl", "y"),
    ):
        assert [row.asDict() for row in frame.select(*rows[0]).collect()] == rows
    (tmp_path / "t.csv").write_text("y,phone\nyes,+447700900123\nno,+447700900124\n")
    assert [row.phone for row in logit_spark.labels(tmp_path / "t.csv", "y").collect()] == ALTERED_BY_PARSING["phone"]
