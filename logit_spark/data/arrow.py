"""Arrow columns to numbers, levels and vectors."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from scipy import sparse

from logit_spark.column_type import is_list, is_vector, kind_of
from logit_spark.data.hashing import text_hashes
from logit_spark.data.inputs import Input, Source
from logit_spark.data.levels import composed_texts, level_texts
from logit_spark.data.missing import infinity_message
from logit_spark.data.rows import FEW_NUMBERS, Levels, Rows, Vectors
from logit_spark.errors import DataError
from logit_spark.expressions.to_arrow import Array, date_part, to_number
from logit_spark.expressions.tree import MISSING, Column


def read_rows(columns: Mapping[Source, Array], inputs: Sequence[Input], count: int, lists: Array | None = None) -> Rows:
    """The inputs of `count` rows, from the columns at their sources. `lists` may hold each row's numbers instead."""
    numeric = [each for each in inputs if each.use == "number"]
    if lists is None:
        numbers = np.empty((len(numeric), count))
        for row, each in zip(numbers, numeric, strict=True):
            row[:] = read_numbers(columns[each.source], each.column)
    else:
        numbers = np.asarray(_whole(lists).flatten()).reshape(count, len(numeric)).T
        numbers = np.ascontiguousarray(numbers) if len(numeric) <= FEW_NUMBERS else numbers
    has_missing = not np.isfinite(numbers).all()
    if has_missing:
        for row, each in zip(numbers, numeric, strict=True):
            refuse_infinity(row, each.column)
    rows = Rows(numbers, {each.name: position for position, each in enumerate(numeric)}, has_missing)
    for each in inputs:
        if each.use == "category":
            with _reading(each.column, "a category"):
                rows.categories[each.name] = read_levels(_date_part(columns[each.source], each), each)
        elif each.use == "vector":
            with _reading(each.column, "a vector"):
                rows.vectors[each.name] = _read_vectors(_whole(columns[each.source]), each)
    return rows


def refuse_infinity(values: np.ndarray, name: str) -> None:
    """Raise if a column holds one."""
    if np.isinf(values).any():
        raise DataError(infinity_message(name))


def read_numbers(column: Array, name: str) -> np.ndarray:
    """Doubles, with NaN for null. Durations are in seconds."""
    if column.type != pa.float64():
        with _reading(name, "a number"):
            column = to_number(column)
    return np.asarray(_whole(column))


def read_levels(column: Array, wanted: Input | None = None) -> Levels:
    """Each spelling is a level here. A model knows which of them are forms of one."""
    encoded = _encoded(column)
    values = encoded.dictionary
    if wanted and wanted.rounds_decimals and types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    names = level_texts(values)
    if wanted and wanted.trims:
        names = pc.utf8_rtrim(names, " ")
    if wanted and wanted.buckets:
        _refuse_rounded_codes(values, wanted)
        texts = names.cast(pa.binary()).to_pylist()
        names = pa.array([None if text is None else zlib.crc32(text) % wanted.buckets for text in texts], pa.int64())
    return _levels(encoded.indices, names)


def _refuse_rounded_codes(values: pa.Array, hashed: Input) -> None:
    """A hashed column's levels are buckets, so only its values can show that doubles have rounded its codes."""
    trained = hashed.expression
    were_exact = isinstance(trained, Column) and (trained.kind == "integer" or trained.type.decimal)
    if were_exact and types.is_floating(values.type) and (np.abs(np.asarray(values)) > 2**53).any():
        raise DataError(f"Column {hashed.column!r} holds codes too long for a double. Give it as integers or text.")


def read_groups(column: Array) -> tuple[Levels, bool]:
    """Clusters or fold groups, with the Unicode forms of a name as one, and whether any had to be composed."""
    encoded = _encoded(column)
    names = level_texts(encoded.dictionary)
    merged = composed_texts(names)
    return _levels(encoded.indices, merged), merged is not names and not merged.equals(names)


def _encoded(column: Array) -> pa.DictionaryArray:
    if types.is_null(column.type):
        column = column.cast(pa.string())
    return _whole(column if types.is_dictionary(column.type) else column.dictionary_encode())


def _levels(indices: pa.Array, names: pa.Array) -> Levels:
    # A null takes one more level. Encoding again then merges levels that turn out to be spelt alike.
    names = pa.concat_arrays([names.cast(pa.string()), pa.nulls(1, pa.string())])
    merged = names.fill_null(MISSING).dictionary_encode()
    recode = np.asarray(merged.indices).astype(np.min_scalar_type(len(merged.dictionary)))
    codes = np.asarray(indices.cast(pa.int32()).fill_null(len(names) - 1))
    return Levels(recode.take(codes), text_hashes(np.asarray(merged.dictionary)), merged.dictionary)


def _date_part(column: Array, wanted: Input) -> Array:
    if not wanted.part or types.is_null(column.type):
        return column
    if kind_of(column.type) == "text":
        column = column.cast(pa.string()).cast(pa.timestamp("us"))
    return date_part(column, wanted.part)


def _read_vectors(column: pa.Array, wanted: Input) -> Vectors:
    count, absent = len(column), np.asarray(column.is_null())
    if absent.all():
        return Vectors(sparse.csr_matrix((count, 0)), absent, False, 0)
    if is_vector(column.type):
        kinds, sizes, indices, lists = column.flatten()
        is_sparse = np.asarray(kinds.fill_null(1)) == 0
    elif is_list(column.type):
        lists, is_sparse = column, np.zeros(count, bool)
    else:
        raise pa.ArrowInvalid(f"it holds {column.type}")
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    values = read_numbers(lists.flatten(), wanted.column)
    if has_missing := not np.isfinite(values).all():
        refuse_infinity(values, wanted.column)

    widths = np.where(is_sparse, np.asarray(sizes.fill_null(0)), lengths) if is_sparse.any() else lengths
    width, narrowest = int(widths.max()), int(widths[~absent].min())
    if narrowest != width and not wanted.open_width:
        raise DataError(f"Column {wanted.column!r} has vectors of lengths {narrowest} and {width}.")
    if len(values) == count * width and not is_sparse.any():
        return Vectors(values.reshape(count, width), absent, has_missing, width)

    starts = np.concatenate([[0], np.cumsum(lengths)])
    if (is_sparse | absent).all():
        positions = np.asarray(indices.flatten())
    else:
        positions = np.arange(len(values)) - np.repeat(starts[:-1], lengths)
        if is_sparse.any():
            positions[np.repeat(is_sparse, lengths)] = np.asarray(indices.filter(pa.array(is_sparse)).flatten())
    matrix = sparse.csr_matrix((values, positions, starts), (count, width))
    return Vectors(matrix.toarray() if 3 * matrix.nnz > count * width else matrix, absent, has_missing, width)


def _whole(column: Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(f"Column {name!r} cannot be read as {kind}: {str(error).splitlines()[0]}") from None
