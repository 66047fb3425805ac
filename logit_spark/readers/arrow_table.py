"""An Arrow or Polars table as a table."""

import json
from typing import Any

import pyarrow as pa

from logit_spark.column_type import LEVEL_ORDER
from logit_spark.data.levels import level_texts
from logit_spark.readers.tables import MemoryTable, conformed, distinct_names, plain_field, with_own_zone


def is_arrow(data: object) -> bool:
    """Whether this is a table of Arrow or of Polars, which need not be installed."""
    is_polars = type(data).__module__.startswith("polars.") and type(data).__name__ == "DataFrame"
    return is_polars or isinstance(data, pa.Table | pa.RecordBatch)


def read_arrow(data: Any) -> MemoryTable:
    """A dictionary of texts is a category, in its own order if it is ordered."""
    given = data if isinstance(data, pa.Table | pa.RecordBatch) else data.to_arrow()
    given = pa.Table.from_batches([given]) if isinstance(given, pa.RecordBatch) else given
    fields, columns, categories = [], [], []
    for name, column in zip(distinct_names(given.column_names), given.columns, strict=True):
        field = with_own_zone(plain_field(pa.field(name, column.type)), column.type)
        if pa.types.is_dictionary(column.type):
            categories.append(name)
            if column.type.ordered and column.num_chunks:
                levels = level_texts(column.unify_dictionaries().chunk(0).dictionary)
                field = field.with_metadata({LEVEL_ORDER: json.dumps(levels.to_pylist())})
        fields.append(field)
        columns.append(pa.chunked_array([conformed(c, field.type).cast(field.type) for c in column.chunks], field.type))
    table = MemoryTable(pa.Table.from_arrays(columns, schema=pa.schema(fields)))
    table.declared_text = categories
    return table
