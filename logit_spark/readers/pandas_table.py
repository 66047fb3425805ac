"""A pandas DataFrame as a table."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logit_spark.features.columns import VECTOR
from logit_spark.readers.cells import MISSING, cleaned, parsed, without_sentinels
from logit_spark.readers.column_types import TEXT, Types, examine
from logit_spark.readers.tables import MemoryTable, conformed, distinct_names, known_types, plain_field, unsupported

_NOT_CONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
_DAY = 86_400_000_000  # In microseconds, the unit that `plain_field` gives every timestamp.


def read_pandas(frame: pd.DataFrame, label: str | None, like: Mapping[str, Any]) -> MemoryTable:
    """A categorical column of numbers becomes text, and so a category, unless it is the label or was a number."""
    known = known_types(like)
    keep_numbers = {label, *(name for name, kind in known.items() if kind != "text")}
    names = distinct_names([str(name) for name in frame.columns])
    columns = [
        _column(name, series, name in keep_numbers) for name, (_, series) in zip(names, frame.items(), strict=True)
    ]
    columns = [_as_in_training(field, array, known.get(field.name), like) for field, array in columns]
    schema = pa.schema([field for field, _ in columns])
    return MemoryTable(pa.Table.from_arrays([array for _, array in columns], schema=schema))


def _column(name: str, series: pd.Series, keep_numbers: bool) -> tuple[pa.Field, pa.ChunkedArray]:
    try:
        array = _arrow(series)
        field = plain_field(pa.field(name, array.type))
        if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype.kind in "iuf":
            field = field if keep_numbers else field.with_type(pa.string())
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        return field, pa.chunked_array([conformed(c, field.type).cast(field.type) for c in chunks], field.type)
    except _NOT_CONVERTIBLE:
        return unsupported(name, str(series.dtype)), pa.chunked_array([pa.nulls(len(series))])


def _as_in_training(
    field: pa.Field, column: pa.ChunkedArray, kind: str | None, like: Mapping[str, Any]
) -> tuple[pa.Field, pa.ChunkedArray]:
    """pandas reads a file in its own way: it keeps padding and ?, and leaves dates and $1,200 as text."""
    if kind is None or pa.types.is_null(field.type):
        return field, column
    missing = like.get("null_values", MISSING)
    if column.null_count == len(column) and kind in ("date", "timestamp", "other"):
        chunks = [pa.nulls(len(column))]  # pandas takes a column with no values for numbers.
    elif kind == "date" and _holds_only_midnights(column):
        chunks = column.cast(pa.date32()).chunks  # pandas keeps dates as timestamps.
    elif field.type != pa.string():
        chunks = [without_sentinels(chunk, missing) for chunk in column.chunks]
    elif kind == "text" and "styles" in like:  # Only a delimited file has styles.
        chunks = [cleaned(chunk, missing) for chunk in column.chunks]
    elif kind not in ("text", "other"):
        cells, name = column.combine_chunks(), field.name
        types = Types(
            {name: examine(cells, missing)},
            source="the DataFrame",
            decimal=None,
            known={name: kind},
            known_styles=like.get("styles", ()),
            trusts_points=True,
            categorical=(),
        )
        parser = types.parsers()[name]
        chunks = [] if parser == TEXT else [parsed(cells, parser, missing)]
    else:
        chunks = []
    return (field.with_type(chunks[0].type), pa.chunked_array(chunks)) if chunks else (field, column)


def _holds_only_midnights(column: pa.ChunkedArray) -> bool:
    return pa.types.is_timestamp(column.type) and not (column.drop_null().cast(pa.int64()).to_numpy() % _DAY).any()


def _arrow(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    if series.dtype == np.float16:
        series = series.astype(np.float32)
    if isinstance(series.dtype, pd.CategoricalDtype) and isinstance(series.cat.categories, pd.IntervalIndex):
        series = series.cat.rename_categories(str)
    try:
        return pa.array(series, from_pandas=True)
    except _NOT_CONVERTIBLE:
        cells = [None if absent else cell for cell, absent in zip(series, series.isna(), strict=True)]
        return _mixed(cells)


def _mixed(cells: Sequence[Any]) -> pa.Array:
    """Cells that Arrow finds no single type for."""
    present = [cell for cell in cells if cell is not None]
    if all(hasattr(cell, "toArray") for cell in present):
        return pa.array([None if cell is None else _vector(cell) for cell in cells], VECTOR)
    if all(isinstance(cell, list | tuple | np.ndarray) for cell in present):
        arrays = [None if cell is None else np.asarray(cell, float) for cell in cells]
        return pa.array(arrays, pa.list_(pa.float64()))
    if all(isinstance(cell, int | float | Decimal | np.number | np.bool_) for cell in present):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if all(np.isscalar(cell) for cell in present):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    raise TypeError("The cells have no common type")


def _vector(cell: Any) -> dict[str, Any]:
    if hasattr(cell, "indices"):
        return {"type": 0, "size": cell.size, "indices": cell.indices, "values": cell.values}
    return {"type": 1, "values": cell.toArray()}
