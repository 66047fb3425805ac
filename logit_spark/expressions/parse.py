"""Spark SQL as a tree, by way of sqlglot."""

from collections.abc import Callable
from typing import Any

import sqlglot
from sqlglot import exp

from logit_spark.column_type import Path
from logit_spark.expressions.functions import NeedsSpark, apply
from logit_spark.expressions.tree import NULL, Column, Constant, Expression, constant

_NAMES: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Neg: "negative",
    exp.Pow: "power",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.And: "and",
    exp.Or: "or",
    exp.Not: "not",
    exp.IsNan: "isnull",
    **{each: each.key for each in (exp.Abs, exp.Sqrt, exp.Exp, exp.Ln, exp.Log, exp.Floor, exp.Ceil)},
    **{each: each.key for each in (exp.Least, exp.Greatest, exp.Coalesce, exp.Nullif)},
}
"""The name in `FUNCTIONS` of each of sqlglot's nodes whose children are just its arguments."""


def parse(sql: str, column: Callable[[Path], Column]) -> Expression:
    """Raises `NeedsSpark` for SQL that the tree cannot hold. `column` finds a name in the table."""

    def tree(node: Any) -> Expression:
        match node:
            case exp.Paren():
                return tree(node.this)
            case exp.Column() if all(isinstance(part, exp.Identifier) for part in node.parts):
                return column(tuple(part.name for part in node.parts))
            case exp.Literal() | exp.Boolean() | exp.Null():
                return _literal(node)
            case exp.Cast() if node.to.is_type("double"):
                return apply("double", tree(node.this))
            case exp.Cast() if node.to.is_type("date") and node.this.is_string and len(node.this.name) == 10:
                return Constant(node.this.name, "date")
        name, arguments = _as_call(node)
        result = apply(name, *map(tree, arguments))
        return apply("not", result) if node.args.get("negate") else result

    try:
        return tree(sqlglot.parse_one(sql, read="spark"))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise NeedsSpark from None


def _literal(node: exp.Expression) -> Expression:
    if isinstance(node, exp.Null):
        return NULL
    if isinstance(node, exp.Boolean) or node.is_string:
        return constant(node.this)
    text = node.name.lower()
    if text.isdecimal() and int(text) < 2**63:
        return constant(int(text))
    if text.isdecimal():
        raise NeedsSpark
    return Constant(float(text), "number", None if "e" in text else len(text.partition(".")[2]))


def _as_call(node: exp.Expression) -> tuple[str, list[exp.Expression]]:
    """The function that a node stands for, and its arguments."""
    parts = node.args
    match node:
        case exp.Anonymous():
            return node.name.lower(), node.expressions
        case exp.Is() if isinstance(node.expression, exp.Null):
            return "isnull", [node.this]
        case exp.In() if node.expressions:
            return "in", [node.this, *node.expressions]
        case exp.Between():
            return "and", [node.this >= parts["low"], node.this <= parts["high"]]
        case exp.If():
            return "case", [node.this, parts["true"], parts.get("false") or exp.Null()]
        case exp.Case():
            arguments = []
            for branch in parts["ifs"]:
                arguments += [node.this.eq(branch.this) if node.this else branch.this, branch.args["true"]]
            return "case", [*arguments, parts.get("default") or exp.Null()]
    if type(node) not in _NAMES:
        raise NeedsSpark
    return _NAMES[type(node)], list(node.iter_expressions())
