import bz2
import datetime
import gzip

import pandas as pd
import pytest

import logit_spark
from logit_spark.column_type import Schema
from logit_spark.errors import DataError, LimitError, OptionError
from logit_spark.options import LabelOptions, Options, ReadOptions
from logit_spark.readers import files, lines, listing
from logit_spark.readers.request import Request
from logit_spark.readers.sources import read_table

TABLE = pd.DataFrame(
    {
        "amount": [1234.5, -0.25, None, 7.0] * 5,
        "city": ["Zürich", "São Paulo", "a, b; c", None] * 5,
        "y": [1, 0, 0, 1] * 5,
    }
)
PLAIN = TABLE.to_csv(index=False)
SAVED = {
    "plain": PLAIN,
    "semicolons": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "spaces": TABLE.to_csv(index=False, sep=" "),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "padded": PLAIN.replace("5,", "5 , ").replace(',"', ', "'),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "blank rows": "\n" + PLAIN.replace("1\n", "1\n\n,,\n  \n"),
    "title": "Customers\nExported on 1 May\n\n" + PLAIN,
    "padded title": "Customers,,\n,,\n" + PLAIN,
    "missing spelt out": TABLE.to_csv(index=False, na_rep="N/A"),
    "thousands": PLAIN.replace("1234.5", '"$1,234.50"').replace("-0.25", "(0.25)"),
    "percent": PLAIN.replace("1234.5", "123450%").replace("-0.25", "-25%").replace("7.0", "700 %"),
    "header repeated": PLAIN.replace("7.0,,1\n", "7.0,,1\namount,city,y\n", 1),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "windows": PLAIN.encode("cp1252"),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def in_spark(spark, monkeypatch):
    """Makes every file too large for the driver."""
    monkeypatch.setattr(files, "LOCAL_BYTES", 0)


def columns(path, like=None, categorical=(), **options):
    table = read_table(
        path,
        Request(
            Options.of(label="y", categorical=categorical, **options) if categorical else ReadOptions.of(**options),
            like or Schema(),
        ),
    )
    names = table.schema.names
    table.require(names)
    if (local := table.local(names)) is not None:
        return local.to_pydict()
    rows = table.frame.collect()
    return {name: [row[name] for row in rows] for name in names}


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def one_column(save, cells, sep=",", **options):
    return columns(save(f"x{sep}y\n" + "".join(f"{cell}{sep}1\n" for cell in cells)), **options)["x"]


@pytest.mark.parametrize("way", SAVED)
def test_a_table_is_the_same_however_it_was_saved(save, way):
    assert columns(save(SAVED[way])) == values(TABLE)


@pytest.mark.parametrize("way", ["semicolons", "cr", "title", "windows", "utf-16", "byte-order mark"])
def test_workers_read_what_the_driver_does(save, in_spark, way):
    assert columns(save(SAVED[way], "odd [name] 100%.csv")) == values(TABLE)


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_compressed_files(save, suffix, compress):
    assert columns(save(compress(PLAIN.encode()), f"table.csv.{suffix}")) == values(TABLE)


def test_the_note_says_how_the_file_was_read(save):
    note = read_table(save(("Title\n" + SAVED["semicolons"]).encode("cp1252")), Request()).note
    assert note.endswith("semicolons, cp1252, with a header, 1 line skipped at the top, decimal commas.")


def test_surprises_far_below_the_top_of_a_split_file(save, spark, in_spark):
    notes = ["plain"] * 300 + ['two\n#lines, "quoted"\nor three'] * 200 + ["café"]
    frame = pd.DataFrame({"n": [*range(500), 0.5], "note": notes})
    spark.conf.set("spark.sql.files.maxPartitionBytes", 2000)
    try:
        assert columns(save(frame.to_csv(index=False).encode("cp1252"))) == values(frame)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.mark.parametrize("on_driver", [True, False])
def test_files_are_matched_by_name_and_folders_add_columns(save, request, monkeypatch, on_driver):
    if not on_driver:
        request.getfixturevalue("spark")
        monkeypatch.setattr(listing, "is_on_driver", lambda roots: False)
    save("a,b\n1,x\n", "data/day=2024-01-01/one.csv")
    path = save("Title\nb,a\ny,2\nz,3\n", "data/day=2024-01-02/two 2.csv")
    save("", "data/_SUCCESS")
    read = columns(path.parent.parent)
    first, second = datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)
    rows = sorted(zip(read["a"], read["b"], read["day"], strict=True))
    assert rows == [(1, "x", first), (2, "y", second), (3, "z", second)]


def test_files_with_other_columns_are_refused(save):
    with pytest.raises(DataError, match=r"two\.csv has other columns.*'b', 'c'"):
        columns([save("a,b\n1,2\n", "one.csv"), save("a,c\n1,2\n", "two.csv")])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "?", " ", "None", "-", "2"], [1, None, None, None, None, None, 2]),
        (["1.5", "NaN", "inf", "-Infinity"], [1.5, None, float("inf"), float("-inf")]),
        (["None", "Some", "NULL", "-"], ["None", "Some", None, "-"]),
        (["007", "12", "13"], ["007", "12", "13"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-02-29", "2024/3/1"], [datetime.date(2024, 2, 29), datetime.date(2024, 3, 1)]),
        (["13/01/2024", "01/02/2024"], [datetime.date(2024, 1, 13), datetime.date(2024, 2, 1)]),
        (["1/13/2024", "1/2/2024"], [datetime.date(2024, 1, 13), datetime.date(2024, 1, 2)]),
        (
            ["2024-01-01T10:00:00+02:00", "2024-01-01 08:00"],
            [datetime.datetime(2024, 1, 1, 8, tzinfo=datetime.UTC)] * 2,
        ),
        (['"1,234"', '"1,234,567"'], [1234, 1234567]),
        (['" $(1,234.50)"', " $-   ", "$    12.00 "], [-1234.5, 0.0, 12.0]),
        (["USD 12.00", "USD -0.50", "(3.25) USD"], [12.0, -0.5, -3.25]),
        (["CAD100", "CAD200"], ["CAD100", "CAD200"]),
        (["31/01/24", "1/2/99"], [datetime.date(2024, 1, 31), datetime.date(1999, 2, 1)]),
        (["1/31/24 9:30"], [datetime.datetime(2024, 1, 31, 9, 30)]),
        (["31-Jan-24"], [datetime.date(2024, 1, 31)]),
        (["1.2.10", "13.2.11"], ["1.2.10", "13.2.11"]),
    ],
)
def test_column_types(save, cells, expected):
    read = one_column(save, cells)
    assert read == expected
    assert list(map(type, read)) == list(map(type, expected))


def test_a_broken_number_is_an_error_only_if_its_column_is_used(save, t):
    t["x1"] = t["x1"].astype(str).mask(t.index == 333, "12..5")
    path = save(t.to_csv(index=False))
    table = read_table(path, Request())
    table.require(["x2", "y"])
    with pytest.raises(DataError, match=r"'x1'.*'12\.\.5'"):
        table.require(["x1"])
    assert columns(path, categorical=["x1"])["x1"][333] == "12..5"
    assert columns(path, null_values=["12..5"])["x1"][333] is None


@pytest.mark.parametrize(("cell", "sep", "mark"), [('"1,234"', ",", ","), ("1.234", ";", ".")])
def test_two_readings_of_a_number_name_the_option(save, cell, sep, mark):
    with pytest.raises(DataError, match="Set decimal"):
        one_column(save, [cell, 5], sep)
    assert one_column(save, [cell, 5], sep, decimal=mark) == [1.234, 5]
    assert one_column(save, [cell, 5], sep, decimal=",.".replace(mark, "")) == [1234, 5]


def test_another_column_can_show_the_decimal_mark(save):
    assert columns(save("a;b\n1.234;0,5\n2.000;1,25\n")) == {"a": [1234, 2000], "b": [0.5, 1.25]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n" + "1,2\n" * 9 + "1,2,3\n", "2 columns, but a row with 3: '1,2,3'.* line 11"),
        ("1,2\n" + "1,2,3\n" * 9, "3 columns, but a row with 2"),
        ("a,b\n" + "1.234,1\n" * 40 + '"1,5",1\n', "Set decimal"),
        ("a,b\n" + "1,x\n" * 9 + '1,"x\n2,y\n', "never closed"),
        ("a,b\n01/02/2024,1\n03/04/2024,0\n", "day or the month first"),
        ("a,b\n01/02/24,1\n03/04/24,0\n", "day or the month first"),
        ("a,b\n24/01/30,1\n24/01/31,0\n", "day or the year first"),
        ("opened,b\n45292,1\n45350,0\n", "as Excel stores dates"),
        ("a,b\nUSD 1.50,1\nEUR 2.50,0\n", "amounts in EUR and USD"),
        ("a,b\n" + "1,x\n" * 9 + '1,"x\n2,y\n3,"z" said\n', "takes in the lines below it.* line 11"),
        ("a;b\n" + "1.5;1\n2,5;0\n" * 9, "not a number like the rest"),
        (bytes(range(256)) * 9, "not"),
    ],
)
def test_what_cannot_be_read_is_named(save, content, message):
    with pytest.raises(DataError, match=message):
        columns(save(content))


def test_bad_options_are_named(save):
    for options in ({"sep": "||"}, {"encoding": "klingon"}):
        with pytest.raises(OptionError):
            columns(save(PLAIN), **options)


def test_a_line_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 1000)
    with pytest.raises(LimitError, match="limit"):
        columns(save("a,b\n" + "1,x\n" * 500 + "1," + "x" * 1001))


def test_options_override_what_is_sniffed(save):
    path = save("a:b\n\n1:2\n3:4\n5:6\n")
    assert columns(path, sep=":", skip_rows=3, header=False) == {"_c0": [3, 5], "_c1": [4, 6]}


def test_the_label_finds_the_header_below_a_title_of_the_same_width(save):
    path = save("Sales,north,May\na,b,y\n1,2,0\n3,4,1\n")
    assert read_table(path, Request(LabelOptions(label="y"))).schema.names == ["a", "b", "y"]


def test_awkward_headers(save):
    assert columns(save("a b\n" + "1,5 2,5\n" * 9)) == {"a": [1.5] * 9, "b": [2.5] * 9}
    assert columns(save("a,b,\n1,2,\n")) == {"a": [1], "b": [2]}
    assert list(columns(save(",a.b,a.b,unit price,t`k\n0,1,2,3,4\n"))) == ["_c0", "a.b", "a.b_2", "unit price", "t`k"]
    assert columns(save('"x" "y"\n"r1" 1 0\n"r2" 2 1\n')) == {"_c0": ["r1", "r2"], "x": [1, 2], "y": [0, 1]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("code,x\n007,3\n", {"code": ["007"], "x": [3.0]}),
        ("x,extra,code\n1.5,7,12\n", {"x": [1.5], "extra": [7], "code": ["12"]}),
        ("x,code\n,\n1,\n", {"x": [1.0], "code": [None]}),
        ("1,12,2.5\n", {"y": [1], "code": ["12"], "x": [2.5]}),
        ("a,2.5\n", {"code": ["a"], "x": [2.5]}),
        ("a;2,5\n", {"code": ["a"], "x": [2.5]}),
    ],
)
def test_scoring_reads_with_the_names_and_types_of_training(save, content, expected):
    training = pd.DataFrame({"y": [0, 1], "code": ["secret", "007"], "x": [0.5, 1.5]})
    like = read_table(training, Request(LabelOptions(label="y"))).saved_schema
    assert "secret" not in repr(like)
    assert columns(save(content), like=like) == expected


def test_scoring_keeps_the_decimal_mark_and_refuses_words_for_numbers(save):
    like = read_table(save("x;y\n1,5;1\n2,25;0\n"), Request()).saved_schema
    assert columns(save("x\n1,234\n"), like=like) == {"x": [1.234]}
    assert columns(save("x;y\n1.234;1\n"), like=like)["x"] == [1234]
    with pytest.raises(DataError, match="'high'"):
        columns(save("x;y\nhigh;1\n"), like=like)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult/adult.data", {"header": None}),
        ("adult/adult.test", {"header": None, "skiprows": 1}),
        ("bank/bank.csv", {"sep": ";"}),
        ("ctr/criteo_sample.txt", {"dtype": {f"C{i}": str for i in range(1, 27)}}),
        ("esl/SAheart.data", {}),
        ("esl/Spam.txt", {}),
        ("german/german.data", {"header": None, "sep": " "}),
        ("mushroom/agaricus-lepiota.data", {"header": None}),
        ("separation/endometrial.csv", {}),
        ("telco/Telco-Customer-Churn.csv", {}),
        ("titanic/train.csv", {}),
        ("titanic/test.csv", {}),
        ("ucla/binary.csv", {}),
    ],
)
def test_public_files_need_no_options(datasets, name, options):
    expected = pd.read_csv(
        datasets / name, skipinitialspace=True, na_values=["?"], float_precision="round_trip", **options
    )
    expected = expected.apply(lambda column: column if column.dtype.kind in "if" else column.str.strip())
    assert columns(datasets / name) == values(expected.add_prefix("_c" * ("header" in options)))


@pytest.mark.parametrize(("word", "encoding"), [("Санкт-Петербург", "cp1251"), ("Größe", "utf-16-le")])
def test_other_encodings(save, word, encoding):
    assert columns(save(("n,word\n" + f"1,{word}\n" * 9).encode(encoding)))["word"] == [word] * 9


@pytest.mark.parametrize("cell", ["2 Feb 2024", "02-FEB-2024", "02feb2024", '"February 2, 2024"'])
def test_dates_with_the_month_in_words(save, cell):
    assert columns(save(f"day,y\n{cell},1\n"))["day"] == [datetime.date(2024, 2, 2)]


@pytest.mark.parametrize("rows", ["-999.0;1\n1.5;0\n", "-999,00;1\n1,5;0\n"])
def test_a_number_in_null_values_matches_by_value(save, rows):
    assert columns(save(f"x;y\n{rows}"), null_values=["-999"])["x"] == [None, 1.5]


@pytest.mark.parametrize("texts", [['"Hi', "there", 'bye"'], ['"Hi" she said', "a", "b"], ["a", "b", '"Hi']])
def test_a_stray_quote_between_tabs_is_text(save, texts):
    assert columns(save("y\ttext\n" + "".join(f"1\t{text}\n" for text in texts)))["text"] == texts


def test_quoted_cells_between_tabs_are_still_read(save):
    table = pd.DataFrame({"y": [1, 2, 3], "text": ['"Hi" she said', "two\nlines", "a\tb"]})
    assert columns(save(table.to_csv(index=False, sep="\t"))) == values(table)


@pytest.mark.parametrize("is_large", [False, True])
def test_every_text_message_is_a_row(datasets, request, is_large):
    if is_large:
        request.getfixturevalue("in_spark")
    lines = (datasets / "sms/sms.tsv").read_text().splitlines()
    assert len(lines) == 5574
    assert columns(datasets / "sms/sms.tsv", header=False)["_c1"] == [line.split("\t")[1].strip() for line in lines]


def test_num_partitions_loses_no_line(save, in_spark, t):
    assert logit_spark.fit(save(t.to_csv(index=False)), "y", num_partitions=5).account.rows_read == 400
