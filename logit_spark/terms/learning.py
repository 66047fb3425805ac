"""From the terms that are asked for, and the training rows, to a design."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from logit_spark.errors import LimitError
from logit_spark.terms.design import INTERCEPT, Design
from logit_spark.terms.interaction import Interaction
from logit_spark.terms.number import MissingFlag
from logit_spark.terms.term import Factor, Term, TermSpec, TrainingRows

MOST_COLUMNS = 1 << 25

Product = tuple[TermSpec, ...]
"""A term of a formula: one factor, or an interaction of several."""


def learn_design(products: Sequence[Product], training: TrainingRows) -> Design:
    """Each factor is learnt once, however many terms it is in."""
    specs = dict.fromkeys(spec for product in products for spec in product)
    factors = {spec: spec.kind.learn(spec, training) for spec in specs}
    design = _assembled(products, factors, training)
    if design.width > MOST_COLUMNS:
        widest = max(design.terms, key=lambda term: term.size)
        raise LimitError(
            f"The model would have {design.width - 1:,} terms; the limit is {MOST_COLUMNS:,}. The widest is "
            f"{widest.name!r}: leave it out, pool its rare levels with min_count, or hash it."
        )
    if renamed := _renamed(design, factors):
        return _assembled(products, factors | renamed, training)
    return design


def term_of(name: str, factors: Sequence[Factor]) -> Term:
    """One factor, or the interaction of several."""
    return factors[0] if len(factors) == 1 else Interaction(name, tuple(factors))


def _assembled(products: Sequence[Product], factors: dict[TermSpec, Factor], training: TrainingRows) -> Design:
    """A number's missing flag follows the first term that fills it in."""
    terms: dict[object, Term] = {}
    for product in products:
        own = [factors[spec] for spec in product]
        terms[product] = term_of(":".join(factor.name for factor in own), own)
        for factor in own:
            if factor.fills_missing and training.stats.number(factor.input).missing:
                terms.setdefault(factor.input, MissingFlag(factor.input, factor.name))
    return Design(tuple(terms.values()))


def _renamed(design: Design, factors: dict[TermSpec, Factor]) -> dict[TermSpec, Factor]:
    """New names for the factors whose coefficients would be named like others.

    A column called g=b beside the category g goes in backticks. A second bs(x) becomes bs(x)_2.
    """
    renamed = {}
    seen = Counter[str]()
    main_effects = {id(term) for term in design.terms}
    for spec, factor in factors.items():
        seen[factor.name] += id(factor) in main_effects
        if seen[factor.name] > 1 and id(factor) in main_effects and _clashes(factor, design):
            renamed[spec] = replace(factor, name=f"{factor.name}_{seen[factor.name]}")
        elif factor.input.path and re.search(r"[=:\[(]", factor.input.column) and _clashes(factor, design):
            renamed[spec] = replace(factor, name=f"`{factor.name}`")
    return renamed


def _clashes(factor: Factor, design: Design) -> bool:
    """Only a term whose name starts as this one's does can give the same name."""
    start = re.split(r"[=:\[]", factor.name)[0]
    rivals = [term for term in design.terms if term is not factor and term.name.startswith(start)]
    names = set(factor.names())
    return INTERCEPT in names or any(not names.isdisjoint(term.names()) for term in rivals)
