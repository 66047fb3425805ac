"""The nodes of an expression. As in SQL, most operators give null if an argument is null."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from logit_spark.column_type import ColumnType, Kind, Path

Value: TypeAlias = bool | int | float | str | None


@dataclass(frozen=True)
class Column:
    """A column of the table, with the type that it had when the expression was made."""

    path: Path
    type: ColumnType
    is_raw: bool = False
    """Whether an export reads it as it is stored, with its sentinels and padding."""

    @property
    def kind(self) -> Kind:
        return self.type.kind


@dataclass(frozen=True)
class Constant:
    """A date or timestamp is held as ISO text."""

    value: Value
    kind: Kind
    scale: int | None = field(default=None, compare=False)
    """The decimal places of a value that SQL would hold exactly."""


@dataclass(frozen=True)
class Call:
    """One of the `OPERATORS`, applied to some arguments."""

    operator: str
    arguments: tuple["Expression", ...]
    kind: Kind
    scale: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Opaque:
    """Any other Spark SQL. Only Spark runs it, and sqlglot may translate it."""

    sql: str
    kind: Kind


# The nodes below occur only in a model's margin, which has a value for each output. They are never saved.


@dataclass(frozen=True, eq=False)
class Coefficient:
    """A constant with a value for each output, or one for all."""

    values: np.ndarray
    kind: ClassVar[Kind] = "number"


@dataclass(frozen=True, eq=False)
class Lookup:
    """The row of `table`, which is shaped (rows, outputs), for a level. An unknown level gets the last row."""

    key: "Expression"
    positions: Mapping[str, int]
    table: np.ndarray
    missing: "Expression"
    """The result for a missing key."""
    kind: ClassVar[Kind] = "number"


@dataclass(frozen=True, eq=False)
class Dot:
    """A vector, or a function of each of its entries, times `weights`, which are shaped (entries, outputs)."""

    vector: "Expression"
    weights: np.ndarray
    kind: ClassVar[Kind] = "number"


Expression: TypeAlias = Column | Constant | Call | Opaque | Coefficient | Lookup | Dot

OPERATORS: dict[str, Kind | None] = {
    **dict.fromkeys(("+", "-", "*", "/", "power", "ln", "exp", "sqrt", "abs", "floor"), "number"),
    **dict.fromkeys(("least", "greatest"), "number"),  # These skip nulls.
    **dict.fromkeys(("=", "<>", "<", "<=", ">", ">=", "in", "and", "or", "not", "is_null"), "boolean"),
    "round": "number",  # To the nearest whole number. A half may go either way.
    "%": "integer",
    "fmod": "number",  # The remainder of integers, and of doubles. It has the sign of the first.
    "widened": "integer",  # With 64 bits.
    "to_number": "number",  # A double. A duration is in seconds.
    "without_nan": "number",  # Null for NaN.
    "case": None,  # Conditions and values in turn, then the value if none holds.
    "if_defined": None,  # The second argument if the first holds, else null: the guard of a function's domain.
    "coalesce": None,
    # For reading columns.
    "trim": "text",  # Without PADDING at either end.
    "to_date": "date",
    "to_wall_clock": "timestamp",  # What the clocks of a zone show at an instant.
    "to_instant": "timestamp",  # The inverse.
    # For margins and scores.
    **dict.fromkeys(("weekday", "month", "hour"), "integer"),  # In UTC, with 1 for Monday.
    "to_text": "text",
    "rtrim": "text",  # Without spaces at the end.
    "bucket": "integer",  # The CRC-32 of a text, modulo a number.
    "sum": "number",
    "fail": "number",  # Raises an error with a message. Where that cannot be done, it is null.
    "sigmoid": "number",
    **dict.fromkeys(("softmax", "argmax"), "number"),  # Over the outputs.
}
"""The kind of each operator's result; None if it is that of the values among its arguments."""

PADDING = " \t\r\n\u00a0"
_KINDS: dict[type, Kind] = {bool: "boolean", int: "integer", float: "number", str: "text", type(None): "null"}
MISSING = "(missing)"
"""The level of a missing value. A cell with this text is missing too."""
NULL = Constant(None, "null")


def constant(value: "Expression | Value") -> Expression:
    """A Python value as a node. A node stays as it is."""
    value = value.item() if isinstance(value, np.generic) else value
    return Constant(value, _KINDS[type(value)]) if isinstance(value, Value) else value


def call(operator: str, *arguments: "Expression | Value") -> Call:
    """Apply an operator to arguments that already have the types it needs. `functions` checks and converts them."""
    nodes = tuple(map(constant, arguments))
    kind = OPERATORS[operator]
    if kind is None:
        values = nodes if operator == "coalesce" else (*nodes[1::2], nodes[-1])
        kind = next((value.kind for value in values if value.kind != "null"), "null")
    return Call(operator, nodes, kind)


def walk(node: Expression) -> Iterator[Expression]:
    """A user's expression and all that is within it."""
    yield node
    for argument in node.arguments if isinstance(node, Call) else ():
        yield from walk(argument)


def columns_in(node: Expression) -> list[Column]:
    """The distinct columns that an expression reads, outside any opaque SQL."""
    return list(dict.fromkeys(each for each in walk(node) if isinstance(each, Column)))


def top_columns(nodes: Iterable[Expression]) -> list[str]:
    """The table's own columns that hold what some expressions read."""
    return list(dict.fromkeys(column.path[0] for node in nodes for column in columns_in(node)))


def opaque_in(node: Expression) -> list[str]:
    """The SQL within an expression that needs Spark."""
    return [each.sql for each in walk(node) if isinstance(each, Opaque)]
