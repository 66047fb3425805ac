"""The rows in JSON text: an object on each line, or a document in one of the shapes that tables are saved in."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from logit_spark.errors import DataError
from logit_spark.readers.lines import BadLine, Chunk, joined

Row = dict[str, Any]

_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
_SPACE = re.compile(r"\s*")
SHAPES = "Save one JSON object for each row: one on each line, or all in one array."


def rows_of_lines(chunk: Chunk, encoding: str) -> list[Row]:
    """An object from each line that is not blank."""
    lines = chunk.filled
    try:  # All at once, which is much quicker.
        rows = _DECODER.decode(f"[{_text(joined(lines, b','), encoding)}]") if len(lines) else []
        if len(rows) == len(lines) and all(type(row) is dict for row in rows):
            return rows
    except ValueError:
        pass
    return [_row(line, chunk.path, encoding) for line in lines.to_pylist() if line.strip(b" \t\x1a")]


def _text(data: bytes, encoding: str) -> str:
    return data.decode(encoding).removeprefix("\ufeff")


def _row(line: bytes, path: str, encoding: str) -> Row:
    try:
        if type(row := _DECODER.decode(_text(line, encoding))) is dict:
            return row
        cause = "it is some other value"
    except ValueError as error:
        cause = getattr(error, "msg", f"it is not {encoding}").lower()
    shown = line[:80].decode(errors="replace")
    raise BadLine(
        path, line, f"{path} has a line that is not a JSON object ({cause}): {shown!r}. Mend it, or set format."
    )


def rows_of_document(text: str, path: str, known: Mapping[str, str]) -> list[Row]:
    """The rows of a whole JSON document. `known` has the kinds of a model's columns."""
    values = list(_values(text.removeprefix("\ufeff"), path))
    if len(values) == 1 and isinstance(values[0], dict) and not _is_row(values[0], known):
        values = _unpacked(values[0], path)
    rows = [row for value in values for row in (value if isinstance(value, list) else [value])]
    if not all(isinstance(row, dict) for row in rows):
        raise DataError(f"{path} holds values with no names. {SHAPES}")
    return rows


def _is_row(document: Row, known: Mapping[str, str]) -> bool:
    """Whether it has one value of a model's column, where pandas would have saved many."""
    shared = document.keys() & known.keys()
    return any(known[name] == "other" or not isinstance(document[name], list | dict) for name in shared)


def _values(text: str, path: str) -> Iterator[Any]:
    position = _SPACE.match(text).end()  # type: ignore[union-attr]
    while position < len(text):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{path} is not JSON at line {error.lineno:,}, column {error.colno:,}: {error.msg}."
            ) from None
        yield value
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]


def _unpacked(document: Row, path: str) -> list[Any]:
    """The rows of a lone object: as pandas saves them, under a key as a web service sends them, or else itself."""
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        if all(isinstance(row, list) and len(row) == len(names) for row in document["data"]):
            return [dict(zip(names, row, strict=True)) for row in document["data"]]
    if "schema" in document and isinstance(document.get("data"), list):
        return document["data"]
    arrays = dict(_arrays_of_objects(document))
    if len(arrays) > 1:
        raise DataError(f"{path} holds several lists of objects: {', '.join(map(repr, arrays))}. {SHAPES}")
    if arrays:
        return next(iter(arrays.values()))
    if parts and all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):
            index = dict.fromkeys(key for part in parts for key in part)
            return [{name: part.get(key) for name, part in document.items()} for key in index]
        if all(key.isdigit() for key in document):
            return parts
        raise DataError(f"{path} holds an object of objects, whose keys may be rows or columns. {SHAPES}")
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return [document]


def _arrays_of_objects(document: Row, prefix: str = "") -> Iterator[tuple[str, list]]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _arrays_of_objects(value, f"{prefix}{key}.")
