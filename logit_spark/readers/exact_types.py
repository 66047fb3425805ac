"""Types for text that must not be altered: folders' names, and cells that are only passed on."""

import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.readers.cells import TEXT, Parser, plain_cast

_SPELLINGS = {
    Parser("integer", "."): r"0|-?[1-9]\d{0,17}",
    Parser("number", "."): r"-?\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)",
    Parser("date", "ymd"): r"[12]\d{3}-\d\d-\d\d",
    Parser("timestamp", "ymd"): r"[12]\d{3}-\d\d-\d\d \d\d:\d\d:\d\d",
}


def exact_parser(cells: pa.Array) -> Parser | None:
    """The parser whose values would be written back as these very cells. None if there are no cells."""
    if not len(cells := cells.drop_null()):
        return None
    fitting = (parser for parser in _SPELLINGS if _is_exact(cells[:1], parser) and _is_exact(cells, parser))
    return next(fitting, TEXT)


def common_parser(one: Parser | None, other: Parser | None) -> Parser | None:
    """The `exact_parser` of two stretches of a column together."""
    return one or other if None in (one, other) or one == other else TEXT


def _is_exact(cells: pa.Array, parser: Parser) -> bool:
    if not pc.all(pc.match_substring_regex(cells, f"^(?:{_SPELLINGS[parser]})$")).as_py():
        return False
    if (values := plain_cast(cells, parser.type)) is None:
        return False
    if parser.kind != "number":
        return True
    # Arrow spells most numbers as Python does, and is far quicker.
    doubtful = cells.filter(pc.not_equal(values.cast(pa.string()), cells)).unique()
    return all(repr(float(cell.as_py())) == cell.as_py() for cell in doubtful)
