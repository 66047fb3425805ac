"""Every kind of term."""

from logit_spark.data.inputs import Input
from logit_spark.terms.bins import Bins
from logit_spark.terms.category import Category
from logit_spark.terms.number import MissingFlag, Number
from logit_spark.terms.polynomial import Polynomial
from logit_spark.terms.spline import Spline
from logit_spark.terms.term import Factor, TermSpec
from logit_spark.terms.vector import Vector

KINDS: list[type[Factor]] = [Number, MissingFlag, Category, Bins, Spline, Polynomial, Vector]
"""A kind that is listed here can be written in a formula, saved and loaded."""

_BY_USE: dict[str, type[Factor]] = {"number": Number, "category": Category, "vector": Vector}


def default_spec(source: Input) -> TermSpec:
    """The term that an input gets unless a formula says otherwise."""
    return TermSpec(_BY_USE[source.use], source, source.name)
