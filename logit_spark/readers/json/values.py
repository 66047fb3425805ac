"""JSON values as Arrow columns. A key whose values are of several kinds becomes text, and is typed as text is."""

import json
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
from pyarrow import types

from logit_spark.readers.cells import as_cell

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def type_of(values: Sequence[Any]) -> pa.DataType:
    """The type that holds these values. An object's keys keep the order in which they first come."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {dict}:
        keys = dict.fromkeys(chain.from_iterable(present))
        return pa.struct([(key, type_of([row.get(key) for row in present])) for key in keys])
    if kinds == {list}:
        return pa.list_(type_of(list(chain.from_iterable(present))))
    if kinds == {int} and not -(2**63) <= min(present) <= max(present) < 2**63:
        return pa.string()
    if kinds == {int, float}:
        return pa.string() if any(type(value) is int and abs(value) > 2**53 for value in present) else pa.float64()
    if not kinds:
        return pa.null()
    return _SCALARS[kinds.pop()] if len(kinds) == 1 else pa.string()


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The `type_of` two lots of values together."""
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if types.is_struct(one) and types.is_struct(other):
        fields = {field.name: field.type for field in one}
        fields |= {field.name: common_type(fields.get(field.name, pa.null()), field.type) for field in other}
        return pa.struct(fields.items())
    if types.is_list(one) and types.is_list(other):
        return pa.list_(common_type(one.value_type, other.value_type))
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else pa.string()


def storable(arrow_type: pa.DataType) -> pa.DataType:
    """With text in the place of what has no type, which Parquet could not store."""
    if types.is_struct(arrow_type) and arrow_type.num_fields:
        return pa.struct([(field.name, storable(field.type)) for field in arrow_type])
    if types.is_list(arrow_type):
        return pa.list_(storable(arrow_type.value_type))
    return pa.string() if types.is_null(arrow_type) or types.is_struct(arrow_type) else arrow_type


def as_array(values: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    """Values in the type that was found for them."""
    if arrow_type == pa.string():
        return pa.array(
            [value if value is None or type(value) is str else _text(value) for value in values], arrow_type
        )
    if arrow_type == pa.float64():
        return pa.array([float(value) if type(value) is int else value for value in values], arrow_type)
    if not types.is_nested(arrow_type):
        return pa.array(values, arrow_type)
    absent = pa.array([value is None for value in values], pa.bool_())
    if types.is_struct(arrow_type):
        children = [as_array([(value or {}).get(field.name) for value in values], field.type) for field in arrow_type]
        return pa.StructArray.from_arrays(children, fields=list(arrow_type), mask=absent)
    starts = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
    entries = as_array(list(chain.from_iterable(filter(None, values))), arrow_type.value_type)
    return pa.ListArray.from_arrays(starts, entries, mask=absent)


def _text(value: object) -> str:
    return as_cell(value) if type(value) is float else json.dumps(value, ensure_ascii=False)
