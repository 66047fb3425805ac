"""Users' names, texts and expressions as Spark SQL."""

import re

from logit_spark.features.columns import Input

_FOR_MISSING = {"isnan": "isnull", "nanvl": "coalesce"}
_TEXT_OR_NAN_CALL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|\b(isnan|nanvl)\s*\(""", re.IGNORECASE)


def quoted(*path: str) -> str:
    """A column, or a field of one."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in path)


def bracketed(sql: str) -> str:
    """The user's SQL as one operand. The line break ends any comment in it."""
    return f"({_TEXT_OR_NAN_CALL.sub(_for_missing, sql)}\n)"


def _for_missing(match: re.Match) -> str:
    """A column's NaN is null by the time that SQL sees it, so a test for NaN must find nulls."""
    return f"{_FOR_MISSING[match[1].lower()]}(" if match[1] else match[0]


def text_sql(value: str) -> str:
    """A constant in hexadecimal, which no setting of the parser and no ${variable} can alter."""
    return f"string(X'{value.encode().hex()}')"


def column_sql(*path: str) -> str:
    """For use in an expression. Spark would put a variable in the place of ${...}, even between backticks."""
    return f"IDENTIFIER({text_sql(quoted(*path))})" if "${" in quoted(*path) else quoted(*path)


def source_sql(each: Input) -> str:
    return column_sql(*each.path) or bracketed(str(each.sql))
