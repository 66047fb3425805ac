"""A pandas DataFrame as a table."""

import json
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.column_type import LEVEL_ORDER, UNKNOWN_ZONE, UNSUPPORTED, VECTOR, ColumnType, Path
from logit_spark.data.levels import level_texts
from logit_spark.readers.cells import as_cell
from logit_spark.readers.csv.sniffing import detect_encoding
from logit_spark.readers.request import Request
from logit_spark.readers.tables import MemoryTable, conformed, distinct_names, plain_field, unsupported, with_own_zone

_NOT_CONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
_DAY = 86_400_000_000  # In microseconds, the unit that `plain_field` gives every timestamp.

Column = tuple[pa.Field, pa.ChunkedArray]


def read_pandas(frame: pd.DataFrame, request: Request) -> MemoryTable:
    """A categorical is a category in its own order, even one of numbers, unless it is the label or was a number."""
    names = distinct_names([str(name) for name in frame.columns])
    named = list(zip(names, (series for _, series in frame.items()), strict=True))
    columns = [_as_in_training(*_column(name, series, request), request) for name, series in named]
    schema = pa.schema([field for field, _ in columns])
    table = MemoryTable(pa.Table.from_arrays([array for _, array in columns], schema=schema))
    table.declared_text = [name for name, series in named if isinstance(series.dtype, pd.CategoricalDtype)]
    table.mixed = [name for name, series in named if pd.api.types.infer_dtype(series).startswith("mixed")]
    return table


def _column(name: str, series: pd.Series, request: Request) -> Column:
    try:
        array = _arrow(series)
        field = with_own_zone(plain_field(pa.field(name, array.type)), array.type)
        if isinstance(series.dtype, pd.CategoricalDtype):
            field = _as_category(field, series, request)
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        column = pa.chunked_array([conformed(c, field.type).cast(field.type) for c in chunks], field.type)
        return _decoded(field, column, request) if field.type == pa.binary() else (field, column)
    except _NOT_CONVERTIBLE:
        return unsupported(name, str(series.dtype)), pa.chunked_array([pa.nulls(len(series))])


def _as_category(field: pa.Field, series: pd.Series, request: Request) -> pa.Field:
    categories = series.cat.categories
    stays_numeric = field.name == request.label or request.known.get(field.name, "text") != "text"
    if categories.dtype.kind in "iuf" and not stays_numeric:
        field = field.with_type(pa.string())
    is_intervals = isinstance(categories, pd.IntervalIndex)
    if not (series.cat.ordered or is_intervals) and categories.is_monotonic_increasing:
        return field  # pandas sorted them, not the user.
    levels = level_texts(_arrow(pd.Series(categories.map(str) if is_intervals else categories)))
    return field.with_metadata({LEVEL_ORDER: json.dumps(levels.to_pylist())})


def _decoded(field: pa.Field, column: pa.ChunkedArray, request: Request) -> Column:
    """pandas leaves the text of SAS and ARFF files as bytes. Those with zeros in them are no text."""
    cells = column.drop_null().unique().to_pylist()
    if b"\0" in (text := b"\n".join(cells)):
        return field, column
    encoding = request.options.encoding or detect_encoding(text, f"Column {field.name!r}")
    texts = pa.array([cell.decode(encoding) for cell in cells], pa.string())
    positions = pc.index_in(column, pa.array(cells, pa.binary()))
    return field.with_type(pa.string()), pa.chunked_array([texts]).take(positions)


def _as_in_training(field: pa.Field, column: pa.ChunkedArray, request: Request) -> Column:
    """pandas guesses the type of a column with no values, and keeps dates as timestamps."""
    trained = request.like.types
    if (
        column.null_count == len(column)
        and field.name in request.like.names
        and UNSUPPORTED not in (field.metadata or {})
    ):
        empty = _without_values([path[1:] for path in trained if path[0] == field.name])
        return pa.field(field.name, empty), pa.chunked_array([pa.nulls(len(column), empty)])
    if trained.get((field.name,)) == ColumnType("date", UNKNOWN_ZONE) and _holds_only_midnights(column):
        return field.with_type(pa.date32()), column.cast(pa.date32())
    return field, column


def _without_values(paths: list[Path]) -> pa.DataType:
    """The type of a null in the place of a column, or of a struct, whose fields have these paths."""
    names = dict.fromkeys(path[0] for path in paths if path)
    fields = [(name, _without_values([path[1:] for path in paths if path[:1] == (name,)])) for name in names]
    return pa.struct(fields) if fields else pa.null()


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
    if (first := next((cell[0] for cell in present if isinstance(cell, list) and cell), None)) and type(first) is tuple:
        # This is how pandas holds a Parquet map.
        keys, values = zip(*(pair for cell in present for pair in cell), strict=True)
        return pa.array(cells, pa.map_(pa.array(keys).type, pa.array(values, from_pandas=True).type))
    if all(isinstance(cell, list | tuple | np.ndarray) for cell in present):
        arrays = [None if cell is None else np.asarray(cell, float) for cell in cells]
        return pa.array(arrays, pa.list_(pa.float64()))
    if all(isinstance(cell, int | np.integer) for cell in present):  # Too long for an integer, and so codes.
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    if all(isinstance(cell, int | float | Decimal | np.number | np.bool_) for cell in present):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if all(np.isscalar(cell) or isinstance(cell, date | Decimal) for cell in present):
        return pa.array([None if cell is None else as_cell(cell) for cell in cells], pa.string())
    raise TypeError("The cells have no common type")


def _vector(cell: Any) -> dict[str, Any]:
    if hasattr(cell, "indices"):
        return {"type": 0, "size": cell.size, "indices": cell.indices, "values": cell.values}
    return {"type": 1, "values": cell.toArray()}
