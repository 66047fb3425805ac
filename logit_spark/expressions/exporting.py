"""What the compilers of the exports share: refusing by name, and levels as numbers."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import NoReturn

import numpy as np

from logit_spark.errors import OptionError
from logit_spark.expressions.tree import Expression, columns_in, opaque_in


def refuse(target: str, what: str, way_out: str = "Choose another format, or fit without it.") -> NoReturn:
    """Raise the error for something that a format cannot hold."""
    raise OptionError(f"{target} cannot express {what}. {way_out}")


def name_of(node: Expression) -> str:
    """For messages: the first column that an expression reads, or else its SQL."""
    names = [".".join(column.path) for column in columns_in(node)] + opaque_in(node)
    return names[0] if names else "a constant"


def is_long_code(text: str) -> bool:
    """Whether it is a number with more digits than a double holds."""
    try:
        double = float(text)
    except ValueError:
        return False
    held = Decimal(double if text.lstrip("-").isdecimal() else repr(double))
    return not held.is_nan() and Decimal(text) != held


def refuse_long_codes(target: str, column: str, values: Iterable[object]) -> None:
    """For levels or classes that travel as doubles, which would merge long codes with their neighbours."""
    if code := next(filter(is_long_code, map(str, values)), None):
        refuse(target, f"the values of {column!r} as doubles, such as {code}", "Choose another format.")


def by_number(positions: Mapping[str, int]) -> dict[float, int]:
    """The levels of a category of numbers or booleans, as numbers. Whole ones stay exact."""
    found: dict[float, int] = {}
    for level, position in positions.items():
        with suppress(ValueError):  # The pooled level is no number.
            text = {"false": "0", "true": "1"}.get(level, level)
            found[int(text) if text.lstrip("-").isdecimal() else float(text)] = position
    # A float32 column's 0.1 is spelt 0.1, yet is another number.
    narrowed = {float(np.float32(key)): position for key, position in found.items() if math.isfinite(key) and key % 1}
    return {key: position for key, position in narrowed.items() if str(np.float32(key)) in positions} | found
