import json

import numpy as np
import pyarrow as pa
import pytest

import logit_spark
from logit_spark.column_type import ColumnType, Schema
from logit_spark.errors import DataError
from logit_spark.readers import files
from logit_spark.readers.json.flat import flat_table, flat_type
from logit_spark.readers.json.rows import rows_of_lines
from logit_spark.readers.json.values import as_array, storable, type_of
from logit_spark.readers.lines import Chunk
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table
from tests.readers.test_delimited import TABLE, columns, values

RECORDS = json.loads(TABLE.to_json(orient="records"))
SHAPES = {
    **{orient: TABLE.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "table")},
    "lines": TABLE.to_json(orient="records", lines=True, force_ascii=False),
    "lines from Windows": "\ufeff" + TABLE.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"),
    "indented": json.dumps(RECORDS, indent=2),
    "indented one after another": "\n".join(json.dumps(row, indent=2) for row in RECORDS),
    "lists": json.dumps(values(TABLE)),
    "under a key": json.dumps({"count": 20, "result": {"data": RECORDS}}),
    "some numbers quoted": "\n".join(json.dumps(row | {"y": str(row["y"])} if row["city"] else row) for row in RECORDS),
}


@pytest.fixture(params=["on the driver", "on executors"])
def anywhere(request, monkeypatch):
    if request.param == "on executors":
        request.getfixturevalue("spark")
        monkeypatch.setattr(files, "LOCAL_BYTES", 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_is_the_same_in_any_shape(tmp_path, shape):
    (tmp_path / "t.json").write_text(SHAPES[shape])
    read = columns(tmp_path / "t.json")
    assert {name: read[name] for name in TABLE} == values(TABLE)


def test_nested_values_and_long_codes(tmp_path, anywhere):
    rows = [{"s": {"a": 1}, "v": [1, 2.5], "id": 2**70}, {"s": {"b": "x"}, "v": None, "id": 1}, {"tags": ["a"]}]
    (tmp_path / "t.json").write_text(json.dumps(rows))
    read = columns(tmp_path / "t.json")
    assert [s and (s["a"], s["b"]) for s in read.pop("s")] == [(1, None), (None, "x"), None]
    assert read == {"v": [[1, 2.5], None, None], "id": [str(2**70), "1", None], "tags": [None, None, ["a"]]}


def test_a_bad_line_is_named_by_its_number(tmp_path, anywhere):
    (tmp_path / "t.jsonl").write_text('{"x": 1}\n\n' * 150 + '{"x": 2,\n{"x": 3}\n')
    with pytest.raises(DataError, match=r"""not a JSON object.*'\{"x": 2,'.*line 301"""):
        read_table(tmp_path / "t.jsonl", Request())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"age": 1}\n{"Age": 2}\n', "'age' and 'Age', which differ only by case"),
        ('{"s": {"a": 1}}\n{"s": {"A": 2}}\n', "'a' and 'A', which differ only by case"),
        ('{"train": [{"x": 1}], "test": [{"x": 2}]}', "several lists of objects: 'train', 'test'"),
        ("[[1, 2], [3, 4]]", "one JSON object for each row"),
        ('[\n{"x": 1},\n{"x": }\n]', "line 3"),
        ("[]", "no rows"),
    ],
)
def test_what_is_no_table_is_named(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(DataError, match=message):
        read_table(tmp_path / "t.json", Request())


def test_numbered_columns_a_lone_row_and_pages(tmp_path):
    path = tmp_path / "t.json"
    path.write_text('{"0": {"0": 1, "1": 2, "2": 3}, "1": {"0": 4, "1": 5, "2": 6}}')
    assert columns(path) == {"0": [1, 2, 3], "1": [4, 5, 6]}
    path.write_text('{"x": 7, "items": [{"x": 1}, {"x": 2}]}')
    assert columns(path, like=Schema(("x",), {("x",): ColumnType("integer")}))["x"] == [7]
    path.write_text('{"data": [{"y": 1}, {"y": 0}]}\n' * 2)
    with pytest.raises(DataError, match="many rows under the key 'data'"):
        logit_spark.fit(path, "y")


CELLS = ["1", "-0", "2.5", "1e3", "true", "null", '"a"', '"7"', '"2024-01-31"', '"\\u00e9"', "[1]", '{"k": 1}', "NaN"]
CELLS += [str(2**53 + 1), str(2**64), "Infinity", "0.1234567890123456789"]


def test_arrows_reader_is_used_only_where_it_gives_what_pythons_does():
    rng, used = np.random.default_rng(0), 0
    for _ in range(400):
        choices = {key: rng.choice(CELLS, 2) for key in "ba"}
        keys = [[key for key in choices if rng.random() < 0.8] for _ in range(3)]
        lines = ["{" + ", ".join(f'"{key}": {rng.choice(choices[key])}' for key in some) + "}" for some in keys]
        chunk = Chunk("t.jsonl", pa.array(lines, pa.binary()), True)
        rows = rows_of_lines(chunk, "utf-8")
        schema = pa.schema(list(storable(type_of(rows)))) if any(keys) else pa.schema([])
        if (surveyed := flat_table(chunk.lines)) is not None:
            assert flat_type(surveyed) == type_of(rows), lines
        if (decoded := flat_table(chunk.lines, schema)) is not None:
            used += 1
            for field in schema:
                expected = as_array([row.get(field.name) for row in rows], field.type)
                assert decoded[field.name].to_pylist() == expected.to_pylist(), lines
    assert 50 < used < 350
