"""What is done to a typed column before a model sees it. These are expressions, so that the exports do the same."""

from logit_spark.column_type import TEMPORAL, UNKNOWN_ZONE, ColumnType
from logit_spark.expressions.to_arrow import TYPES
from logit_spark.expressions.tree import NULL, Column, Constant, Expression, call
from logit_spark.readers.cells import sentinels
from logit_spark.readers.request import Request


def cleaned(column: Column, request: Request, tidies: bool) -> Expression:
    """With null for each spelling of a missing value. If `tidies`, text also loses its padding and its blanks."""
    name = ".".join(column.path)
    spellings = request.missing(name) if tidies and column.kind == "text" else request.given_missing(name)
    if column.kind == "text" and (spellings or tidies):
        return _cleaned_text(column, spellings or (), tidies)
    if not spellings or column.kind not in ("integer", "number", *TEMPORAL):
        return column
    values = sentinels(spellings, TYPES[column.kind]).to_pylist()
    listed = [Constant(str(value) if column.kind in TEMPORAL else value, column.kind) for value in values]
    compared = call("to_number", column) if column.kind == "number" else column
    return call("case", call("in", compared, *listed), NULL, column) if listed else column


def _cleaned_text(column: Column, spellings: tuple[str, ...], tidies: bool) -> Expression:
    whole = sentinels(spellings, TYPES["integer"]).to_pylist()  # These match by value: -999 covers -999.0.
    listed = [*spellings, *map(str, whole), *(f"{number}.0" for number in whole), *[""] * tidies]
    text = call("to_text", column)
    trimmed = call("trim", text)
    return call("case", call("in", trimmed, *dict.fromkeys(listed)), NULL, trimmed if tidies else text)


def changes_clock(given: ColumnType, trained: ColumnType) -> bool:
    """Whether one is of instants and the other is not, or timestamps are given for dates."""
    if given.kind not in TEMPORAL or trained.kind not in TEMPORAL or trained.zone == UNKNOWN_ZONE:
        return False
    return bool(given.zone) != bool(trained.zone) or (given.kind, trained.kind) == ("timestamp", "date")


def on_trained_clock(value: Expression, given: ColumnType, trained: ColumnType) -> Expression:
    """Wall-clock times become instants in training's zone. Instants become what their own table shows."""
    if trained.zone:
        return call("to_instant", value, trained.zone)
    if given.zone:
        value = call("to_wall_clock", value, given.zone)
    return call("to_date", value) if trained.kind == "date" else value
