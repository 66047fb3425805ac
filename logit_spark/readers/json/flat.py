"""Arrow's own JSON reader, for the lines that it reads just as `rows` and `values` would. It is far quicker."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from logit_spark.readers.lines import joined


def flat_table(lines: pa.Array, schema: pa.Schema | None = None) -> pa.Table | None:
    """One row for each line, with the columns of `schema` or else all. None unless every key has one simple type."""
    data = joined(lines) if len(lines) else b""
    if not data or b"NaN" in data or not pc.all(pc.starts_with(lines, "{")).as_py():
        return None
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = pa.json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore")
    try:
        table = pa.json.read_json(pa.BufferReader(data), reading, parsing)
        table.validate(full=True)  # Text must be UTF-8.
    except pa.ArrowException:
        return None
    return table if len(table) == len(lines) and all(map(_is_simple, table.columns)) else None


def flat_type(table: pa.Table) -> pa.DataType:
    """The type of such a table's rows. Arrow takes some text for timestamps, which is decided later."""
    return pa.struct(
        [(each.name, pa.string() if types.is_timestamp(each.type) else each.type) for each in table.schema]
    )


def _is_simple(column: pa.ChunkedArray) -> bool:
    if types.is_floating(column.type):  # A long integer may have been rounded.
        return (pc.max(pc.abs(column)).as_py() or 0) < 2**53
    return not types.is_nested(column.type)
