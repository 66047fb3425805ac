"""Any input gives the right value or our own error."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from logit_spark.column_type import OPEN_WIDTH
from logit_spark.errors import DataError
from logit_spark.readers import files, libsvm
from logit_spark.readers.cells import CANDIDATES, MISSING, Parser, parsed
from logit_spark.readers.evidence import examine
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
finite = st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(st.lists(finite, min_size=1), st.sampled_from(["{!r}", "{:,.2f}", "{:+.3e}", "{:_.1f}"]), st.booleans())
def test_formatted_numbers_come_back(numbers, form, european):
    cells = [form.format(number) for number in numbers]
    expected = [float(cell.replace(",", "")) for cell in cells]
    marks = str.maketrans(",._", "., " if european else ",.'")
    parser = Parser("number", "," if european else ".")
    assert parsed(pa.array([cell.translate(marks) for cell in cells]), parser, MISSING).to_pylist() == expected


@seeded
@given(st.text("0123456789.,-+eE x%$()/:T", max_size=12) | st.text(max_size=5))
def test_any_cell_is_read_as_python_reads_it_or_not_at_all(cell):
    cells = pa.array([cell])
    evidence = examine(cells, MISSING)
    for parser in CANDIDATES:
        if evidence.read[parser]:
            assert parsed(cells, parser, MISSING).null_count == 0
    value = Parser("number", ".")(pa.array([cell.strip()]))[0].as_py()
    if set(cell) <= set("0123456789.+eE") or (cell[:1] == "-" and set(cell[1:]) <= set("0123456789.")):
        try:
            assert value == float(cell)
        except ValueError:
            assert value is None


def rows_of(batch):
    return [
        (label, dict(zip(vector["indices"], vector["values"], strict=True)))
        for label, vector in zip(*batch.to_pydict().values(), strict=True)
    ]


@seeded
@given(
    st.lists(st.tuples(finite, st.dictionaries(st.integers(0, 2**31 - 2), finite, max_size=5)), max_size=5),
    st.sampled_from([" ", "\t", "  "]),
    st.sampled_from(["", " ", " # 1:2"]),
    st.sampled_from([[], ["qid:7"]]),
)
def test_libsvm_rows_come_back(rows, gap, end, query):
    lines = [
        gap.join([f"{label:+}", *query, *(f"{i}:{value!r}" for i, value in pairs.items())]) + end
        for label, pairs in rows
    ]
    batch = libsvm.parse(pa.array(lines, pa.binary()), "file")
    assert rows_of(batch) == rows
    for vector in batch["features"].to_pylist():
        assert vector["indices"] == sorted(vector["indices"])
        assert vector["size"] == max(vector["indices"], default=-1) + 1


@settings(seeded, max_examples=500)
@given(st.lists(st.text("0112::-+.ex# \t", min_size=1, max_size=9), min_size=1, max_size=2))
def test_any_libsvm_text_is_read_as_python_reads_it_or_refused(lines):
    try:
        read = rows_of(libsvm.parse(pa.array(lines, pa.binary()), "file"))
    except DataError:
        return
    expected = []
    for tokens in filter(None, (line.partition("#")[0].split() for line in lines)):
        label = None if ":" in tokens[0] else float(tokens.pop(0))
        expected.append((label, {int(i): float(value) for i, value in (t.split(":") for t in tokens)}))
    assert read == expected


@pytest.mark.parametrize("pair", ["3:", ":1", "3:x", "-1:2", "3", "1.5:2", "3:1:2", "99999999999:1"])
def test_a_broken_pair_is_named_with_its_file(tmp_path, pair):
    (tmp_path / "rows").write_text("1 1:1 2:2\n" * 9 + f"0 1:1 {pair}\n1 1:1\n")
    with pytest.raises(DataError, match=f"rows has '{pair}'"):
        read_table(tmp_path / "rows", Request())


def test_libsvm_on_workers_gives_ml_vectors_of_one_size(tmp_path, spark, monkeypatch):
    monkeypatch.setattr(files, "LOCAL_BYTES", 0)
    (tmp_path / "rows").write_bytes(b"# made up\r\n+1 qid:1 0:0.5\t4:nan\r\n-1\r\n-1 2:3 # last\r\n")
    frame = read_table(tmp_path / "rows", Request()).frame
    rows = frame.collect()
    assert [row.label for row in rows] == [1, -1, -1]
    expected = [[0.5, 0, 0, 0, math.nan], [0] * 5, [0, 0, 3, 0, 0]]
    np.testing.assert_array_equal([row.features.toArray() for row in rows], expected)
    assert OPEN_WIDTH in read_table(frame, Request()).schema.field("features").metadata


@pytest.mark.parametrize("name", ["a9a.t", "heart_scale", "dna.scale", "sofia_demo.train"])
def test_public_libsvm_files_match_scikit_learn(datasets, name):
    matrix, labels = load_svmlight_file(str(datasets / "libsvm" / name), zero_based=True)
    table = read_table(datasets / "libsvm" / name, Request()).local(["label", "features"])
    features = table["features"].combine_chunks()
    np.testing.assert_array_equal(table["label"], labels)
    np.testing.assert_array_equal(features.field("indices").offsets, matrix.indptr)
    np.testing.assert_array_equal(features.field("indices").flatten(), matrix.indices)
    np.testing.assert_array_equal(features.field("values").flatten(), matrix.data)
