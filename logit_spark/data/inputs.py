"""The values that a model reads from each row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from logit_spark.column_type import NUMERIC, TEMPORAL, Path
from logit_spark.expressions.tree import Column, Expression

Use = Literal["number", "category", "vector"]

Source = Hashable
"""Tells a batch's columns apart: a stored column's path, or the expression that computes one."""


@dataclass(frozen=True)
class Input:
    """A column or an expression, and the way that it is used."""

    name: str
    use: Use
    expression: Expression
    part: str | None = None
    """Of a date or timestamp: weekday (1 is Monday), month or hour. Instants are read in UTC."""
    buckets: int | None = None
    """A hashed category's level is the CRC-32 of its UTF-8 text, modulo this."""
    open_width: bool = False
    """Whether a vector's width is merely its greatest index."""
    trims: bool = False
    """Whether spaces at the end of a level are ignored, such as those of a CHAR column."""
    rounds_decimals: bool = False
    """Whether a decimal's level is that of the nearest double, as in a model of format version 1."""

    @property
    def path(self) -> Path:
        """Of a stored column. Empty if the value is computed."""
        return self.expression.path if isinstance(self.expression, Column) else ()

    @property
    def source(self) -> Source:
        """Where the value is in a batch."""
        return self.path or self.expression

    @property
    def column(self) -> str:
        """The name that users know the source by."""
        return ".".join(self.path) or self.name


def inputs_of(name: str, expression: Expression, open_width: bool = False) -> list[Input]:
    """The inputs that a value gives by its type: none if it cannot be a feature."""
    kind = expression.kind
    if kind in NUMERIC:
        return [Input(name, "number", expression)]
    if kind == "text":
        return [Input(name, "category", expression)]
    if kind == "vector":
        return [Input(name, "vector", expression, open_width=open_width)]
    if kind in TEMPORAL:
        parts = ["weekday", "month"] if kind == "date" else ["weekday", "month", "hour"]
        return [Input(f"{name}.{part}", "category", expression, part=part) for part in parts]
    return []
