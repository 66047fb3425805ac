"""From a label's raw values to classes."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from logit_spark.column_type import Kind
from logit_spark.data.inputs import Input
from logit_spark.data.levels import composed, exact_number, in_order
from logit_spark.data.rows import Rows
from logit_spark.errors import LabelError, OneClassError
from logit_spark.expressions.tree import MISSING

MOST_CLASSES = 1000

ClassValue = bool | int | float | str

_YES, _NO = {"true", "yes", "y", "t"}, {"false", "no", "n", "f"}
_FROM_TEXT: dict[Kind, Callable[[str], ClassValue]] = {"boolean": "true".__eq__, "integer": int, "number": exact_number}


def label_key(value: object) -> str:
    """What a label value is known by: free of case, padding and Unicode form, with 1 and `1.0` alike. None is ''."""
    text = composed(composed(str(value)).strip().casefold())
    with suppress(ValueError):
        number = exact_number(text)
        if isinstance(number, int):
            return str(number)
        return "" if math.isnan(number) else str(int(number) if number.is_integer() else number)
    return "" if value is None or text == MISSING else text


@dataclass(frozen=True)
class Label:
    """Where a model's label is, and the class of each of its values."""

    input: Input
    values: tuple[ClassValue, ...]
    """Each class in the label's own values. Of two, the negative is first."""
    classes: dict[str, int]
    """The class of each known `label_key`."""
    leaves_out_others: bool = False
    """Whether rows of any other value are left out, and not an error."""

    def classes_of(self, rows: Rows) -> np.ndarray:
        """Each row's class number."""
        assert rows.label is not None
        texts = rows.label.texts()
        classes = np.array([self.classes.get(label_key(text), -1) for text in texts]).take(rows.label.codes)
        if (unknown := classes < 0).any():
            raise LabelError(
                f"The label {self.input.name!r} has the value {texts[rows.label.codes[unknown][0]]!r}, which "
                f"training did not see: it knows {', '.join(map(repr, self.values))}. "
                "Name this table's classes with positive and negative."
            )
        return classes


def resolve_label(
    source: Input,
    kind: Kind,
    counts: Mapping[str, int],
    positive: Sequence[object] = (),
    negative: Sequence[object] = (),
    keeps_all: bool = False,
    own_order: Sequence[str] = (),
) -> Label:
    """Decide the classes from the rows of each spelling: two, or with `keeps_all` one for each value."""
    rows: dict[str, int] = {}
    value: dict[str, ClassValue] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        rows[label_key(text)] = rows.get(label_key(text), 0) + counts[text]
        value.setdefault(label_key(text), _FROM_TEXT.get(kind, str.strip)(text))
    has_long_codes = any(isinstance(each, int) and abs(each) > 2**53 for each in value.values())
    if kind == "number" and not has_long_codes:
        value = {key: float(each) for key, each in value.items()}
    found = f"The label {source.name!r} has {describe_counts({value[key]: rows[key] for key in rows})}"
    if len(rows) < 2:
        error = OneClassError(f"{found}: only one class among the rows used, and a fit needs two.")
        (error.value,) = value.values()
        raise error

    keys = in_order(list(rows), [label_key(text) for text in own_order])
    groups = [[key] for key in keys] if keeps_all else _two_classes(keys, positive, negative, bool(own_order), found)
    classes = {key: number for number, group in enumerate(groups) for key in group}
    values = tuple(next(value[key] for key in group if key in value) for group in groups)
    return Label(source, values, classes, bool(positive and negative))


def describe_counts(counts: Mapping[ClassValue, int] | Mapping[str, int], most: int = 10) -> str:
    """The first few values and their rows, for a message."""
    shown = [f"{value!r} ({rows:,} row{'s' * (rows != 1)})" for value, rows in list(counts.items())[:most]]
    return ", ".join(shown) + (f" and {len(counts) - most:,} more values" if len(counts) > most else "")


def _two_classes(
    keys: list[str], positive: Sequence[object], negative: Sequence[object], is_ordered: bool, found: str
) -> list:
    given = [[label_key(each) for each in side] for side in (negative, positive)]
    if set(given[0]) & set(given[1]):
        raise LabelError("A label value cannot be both positive and negative.")
    for name, side, wanted in zip(("negative", "positive"), given, (negative, positive), strict=True):
        if side and not set(side) & set(keys):
            raise LabelError(f"{found}, and no row has the {name} value {', '.join(map(repr, wanted))}.")
    if all(given):
        return given

    others = [key for key in keys if key not in given[0] + given[1]]
    if not others:
        raise LabelError(f"{found}, which are all in one class.")
    if len(others) > (1 if any(given) else 2):
        raise LabelError(
            f"{found}: more than two values. Name both classes with positive and negative (--positive, "
            "--negative) to leave the other rows out, or use family=multinomial."
        )
    if any(given):
        return [side or others for side in given]
    for no, yes in (keys, keys[::-1]):
        if _is_known_pair(no, yes):
            return [[no], [yes]]
    if is_ordered:
        return [[key] for key in keys]
    raise LabelError(f"{found}. Say which is the positive class: add --positive VALUE, or positive=VALUE.")


def _is_known_pair(no: str, yes: str) -> bool:
    with suppress(ValueError):
        return exact_number(yes) > exact_number(no)
    negations = {f"{word}{joint}{yes}" for word in ("no", "not", "non") for joint in (" ", "_", "-")}
    return no in negations or (yes in _YES | {"1"} and no in _NO | {"0"})
