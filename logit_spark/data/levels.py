"""How values are spelt as levels, which spellings are one level, and the order of levels."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_DOUBLE_DIGITS = 15


def level_texts(values: pa.Array) -> pa.Array:
    """How values are spelt as levels: 2 and 2.0 alike as `2`, booleans as `true` and `false`, NaN as null."""
    if types.is_decimal(values.type) and values.type.scale:
        return _decimal_texts(values)
    if types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit)).cast(pa.timestamp("us"), safe=False)
    if not types.is_floating(values.type):
        return values.cast(pa.string())
    numbers = np.asarray(values)
    whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2.0**63)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(pa.array(whole, mask=np.isnan(numbers)), integers, values.cast(pa.string()))


def _decimal_texts(values: pa.Array) -> pa.Array:
    """A short decimal is spelt as the equal double is. A long one keeps all its digits."""
    texts = values.cast(pa.string())
    exact = pc.utf8_rtrim(pc.utf8_rtrim(texts, "0"), ".")
    is_long = pc.greater(pc.binary_length(exact), _DOUBLE_DIGITS)
    has_exponent = pc.match_substring(texts, "E")
    return pc.if_else(pc.and_not(is_long, has_exponent), exact, level_texts(texts.cast(pa.float64())))


def level_text(value: object) -> str:
    """The level that a user means by a Python value."""
    try:
        text = level_texts(pa.array([value]))[0].as_py()
    except (pa.ArrowException, OverflowError):  # A pandas interval, or an integer of over 64 bits.
        text = value
    return composed(str(text))


def composed(text: str) -> str:
    """The form that a level is named by: NFC, with plain spaces for those that only forbid a line break."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ")


def composed_texts(texts: pa.Array) -> pa.Array:
    """Each text as `composed` gives it."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    # Arrow's own utf8_normalize does not compose.
    return pa.array([text and composed(text) for text in texts.to_pylist()], pa.string())


def exact_number(text: str) -> int | float:
    """A whole number stays an integer, since a double would merge long codes."""
    whole, _, fraction = text.partition(".")
    if not fraction.strip("0"):
        with suppress(ValueError):
            return int(whole)
    return float(text)


def in_order(texts: Sequence[str], own_order: Sequence[str] = ()) -> list[str]:
    """In a column's own order, if it has one. The rest follow: numbers by value, other texts as in a dictionary."""
    try:
        ordered = sorted(texts, key=lambda text: (exact_number(text), text))
    except ValueError:
        ordered = sorted(texts, key=lambda text: (text.casefold(), text))
    ranks = {text: rank for rank, text in enumerate(own_order)}
    return sorted(ordered, key=lambda text: ranks.get(text, len(own_order))) if ranks else ordered
