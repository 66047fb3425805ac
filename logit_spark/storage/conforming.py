"""Fitting new rows to the output that they join: nothing is lost, or they are refused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from logit_spark.errors import OptionError, OutputError, suggestion
from logit_spark.expressions.to_spark import column_sql, quoted

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.types import DataType

Mode = Literal["new", "overwrite", "append"]


@dataclass(frozen=True)
class Layout:
    """How new rows are written: whether they replace or join earlier ones, and their partitions."""

    mode: Mode = "new"
    partition_by: Sequence[str] = ()

    def partitions_in(self, place: str, existing: Sequence[str] | None) -> list[str]:
        """The columns to partition by, given those of the rows at `place`, or None if it has no rows."""
        asked = list(self.partition_by)
        if existing is None:
            return asked
        if _folded(asked) == _folded(existing) or (self.mode == "append" and not asked):
            return list(existing)
        if not existing:
            raise OutputError(f"{place} is not partitioned. Leave out --partition-by, or choose another output.")
        keys = ",".join(existing)
        if asked:
            raise OutputError(f"{place} is partitioned by {keys}. Give --partition-by {keys}, or another output.")
        raise OutputError(
            f"{place} is partitioned by {keys}, and this would delete every partition. "
            f"Add --partition-by {keys} to replace only those that are written."
        )


def named(name: str) -> Column:
    """A column by its exact name. In SQL text, Spark would substitute a variable for a name's ${...}."""
    from pyspark.sql.functions import col

    return col(quoted(name))


def own_name(frame: DataFrame, name: str) -> str | None:
    """A column's name as the frame spells it. Spark ignores case."""
    matches = [column for column in frame.columns if column.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


def number_as_text(column: Column) -> Column:
    """A float as Python spells it, which is the only spelling that the readers keep as a number in an unused column.

    Java would turn the cells 12345678.5, 0.0001 and 1e-05 into 1.23456785E7, 1.0E-4 and 1.0E-5.
    """
    from pyspark.sql.functions import format_string, regexp_replace, substring_index, when

    text = column.cast("string")
    digits, exponent = substring_index(text, "E", 1), substring_index(text, "E", -1).cast("int")
    plain = regexp_replace(text.cast("decimal(38,22)").cast("string"), r"(\.\d+?)0+$", "$1")
    scientific = format_string("%se%+03d", regexp_replace(digits, r"\.0$", ""), exponent)
    return when(text.contains("E"), when(exponent.between(-4, 15), plain).otherwise(scientific)).otherwise(text)


def check_partitions(frame: DataFrame, keys: Sequence[str]) -> None:
    """Refuse partition columns that are absent, or that the names of folders cannot hold."""
    from pyspark.sql.types import StringType

    for key in keys:
        if (name := own_name(frame, key)) is None:
            raise OptionError(f"There is no column {key!r} to partition by. {suggestion(key, frame.columns)}")
        if isinstance(frame.schema[name].dataType, StringType) and not frame.where(named(name) == "").isEmpty():
            raise OutputError(
                f"The column {name!r} has empty text, which a partition cannot tell from a missing value. "
                "Fill it in, or partition by another column."
            )


def conformed(frame: DataFrame, columns: dict[str, DataType | None], place: str) -> DataFrame:
    """The frame with exactly these columns, in this order. Where a type is None, any will do."""
    ours = {name: own_name(frame, name) for name in columns}
    extra = [name for name in frame.columns if name not in ours.values()]
    absent = [name for name in columns if ours[name] is None]
    if extra or absent:
        clash = f"has no column {extra[0]!r}" if extra else f"has a column {absent[0]!r} that the new rows lack"
        raise OutputError(f"{place} {clash}. Give both the same columns, or choose another output.")
    return frame.select([_as_type(frame, str(ours[name]), kind, place).alias(name) for name, kind in columns.items()])


def _as_type(frame: DataFrame, name: str, target: DataType | None, place: str) -> Column:
    """Cast a column if no value changes. Inferred types differ from day to day, so the values decide."""
    from pyspark.sql.functions import expr, lit

    source, column = frame.schema[name].dataType, column_sql(name)
    if target is None or source.simpleString() == target.simpleString():
        return named(name)
    if source.simpleString() in ("float", "double") and _family(target) == "text":
        return number_as_text(named(name))
    converted, is_kept = lit(None).cast(target), f"{column} IS NULL"
    families = {_family(source), _family(target)}
    if "other" not in families and (len(families) == 1 or "text" in families):
        cast = f"try_cast({column} AS {target.simpleString()})"
        converted, is_kept = expr(cast), f"try_cast({cast} AS {source.simpleString()}) <=> {column}"
    if not frame.where(~expr(is_kept)).isEmpty():
        raise OutputError(
            f"The column {name!r} is {target.simpleString()} in {place}, and the new {source.simpleString()} values "
            "would not survive as that. Change its type, or choose another output."
        )
    return converted


def _family(kind: DataType) -> str:
    from pyspark.sql import types

    families = {
        "number": types.NumericType,
        "text": types.StringType,
        "boolean": types.BooleanType,
        "time": (types.DateType, types.TimestampType, types.TimestampNTZType),
    }
    return next((name for name, members in families.items() if isinstance(kind, members)), "other")  # type: ignore[arg-type]


def _folded(names: Sequence[str]) -> list[str]:
    return [name.lower() for name in names]
