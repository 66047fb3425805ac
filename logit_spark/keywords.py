"""The keywords of the public functions, for editors and type checkers. `options` has their defaults and checks."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

Names: TypeAlias = str | Sequence[str]
LabelValue: TypeAlias = bool | int | float | str
LabelValues: TypeAlias = LabelValue | Sequence[LabelValue]
NullValues: TypeAlias = LabelValues | Mapping[str, LabelValues]
TermKey: TypeAlias = str | tuple[LabelValue, str]
"""A column or a term; in a multinomial model, that of one class."""


class ReadKeywords(TypedDict, total=False):
    """How to read a file. What is left out is sniffed."""

    format: str
    sep: str
    header: bool
    encoding: str
    decimal: Literal[".", ","]
    skip_rows: int
    sheet: str
    null_values: NullValues


class RowKeywords(ReadKeywords, total=False):
    """Also which rows to use."""

    where: str


class LabelKeywords(RowKeywords, total=False):
    """Also how the label's values become classes."""

    positive: LabelValues
    negative: LabelValues
    formulation: Literal["binary", "signed"]
