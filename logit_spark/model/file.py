"""The schema of model.json. Every key is spelt out here or in a term's `to_json`, so no renaming can change a file.

A change to what is written needs a new `FORMAT_VERSION`, and a step in `migrations`.
"""

import json
from collections.abc import Sequence

import numpy as np

from logit_spark.column_type import ColumnType, Schema
from logit_spark.data.inputs import Input
from logit_spark.data.label import Label
from logit_spark.errors import ModelFileError
from logit_spark.expressions.tree import OPERATORS, Call, Column, Constant, Expression, Opaque
from logit_spark.model.json_values import as_json
from logit_spark.model.migrations import MIGRATIONS
from logit_spark.model.result import Convergence, DataSummary, Finding, FitResult
from logit_spark.terms.design import Design
from logit_spark.terms.kinds import KINDS
from logit_spark.terms.learning import term_of
from logit_spark.terms.term import Factor, Json, Term

FORMAT_VERSION = 3

# The keys that hold plain values, each of which has an attribute of the same name.
_INPUT = ("name", "use", "part", "buckets", "open_width", "trims", "rounds_decimals")
_LABEL = ("values", "classes", "leaves_out_others")
_SCHEMA = ("names", "label", "is_text_file", "styles", "null_values")
_COLUMN_TYPE = ("kind", "zone", "decimal", "is_padded")
_CONVERGENCE = ("converged", "reason", "iterations", "passes", "objective", "history", "mode")
_ACCOUNT = (
    *("note", "rows_read", "rows_used", "rows_held_out", "rows_left_out", "class_rows"),
    *("columns_left_out", "missing", "references"),
)
_FINDING = ("kind", "message")
_ARRAYS = ("estimates", "notes", "std_errors", "means")
_DOCUMENTS = ("options", "statistics", "tables", "assessment")


def dumps(fitted: FitResult) -> bytes:
    """The content of model.json."""
    types = [{"path": path, **_written(each, _COLUMN_TYPE)} for path, each in fitted.schema.types.items()]
    content = {
        "format_version": FORMAT_VERSION,
        "schema": {**_written(fitted.schema, _SCHEMA), "types": types},
        "terms": [
            {"name": term.name, "factors": list(map(_factor_json, term.factors))} for term in fitted.design.terms
        ],
        "label": {"input": _input_json(fitted.label.input), **_written(fitted.label, _LABEL)},
        "weight": fitted.weight and _input_json(fitted.weight),
        "offset": fitted.offset and _input_json(fitted.offset),
        "convergence": _written(fitted.convergence, _CONVERGENCE),
        "account": _written(fitted.account, _ACCOUNT),
        "findings": [_written(finding, _FINDING) for finding in fitted.findings],
        **_written(fitted, _ARRAYS + _DOCUMENTS),
    }
    return json.dumps(as_json(content), allow_nan=False).encode()


def loads(data: bytes, name: str) -> FitResult:
    """The model in a file of any version so far. `name` is for messages."""
    try:
        content = json.loads(data)
        version = content["format_version"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelFileError(
                f"{name} has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade it."
            )
        for older in range(version, FORMAT_VERSION):
            MIGRATIONS[older](content)
        return _result(content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelFileError(f"{name} is damaged, or is not a logit_spark model ({error!r}).") from None


def _written(value: object, keys: Sequence[str]) -> Json:
    return {key: getattr(value, key) for key in keys}


def _read(content: Json, keys: Sequence[str]) -> Json:
    return {key: tuple(content[key]) if isinstance(content[key], list) else content[key] for key in keys}


def _factor_json(factor: Factor) -> Json:
    return {"kind": factor.kind, "name": factor.name, "input": _input_json(factor.input), "learnt": factor.to_json()}


def _input_json(source: Input) -> Json:
    return {"value": _expression_json(source.expression), **_written(source, _INPUT)}


def _expression_json(node: Expression) -> Json:
    """A column's type is in the schema."""
    match node:
        case Column():
            return {"column": node.path}
        case Constant():  # As text, because JSON has no infinity.
            return {"constant": repr(node.value) if node.kind == "number" else node.value, "kind": node.kind}
        case Call():
            return {"call": node.operator, "arguments": list(map(_expression_json, node.arguments)), "kind": node.kind}
    assert isinstance(node, Opaque)
    return {"sql": node.sql, "kind": node.kind}


def _result(content: Json) -> FitResult:
    types = {tuple(each["path"]): ColumnType(**_read(each, _COLUMN_TYPE)) for each in content["schema"]["types"]}
    schema = Schema(types=types, **_read(content["schema"], _SCHEMA))
    design = Design(tuple(_term(term, schema) for term in content["terms"]))
    errors = content["std_errors"]
    return FitResult(
        schema=schema,
        design=design,
        label=Label(_input(content["label"]["input"], schema), **_read(content["label"], _LABEL)),
        weight=content["weight"] and _input(content["weight"], schema),
        offset=content["offset"] and _input(content["offset"], schema),
        convergence=Convergence(**_read(content["convergence"], _CONVERGENCE)),
        account=DataSummary(**_read(content["account"], _ACCOUNT)),
        findings=tuple(Finding(**_read(finding, _FINDING)) for finding in content["findings"]),
        estimates=np.array(content["estimates"], float).reshape(len(content["notes"]), design.width),
        notes=np.array(content["notes"], np.int8),
        std_errors=None if errors is None else np.array(errors, float),
        means=np.array(content["means"], float),
        **_read(content, _DOCUMENTS),
    )


def _term(content: Json, schema: Schema) -> Term:
    kinds = {kind.kind: kind for kind in KINDS}
    factors = [
        kinds[each["kind"]].from_json(_input(each["input"], schema), each["name"], each["learnt"])
        for each in content["factors"]
    ]
    return term_of(content["name"], factors)


def _input(content: Json, schema: Schema) -> Input:
    return Input(expression=_expression(content["value"], schema), **_read(content, _INPUT))


def _expression(content: Json, schema: Schema) -> Expression:
    match content:
        case {"column": path}:
            return Column(tuple(path), schema.types[tuple(path)])
        case {"constant": value, "kind": kind}:
            return Constant(float(value) if kind == "number" else value, kind)
        case {"call": operator, "arguments": arguments, "kind": kind} if operator in OPERATORS:
            return Call(operator, tuple(_expression(each, schema) for each in arguments), kind)
    return Opaque(content["sql"], content["kind"])
