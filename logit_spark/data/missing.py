"""What happens to a row with a missing value: the option `missing`, for arrays and as an expression."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.rows import Rows
from logit_spark.errors import DataError
from logit_spark.expressions.tree import NULL, Expression, Value, call, constant


@dataclass(frozen=True)
class MissingRule:
    """With `indicator` a stand-in takes the value's place. With `drop` the row is left out, and has no score.

    An offset has no stand-in, and an infinity is an error under every rule.
    """

    name: str

    @property
    def drops(self) -> bool:
        """Whether a row can end up with no score."""
        return self.name == "drop"

    def dropped(self, rows: Rows, inputs: Iterable[Input], offset: Input | None) -> np.ndarray:
        """Which rows are left out. Raises if the rule refuses one."""
        masks = {} if self.name == "indicator" else rows.missing()
        lacking = [each for each in inputs if each.name in masks]
        if offset and rows.offset is not None and np.isnan(rows.offset).any():
            masks[offset.name] = np.isnan(rows.offset)
            if not (self.drops or lacking):
                raise DataError(_missing_message(offset, "The offset"))
        if lacking and not self.drops:
            raise DataError(_missing_message(lacking[0]))
        return np.any([np.zeros(len(rows), bool), *masks.values()], axis=0)

    def instead(self, source: Input, stand_in: Expression | Value) -> Expression:
        """What a missing value gives: its stand-in, null, or a failure."""
        if self.drops:
            return NULL
        if self.name == "indicator" and stand_in is not None:
            return constant(stand_in)
        return call("fail", _missing_message(source))

    def number(self, source: Input, stand_in: Expression | Value, finite: Expression | Value = None) -> Expression:
        """A numeric input as a double, or `finite` if that is given; and `instead` where it is missing."""
        x = call("to_number", source.expression)
        # Engines disagree on how NaN compares, but in none is it below infinity or equal to it.
        is_finite, is_infinite = (call(operator, call("abs", x), math.inf) for operator in "<=")
        failure = call("fail", infinity_message(source.column))
        return call(
            "case", is_finite, x if finite is None else finite, is_infinite, failure, self.instead(source, stand_in)
        )


def infinity_message(column: str) -> str:
    """The error for an infinite value."""
    return f"Column {column!r} holds an infinity. Replace it, or filter its rows out with where."


def _missing_message(source: Input, noun: str = "Column") -> str:
    return (
        f"{noun} {source.column!r} has a missing value, which the model does not accept. "
        "Fill it, drop its rows, or fit with missing=drop."
    )
