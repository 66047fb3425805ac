"""An expression as the SQL that Spark itself runs best. Users' names and texts are quoted here."""

import json
import re
import zlib
from collections.abc import Mapping
from typing import ClassVar

import pyarrow as pa

from logit_spark.column_type import Path
from logit_spark.expressions.sql import SqlCompiler
from logit_spark.expressions.tree import MISSING, PADDING, Call, Column, Constant, Expression, Lookup, Opaque

_FOR_MISSING = {"isnan": "isnull", "nanvl": "coalesce"}
_TEXT_OR_NAN_CALL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|\b(isnan|nanvl)\s*\(""", re.IGNORECASE)
_MOST_SEARCHED = 6
"""Up to this many levels are searched in one list, with no hashing."""

_UTC_CLOCK = (
    "CASE WHEN typeof({0}) = 'timestamp' "
    "THEN TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, unix_seconds(timestamp({0}))) "
    "ELSE CAST({0} AS TIMESTAMP_NTZ) END"
)
DATE_PARTS = {
    "weekday": f"(weekday({_UTC_CLOCK}) + 1)",
    "month": f"month({_UTC_CLOCK})",
    "hour": f"hour({_UTC_CLOCK})",
}
"""Templates that do not depend on the session's time zone."""
SECONDS = "CAST(CAST({0} + INTERVAL '0' SECOND AS INTERVAL SECOND) AS DECIMAL(38, 6))"
"""The template of a duration's seconds. The sum makes Spark refuse an integer, which has no unit."""


def quoted(*path: str) -> str:
    """A column, or a field of one."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in path)


def column_sql(*path: str) -> str:
    """For use in an expression. Spark would put a variable in the place of ${...}, even between backticks."""
    return f"IDENTIFIER({text_sql(quoted(*path))})" if "${" in quoted(*path) else quoted(*path)


def text_sql(value: str) -> str:
    """A constant in hexadecimal, which no setting of the parser and no ${variable} can alter."""
    return f"string(X'{value.encode().hex()}')"


def bracketed(sql: str) -> str:
    """The user's SQL as one operand. The line break ends any comment in it."""
    return f"({_TEXT_OR_NAN_CALL.sub(_for_missing, sql)}\n)"


def _for_missing(match: re.Match) -> str:
    """A column's NaN is null by the time that SQL sees it, so a test for NaN must find nulls."""
    return f"{_FOR_MISSING[match[1].lower()]}(" if match[1] else match[0]


def spark_sql(node: Expression) -> str:
    """An expression of one output, over a table with the types that it was made for."""
    return SparkCompiler().compile(node)


class SparkCompiler(SqlCompiler):
    """`types` are those that some columns really have, which may spare a cast."""

    templates: ClassVar[dict[str, str]] = {
        **SqlCompiler.templates,
        **DATE_PARTS,
        "floor": "double(floor({0}))",
        "round": "rint({0})",
        "to_number": "double({0})",
        "to_text": "string({0})",
        "to_date": "date({0})",
        "to_wall_clock": (
            "convert_timezone('UTC', {1}, "
            "TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, unix_micros({0}) * 0.000001))"
        ),
        "to_instant": "timestamp_seconds({})".format(
            SECONDS.format("convert_timezone({1}, 'UTC', CAST({0} AS TIMESTAMP_NTZ)) - TIMESTAMP_NTZ '1970-01-01'")
        ),
        "without_nan": "nanvl({0}, NULL)",
        "rtrim": "rtrim({0})",
        "trim": f"btrim({{0}}, {text_sql(PADDING)})",
        "bucket": "(crc32(binary({0})) % {1})",
        "sigmoid": "(1 / (1 + exp(-{0})))",
        # A model of several outputs has an array of margins.
        "softmax": (
            "aggregate(transform({0}, m -> exp(m - array_max({0}))), 0D, (total, odds) -> total + odds, "
            "total -> transform({0}, m -> exp(m - array_max({0})) / total))"
        ),
        "argmax": "(array_position({0}, array_max({0})) - 1)",
    }

    def __init__(self, types: Mapping[Path, pa.DataType] | None = None) -> None:
        self._types = types or {}

    def call(self, node: Call) -> str:
        first = node.arguments[0]
        if node.operator == "fail" and isinstance(first, Constant):
            line = f"logit_spark.errors.DataError: {first.value}\n"  # As `translate_spark_errors` expects it.
            return f"raise_error({text_sql(line)})"
        if node.operator == "to_number" and isinstance(first, Column) and self._types.get(first.path) == pa.float64():
            return self.compile(first)  # Casts that do nothing still take time to plan.
        return super().call(node)

    def column(self, node: Column) -> str:
        return column_sql(*node.path)

    def text(self, value: str) -> str:
        return text_sql(value)

    def type_name(self, kind: str) -> str:
        return "DATE" if kind == "date" else "TIMESTAMP_NTZ"

    def opaque(self, node: Opaque) -> str:
        return bracketed(node.sql)

    def lookup(self, node: Lookup) -> str:
        """A hash table of constant arrays, because Spark searches a CASE or a map from end to end."""
        table = self.of_output(node.table).tolist()
        count = len(node.positions) if len(node.positions) > _MOST_SEARCHED else 1
        by_level = {level: table[position] for level, position in node.positions.items()} | {MISSING: None}
        # array_position counts from 1 and gives 0 for no match, so each bucket's values start with the unknown one.
        levels: list[list[str]] = [[] for _ in range(count)]
        values = [[table[-1]] for _ in range(count)]
        for level, value in by_level.items():
            bucket = zlib.crc32(level.encode()) % count
            levels[bucket].append(level)
            values[bucket].append(value)
        key = f"string({self.compile(node.key)})"
        at = f"[int(crc32(binary({key})) % {count})]" if count > 1 else "[0]"
        position = f"int(array_position({_arrays(levels, 'string')}{at}, {key}))"
        return f"coalesce({_arrays(values, 'double')}{at}[{position}], {self.compile(node.missing)})"

    def bracket(self, terms: list[str]) -> str:
        # The JVM does not compile a long method, and Spark gives a repeated expression a method of its own.
        return "greatest({0}, {0})".format(super().bracket(terms))


def _arrays(values: list, element: str) -> str:
    """One token to parse, which Spark folds into a constant."""
    return f"from_json({text_sql(json.dumps(values))}, 'array<array<{element}>>')"
