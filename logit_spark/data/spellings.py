"""Other texts that can only mean one of a category's levels. A model lists them, so that every scorer agrees."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.column_type import Kind
from logit_spark.data.levels import composed, exact_number, level_text
from logit_spark.expressions.tree import MISSING

_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?\s*$"
_READ_AS_MISSING = ("", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan")
"""pandas reads these cells of a file as missing values."""
_AS_BOOLEAN = {"0": "false", "1": "true", "false": "false", "true": "true"}


class Retyped(NamedTuple):
    """What `retyped_spellings` finds."""

    spellings: dict[str, str]
    can_trim: bool
    """Whether the levels stay distinct without the spaces at their ends."""
    alike_as_numbers: tuple[str, ...]
    """Two levels that are one number, if there are any."""


def other_spellings(seen: Iterable[str]) -> dict[str, str]:
    """The composed form of these texts and of their decomposed forms, where that is another text."""
    accented = {text for text in seen if not text.isascii()}
    forms = accented | {unicodedata.normalize("NFD", text) for text in accented}
    return {form: composed(form) for form in sorted(forms) if form != composed(form)}


def retyped_spellings(levels: pa.Array, kind: Kind) -> Retyped:
    """What another reader may make of each level: 1 of `01`, true of `True`, a null of `None`, `a` of `a  `."""
    known = set(levels.to_pylist())
    meanings: dict[str, set[str]] = defaultdict(set)
    if len(known) <= 3:
        _add_booleans(known - {MISSING}, meanings)
    alike, can_trim = tuple[str, ...](), False
    for level in known if kind == "number" else ():  # A float's 0.1 is another number once it is a double.
        if "." in level and str(np.float32(level)) == level:
            meanings[repr(float(np.float32(level)))].add(level)
    if kind == "text":
        for level in levels.filter(pc.match_substring_regex(levels, _NUMBER)).to_pylist():
            number = exact_number(level.strip())
            meanings[str(number) if isinstance(number, int) else level_text(number)].add(level)
            if isinstance(number, int):  # As a database spells a double.
                meanings[f"{number}.0"].add(level)
        alike = next((tuple(sorted(meant)[:2]) for meant in meanings.values() if len(meant) > 1), ())
        padded = levels.filter(pc.ends_with(levels, " ")).to_pylist()
        trimmed = {level.rstrip(" "): level for level in padded}
        can_trim = len(trimmed) == len(padded) and known.isdisjoint(trimmed)
        for text, level in trimmed.items() if can_trim else ():
            meanings[text].add(level)
            meanings[unicodedata.normalize("NFD", text)].add(level)
        meanings[MISSING].update(known.intersection(_READ_AS_MISSING))
    spellings = {text: min(meant) for text, meant in meanings.items() if len(meant) == 1 and text not in known}
    return Retyped(dict(sorted(spellings.items())), can_trim, alike)


def _add_booleans(levels: set[str], meanings: dict[str, set[str]]) -> None:
    """If all the levels are true or false, or 0 or 1, each may come as the other kind."""
    if all(level.lower() in _AS_BOOLEAN for level in levels):
        for level in levels:
            boolean = _AS_BOOLEAN[level.lower()]
            for text in (boolean, boolean.title(), str(int(boolean == "true"))):
                meanings[text].add(level)
