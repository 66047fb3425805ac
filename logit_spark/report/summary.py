"""The summary of a model: as text for a terminal, and as HTML for a notebook."""

import textwrap

from logit_spark.model.record import Record
from logit_spark.report import sections
from logit_spark.report.sections import Excerpt
from logit_spark.scoring.assessment import stored
from logit_spark.scoring.results import Evaluation

_MOST_TERMS, _MOST_NAMES, _WIDTH = 60, 12, 116


def summary_text(record: Record) -> str:
    findings = [_wrapped(finding.message, "  ! ") for finding in record.findings]
    parts = [
        "\n".join([sections.title(record), sections.verdict(record), sections.classes(record)]),
        findings and "\n".join(["Needs attention", *findings]),
        _table("Coefficients", sections.coefficients(record, _MOST_TERMS)),
        _table("Joint Wald tests", sections.wald_tests(record, _MOST_NAMES)),
        _pairs("Fit", sections.statistics(record)),
        _table("Metrics", sections.metrics(stored_evaluations(record))),
        _pairs("Data", sections.account(record, _MOST_NAMES)),
    ]
    return "\n\n".join(part for part in parts if part)


def summary_html(record: Record) -> str:
    from logit_spark.report.page import render

    return render("summary.html", record, stored_evaluations(record), most_terms=_MOST_TERMS, most=_MOST_NAMES)


def stored_evaluations(record: Record) -> dict[str, Evaluation]:
    return {which: each for which in ("training", "validation") if (each := stored(record, which))}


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
