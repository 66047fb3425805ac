"""The algebra of a formula's terms, which formulaic does. Its private calls are all here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logit_spark.errors import OptionError

QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
"""A text or a name, within which nothing is respelt."""

_R_WORDS = {
    r"\bas\.factor(?=\()": "factor",
    r"\bas\.numeric(?=\()": "I",
    r"\bis\.na(?=\()": "isnull",
    r"%in%(?=\s*c\()": " in ",
    "&&": "&",
    r"\|\|": "|",
    "!(?!=)": "~",
}
"""What R users write that formulaic, which reads calls as Python, cannot parse."""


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
    """The left side, as a column's name or a SQL condition. Empty if there is none."""
    left = formula.partition("~")[0].strip() if "~" in formula else ""
    if wrapped := re.fullmatch(r"(?:I|C|factor|as\.factor)\((.*)\)", left):
        return respelt(wrapped[1], {"&&?": " and ", r"\|\|?": " or "}).strip()
    return left


def respelt(text: str, spellings: dict[str, str]) -> str:
    """With each pattern replaced, outside quotes."""
    for pattern, spelling in spellings.items():
        text = re.sub(f"({QUOTED})|{pattern}", lambda match: match[1] or spelling, text)  # noqa: B023
    return text


def parse(formula: str, available: Sequence[str]) -> Formula:
    """`.` stands for the available columns."""
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    try:
        context = {"__formulaic_variables_available__": list(available)}
        parsed = Parsed(f"__label__ ~ {_right_side(formula)}", _context=context)
        terms = [[(each.expr, each.eval_method.value) for each in term.factors] for term in parsed.rhs]
    except AttributeError:
        raise OptionError(f"The formula {formula!r} has several parts. It takes one ~ and no |.") from None
    except (FormulaicError, SyntaxError) as error:
        raise OptionError(f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]}") from None
    constants = [term for term in terms if any(method == "literal" for _, method in term)]
    if any(term != [("1", "literal")] for term in constants):
        raise OptionError(f"The formula {formula!r} has a bare number in a term. Put arithmetic in I(...).")
    kept = [[Token(text, method == "lookup") for text, method in term] for term in terms if term not in constants]
    return Formula(bool(constants), kept)


def names_in(formula: str) -> list[str]:
    """The bare column names on the right, with those after a minus, which leave no trace in the terms."""
    from formulaic.parser.algos.tokenize import tokenize

    return [each.token for each in tokenize(_right_side(formula)) if each.kind is each.Kind.NAME and each.token != "."]


def _right_side(formula: str) -> str:
    return respelt(formula.partition("~")[2] if "~" in formula else formula, _R_WORDS)
