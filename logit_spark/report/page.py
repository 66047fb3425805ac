"""Fills the HTML templates. Everything is escaped, and pictures are inlined so that one file is enough."""

from base64 import b64encode
from functools import cache

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from logit_spark.evaluation.results import Evaluation
from logit_spark.model.result import FitResult
from logit_spark.report import sections
from logit_spark.report.sections import Excerpt

_MOST_TERMS, _MOST_ROWS = 300, 40


def report_html(fitted: FitResult, evaluations: dict[str, Evaluation], evaluated: Evaluation | None = None) -> str:
    """The report. Its curves are those of `evaluated`, or else of the held-out rows, or else of the training rows."""
    from logit_spark.report.plots import Plots

    evaluations = evaluations | ({"evaluation": evaluated} if evaluated else {})
    labelled = [name for name, each in evaluations.items() if each.has_labels]
    shown = evaluations[labelled[-1]] if labelled else None
    drift = evaluations[list(evaluations)[-1]].drift if evaluations else None
    pictures = {name: b64encode(svg).decode() for name, svg in Plots(fitted, shown).pictures().items()}
    return render(
        "report.html",
        fitted,
        evaluations,
        most_terms=_MOST_TERMS,
        most=_MOST_ROWS,
        findings=[*fitted.findings, *(evaluated.findings if evaluated else [])],
        pictures=pictures,
        shown=shown,
        shown_name=labelled[-1] if labelled else "",
        drift=None if drift is None else sections.excerpt(drift.assign(psi=drift.psi.map("{:.3f}".format)), _MOST_ROWS),
        details=_details(fitted, shown),
    )


def render(template: str, fitted: FitResult, evaluations: dict[str, Evaluation], **more: object) -> str:
    """Fill a template. `more` adds to its variables, or overrides them."""
    given = {"fitted": fitted, "evaluations": evaluations, "findings": fitted.findings, "sections": sections}
    return _templates().get_template(template).render(given | more)


@cache
def _templates() -> Environment:
    loader = PackageLoader("logit_spark.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def _details(fitted: FitResult, shown: Evaluation | None) -> dict[str, Excerpt]:
    """The tables that the report folds away."""
    tables = {}
    if shown:
        tables["Confusion matrix: actual by predicted"] = shown.confusion_matrix.iloc[:, :_MOST_ROWS]
        tables["By class"] = shown.per_class.drop(columns="auc_error_bound")
        tables["Lift by decile"] = shown.lift
    for name, heading, order in (
        ("marginal_effects", "Average marginal effects, strongest first", "z"),
        ("variance_inflation", "Variance inflation, highest first", "vif"),
    ):
        if len(table := pd.DataFrame(fitted.tables.get(name, {}))):
            table = table.set_index([key for key in ("class", "term") if key in table]).astype(float)
            tables[heading] = table.sort_values(order, key=abs, ascending=False)
    return {heading: sections.excerpt(table, _MOST_ROWS) for heading, table in tables.items()}
