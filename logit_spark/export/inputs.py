"""What the formats share: refusing an input, and levels as numbers."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NoReturn, TypeVar

import numpy as np

from logit_spark.errors import OptionError
from logit_spark.features.levels import is_long_code

T = TypeVar("T")


def refuse(target: str, what: str, way_out: str = "Choose another format, or fit without it.") -> NoReturn:
    raise OptionError(f"{target} cannot express {what}. {way_out}")


def refuse_long_codes(target: str, column: str, values: Iterable[object]) -> None:
    """For levels or classes that travel as doubles, which would merge long codes with their neighbours."""
    if code := next(filter(is_long_code, map(str, values)), None):
        refuse(target, f"the values of {column!r} as doubles, such as {code}", "Choose another format.")


def by_number(by_level: Mapping[str, T]) -> dict[float, T]:
    """The levels of a category of numbers or booleans, as numbers. Whole ones stay exact."""
    found: dict[float, T] = {}
    for level, value in by_level.items():
        with suppress(ValueError):  # The pooled level is no number.
            text = {"false": "0", "true": "1"}.get(level, level)
            found[int(text) if text.lstrip("-").isdecimal() else float(text)] = value
    # A float32 column's 0.1 is spelt 0.1, yet is another number.
    narrowed = {float(np.float32(key)): value for key, value in found.items() if math.isfinite(key) and key % 1}
    return {key: value for key, value in narrowed.items() if str(np.float32(key)) in by_level} | found
