"""The kinds of table that readers return, and the record of column types that a model keeps."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import types

from logit_spark.column_type import NUMERIC, OPEN_WIDTH, UNSUPPORTED, VECTOR, ZONE, is_list, is_vector, kind_of
from logit_spark.engine.table import Batches, Feed, FrameTable, Table
from logit_spark.spark.bootstrap import on_workers
from logit_spark.spark.private import from_arrow_type
from logit_spark.spark.session import spark_session

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType, StructField

BATCH_BYTES = 8 << 20


class Source(Table):
    """A table as its format gives it."""

    styles: Collection[str] = ()
    """The decimal marks and date orders that made a difference."""

    settled: Collection[str] = ()
    """The columns that the reader has given their final type and missing values."""

    declared_text: Collection[str] = ()
    """The columns that stay text if they are, whatever they hold: categoricals, and the values of folders."""

    mixed: Collection[str] = ()
    """The columns that are text only because their cells are of several types."""

    name = "the DataFrame"
    """What messages call it."""

    is_text_file = False
    """Whether people type it: its text is always looked into, trimmed, and missing where it is spelt so."""

    problems: Mapping[str, str] = {}
    """For each column that cannot be read, the error to raise if it is used."""

    @cached_property
    def is_all_text(self) -> bool:
        """Whether no column has another type, as when a CSV file was read with no types."""
        return all(kind_of(field.type) == "text" for field in self.schema)

    @property
    def is_streaming(self) -> bool:
        """Whether its rows are yet to come."""
        return False


class SparkTable(Source, FrameTable):
    """A table that Spark reads by itself."""

    @property
    def is_streaming(self) -> bool:
        return self.frame.isStreaming


class DecodedTable(Source):
    """A table that only Python can decode: its DataFrame is the output of its feed."""

    def feed(self, columns: Sequence[str]) -> Feed:
        raise NotImplementedError

    @cached_property
    def frame(self) -> DataFrame:
        return decoded_frame(self.feed(self.schema.names), self.schema)


class MemoryTable(DecodedTable):
    """A table that the driver holds."""

    def __init__(self, table: pa.Table, note: str | None = None) -> None:
        self._table, self.schema, self.note = table, table.schema, note

    def local(self, columns: Sequence[str]) -> pa.Table:
        return self._table.select(list(columns))

    def feed(self, columns: Sequence[str]) -> Feed:
        table = self.local(columns)
        rows = max(1, BATCH_BYTES * len(table) // max(table.nbytes, 1))
        parcels = [(bytearray(_packed(batch)),) for batch in table.to_batches(rows)]
        return Feed(spark_session().createDataFrame(parcels, "parcel binary"), _unpacked)


def _packed(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _unpacked(batches: Batches) -> Batches:
    for batch in batches:
        for parcel in batch.column(0):
            yield from pa.ipc.open_stream(parcel.as_buffer())


def decoded_frame(feed: Feed, schema: pa.Schema) -> DataFrame:
    """The DataFrame of what a feed decodes."""
    from pyspark.sql.types import StructType

    function = on_workers(partial(_decode_for_spark, feed.decode))
    return feed.frame.mapInArrow(function, StructType([_spark_field(field) for field in schema]))


def _decode_for_spark(decode: Callable[[Batches], Batches], batches: Batches) -> Batches:
    return map(without_dictionaries, decode(batches))


def without_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with plain columns, as Spark needs it."""
    columns = [c.dictionary_decode() if types.is_dictionary(c.type) else c for c in batch.columns]
    return pa.record_batch(columns, names=batch.schema.names)


def _spark_field(field: pa.Field) -> StructField:
    from pyspark.sql.types import StructField

    metadata = {OPEN_WIDTH.decode(): True} if OPEN_WIDTH in (field.metadata or {}) else None
    return StructField(field.name, spark_type(field.type), metadata=metadata)


def spark_type(arrow_type: pa.DataType) -> DataType:
    """Spark's type for one that `plain_field` chose."""
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import StructType

    if is_vector(arrow_type):
        return VectorUDT()
    if types.is_struct(arrow_type):
        return StructType([_spark_field(field) for field in arrow_type])
    return from_arrow_type(arrow_type)


def plain_field(field: pa.Field) -> pa.Field:
    """The field with the nearest type that Spark has too, or marked as unsupported."""
    if (arrow_type := _plain_type(field.type)) is None:
        return unsupported(field.name, str(field.type))
    return pa.field(field.name, arrow_type)


def with_own_zone(plain: pa.Field, stored: pa.DataType) -> pa.Field:
    """A plain field of instants, with the time zone that its source shows them in."""
    if types.is_struct(plain.type) and types.is_struct(stored):
        return plain.with_type(pa.struct(map(with_own_zone, plain.type, (child.type for child in stored))))
    return plain.with_metadata({ZONE: stored.tz}) if types.is_timestamp(stored) and stored.tz else plain


def unsupported(name: str, type_name: str) -> pa.Field:
    """The field of a column that cannot be read. It holds nulls."""
    return pa.field(name, pa.null(), metadata={UNSUPPORTED: type_name})


def _plain_type(arrow_type: pa.DataType) -> pa.DataType | None:
    if types.is_dictionary(arrow_type):
        return _plain_type(arrow_type.value_type)
    if kind_of(arrow_type) == "text" or str(arrow_type) == "string_view":
        return pa.string()
    if is_vector(arrow_type):
        return VECTOR
    if types.is_struct(arrow_type):
        return pa.struct([plain_field(field) for field in arrow_type])
    if is_list(arrow_type):
        element = _plain_type(arrow_type.value_type)
        return None if element is None else pa.list_(element)
    if types.is_map(arrow_type):
        key, item = _plain_type(arrow_type.key_type), _plain_type(arrow_type.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if types.is_binary(arrow_type) or types.is_large_binary(arrow_type) or types.is_fixed_size_binary(arrow_type):
        return pa.binary()
    if types.is_timestamp(arrow_type):
        return pa.timestamp("us", arrow_type.tz and "UTC")
    if types.is_date(arrow_type):
        return pa.date32()
    if types.is_duration(arrow_type):
        return pa.duration("us")
    if types.is_unsigned_integer(arrow_type):
        return pa.decimal128(20, 0) if arrow_type.bit_width == 64 else pa.int64()
    if types.is_float16(arrow_type) or types.is_decimal256(arrow_type):
        return pa.float64()
    return arrow_type if kind_of(arrow_type) in NUMERIC or types.is_null(arrow_type) else None


def conformed(array: pa.Array, target: pa.DataType) -> pa.Array:
    """The array in the type that `plain_field` chose. Text in a dictionary stays there."""
    if array.type == target or (types.is_dictionary(array.type) and array.type.value_type == target == pa.string()):
        return array
    if types.is_null(target) or array.null_count == len(array):
        return pa.nulls(len(array), target)
    if types.is_dictionary(array.type):
        return conformed(array.dictionary_decode(), target)
    if types.is_struct(target):
        stored = {field.name: child for field, child in zip(array.type, array.flatten(), strict=True)}
        children = [conformed(stored.get(field.name, pa.nulls(len(array))), field.type) for field in target]
        return pa.StructArray.from_arrays(children, fields=list(target), mask=array.is_null())
    # An integer must keep its value. A time may lose its nanoseconds.
    return array.cast(target, safe=types.is_integer(array.type))


def distinct_names(names: Sequence[str]) -> list[str]:
    """Blank names become _c0, _c1... by position, and repeats of x become x_2, x_3..."""
    taken, result = set(names), {}
    for position, given in enumerate(names):
        name = stem = given or f"_c{position}"
        count = 1
        while name in result or (name != given and name in taken):
            count += 1
            name = f"{stem}_{count}"
        result[name] = position
    return list(result)
