"""The algebra of a formula's terms, which formulaic does. Its private calls are all here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logit_spark.errors import OptionError

QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
"""A text or a name, within which nothing is respelt."""

_BRACKET = re.compile(rf"{QUOTED}|[\w.]*\(|[){{}}]")


class Token(NamedTuple):
    """A factor as it is written."""

    text: str
    is_name: bool
    """Whether it is just a column's name, and not a call."""


@dataclass(frozen=True)
class Formula:
    """The right side of a formula."""

    has_intercept: bool
    terms: list[list[Token]]


def label_of(formula: str) -> str:
    """The left side, as a column's name, a SQL condition or `I(...)`. Empty if there is none."""
    left = formula.partition("~")[0].strip() if "~" in formula else ""
    of_column = re.fullmatch(r"(?:I|C|factor|as\.factor)\(\s*([\w.]+|`[^`]*`)\s*\)", left)
    return of_column[1] if of_column else left


def respelt(text: str, spellings: dict[str, str]) -> str:
    """With each pattern replaced, outside quotes."""
    for pattern, spelling in spellings.items():
        text = re.sub(f"({QUOTED})|{pattern}", lambda match: match[1] or spelling, text)  # noqa: B023
    return text


def parse(formula: str, available: Sequence[str]) -> Formula:
    """`.` stands for the available columns."""
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    right, calls = _without_calls(formula)
    try:
        context = {"__formulaic_variables_available__": list(available)}
        parsed = Parsed(f"__label__ ~ {right}", _context=context)
        terms = [[(each.expr, each.eval_method.value) for each in term.factors] for term in parsed.rhs]
    except AttributeError:
        raise OptionError(f"The formula {formula!r} has several parts. It takes one ~ and no |.") from None
    except (FormulaicError, SyntaxError) as error:
        raise OptionError(f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]}") from None
    constants = [term for term in terms if any(method == "literal" for _, method in term)]
    if any(term != [("1", "literal")] for term in constants):
        raise OptionError(f"The formula {formula!r} has a bare number in a term. Put arithmetic in I(...).")
    kept = [
        [Token(calls.get(text, text), method == "lookup") for text, method in term]
        for term in terms
        if term not in constants
    ]
    return Formula(bool(constants), kept)


def names_in(formula: str) -> list[str]:
    """The bare column names on the right, with those after a minus, which leave no trace in the terms."""
    from formulaic.parser.algos.tokenize import tokenize

    return [
        each.token for each in tokenize(_without_calls(formula)[0]) if each.kind is each.Kind.NAME and each.token != "."
    ]


def _without_calls(formula: str) -> tuple[str, dict[str, str]]:
    """The right side with a placeholder for each call, and the call that each stands for.

    formulaic would rewrite a call by Python's rules, and so drop the brackets of (a - 3)^2.
    """
    text = formula.partition("~")[2] if "~" in formula else formula
    pieces: list[str] = []
    calls: dict[str, str] = {}
    numbers: dict[str, int] = {}
    done = start = depth = 0
    for match in _BRACKET.finditer(text):
        token = match[0]
        if token[0] in "'\"`" or (not depth and token in "()}"):  # Quotes, and brackets that group terms.
            continue
        start = start if depth else match.start()
        depth += -1 if token in ")}" else 1
        if not depth:
            call = text[start : match.end()]
            placeholder = f"call{numbers.setdefault(respelt(call, {' ': ''}), len(numbers))}()"
            calls.setdefault(placeholder, call.removeprefix("{").removesuffix("}"))
            pieces += [text[done:start], placeholder]
            done = match.end()
    return respelt("".join([*pieces, text[done:]]), {"%in%": ":"}), calls
