"""The operators and functions that users write, as trees. Their meaning is settled here, once for every route.

Arithmetic is in doubles. A function gives null outside its domain, as for `log(0)` or a division by zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import partial, reduce
from math import log

from logit_spark.column_type import TEMPORAL
from logit_spark.expressions.tree import NULL, Call, Column, Constant, Expression, call, constant

_NUMBERS = {"boolean", "integer", "number"}
_DOUBLE_DIGITS = 15
_MOST_SCALE = 12


class NeedsSpark(Exception):
    """The tree has no node for this, or its result would depend on Spark's own casts or settings."""


def apply(name: str, *arguments: Expression) -> Expression:
    """One of the `FUNCTIONS`, applied to arguments of any type."""
    try:
        return FUNCTIONS[name](*arguments)
    except (KeyError, TypeError):  # An unknown name, or the wrong number of arguments.
        raise NeedsSpark from None


def undefined(node: Expression) -> Expression | None:
    """A condition for the rows in which the value is null because a function met a value outside its domain."""
    outside = _outside_a_domain(node)
    return outside and call("and", call("is_null", node), outside)


def _outside_a_domain(node: Expression) -> Expression | None:
    if not isinstance(node, Call):
        return None
    found = [_outside_a_domain(argument) for argument in node.arguments]
    if node.operator == "if_defined":
        found.append(call("not", node.arguments[0]))
    if node.operator == "case" and any(found):  # Only the branch that is taken counts.
        arguments = [each or constant(False) for each in found]
        arguments[:-1:2] = node.arguments[:-1:2]
        return call("case", *arguments)
    return reduce(partial(call, "or"), filter(None, found)) if any(found) else None


def _scale(node: Expression) -> int | None:
    """The decimal places of a value that Spark would hold exactly, or None for a double."""
    if node.kind in ("boolean", "integer"):
        return 0
    if isinstance(node, Column):
        return node.type.decimal and node.type.decimal[1]
    return getattr(node, "scale", None)


def _number(node: Expression) -> Expression:
    """As a double, with null for NaN."""
    if node.kind == "null":
        return call("to_number", NULL)
    if node.kind not in _NUMBERS:
        raise NeedsSpark
    if isinstance(node, Constant):
        return Constant(float(node.value), "number")  # type: ignore[arg-type]
    if isinstance(node, Column) and _scale(node) is None:
        return call("without_nan", call("to_number", node))
    return node if isinstance(node, Call) and node.kind == "number" else call("to_number", node)


def _condition(node: Expression) -> Expression:
    if node.kind != "boolean":
        raise NeedsSpark
    return node


def _with_scale(node: Call, operands: Sequence[Expression], combine: Callable[[list[int]], int] = max) -> Call:
    """A result is whole, or decimal, if its operands are."""
    scales = [_scale(each) for each in operands if each.kind != "null"]
    if not scales or None in scales:
        return node
    scale = combine(scales)  # type: ignore[arg-type]
    return replace(node, scale=scale) if scale else replace(node, kind="integer")


def _arithmetic(operator: str, left: Expression, right: Expression) -> Expression:
    """Decimals are rounded to their places, so that 3 * 0.1 equals 0.3 as it does in SQL."""
    result = call(operator, _number(left), _number(right))
    result = _with_scale(result, [left, right], sum if operator == "*" else max)
    if not result.scale or result.scale > _MOST_SCALE:
        return result
    unit = 10.0**result.scale
    rounded = call("floor", call("+", call("*", result, unit), 0.5))
    return replace(call("/", rounded, unit), scale=result.scale)


def _negative(x: Expression) -> Expression:
    if isinstance(x, Constant) and x.kind in ("integer", "number"):
        return replace(x, value=-x.value)  # type: ignore[operator]
    return _arithmetic("-", constant(0), x)


def _within(comparison: str, x: Expression) -> Expression:
    """`x` where it compares so with 0, and else null."""
    if isinstance(x, Constant) and x.value > 0:  # type: ignore[operator]
        return x
    return call("if_defined", call(comparison, x, 0.0), x)


def _divide(left: Expression, right: Expression) -> Expression:
    return call("/", _number(left), _within("<>", _number(right)))


def _remainder(left: Expression, right: Expression) -> Expression:
    """With the sign of `left`. Stored integers keep all their digits."""
    if all(each.kind == "integer" and not isinstance(each, Call) for each in (left, right)):
        return call("%", left, _within("<>", right))
    ratio = _divide(left, right)
    truncated = _case(call("<", ratio, 0.0), _ceiling(ratio), _floor(ratio))
    return _arithmetic("-", left, _arithmetic("*", right, truncated))


def _log(x: Expression) -> Expression:
    return call("ln", _within(">", _number(x)))


def _log_to_base(base: Expression, x: Expression) -> Expression:
    if isinstance(base, Constant) and base.kind in _NUMBERS and base.value > 1:  # type: ignore[operator]
        return call("/", _log(x), log(base.value))  # type: ignore[arg-type]
    return _divide(_log(x), _log(base))


def _power(x: Expression, y: Expression) -> Expression:
    x, y = _number(x), _number(y)
    if isinstance(y, Constant) and y.value >= 0 and y.value % 1 == 0:  # type: ignore[operator]
        return call("power", x, y)
    zero_is_fine = call("and", call("=", x, 0.0), call(">=", y, 0.0))
    negative_is_fine = call("and", call("<", x, 0.0), call("=", y, call("floor", y)))
    is_defined = call("or", call(">", x, 0.0), call("or", zero_is_fine, negative_is_fine))
    return call("power", call("if_defined", is_defined, x), y)


def _floor(x: Expression) -> Expression:
    return replace(call("floor", _number(x)), kind="integer")


def _ceiling(x: Expression) -> Expression:
    return _negative(_floor(_negative(x)))


def _of_numbers(operator: str, *values: Expression) -> Expression:
    """An operator that gives one of its values, or its size."""
    return _with_scale(call(operator, *map(_number, values)), values)


def _is_null(x: Expression) -> Expression:
    return call("is_null", _number(x) if x.kind == "number" else x)


def _moment(node: Expression, like: Expression) -> Expression:
    """A date or a wall-clock time, from ISO text if need be. Instants are left to Spark, which knows its time zone."""
    if isinstance(node, Column) and node.kind == like.kind and not node.type.zone:
        return node
    if not (isinstance(node, Constant) and node.kind in ("text", "date") and str(node.value)[4:5] == "-"):
        raise NeedsSpark
    try:
        moment = (date if like.kind == "date" else datetime).fromisoformat(str(node.value))
    except ValueError:
        raise NeedsSpark from None
    if getattr(moment, "tzinfo", None):
        raise NeedsSpark
    return Constant(str(moment), like.kind)


def _alike(values: Sequence[Expression]) -> list[Expression]:
    """Some values in one type, to be compared or chosen among."""
    kinds = {each.kind for each in values} - {"null"}
    if like := next((each for each in values if each.kind in TEMPORAL), None):
        return [each if each.kind == "null" else _moment(each, like) for each in values]
    if kinds in ({"text"}, {"boolean"}, {"integer"}):
        return list(values)
    if sum(map(_may_be_long, values)) > 1:  # As doubles, two long codes might be equal.
        raise NeedsSpark
    return list(map(_number, values))


def _may_be_long(node: Expression) -> bool:
    if isinstance(node, Constant):
        return node.kind == "integer" and abs(node.value) >= 10**_DOUBLE_DIGITS  # type: ignore[arg-type]
    decimal = isinstance(node, Column) and node.type.decimal
    return bool(decimal and decimal[0] > _DOUBLE_DIGITS and not decimal[1])


def _compare(operator: str, left: Expression, right: Expression) -> Expression:
    return call(operator, *_alike([left, right]))


def _is_in(x: Expression, *choices: Expression) -> Expression:
    if choices and all(isinstance(each, Constant) and each.kind != "null" for each in choices):
        return call("in", *_alike([x, *choices]))
    return reduce(partial(call, "or"), (_compare("=", x, each) for each in choices))


def _case(*arguments: Expression) -> Expression:
    """Conditions and values in turn, then the value if none holds."""
    if len(arguments) < 3 or len(arguments) % 2 == 0:
        raise NeedsSpark
    values, converted = [*arguments[1::2], arguments[-1]], list(arguments)
    converted[:-1:2] = map(_condition, arguments[:-1:2])
    *converted[1::2], converted[-1] = _alike(values)
    result = call("case", *converted)
    return _with_scale(result, values) if result.kind == "number" else result


def _coalesce(*values: Expression) -> Expression:
    result = call("coalesce", *_alike(values))
    return _with_scale(result, values) if result.kind == "number" else result


FUNCTIONS: dict[str, Callable[..., Expression]] = {
    **{operator: partial(_arithmetic, operator) for operator in "+-*"},
    **{operator: partial(_compare, operator) for operator in ("=", "<>", "<", "<=", ">", ">=")},
    "/": _divide,
    "%": _remainder,
    "negative": _negative,
    "and": lambda left, right: call("and", _condition(left), _condition(right)),
    "or": lambda left, right: call("or", _condition(left), _condition(right)),
    "not": lambda x: call("not", _condition(x)),
    "in": _is_in,
    "case": _case,
    "coalesce": _coalesce,
    "nullif": lambda x, y: _case(_compare("=", x, y), NULL, x),
    "isnull": _is_null,
    "isnotnull": lambda x: call("not", _is_null(x)),
    "double": _number,
    "abs": lambda x: _of_numbers("abs", x),
    "least": partial(_of_numbers, "least"),
    "greatest": partial(_of_numbers, "greatest"),
    "floor": _floor,
    "ceil": _ceiling,
    "sqrt": lambda x: call("sqrt", _within(">=", _number(x))),
    "power": _power,
    "exp": lambda x: call("exp", _number(x)),
    "expm1": lambda x: call("-", call("exp", _number(x)), 1.0),
    "ln": _log,
    "log": lambda *arguments: _log(*arguments) if len(arguments) == 1 else _log_to_base(*arguments),
    "log2": partial(_log_to_base, constant(2)),
    "log10": partial(_log_to_base, constant(10)),
    "log1p": lambda x: _log(call("+", _number(x), 1.0)),
}
"""By their names in Spark SQL, and with its order of arguments."""
