"""The calls within a formula: the word of a kind of term, or an expression as R, patsy or SQL would write it.

They are read as Python's syntax, and never evaluated.
"""

import ast
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

from logit_spark.column_type import Path
from logit_spark.data.inputs import Input, inputs_of
from logit_spark.errors import OptionError, suggestion
from logit_spark.expressions.functions import FUNCTIONS, NeedsSpark, apply, is_exact
from logit_spark.expressions.to_spark import quoted
from logit_spark.expressions.tree import NULL, Column, Expression, constant
from logit_spark.terms.formula import QUOTED, respelt
from logit_spark.terms.kinds import KINDS, default_spec
from logit_spark.terms.term import Factor, TermSpec

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Mod: "%",
    ast.Pow: "power",
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negative",
}
_AS_PYTHON = {
    r"\bas\.factor(?=\()": "factor",
    r"\bas\.numeric(?=\()": "I",
    r"\bis\.na(?=\()": "isnull",
    r"\^": "**",
    "%in%": " in ",
    "&&?": " and ",
    r"\|\|?": " or ",
    "~|!(?!=)": " not ",
}
"""As in R, & and | bind less tightly than a comparison."""
_SYNONYMS = {"ifelse": "case", "where": "case", "ceiling": "ceil", "pow": "power", "isna": "isnull", "isnan": "isnull"}
_EXTREMES = {"pmin": "least", "minimum": "least", "pmax": "greatest", "maximum": "greatest"}
"""Unlike SQL's, these are missing if any value is."""
_CONSTANTS = {"TRUE": True, "FALSE": False, "true": True, "false": False, "NA": None, "null": None, "NULL": None}


class Table(Protocol):
    """What a formula asks of a table's columns."""

    def find(self, name: str) -> list[Path]: ...
    def named(self, name: str, option: str) -> list[Path]: ...
    def column(self, path: Path) -> Column: ...
    def inputs(self, path: Path, as_category: bool = False) -> list[Input]: ...
    def expression(self, sql: str) -> Expression: ...
    def opaque(self, sql: str) -> Expression: ...


class Calls:
    """Reads the calls of one formula."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._words: dict[str, type[Factor]] = {word: kind for kind in KINDS for word in kind.words}
        self._names: dict[str, int] = {}
        """The number of the placeholder of each name that is in backticks."""

    def label(self, text: str) -> Input:
        """The input of a left side such as `I(a > 1)`."""
        return Input(text, "category", self._expression(self._parsed(text)))

    def offset(self, text: str) -> Input | None:
        """The input of `offset(x)`, or None for any other call."""
        match self._parsed(text):
            case ast.Call(func=ast.Name(id="offset"), args=[value]):
                inputs = self._inputs(value, None, as_category=False)
                if inputs[0].use != "number":
                    raise OptionError(f"The formula's {text} is not a number.")
                return inputs[0]
        return None

    def specs(self, text: str) -> list[TermSpec]:
        """The terms that a call asks for: one, or one for each part of a date."""
        node = self._parsed(text)
        word = _function_name(node)
        if not (isinstance(node, ast.Call) and word in self._words):
            return list(map(default_spec, self._inputs(node, self._name(text), as_category=False)))
        kind = self._words[word]
        try:
            source = self._inputs(node.args[0], None, as_category=kind.use == "category")[0]
            arguments = list(map(_setting, node.args[1:]))
            keywords = {str(each.arg): _setting(each.value) for each in node.keywords}
            if source.use == kind.use:
                return [kind.words[word](source, *arguments, **keywords)]
        except (TypeError, ValueError, IndexError):
            pass
        raise OptionError(f"The formula cannot use {text}. It takes {_usage(word, kind.words[word])}.")

    def _parsed(self, text: str) -> ast.expr:
        try:
            return self._as_python(respelt(text, _AS_PYTHON))
        except SyntaxError:
            raise OptionError(f"The formula's {text} cannot be read.") from None

    def _as_python(self, text: str) -> ast.expr:
        def placeholder(match: re.Match) -> str:
            if not match[0].startswith("`"):
                return match[0]
            return f"__column_{self._names.setdefault(match[0][1:-1], len(self._names))}__"

        return ast.parse(re.sub(QUOTED, placeholder, text).strip(), mode="eval").body

    def _name(self, text: str) -> str:
        """A call in Python's usual spacing, unless that would change what it means."""
        with suppress(SyntaxError, OptionError):
            spaced = self._with_names(ast.unparse(self._as_python(text)), "`{}`".format)
            if ast.dump(self._parsed(spaced)) == ast.dump(self._parsed(text)):
                return spaced
        return text

    def _inputs(self, node: ast.expr, name: str | None, as_category: bool) -> list[Input]:
        if column := self._column_name(node):
            inputs = self._table.inputs(self._table.named(column, "formula")[0], as_category)
        else:
            expression, sql = self._expression(node), self._sql(node)
            inputs = inputs_of(name or sql, expression)
            if as_category and inputs:
                return [Input(sql, "category", expression)]
        if not inputs:
            raise OptionError(f"The formula's {name or self._sql(node)} does not give a number, text, date or vector.")
        return inputs

    def _column_name(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name() | ast.Attribute():
                return self._with_names(ast.unparse(node), str)
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
        return None

    def _expression(self, node: ast.expr) -> Expression:
        """As much as possible is a tree. What remains is left to Spark."""
        if name := self._column_name(node):
            if name in _CONSTANTS and (name,) not in self._table.find(name):
                return constant(_CONSTANTS[name])
            return self._table.column(self._table.named(name, "formula")[0])
        try:
            return self._computed(node)
        except NeedsSpark:
            return self._table.opaque(self._sql(node))

    def _computed(self, node: ast.expr) -> Expression:
        value = self._expression
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as literal):
                return constant(literal)
            case ast.UnaryOp(op=ast.UAdd()):
                return value(node.operand)
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return apply(_OPERATORS[type(node.op)], value(node.operand))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                operands = [value(node.left), value(node.right)]
                # As in R, these are doubles. Only a remainder, and a sum or difference of integers, is exact.
                if isinstance(node.op, ast.Mult) or not (isinstance(node.op, ast.Mod) or all(map(is_exact, operands))):
                    operands = [apply("double", each) for each in operands]
                return apply(_OPERATORS[type(node.op)], *operands)
            case ast.BoolOp():
                return reduce(lambda a, b: apply(_OPERATORS[type(node.op)], a, b), map(value, node.values))
            case ast.Compare():
                tests = map(self._comparison, [node.left, *node.comparators], node.ops, node.comparators)
                return reduce(lambda a, b: apply("and", a, b), tests)
            case ast.Call(keywords=[] | [ast.keyword(arg="base")]):
                return self._call(node)
            case ast.Call():
                raise OptionError(f"The formula's {self._sql(node)} takes no keywords.")
        raise NeedsSpark

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Expression:
        match operator, right:
            case ast.In() | ast.NotIn(), (
                ast.Tuple(elts=items) | ast.List(elts=items) | ast.Call(ast.Name("c"), items)
            ):
                is_in = apply("in", *map(self._expression, [left, *items]))
                return is_in if isinstance(operator, ast.In) else apply("not", is_in)
        return apply(_OPERATORS.get(type(operator), ""), self._expression(left), self._expression(right))

    def _call(self, node: ast.Call) -> Expression:
        written, given = _function_name(node), [*node.args, *(each.value for each in node.keywords)]
        name = _SYNONYMS.get(written.lower(), written.lower())
        match written, given:
            case "sql", [ast.Constant(value=str(sql))]:
                return self._table.expression(sql)
            case "I", [inner]:
                return self._expression(inner)
        if name not in (*FUNCTIONS, *_EXTREMES):
            if written in self._words or not _is_in_spark(name):
                raise self._unknown(written)
            raise NeedsSpark
        values = list(map(self._expression, given))
        if name in _EXTREMES and values:
            has_null = reduce(lambda a, b: apply("or", a, b), (apply("isnull", each) for each in values))
            return apply("case", has_null, NULL, apply(_EXTREMES[name], *values))
        # In R the base of a logarithm comes second, and in SQL first.
        return apply(name, *(reversed(values) if name == "log" else values))

    def _unknown(self, name: str) -> OptionError:
        if name in self._words or name == "offset":
            return OptionError(f"{name}(...) must be a whole factor of the formula, and not part of an expression.")
        functions = sorted(each for each in (*FUNCTIONS, *_SYNONYMS, *_EXTREMES) if each.isidentifier())
        functions = [each for each in functions if each not in ("and", "or", "not", "in", "case", "negative")]
        words = [*self._words, "offset", "I", "Q", "sql"]
        hint = suggestion(name, [*words, *functions]).partition("Choose")[0]
        return OptionError(
            f"The formula has no function {name!r}. {hint + ' ' * bool(hint)}Its own words are {', '.join(words)}. "
            f'It computes {", ".join(functions)}. Spark\'s functions work too, and any other SQL in sql("...").'
        )

    def _sql(self, node: ast.expr) -> str:
        """Python's spelling of an expression is nearly SQL's."""
        copy = ast.parse(ast.unparse(node), mode="eval").body
        return self._with_names(ast.unparse(_AsSql().visit(copy)), quoted)

    def _with_names(self, text: str, spell: Callable[[str], str]) -> str:
        return re.sub(r"__column_(\d+)__", lambda match: spell(list(self._names)[int(match[1])]), text)


class _AsSql(ast.NodeTransformer):
    """Respells the little that differs. In Spark, ^ would be an exclusive or."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(ast.Name("power"), [node.left, node.right], []) if isinstance(node.op, ast.Pow) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match _function_name(node), node.args:
            case "sql", [ast.Constant(value=str(sql))]:
                return ast.Name(f"({sql})")
            case "Q", [ast.Constant(value=str(name))]:
                return ast.Name(quoted(name))
            case "I", [inner]:
                return inner
            case "log", [x, base]:
                logs = [ast.Call(ast.Name("log"), [each], []) for each in (x, base)]
                return ast.BinOp(logs[0], ast.Div(), logs[1])
        return ast.Call(ast.Name(_function_name(node) or ast.unparse(node.func)), node.args, node.keywords)


def _function_name(node: ast.expr) -> str:
    """Without a module such as np, and empty if the node is no call."""
    return re.sub(r"^(np|numpy|math)\.", "", ast.unparse(node.func)) if isinstance(node, ast.Call) else ""


def _setting(node: ast.expr) -> object:
    is_of_r = isinstance(node, ast.Name) and node.id in ("TRUE", "FALSE", "T", "F")
    return ast.unparse(node).startswith("T") if is_of_r else ast.literal_eval(node)


def _usage(word: str, function: Callable[..., TermSpec]) -> str:
    """A word's parameters, and the limits that its docstring states."""
    parameters = inspect.signature(function).parameters.values()
    shown = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
    limits = function.__doc__ if inspect.isfunction(function) else None
    return f"{word}({shown})" + (f", with {limits}" if limits else "")


def _is_in_spark(name: str) -> bool:
    """Importing Spark's list of functions starts no JVM."""
    return bool(find_spec("pyspark")) and hasattr(import_module("pyspark.sql.functions"), name)
