"""Lets Spark add up the plain numbers of a margin, because sending many columns to Python costs far more."""

from collections import defaultdict
from dataclasses import replace

import pyarrow as pa

from logit_spark.features.columns import Input
from logit_spark.features.factors import Missing, Number
from logit_spark.scoring.running import Types, source_sql
from logit_spark.scoring.scorer import Scorer

_LEAST_NUMBERS = 16


def with_numbers_in_spark(scorer: Scorer, types: Types) -> Scorer | None:
    """A scorer with the same margins, whose offset is SQL that takes in the plain numbers. None if it would not pay."""
    usable = {each for each, kind in types.items() if pa.types.is_floating(kind) or pa.types.is_integer(kind)}
    slopes, when_missing, rest = defaultdict[Input, float](float), defaultdict[Input, float](float), []
    for group, span in scorer.design.spans:
        factor, estimate = group.only, float(scorer.estimates[0, span.start])
        if isinstance(factor, Number) and factor.input in usable:
            slopes[factor.input] += estimate
            when_missing[factor.input] += estimate * factor.mean
        elif isinstance(factor, Missing) and factor.input in usable:
            slopes.setdefault(factor.input, 0.0)
            when_missing[factor.input] += estimate
        else:
            rest.append(group)
    if len(scorer.estimates) > 1 or len(slopes) < _LEAST_NUMBERS or (scorer.offset and scorer.offset not in usable):
        return None

    terms = [f"{float(scorer.estimates[0, 0])!r}D"]
    for each, slope in slopes.items():
        stand_in = f"{float(when_missing[each])!r}D" if scorer.missing == "indicator" else "null"
        terms.append(f"coalesce({_null_for_nan(each)} * {slope!r}D, {stand_in})")
    if scorer.offset:
        terms.append(_null_for_nan(scorer.offset))
    # Only an infinity in a column can make the sum NaN, and it must be refused, not taken for a missing value.
    total = f"nanvl({_balanced_sum(terms)}, double('inf'))"
    return replace(scorer.part(rest), offset=Input("the sum of the numbers", "number", sql=total))


def _null_for_nan(each: Input) -> str:
    return f"nanvl(double({source_sql(each)}), double(null))"


def _balanced_sum(terms: list[str]) -> str:
    """A chain of a thousand additions would overflow the stack of Spark's analyser."""
    half = len(terms) // 2
    return f"({_balanced_sum(terms[:half])} + {_balanced_sum(terms[half:])})" if half else terms[0]
