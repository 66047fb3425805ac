"""An expression as SQL for a database. sqlglot spells names, texts, types and opaque SQL for each dialect."""

from collections.abc import Mapping
from typing import SupportsFloat

import sqlglot
from sqlglot import exp

from logit_spark.column_type import TEMPORAL, Path
from logit_spark.expressions import to_spark
from logit_spark.expressions.exporting import by_number, name_of, refuse, refuse_long_codes
from logit_spark.expressions.sql import SqlCompiler
from logit_spark.expressions.tree import MISSING, PADDING, Call, Column, Expression, Lookup, Opaque, call


def _date_parts(utc: str, weekday: str) -> dict[str, str]:
    parts = {"weekday": weekday, "month": "EXTRACT(MONTH FROM {})", "hour": "EXTRACT(HOUR FROM {})"}
    return {part: template.format(utc) for part, template in parts.items()}


# EPOCH_US lacks a form for the nanosecond instants that pandas gives.
_DUCKDB_UTC = (
    "CASE WHEN TYPEOF({0}) SIMILAR TO '.*(ZONE|TZ).*' THEN MAKE_TIMESTAMP(EPOCH_US(CAST({0} AS TIMESTAMPTZ))) "
    "ELSE CAST({0} AS TIMESTAMP) END"
)

_FMOD = "({0} - {1} * TRUNC({0} / {1}))"

# No translation keeps both the numbering of weekdays and the independence of the session's time zone.
DIALECTS = {
    "spark": {
        **to_spark.DATE_PARTS,
        "seconds": to_spark.SECONDS,
        "bucket": "(CRC32(CAST({0} AS BINARY)) % {1})",
        "round": "RINT({0})",
        "rtrim": "RTRIM({0})",
    },
    "postgres": {
        **_date_parts("TO_TIMESTAMP(EXTRACT(EPOCH FROM {0})) AT TIME ZONE 'UTC'", "EXTRACT(ISODOW FROM {})"),
        "seconds": "EXTRACT(EPOCH FROM {0})",
        "fmod": _FMOD,
    },
    "duckdb": {**_date_parts(_DUCKDB_UTC, "ISODOW({})"), "seconds": "EPOCH({0})"},
    "bigquery": {
        **_date_parts("CAST({0} AS TIMESTAMP)", "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)"),
        "fmod": _FMOD,
    },
    "snowflake": _date_parts("TO_TIMESTAMP_NTZ(DATE_PART(EPOCH_SECOND, {0}))", "DAYOFWEEKISO({})"),
}
"""The templates that each dialect has of its own."""
_WALL_CLOCKS = dict.fromkeys(DIALECTS, "TIMESTAMP_NTZ") | {
    "postgres": "TIMESTAMP",
    "duckdb": "TIMESTAMP",
    "bigquery": "DATETIME",
}


class DialectCompiler(SqlCompiler):
    """`cleaned` has the expression to read in the place of each column that has sentinels or padding."""

    def __init__(self, dialect: str, cleaned: Mapping[Path, Expression]) -> None:
        self.dialect, self._cleaned = dialect, cleaned
        self.double_type, text_type = (self.type_name(kind) for kind in ("double", "text"))
        self.shared: dict[str, str] = {}
        """Values that the query must compute once under these names, in this order, for the SQL written so far."""
        self.margins: dict[Expression, list[str]] = {}
        """For a node that the query has computed already, its name for each output."""
        padding = self.text(PADDING)
        self.templates = {  # type: ignore[misc]
            **SqlCompiler.templates,
            "rtrim": "RTRIM({0}, ' ')",
            **DIALECTS[dialect],
            "to_text": f"CAST({{0}} AS {text_type})",
            "trim": f"{'BTRIM' if dialect in ('spark', 'postgres') else 'TRIM'}({{0}}, {padding})",
            "floor": f"CAST(FLOOR({{0}}) AS {self.double_type})",
            # Engines disagree on how NaN compares, but in none is it below infinity or equal to it.
            "without_nan": f"CASE WHEN ABS({{0}}) <= {self.double(float('inf'))} THEN {{0}} END",
            "fail": "NULL",  # Not every engine can raise an error from a query.
        }

    def name(self, name: str) -> str:
        """A quoted identifier."""
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def call(self, node: Call) -> str:
        operator, first = node.operator, node.arguments[0]
        match operator:
            case "to_number":
                return self._to_number(first)
            case "bucket" if self.dialect != "spark" or not _is_spelt_as_in_spark(first):
                refuse(f"{self.dialect} SQL", f"the hashed column {name_of(first)!r}")
            case "least" | "greatest" if self.dialect in ("bigquery", "snowflake"):  # Theirs do not skip nulls.
                return super().call(
                    call(operator, *(call("coalesce", each, *node.arguments) for each in node.arguments))
                )
            case "sigmoid":
                margin = self.compile(first)
                best = f"GREATEST({self.double(0)}, {margin})"
                odds = self._odds(margin, best)
                return f"{odds} / ({self._odds(self.double(0), best)} + {odds})"
            case "softmax":
                return self._softmax(self.margins[first])
            case "argmax":
                margins = self.margins[first]
                wins = " ".join(f"WHEN {margin} THEN {output}" for output, margin in enumerate(margins))
                return f"CASE {self._best(margins)} {wins} END"
        return super().call(node)

    def column(self, node: Column) -> str:
        if node in self.margins:
            return self.margins[node][self.output]
        if node.path in self._cleaned and not node.is_raw:
            return self.compile(self._cleaned[node.path])
        if len(node.path) > 1 and self.dialect in ("postgres", "snowflake"):
            refuse(f"{self.dialect} SQL", f"the field {name_of(node)!r} of a struct")
        sql = to_spark.column_sql(*node.path) if self.dialect == "spark" else ".".join(map(self.name, node.path))
        # If the table has instants where training had wall-clock times, this gives what its session shows.
        return f"CAST({sql} AS {self.type_name(node.kind)})" if node.kind in TEMPORAL and not node.type.zone else sql

    def text(self, value: str) -> str:
        if "${" in value:  # Spark and several clients would put a variable there.
            before, _, after = value.partition("${")
            return f"({self.text(before + '$')} || {self.text('{' + after)})"
        return exp.convert(value).sql(self.dialect)

    def double(self, value: SupportsFloat) -> str:
        text = super().double(value)
        # To Snowflake, a number with an exponent is still a decimal.
        return f"CAST({text} AS DOUBLE)" if self.dialect == "snowflake" and "CAST" not in text else text

    def type_name(self, kind: str) -> str:
        return _WALL_CLOCKS[self.dialect] if kind == "timestamp" else exp.DataType.build(kind).sql(self.dialect)

    def lookup(self, node: Lookup) -> str:
        key, table = node.key, self.of_output(node.table)
        if key.kind == "timestamp":
            refuse("SQL", f"the timestamps in {name_of(key)!r} as levels")
        if key.kind in ("integer", "number"):
            fractions = (level for level in node.positions if "." in level)  # Integers are exact.
            refuse_long_codes("SQL", name_of(key), fractions)
            value, is_missing = self.compile(key), self.compile(call("is_null", key))
            if isinstance(key, Column | Opaque):
                is_missing = self.compile(call("is_null", call("without_nan", call("to_number", key))))
            numbered = by_number(node.positions).items()
            levels = {str(level) if isinstance(level, int) else self.double(level): at for level, at in numbered}
        else:
            value = self.compile(key if key.kind == "text" and isinstance(key, Call) else call("to_text", key))
            is_missing = f"COALESCE({value}, '{MISSING}') = '{MISSING}'"
            # A value of unknown type may be a double, which engines spell 2.0.
            whole = [level for level in node.positions if key.kind == "other" and level.lstrip("-").isdecimal()]
            positions = {f"{level}.0": node.positions[level] for level in whole} | dict(node.positions)
            levels = {self.text(level): at for level, at in positions.items()}
        tests = " ".join(f"WHEN {level} THEN {self.double(table[at])}" for level, at in levels.items())
        unknown = self.double(table[-1])
        found = f"CASE {value} {tests} ELSE {unknown} END" if tests else unknown
        return f"CASE WHEN {is_missing} THEN {self.compile(node.missing)} ELSE {found} END"

    def opaque(self, node: Opaque) -> str:
        cleaned = {".".join(path).casefold(): each for path, each in self._cleaned.items()}
        if self.dialect == "spark" and not any(name.rpartition(".")[2] in node.sql.casefold() for name in cleaned):
            return to_spark.bracketed(node.sql)

        def clean(part: exp.Expression) -> exp.Expression:
            name = ".".join(each.name for each in part.parts).casefold() if isinstance(part, exp.Column) else ""
            return exp.Var(this=self.compile(cleaned[name])) if name in cleaned else part

        try:
            parsed, strict = self._parsed(node).transform(clean), sqlglot.ErrorLevel.RAISE
            return f"({parsed.sql(self.dialect, identify=True, comments=False, unsupported_level=strict)})"
        except sqlglot.errors.SqlglotError:
            refuse(f"{self.dialect} SQL", f"the expression {node.sql!r}")

    def _parsed(self, node: Opaque) -> exp.Condition:
        try:
            return sqlglot.parse_one(node.sql, read="spark", into=exp.Condition)
        except sqlglot.errors.SqlglotError:
            refuse("SQL", f"the expression {node.sql!r}")

    def _to_number(self, node: Expression) -> str:
        sql, is_condition = self.compile(node), node.kind == "boolean"
        if isinstance(node, Opaque):  # An earlier format did not keep the type.
            is_condition |= isinstance(self._parsed(node).unnest(), exp.Predicate | exp.Connector | exp.Not)
        if is_condition:  # Some engines turn a boolean into an integer, but not into a double.
            sql = f"CAST({sql} AS INTEGER)"
        if node.kind == "duration":
            if "seconds" not in self.templates:
                refuse(f"{self.dialect} SQL", f"the durations in {name_of(node)!r}")
            sql = self.templates["seconds"].format(sql)
        return f"CAST({sql} AS {self.double_type})"

    def _best(self, margins: list[str]) -> str:
        self.shared.setdefault("logit_spark_best", f"GREATEST({', '.join(margins)})")
        return "logit_spark_best"

    def _softmax(self, margins: list[str]) -> str:
        """The greatest margin and the total are shared, or the query would grow as the cube of the classes."""
        best = self._best(margins)
        if "logit_spark_total" not in self.shared:
            self.shared["logit_spark_total"] = self.sum([self._odds(margin, best) for margin in margins])
        return f"{self._odds(margins[self.output], best)} / logit_spark_total"

    def _odds(self, margin: str, best: str) -> str:
        """Against the best class. PostgreSQL takes an underflow for an error."""
        return f"CASE WHEN {margin} - {best} < -700 THEN {self.double(0)} ELSE EXP({margin} - {best}) END"


def _is_spelt_as_in_spark(text: Expression) -> bool:
    """Whether Spark's cast to text spells a hashed value as training did."""
    value = text
    while isinstance(value, Call) and value.operator in ("to_text", "rtrim"):
        value = value.arguments[0]
    return isinstance(value, Column) and value.kind in ("text", "integer", "boolean")
