"""A record as model.json, and back. A change to what is written needs a new version and a migration."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from logit_spark.errors import ModelFileError
from logit_spark.features.columns import Input
from logit_spark.features.design import Design, Group
from logit_spark.features.factors import Bins, Category, Factor, Missing, Number, Spline, Vector
from logit_spark.features.label import Label
from logit_spark.features.levels import composed
from logit_spark.model.record import Account, Convergence, Finding, Record

FORMAT_VERSION = 2

_FACTORS = {kind.__name__.lower(): kind for kind in (Number, Missing, Spline, Category, Bins, Vector)}


def as_json(value: Any) -> Any:
    """Plain JSON values. JSON has no NaN or infinity, so they become null."""
    if is_dataclass(value):
        tag = {"type": type(value).__name__.lower()} if type(value) in _FACTORS.values() else {}
        return tag | {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, None)).tolist()  # type: ignore[call-overload]
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def dumps(record: Record) -> bytes:
    content = {field.name: as_json(getattr(record, field.name)) for field in fields(Record)}
    return json.dumps({"format_version": FORMAT_VERSION, **content}, allow_nan=False).encode()


def loads(data: bytes, name: str) -> Record:
    try:
        content = json.loads(data)
        version = content.pop("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelFileError(
                f"{name} has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade it."
            )
        if version == 1:
            _migrate_from_1(content)
        return _record(content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelFileError(f"{name} is damaged, or is not a logit_spark model ({error!r}).") from None


def _migrate_from_1(content: dict[str, Any]) -> None:
    """Version 1 spelt a decimal level as the nearest double, and kept the Unicode form of a label's values.

    Its categories list no other spellings, so each of their levels still matches only itself.
    """
    label = content["label"]
    factors = [factor for group in content["design"]["groups"] for factor in group["factors"]]
    for each in (label, *factors):
        each["input"]["rounds_decimals"] = each["input"]["kind"] == "category"
    label["classes"] = {composed(key): number for key, number in label["classes"].items()}


def _record(content: dict[str, Any]) -> Record:
    groups = content["design"]["groups"]
    design = Design(tuple(Group(group["name"], tuple(map(_factor, group["factors"]))) for group in groups))
    errors = content["std_errors"]
    built = {
        "design": design,
        "label": _build(Label, content["label"]),
        "weight": content["weight"] and _build(Input, content["weight"]),
        "offset": content["offset"] and _build(Input, content["offset"]),
        "estimates": np.array(content["estimates"], float).reshape(len(content["notes"]), design.width),
        "notes": np.array(content["notes"], np.int8),
        "std_errors": None if errors is None else np.array(errors, float),
        "means": np.array(content["means"], float),
        "convergence": _build(Convergence, content["convergence"]),
        "account": _build(Account, content["account"]),
        "findings": tuple(Finding(**finding) for finding in content["findings"]),
    }
    return Record(**(content | built))


def _factor(content: dict[str, Any]) -> Factor:
    kind = _FACTORS[content.pop("type")]
    return _build(kind, content | ({"means": np.array(content["means"], float)} if kind is Vector else {}))


def _build(kind: type, content: dict[str, Any]) -> Any:
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in content.items()}
    return kind(**(values | ({"input": _build(Input, content["input"])} if "input" in content else {})))
