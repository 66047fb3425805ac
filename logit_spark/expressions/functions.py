"""The operators and functions that users write, as trees. Their meaning is settled here, once for every route.

Integers are added, multiplied and compared exactly, and all else is in doubles. A function gives null outside its
domain, as for `log(0)` or a division by zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import partial, reduce
from math import log

from logit_spark.column_type import TEMPORAL
from logit_spark.expressions.tree import NULL, Call, Column, Constant, Expression, call, columns_in, constant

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


def is_exact(node: Expression) -> bool:
    """Whether it is an integer that keeps all its digits, and not a whole number held as a double."""
    return node.kind == "integer" and (not isinstance(node, Call) or node.scale == 0)


def _scale(node: Expression) -> int | None:
    """The decimal places of a value that Spark would hold exactly, or None for a double."""
    if node.kind in ("boolean", "integer"):
        return 0
    if isinstance(node, Column):
        return node.type.decimal and node.type.decimal[1]
    return getattr(node, "scale", None)


def _is_long(node: Expression) -> bool:
    """Whether it may be a code with more digits than a double holds."""
    if isinstance(node, Constant):
        return node.kind == "integer" and abs(node.value) >= 10**_DOUBLE_DIGITS  # type: ignore[arg-type]
    decimals = [column.type.decimal for column in columns_in(node) if column.type.decimal]
    return _scale(node) == 0 and any(digits > _DOUBLE_DIGITS and not places for digits, places in decimals)


def _require_enough_digits(*values: Expression) -> None:
    """For a result that turns on the last digit, such as a comparison's."""
    is_unrounded = any(isinstance(each, Call) and (each.scale or 0) > _MOST_SCALE for each in values)
    if is_unrounded or sum(map(_is_long, values)) > 1:
        raise NeedsSpark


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
    if isinstance(node, Call) and node.kind == "number":
        return replace(node, scale=None)
    return call("to_number", node)


def _condition(node: Expression) -> Expression:
    """As in R, a number is true unless it is 0."""
    return node if node.kind == "boolean" else call("<>", _number(node), 0.0)


def _typed(node: Call, operands: Sequence[Expression], combine: Callable[[list[int]], int] = max) -> Call:
    """A result is exact, whole or decimal if its operands are."""
    operands = [each for each in operands if each.kind != "null"]
    scales = list(map(_scale, operands))
    if not operands or None in scales or node.kind not in ("integer", "number"):
        return node
    if all(map(is_exact, operands)):
        return replace(node, kind="integer", scale=0)
    scale = combine(scales)  # type: ignore[arg-type]
    return replace(node, scale=scale) if scale else replace(node, kind="integer")


def _of_numbers(operator: str, *values: Expression) -> Call:
    """An operator that keeps integers exact."""
    if not values:
        raise NeedsSpark
    if all(map(is_exact, values)):
        arguments: list[Expression] = [call("widened", values[0]), *values[1:]]
    elif sum(map(_is_long, values)) > 1:
        raise NeedsSpark
    else:
        arguments = list(map(_number, values))
    return _typed(call(operator, *arguments), values, sum if operator == "*" else max)


def _arithmetic(operator: str, left: Expression, right: Expression) -> Expression:
    """Decimals are rounded to their places, so that 3 * 0.1 equals 0.3 as it does in SQL."""
    result = _of_numbers(operator, left, right)
    if not result.scale or result.scale > _MOST_SCALE:
        return result
    return replace(call("/", _in_units(result, result.scale), 10.0**result.scale), scale=result.scale)


def _in_units(node: Expression, scale: int) -> Expression:
    """A decimal as a whole number of its last place."""
    x = _number(node)
    if not scale:
        return x
    if isinstance(x, Constant):
        return constant(float(round(x.value * 10**scale)))  # type: ignore[operator,arg-type]
    return call("round", call("*", x, 10.0**scale))


def _common_scale(left: Expression, right: Expression) -> int:
    """The places that make two decimals whole, so that their quotient is exact. 0 if there are none such."""
    scales = _scale(left), _scale(right)
    return 0 if None in scales or max(scales) > _MOST_SCALE else max(scales)  # type: ignore[type-var,operator,return-value]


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
    scale = _common_scale(left, right)
    return call("/", _in_units(left, scale), _within("<>", _in_units(right, scale)))


def _remainder(left: Expression, right: Expression) -> Expression:
    """With the sign of `left`."""
    if is_exact(left) and is_exact(right):
        return _typed(call("%", left, _within("<>", right)), [left, right])
    if _is_long(left) or (_scale(left) or 0) > _MOST_SCALE:
        raise NeedsSpark
    scale = _common_scale(left, right)
    remainder = call("fmod", _in_units(left, scale), _within("<>", _in_units(right, scale)))
    return _typed(call("/", remainder, 10.0**scale) if scale else remainder, [left, right])


def _log(x: Expression) -> Expression:
    return call("ln", _within(">", _number(x)))


def _log_to_base(base: Expression, x: Expression) -> Expression:
    if isinstance(base, Constant) and base.kind in _NUMBERS and base.value > 1:  # type: ignore[operator]
        # The quotient can miss a whole number, as it does for log10(1000).
        quotient = call("/", _log(x), log(base.value))  # type: ignore[arg-type]
        is_whole = call("=", call("power", _number(base), call("round", quotient)), _number(x))
        return call("case", is_whole, call("round", quotient), quotient)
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
    """Spark's own floor overflows, but a double that large is whole already."""
    if is_exact(x):
        return x
    _require_enough_digits(x)
    x = _number(x)
    return replace(call("case", call("<", call("abs", x), 2.0**52), call("floor", x), x), kind="integer")


def _ceiling(x: Expression) -> Expression:
    return _negative(_floor(_negative(x)))


def _near_zero(x: Expression, value: Expression) -> Expression:
    """For a function that is x itself near 0, where its formula would lose every digit."""
    return call("case", call("<", call("abs", _number(x)), 1e-8), _number(x), value)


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
    if kinds == {"text"} and any(isinstance(each, Column) and each.type.is_padded for each in values):
        return [each if each.kind == "null" else _without_padding(each) for each in values]
    if kinds in ({"text"}, {"boolean"}) or all(is_exact(each) or each.kind == "null" for each in values):
        return list(values)
    return list(map(_number, values))


def _without_padding(text: Expression) -> Expression:
    """As Spark compares a CHAR column."""
    return constant(str(text.value).rstrip(" ")) if isinstance(text, Constant) else call("rtrim", text)


def _compare(operator: str, left: Expression, right: Expression) -> Expression:
    _require_enough_digits(left, right)
    return call(operator, *_alike([left, right]))


def _is_in(x: Expression, *choices: Expression) -> Expression:
    if choices and all(isinstance(each, Constant) and each.kind != "null" for each in choices):
        _require_enough_digits(x, max(choices, key=_is_long))
        return call("in", *_alike([x, *choices]))
    return reduce(partial(call, "or"), (_compare("=", x, each) for each in choices))


def _case(*arguments: Expression) -> Expression:
    """Conditions and values in turn, then the value if none holds."""
    if len(arguments) < 3 or len(arguments) % 2 == 0:
        raise NeedsSpark
    values, converted = [*arguments[1::2], arguments[-1]], list(arguments)
    converted[:-1:2] = map(_condition, arguments[:-1:2])
    *converted[1::2], converted[-1] = _alike(values)
    return _typed(call("case", *converted), values)


def _coalesce(*values: Expression) -> Expression:
    return _typed(call("coalesce", *_alike(values)), values)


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
    "expm1": lambda x: _near_zero(x, call("-", call("exp", _number(x)), 1.0)),
    "ln": _log,
    "log": lambda *arguments: _log(*arguments) if len(arguments) == 1 else _log_to_base(*arguments),
    "log2": partial(_log_to_base, constant(2)),
    "log10": partial(_log_to_base, constant(10)),
    "log1p": lambda x: _near_zero(x, _log(call("+", _number(x), 1.0))),
}
"""By their names in Spark SQL, and with its order of arguments."""
