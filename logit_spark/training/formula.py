"""Formulas. formulaic does the algebra of terms; the calls within them are read here, and never evaluated."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from logit_spark.engine.sql import quoted
from logit_spark.errors import OptionError
from logit_spark.features.columns import Input
from logit_spark.readers.columns import Columns

MOST_LEVELS = 1 << 20

_QUOTED = re.compile(r"""('[^']*'|"[^"]*")|`([^`]*)`|\^""")


@dataclass(frozen=True)
class Wanted:
    """A factor, before anything is learnt from the rows."""

    input: Input
    name: str
    spline: tuple[int, int] | None = None
    """Columns and degree."""
    bins: int | None = None


@dataclass(frozen=True)
class Formula:
    has_intercept: bool
    terms: list[list[tuple[str, bool]]]
    """Each term's factors: their text, and whether it is just a column's name."""


def label_of(formula: str) -> str:
    return formula.partition("~")[0].strip() if "~" in formula else ""


def parse(formula: str, available: Sequence[str]) -> Formula:
    """`.` stands for the available columns."""
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    try:
        right = formula.partition("~")[2] if "~" in formula else formula
        parsed = Parsed(f"__label__ ~ {right}", _context={"__formulaic_variables_available__": list(available)})
        terms = [[(each.expr, each.eval_method.value) for each in term.factors] for term in parsed.rhs]
    except AttributeError:
        raise OptionError(f"The formula {formula!r} has several parts. It takes one ~ and no |.") from None
    except (FormulaicError, SyntaxError) as error:
        raise OptionError(f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]}") from None
    constants = [term for term in terms if any(method == "literal" for _, method in term)]
    if any(term != [("1", "literal")] for term in constants):
        raise OptionError(f"The formula {formula!r} has a bare number in a term. Put arithmetic in I(...).")
    kept = [[(text, method == "lookup") for text, method in term] for term in terms if term not in constants]
    return Formula(bool(constants), kept)


def names_in(formula: str) -> list[str]:
    """The bare column names on the right, with those after a minus, which leave no trace in the terms."""
    from formulaic.parser.algos.tokenize import tokenize

    tokens = tokenize(formula.partition("~")[2] if "~" in formula else formula)
    return [each.token for each in tokens if each.kind is each.Kind.NAME and each.token != "."]


class Calls:
    """Reads C(x), bs(x, df, degree), bins(x, count), hash(x, buckets), and SQL: I(x^2), log(x), sql('...')."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._names: dict[str, str] = {}

    def wanted(self, text: str) -> list[Wanted]:
        node = ast.parse(_QUOTED.sub(self._as_python, text), mode="eval").body
        readers: dict[str, Callable[..., Wanted]] = {"C": _category, "bs": _spline, "bins": _bins, "hash": _hashed}
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in readers):
            return [Wanted(each, each.name) for each in self._inputs(node, text, False)]
        try:
            source = self._inputs(node.args[0], None, node.func.id in ("C", "hash"))[0]
            arguments = [ast.literal_eval(each) for each in node.args[1:]]
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
            return [readers[node.func.id](source, *arguments, **keywords)]
        except (TypeError, ValueError, IndexError):
            raise OptionError(
                f"The formula cannot use {text}. It takes C(column), bs(number, df=5, degree=3) with df at least the "
                f"degree, bins(number, count=10), and hash(column, buckets) with at most {MOST_LEVELS:,} buckets."
            ) from None

    def _inputs(self, node: ast.expr, name: str | None, as_category: bool) -> list[Input]:
        if isinstance(node, ast.Name | ast.Attribute):
            column = self._with_names(ast.unparse(node), lambda name: name)
            return self._columns.inputs(self._columns.named(column, "formula")[0], as_category)
        sql = self._with_names(ast.unparse(_AsSql().visit(node)), quoted)
        inputs = self._columns.expression(sql, name or sql)
        if not inputs:
            raise OptionError(f"The formula's {name or sql} does not give a number, text, date or vector.")
        return [replace(inputs[0], kind="category", part=None, name=sql)] if as_category else inputs

    def _as_python(self, match: re.Match) -> str:
        if match[2] is None:
            return match[1] or "**"
        self._names[placeholder := f"__column_{len(self._names)}__"] = match[2]
        return placeholder

    def _with_names(self, text: str, spell: Callable[[str], str]) -> str:
        return re.sub(r"__column_\d+__", lambda match: spell(self._names[match[0]]), text)


class _AsSql(ast.NodeTransformer):
    """Python's spelling of an expression is SQL's, but for powers. In Spark, ^ would be an exclusive or."""

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        return ast.Call(ast.Name("power"), [node.left, node.right], []) if isinstance(node.op, ast.Pow) else node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Name(id="sql"), args=[ast.Constant(value=str(sql))]):
                return ast.Name(f"({sql})")
            case ast.Call(func=ast.Name(id="I"), args=[inner]):
                return inner
        return node


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _category(source: Input) -> Wanted:
    return Wanted(source, source.name)


def _spline(source: Input, df: int = 5, degree: int = 3) -> Wanted:
    _require(source.kind == "number" and 1 <= degree <= df <= 1000)
    return Wanted(source, f"bs({source.name})", spline=(int(df), int(degree)))


def _bins(source: Input, count: int = 10) -> Wanted:
    _require(source.kind == "number" and 2 <= count <= 1000)
    return Wanted(source, f"bins({source.name})", bins=int(count))


def _hashed(source: Input, buckets: int = 1 << 16) -> Wanted:
    _require(2 <= buckets <= MOST_LEVELS)
    name = f"hash({source.name})"
    return Wanted(replace(source, name=name, buckets=int(buckets)), name)
