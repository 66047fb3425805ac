"""What the footers of a table's Parquet files say, and the one schema that fits them all."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from logit_spark.column_type import OPEN_WIDTH, is_vector, type_name
from logit_spark.errors import DataError
from logit_spark.readers.files import File
from logit_spark.readers.tables import plain_field, with_own_zone

_ARROW_SCHEMA = b"ARROW:schema"
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


class RowGroup(NamedTuple):
    """A stretch of one file's rows."""

    path: str
    number: int
    rows: int
    size: int


@dataclass
class Footers:
    """Of some files. Those of other files add to them."""

    examples: dict[tuple[pa.Field, ...], str] = field(default_factory=dict)
    """Each distinct set of columns, and the first file that has it."""
    groups: list[RowGroup] = field(default_factory=list)
    has_old_calendar: bool = False
    """Whether Spark would move the dates to another calendar as it reads them."""

    def add(self, other: Footers) -> None:
        for fields, path in other.examples.items():
            self.examples[fields] = min(path, self.examples.get(fields, path))
        self.groups += other.groups
        self.has_old_calendar |= other.has_old_calendar

    @property
    def has_durations(self) -> bool:
        """Whether a column holds pandas' timedeltas, which Spark would take for integers of an unknown unit."""
        return any("duration[" in str(each.type) for fields in self.examples for each in fields)

    @cached_property
    def retyped(self) -> set[str]:
        """In lower case, the columns whose type differs between files."""
        return {name for name, found in self._by_column().items() if len({each.type for each, _ in found}) > 1}

    def fields(self) -> list[pa.Field]:
        """Every column of any file, in the type that holds the values of all."""
        merged = []
        for (first, first_path), *others in self._by_column().values():
            for other, path in others:
                if (arrow_type := _wider(first.type, other.type)) is None:
                    raise DataError(
                        f"Column {first.name!r} is {type_name(first)} in {first_path}, but {type_name(other)} in "
                        f"{path}. Save the files with one type."
                    )
                if arrow_type != first.type:
                    first, first_path = other.with_name(first.name).with_type(arrow_type), path
            merged.append(first)
        return merged

    def _by_column(self) -> dict[str, list[tuple[pa.Field, str]]]:
        """As in Spark, case does not tell columns apart."""
        found: dict[str, list[tuple[pa.Field, str]]] = {}
        for fields, path in sorted(self.examples.items(), key=lambda example: example[1]):
            if len({each.name.casefold() for each in fields}) < len(fields):
                raise DataError(f"{path} has two columns whose names differ only by case. Rename one.")
            for each in fields:
                found.setdefault(each.name.casefold(), []).append((each, path))
        return found


def read_footers(files: Iterable[File], doubtful: Collection[str] = ()) -> Footers:
    """Where one of the `doubtful` columns holds only nulls, its type is a guess of the writer's, and is ignored."""
    total = Footers()
    for file in files:
        total.add(_footer(file, doubtful))
    return total


def _footer(file: File, doubtful: Collection[str]) -> Footers:
    try:
        metadata = pq.read_metadata(file.source())
        stored = metadata.schema.to_arrow_schema()
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{file.path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    notes = metadata.metadata or {}
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    instants = set()
    if "timestamp[ns]" in str(stored.types):
        columns = map(metadata.schema.column, range(metadata.num_columns))
        instants = {column.path for column in columns if column.physical_type == "INT96"}
    fields = {each.name: plain_field(_with_zones(each, instants)) for each in stored}
    if _ARROW_SCHEMA in notes:  # Parquet itself has no zones.
        fields |= {each.name: with_own_zone(fields[each.name], each.type) for each in stored}
    for name in fields:
        if name.casefold() in doubtful and _holds_only_nulls(groups, name):
            fields[name] = pa.field(name, pa.null())
    if OPEN_WIDTH in notes.get(_SPARK_SCHEMA, b""):
        for column in json.loads(notes[_SPARK_SCHEMA])["fields"]:
            if OPEN_WIDTH.decode() in column["metadata"]:
                fields[column["name"]] = fields[column["name"]].with_metadata({OPEN_WIDTH: "True"})
    is_old = any(key.startswith(b"org.apache.spark.legacy") for key in notes)
    return Footers(
        {tuple(fields.values()): file.path},
        [
            RowGroup(file.path, at, each.num_rows, each.total_byte_size)
            for at, each in enumerate(groups)
            if each.num_rows
        ],
        is_old or (_SPARK_SCHEMA in notes and notes.get(b"org.apache.spark.version", b"2") < b"3.1"),
    )


def _with_zones(field: pa.Field, instants: set[str], prefix: str = "") -> pa.Field:
    """pyarrow gives the 96-bit instants that Spark writes no zone."""
    path = prefix + field.name
    if instants and types.is_struct(field.type):
        return field.with_type(pa.struct([_with_zones(child, instants, f"{path}.") for child in field.type]))
    return field.with_type(pa.timestamp("us", "UTC")) if path in instants else field


def _holds_only_nulls(groups: Sequence[pq.RowGroupMetaData], name: str) -> bool:
    for group in (group for group in groups if group.num_rows):
        chunks = (group.column(position) for position in range(group.num_columns))
        statistics = next((chunk.statistics for chunk in chunks if chunk.path_in_schema == name), None)
        if statistics is None or statistics.null_count != group.num_rows:
            return False
    return True


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """The type for the values of both, if there is one. Reading checks that an integer fits a double."""
    both = (one, other)
    if one == other or pa.null() in both:
        return other if one == pa.null() else one
    if all(map(types.is_integer, both)):
        return max(both, key=lambda each: each.bit_width)
    if all(types.is_integer(each) or types.is_floating(each) for each in both):
        return pa.float64()
    if all(types.is_integer(each) or types.is_decimal(each) for each in both):
        return pa.decimal128(38, max(getattr(each, "scale", 0) for each in both))
    if all(map(types.is_list, both)):
        element = _wider(one.value_type, other.value_type)
        return None if element is None else pa.list_(element)
    if all(types.is_struct(each) and not is_vector(each) for each in both):
        children = {child.name: child.type for child in one}
        children |= {child.name: _wider(children.get(child.name, pa.null()), child.type) for child in other}
        return None if any(each is None for each in children.values()) else pa.struct(children.items())
    return None
