"""Which columns some SQL reads, and which of them it treats as text."""

import re
from collections.abc import Iterable

_STRING_OR_NAME = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`|(\w+)""")


def names_in(texts: Iterable[str]) -> set[str]:
    """In lower case, whatever may be a column's name in some SQL or formulas."""
    matches = (match for text in texts for match in _STRING_OR_NAME.finditer(text))
    return {(match[2] or match[1].replace("``", "`")).casefold() for match in matches if match[1] or match[2]}


def used_as_text(sql: str) -> set[str]:
    """In lower case, the columns that are compared with a string, or given to a function that is not arithmetic."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        tree = parse_one(sql, read="spark")
    except SqlglotError:
        return names_in([sql])
    comparisons = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Is)
    operators = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Paren, exp.And, exp.Or, exp.Not)
    functions = (exp.Abs, exp.Exp, exp.Ln, exp.Log, exp.Sqrt, exp.Pow, exp.Round, exp.IsNan, exp.Coalesce)
    found = set()
    for column in tree.find_all(exp.Column):
        use = column.parent
        has_string = use is not None and any(operand.is_string for operand in use.iter_expressions())
        if has_string or not (use is None or isinstance(use, (*comparisons, *operators, *functions))):
            found.add(column.name.casefold())
    return found
