"""A model as one SELECT. sqlglot spells names, texts, types and the model's own SQL expressions for each engine."""

import math
from collections.abc import Mapping
from os import PathLike

import sqlglot
from sqlglot import exp

from logit_spark.engine.sql import bracketed, column_sql
from logit_spark.errors import OptionError, suggestion
from logit_spark.export.inputs import by_number, refuse, refuse_long_codes
from logit_spark.features.columns import Input
from logit_spark.features.rows import MISSING
from logit_spark.model.record import Record
from logit_spark.scoring.algebra import Algebra, double
from logit_spark.scoring.native import DATE_PARTS
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import refuse_clash, trained_type
from logit_spark.storage.writers import write_file


def _extracted(utc: str, weekday: str) -> dict[str, str]:
    parts = {"weekday": weekday, "month": "EXTRACT(MONTH FROM {})", "hour": "EXTRACT(HOUR FROM {})"}
    return {part: template.format(utc) for part, template in parts.items()}


# No translation keeps both the numbering of weekdays and the independence of the session's time zone.
_DATE_PARTS = {
    "spark": DATE_PARTS,
    "postgres": _extracted("TO_TIMESTAMP(EXTRACT(EPOCH FROM {x})) AT TIME ZONE 'UTC'", "EXTRACT(ISODOW FROM {})"),
    "duckdb": _extracted("MAKE_TIMESTAMP(EPOCH_US({x}))", "ISODOW({})"),
    "bigquery": _extracted("CAST({x} AS TIMESTAMP)", "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)"),
    "snowflake": _extracted("TO_TIMESTAMP_NTZ(DATE_PART(EPOCH_SECOND, {x}))", "DAYOFWEEKISO({})"),
}


def export(
    record: Record,
    path: str | PathLike | None,
    *,
    dialect: str = "spark",
    table: str = "data",
    prefix: str = "",
    overwrite: bool = False,
) -> str:
    if dialect not in _DATE_PARTS:
        raise OptionError(f"There is no dialect {dialect!r}. {suggestion(dialect, _DATE_PARTS)}")
    query = _Query(record, dialect).select(table, prefix)
    if path is not None:
        write_file(path, query.encode(), overwrite=overwrite, is_export=True)
    return query


class _Query(Algebra):
    def __init__(self, record: Record, dialect: str) -> None:
        super().__init__(Scorer.of(record))
        self._record, self._dialect = record, dialect
        self._double, self._string = (exp.DataType.build(name).sql(dialect) for name in ("double", "text"))
        self.infinity = f"CAST('inf' AS {self._double})"
        for each in self.scorer.inputs:
            kind = trained_type(record, each)
            if each.kind == "vector":
                refuse("SQL", f"the vector column {each.column!r}")
            if each.buckets and (dialect != "spark" or kind not in ("text", "integer", "boolean")):
                refuse(f"{dialect} SQL", f"the hashed column {each.column!r}")
            if each.kind == "category" and not each.part and kind == "timestamp":
                refuse("SQL", f"the timestamps in {each.column!r} as levels")

    def select(self, table: str, prefix: str) -> str:
        record = self._record
        suffixes = [f"_{number}" for number in range(len(record.classes))] if record.is_multinomial else [""]
        margin_names = [f"{prefix}margin{suffix}" for suffix in suffixes]
        margins = list(map(self._name, margin_names))
        # The first class with the greatest margin wins. The negative class has the margin 0.
        rivals = margins if record.is_multinomial else [double(0), *margins]
        best = f"GREATEST({', '.join(rivals)})"
        outputs = {}
        if record.has_probability:
            odds = [_odds(margin, best) for margin in rivals]
            for suffix, own in zip(suffixes, odds[-len(suffixes) :], strict=True):
                outputs[f"{prefix}probability{suffix}"] = f"{own} / ({' + '.join(odds)})"
        wins = " ".join(map("WHEN {} THEN {}".format, rivals, map(self._value, record.classes)))
        outputs[f"{prefix}prediction"] = f"CASE WHEN {margins[0]} IS NOT NULL THEN CASE {best} {wins} END END"
        refuse_clash(record.reading.get("columns", ()), [*margin_names, *outputs])

        sums = (self.margin(output, record.design.groups) for output in range(len(margins)))
        inner = (f"CAST({sql} AS {self._double}) AS {name}" for sql, name in zip(sums, margins, strict=True))
        outer = (f"{sql} AS {self._name(name)}" for name, sql in outputs.items())
        inner_list, outer_list = ",\n    ".join(["*", *inner]), ",\n  ".join(["*", *outer])
        # PostgreSQL would otherwise compute the margin afresh wherever it is named.
        fence = "\n  OFFSET 0" if self._dialect == "postgres" else ""
        source = f"SELECT {inner_list}\n  FROM {self._table(table)}{fence}"
        return f"SELECT {outer_list}\nFROM (\n  {source}\n) AS with_margin\n"

    def number(self, each: Input) -> str:
        source = self._source(each)
        # Some engines turn a boolean into an integer, but not into a double.
        if trained_type(self._record, each) == "boolean" or (each.sql and _is_condition(self._parsed(each))):
            source = f"CAST({source} AS INTEGER)"
        return f"CAST({source} AS {self._double})"

    def lookup(self, each: Input, by_level: Mapping[str, str], missing: str, unseen: str) -> str:
        source, kind = self._source(each), trained_type(self._record, each)
        key, is_missing = f"CAST({source} AS {self._string})", f"{source} IS NULL"
        branches: Mapping
        if each.part:
            key, branches = _DATE_PARTS[self._dialect][each.part].format(x=source), by_number(by_level)
        elif each.buckets:
            key, branches = f"CRC32(CAST({key} AS BINARY)) % {each.buckets}", by_number(by_level)
        elif kind in ("integer", "number"):
            refuse_long_codes("SQL", each.column, (level for level in by_level if "." in level))  # Integers are exact.
            key, branches = source, by_number(by_level)
            is_missing += f" OR NOT ABS({self.number(each)}) <= {self.infinity}"
        else:
            is_missing += f" OR {key} = '{MISSING}'"
            # A value of unknown type may be a double, which engines spell 2.0.
            whole = [level for level in by_level if kind == "other" and level.lstrip("-").isdecimal()]
            branches = {**{f"{level}.0": by_level[level] for level in whole}, **by_level}
        tests = " ".join(f"WHEN {self._value(level)} THEN {value}" for level, value in branches.items())
        found = f"CASE {key} {tests} ELSE {unseen} END" if tests else unseen
        return f"CASE WHEN {is_missing} THEN {missing} ELSE {found} END"

    def failure(self, message: str) -> str:
        return "NULL"  # Not every engine can raise an error from a query.

    def _name(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self._dialect)

    def _value(self, value: object) -> str:
        if isinstance(value, float):
            return double(value) if math.isfinite(value) else f"CAST('{value}' AS {self._double})"
        if isinstance(value, str) and "${" in value:  # Spark and several clients would put a variable there.
            before, _, after = value.partition("${")
            return f"({self._value(before + '$')} || {self._value('{' + after)})"
        return exp.convert(value).sql(self._dialect)

    def _source(self, each: Input) -> str:
        if not each.sql:
            if len(each.path) > 1 and self._dialect in ("postgres", "snowflake"):
                refuse(f"{self._dialect} SQL", f"the field {each.column!r} of a struct")
            return column_sql(*each.path) if self._dialect == "spark" else ".".join(map(self._name, each.path))
        if self._dialect == "spark":
            return bracketed(str(each.sql))
        try:
            strict = sqlglot.ErrorLevel.RAISE
            return f"({self._parsed(each).sql(self._dialect, identify=True, comments=False, unsupported_level=strict)})"
        except sqlglot.errors.SqlglotError:
            refuse(f"{self._dialect} SQL", f"the expression {each.name!r}")

    def _parsed(self, each: Input) -> exp.Condition:
        try:
            return sqlglot.parse_one(str(each.sql), read="spark", into=exp.Condition)
        except sqlglot.errors.SqlglotError:
            refuse("SQL", f"the expression {each.name!r}")

    def _table(self, table: str) -> str:
        try:
            return sqlglot.parse_one(table, read=self._dialect, into=exp.Table).sql(self._dialect, comments=False)
        except sqlglot.errors.SqlglotError:
            raise OptionError(f"{table!r} is not a table's name in {self._dialect} SQL. Quote it.") from None


def _is_condition(expression: exp.Condition) -> bool:
    return isinstance(expression.unnest(), exp.Predicate | exp.Connector | exp.Not)


def _odds(margin: str, best: str) -> str:
    """Against the best class. PostgreSQL takes an underflow for an error."""
    return f"CASE WHEN {margin} - {best} < -700 THEN {double(0)} ELSE EXP({margin} - {best}) END"
