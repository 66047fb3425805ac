"""The summary of a model: as text for a terminal, and as HTML for a notebook."""

import textwrap

from logit_spark.evaluation.assessment import stored
from logit_spark.evaluation.results import Evaluation
from logit_spark.model.result import FitResult
from logit_spark.report import sections
from logit_spark.report.sections import Excerpt

_MOST_TERMS, _MOST_NAMES, _WIDTH = 60, 12, 116


def summary_text(fitted: FitResult) -> str:
    """What printing a model shows."""
    findings = [_wrapped(finding.message, "  ! ") for finding in fitted.findings]
    parts = [
        "\n".join([sections.title(fitted), sections.verdict(fitted), sections.classes(fitted)]),
        findings and "\n".join(["Needs attention", *findings]),
        _table("Coefficients", sections.coefficients(fitted, _MOST_TERMS)),
        _table("Joint Wald tests", sections.wald_tests(fitted, _MOST_NAMES)),
        _pairs("Fit", sections.statistics(fitted)),
        _table("Metrics", sections.metrics(stored_evaluations(fitted))),
        _pairs("Data", sections.data_summary(fitted, _MOST_NAMES)),
    ]
    return "\n\n".join(part for part in parts if part)


def summary_html(fitted: FitResult) -> str:
    """What a notebook shows for a model."""
    from logit_spark.report.page import render

    return render("summary.html", fitted, stored_evaluations(fitted), most_terms=_MOST_TERMS, most=_MOST_NAMES)


def stored_evaluations(fitted: FitResult) -> dict[str, Evaluation]:
    """The training and validation evaluations that the model holds, by name."""
    return {which: each for which in ("training", "validation") if (each := stored(fitted, which))}


def _table(heading: str, excerpt: Excerpt | None) -> str:
    if excerpt is None or excerpt.cells.empty:
        return ""
    lines = [*excerpt.cells.to_string(index_names=False).splitlines(), *filter(None, [excerpt.remark])]
    return "\n".join([heading, *(f"  {line}".rstrip() for line in lines)])


def _pairs(heading: str, pairs: dict[str, str]) -> str:
    width = max(map(len, pairs), default=0)
    lines = [_wrapped(text, f"  {name:<{width}}  ") for name, text in pairs.items()]
    return "\n".join([heading, *lines]) if lines else ""


def _wrapped(text: str, lead: str) -> str:
    indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
