"""Tables that the caller holds: pandas, Arrow, Polars, or one row as a dict. Scores go back in the same form."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from logit_spark.readers.arrow_table import is_arrow

Values: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray


def as_table(data: Any) -> Any:
    """A dict as a table of one row. Anything else stays as it is."""
    return pd.DataFrame([data]) if isinstance(data, Mapping) else data


def is_in_memory(data: object) -> bool:
    """Whether scoring gives this kind of table back, and not a Spark DataFrame."""
    return isinstance(data, pd.DataFrame | Mapping) or is_arrow(data)


def rows_at(data: Any, positions: np.ndarray) -> Any:
    """Some of a table's rows."""
    return data.take(positions) if hasattr(data, "take") else data[positions]


def with_columns(data: Any, columns: Mapping[str, Values]) -> Any:
    """A new table with these arrays as well, matched by position: a pandas index may have repeats."""
    if isinstance(data, pd.DataFrame):
        return pd.concat([data, pd.DataFrame(columns, data.index)], axis=1)
    added = pa.table({name: pa.array(pd.Series(values), from_pandas=True) for name, values in columns.items()})
    if isinstance(data, Mapping):
        return {**data, **added.to_pylist()[0]}
    if isinstance(data, pa.Table | pa.RecordBatch):
        schema = pa.schema([*data.schema, *added.schema], data.schema.metadata)
        return type(data).from_arrays(
            [*data.columns, *(each.combine_chunks() for each in added.columns)], schema=schema
        )
    return data.hstack(import_module("polars").from_arrow(added))
