"""JSON Lines, or a JSON array, as a table. Spark reads it, and ISO dates get the types that they have in CSV."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from logit_spark.engine.session import named_job, spark_session
from logit_spark.errors import DataError
from logit_spark.readers.cells import MISSING, Parser
from logit_spark.readers.column_types import Evidence, Types
from logit_spark.readers.files import Files
from logit_spark.readers.tables import Source, SparkTable, known_types

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = "[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]{1,9})?)?"
# The groups are the moment as written, and the sign, hours and minutes of the offset that may follow a time.
_ISO = f"^ *({_DAY}(?:{_TIME}|(?= *$)))(?: ?(?:Z|UTC|([+-])([0-9]{{2}}):?([0-9]{{2}})?))? *$"
_DATE, _TIMESTAMP = Parser("date", "ymd"), Parser("timestamp", "ymd")


def read_json(files: Files, head: bytes, categorical: Sequence[str], like: Mapping[str, Any]) -> Source:
    known = known_types(like)
    frame = _frame(files, head.lstrip().startswith(b"["), known)
    # Columns go by position in the SQL here, so that no name can be taken for anything else.
    names = frame.columns
    aliases = {name: f"c{position}" for position, name in enumerate(names)}
    texts = {name: aliases[name] for name, kind in frame.dtypes if kind == "string" and known.get(name) != "text"}
    frame = frame.toDF(*aliases.values())
    types = Types(
        _survey(frame, texts),
        source=files.name,
        decimal=None,
        known={name: kind for name, kind in known.items() if kind in ("date", "timestamp")},
        known_styles=(),
        trusts_points=True,
        categorical=categorical,
    )
    dates = {name: _as(parser, aliases[name]) for name, parser in types.parsers().items() if parser.kind != "text"}
    table = SparkTable(frame.selectExpr(*(aliases | dates).values()).toDF(*names), f"Read {files.name} as JSON.")
    table.problems = {
        name: f"Column {name!r} of {files.name} has {types.evidence[name].stray[_TIMESTAMP]!r}, which is not a date "
        "such as 2024-12-31. Mend it, or make it null."
        for name in types.problems
    }
    return table


def _frame(files: Files, is_array: bool, known: Mapping[str, str]) -> DataFrame:
    reader = spark_session().read.options(mode="FAILFAST", multiLine=is_array)
    from pyspark.sql.types import DoubleType, StringType, StructField, StructType

    try:
        inferred = reader.json(files.spark_paths).schema
    except Exception as error:  # Its class differs between releases of Spark.
        if "Malformed records" not in str(error):
            raise
        raise DataError(f"{files.name} has a line that is not a JSON object. Mend it, or set format.") from error
    # Spark takes a column of nulls for text, and a category of digits for numbers.
    fields = []
    for field in inferred:
        if known.get(field.name) == "text":
            field = StructField(field.name, StringType())
        elif known.get(field.name) in ("integer", "number") and field.dataType == StringType():
            field = StructField(field.name, DoubleType())
        fields.append(field)
    return reader.schema(StructType(fields)).json(files.spark_paths)


def _survey(frame: DataFrame, aliases: Mapping[str, str]) -> dict[str, Evidence]:
    """How many cells of each column are dates, in one pass."""
    if not aliases:
        return {}
    missing = ", ".join(map(repr, ["", *MISSING]))
    sums = []
    for cell in aliases.values():
        filled = f"trim({cell}) not in ({missing})"
        is_instant = f"if({cell} rlike '{_ISO}', {_as(_TIMESTAMP, cell)} is not null, false)"
        not_instant = f"min(if({filled} and not {is_instant}, {cell}, null))"
        not_day = f"min(if({filled} and length(trim({cell})) != 10, {cell}, null))"
        sums.append(f"struct(count_if({filled}), count_if({is_instant}), {not_instant}, {not_day}) as {cell}")
    with named_job(frame.sparkSession, "find the columns' types"):
        [found] = frame.selectExpr(*sums).collect()
    survey = {}
    for name, (count, instants, not_instant, not_day) in zip(aliases, found, strict=True):
        strays = {parser: cell[:60] for parser, cell in ((_TIMESTAMP, not_instant), (_DATE, not_day)) if cell}
        survey[name] = Evidence(count, read=Counter({_TIMESTAMP: instants}), stray=strays)
    return survey


def _as(parser: Parser, cell: str) -> str:
    """SQL for a cell's value, or null. The offset is subtracted by hand: a cast would use the session's time zone."""
    written, sign, hours, minutes = (f"regexp_extract({cell}, '{_ISO}', {group})" for group in (1, 2, 3, 4))
    if parser == _DATE:
        return f"try_cast({written} as date)"
    offset = ", ".join(f"coalesce(try_cast({sign} || '0' || {part} as int), 0)" for part in (hours, minutes))
    return f"(try_cast({written} as timestamp_ntz) - make_dt_interval(0, {offset}))"
