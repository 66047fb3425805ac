"""What is done to one column of a table that has types: in Arrow, and alike in Spark."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logit_spark.engine.shipping import on_workers
from logit_spark.errors import DataError
from logit_spark.readers.cells import Parser, cleaned, has_value, parsed, sentinels, without_sentinels
from logit_spark.readers.tables import spark_type

if TYPE_CHECKING:
    from pyspark.sql import Column

_PADDING = " \t\r\n\u00a0"


@dataclass(frozen=True)
class Parse:
    """Text that holds numbers, dates or booleans."""

    name: str
    parser: Parser
    missing: tuple[str, ...]

    @property
    def type(self) -> pa.DataType:
        return self.parser.type

    def in_arrow(self, cells: pa.Array) -> pa.Array:
        cells = cells.cast(pa.string())
        values = parsed(cells, self.parser, self.missing)
        # A stream, or a table that has changed, may hold a cell that no survey saw.
        empty = cleaned(cells.filter(values.is_null()).unique(), self.missing).drop_null()
        strays = empty.filter(pc.and_(has_value(empty), self.parser(empty).is_null()))
        if len(strays):
            raise DataError(f"Column {self.name!r} has {strays[0].as_py()[:60]!r}, which is no {self.parser.kind}.")
        return values

    def in_spark(self, cells: Column) -> Column:
        from pyspark.sql.functions import pandas_udf

        run = on_workers(partial(_respelt, self))
        run.__annotations__ = {"batches": Iterator[pd.Series], "return": Iterator[pd.Series]}
        return pandas_udf(run, "string")(cells).cast(spark_type(self.type))  # type: ignore[call-overload]


def _respelt(parse: Parse, batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    """As plain text for Spark to cast, because pandas would round long integers that have nulls among them."""
    for cells in batches:
        yield parse.in_arrow(pa.array(cells, pa.string(), from_pandas=True)).cast(pa.string()).to_pandas()


@dataclass(frozen=True)
class Tidy:
    """Text that stays text, with nulls for some spellings. If `trims`, as from a file: no padding, and no blanks."""

    missing: tuple[str, ...]
    trims: bool
    type = pa.string()

    def in_arrow(self, cells: pa.Array) -> pa.Array:
        cells = cells.cast(pa.string())
        trimmed = pc.utf8_trim(cells, _PADDING)
        is_missing = pc.is_in(trimmed, pa.array(self._spellings, pa.string()))
        return pc.if_else(is_missing, pa.scalar(None, pa.string()), trimmed if self.trims else cells)

    def in_spark(self, cells: Column) -> Column:
        from pyspark.sql.functions import btrim, lit, when

        trimmed = btrim(cells, lit(_PADDING))
        return when(~trimmed.isin(self._spellings), trimmed if self.trims else cells)

    @property
    def _spellings(self) -> list[str]:
        return [*self.missing, *[""] * self.trims]


@dataclass(frozen=True)
class Blank:
    """Numbers or dates, with nulls for NaN and for the values that stand for a missing one."""

    missing: tuple[str, ...]
    type: pa.DataType

    def in_arrow(self, values: pa.Array) -> pa.Array:
        return without_sentinels(values, self.missing)

    def in_spark(self, values: Column) -> Column:
        from pyspark.sql.functions import lit, when

        texts = sentinels(self.missing, self.type).cast(pa.string()).to_pylist()
        texts += ["NaN"] * pa.types.is_floating(self.type)  # In Spark, NaN equals itself.
        return when(~values.isin([lit(text).cast(spark_type(self.type)) for text in texts]), values)


Conversion = Parse | Tidy | Blank
