"""What the summary and the report say, as text and tables. They only lay it out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logit_spark.evaluation.drift import Watched
from logit_spark.evaluation.results import Evaluation, listed
from logit_spark.model.result import FitResult, Note

_METRICS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "ks": "KS",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "best_threshold": "Best threshold",
}
_STATISTICS = {
    "null_deviance": "Null deviance",
    "deviance": "Residual deviance",
    "log_likelihood": "Log likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "pseudo_r2": "Pseudo R²",
    "terms": "Terms",
    "reg_param": "reg_param",
    "elastic_net_param": "elastic_net_param",
    "cov_type": "Standard errors",
    "clusters": "Clusters",
}
_PLACES = {"driver": "on the driver", "staged": "staged on executors", "streamed": "streamed from the source"}
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Excerpt:
    """A table of texts, and what was cut from it."""

    cells: pd.DataFrame
    remark: str = ""


def title(fitted: FitResult) -> str:
    """The kind of model, and its label."""
    firth = ", with Firth's correction" if fitted.options.get("firth") else ""
    return f"{fitted.family.title} of {fitted.label.input.name}{firth}"


def verdict(fitted: FitResult) -> str:
    """One sentence on whether the fit converged, and what it took."""
    fit = fitted.convergence
    passes = f", {count(fit.passes, 'Spark pass', 'Spark passes')}" if fit.passes else ""
    effort = f"{count(fit.iterations, 'iteration')} ({_PLACES.get(fit.mode, fit.mode)}{passes})"
    return f"Converged in {effort}." if fit.converged else f"DID NOT CONVERGE in {effort}: {fit.reason}"


def classes(fitted: FitResult) -> str:
    """One sentence that names the classes, with their rows."""
    class_rows = zip(fitted.classes, fitted.account.class_rows, strict=True)
    sized = [f"{value!r} ({count(rows, 'row')})" for value, rows in class_rows]
    if fitted.family.has_margin_per_class:
        return f"Classes: {listed(sized, 10)}."
    return f"Positive class: {sized[1]}, against {sized[0]}."


def strengths(fitted: FitResult) -> np.ndarray:
    """How much each row of `fitted.coefficients` matters: its |z|, or else its effect over a typical range."""
    outputs, columns = np.nonzero(fitted.notes != Note.HIDDEN)
    sizes = np.abs(fitted.estimates[outputs, columns]) * _spreads(fitted)[columns]
    z = np.abs(fitted.coefficients["z"].to_numpy())
    # Coefficients with no z rank among the others by the z that such an effect usually has in this model.
    usable = np.isfinite(z) & (sizes > 0) & (columns > 0)
    return np.where(np.isfinite(z), z, sizes * (np.median(z[usable] / sizes[usable]) if usable.any() else 1))


def strongest(fitted: FitResult, most: int, *, with_intercept: bool = True) -> pd.DataFrame:
    """At most so many coefficients, in the model's order."""
    table = fitted.coefficients
    is_intercept = np.nonzero(fitted.notes != Note.HIDDEN)[1] == 0
    order = np.argsort(-np.where(is_intercept, np.inf, strengths(fitted)), kind="stable")
    if not with_intercept or is_intercept.sum() > most // 2:
        order = order[~is_intercept[order]]
    return table.iloc[np.sort(order[:most])]


def coefficients(fitted: FitResult, most: int) -> Excerpt:
    """The table of coefficients, cut to the `most` strongest."""
    total = len(fitted.coefficients)
    table = fitted.coefficients if total <= most else strongest(fitted, most)
    cut = f"The {len(table):,} strongest of {total:,} coefficients; model.coefficients and coefficients.csv have all."
    table = table.dropna(axis=1, how="all")
    return Excerpt(texts(table if table["note"].any() else table.drop(columns="note")), cut if total > most else "")


def excerpt(table: pd.DataFrame, most: int) -> Excerpt:
    """The first rows of a table."""
    remark = f"The first {most:,} of {len(table):,} rows." if len(table) > most else ""
    return Excerpt(texts(table.head(most)), remark)


def wald_tests(fitted: FitResult, most: int) -> Excerpt | None:
    """The first joint tests, if the model has any."""
    table = pd.DataFrame(fitted.tables.get("wald_tests", {}))
    return excerpt(table.set_index("column"), most) if len(table) else None


def figures(evaluation: Evaluation) -> dict[str, str]:
    """An evaluation's rows and metrics, by heading."""
    return {"Rows": f"{evaluation.rows:,}"} | {_METRICS[key]: figure(each) for key, each in evaluation.metrics.items()}


def metrics(evaluations: dict[str, Evaluation]) -> Excerpt | None:
    """One column for each labelled evaluation."""
    labelled = {name: each for name, each in evaluations.items() if each.has_labels}
    columns = {f"{name} (sample)" if each.from_sample else name: figures(each) for name, each in labelled.items()}
    return Excerpt(pd.DataFrame(columns).fillna("")) if columns else None


def statistics(fitted: FitResult) -> dict[str, str]:
    """The fit's statistics that apply, by heading."""
    given = {key: fitted.statistics.get(key) for key in _STATISTICS}
    if not given["reg_param"]:
        given["reg_param"] = given["elastic_net_param"] = None
    return {
        _STATISTICS[key]: f"{value:,.2f}" if isinstance(value, float) and abs(value) >= 10 else figure(value)
        for key, value in given.items()
        if not pd.isna(value)
    }


def data_summary(fitted: FitResult, most: int) -> dict[str, str]:
    """What was read, used and left out of the training table, by heading."""
    summary = fitted.account
    rows = [f"{summary.rows_read:,} read", f"{summary.rows_used:,} used"]
    if summary.rows_held_out:
        rows.append(f"{summary.rows_held_out:,} held out")
    rows += _left_out(summary.rows_left_out)
    lines = {
        "Source": summary.note or "",
        "Rows": ", ".join(rows),
        "Columns left out": listed([f"{name} ({why})" for name, why in summary.columns_left_out.items()], most),
        "Missing values": listed([f"{name} ({number:,})" for name, number in summary.missing.items()], most),
        "Reference levels": listed([f"{name}={level}" for name, level in summary.references.items()], most),
    }
    return {heading: line for heading, line in lines.items() if line}


def evaluated_rows(evaluation: Evaluation) -> dict[str, str]:
    """How many rows an evaluation used and left out."""
    return {"Rows": ", ".join([f"{evaluation.rows:,} used", *_left_out(evaluation.rows_left_out)])}


def texts(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every cell and name as short text."""
    cells = {name: [(_p_value if name == "p_value" else figure)(cell) for cell in table[name]] for name in table}
    names = [shortened(" | ".join(map(str, key)) if isinstance(key, tuple) else str(key)) for key in table.index]
    return pd.DataFrame(cells, pd.Index(names, name=" | ".join(filter(None, table.index.names)) or None))  # type: ignore[arg-type]


def figure(value: object) -> str:
    """One cell as short text. A missing value is blank."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def shortened(name: str, most: int = _LONGEST_NAME) -> str:
    """One line of at most so many characters. The end stays, because levels of a column differ there."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def count(number: int, one: str, many: str = "") -> str:
    """A number with its noun, in the singular or the plural."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _left_out(rows: dict[str, int]) -> list[str]:
    return [f"{number:,} left out ({why})" for why, number in rows.items()]


def _p_value(value: float | None) -> str:
    if value is None or np.isnan(value):
        return ""
    return "<2e-16" if value < 2e-16 else f"{value:.3g}"


def _spreads(fitted: FitResult) -> np.ndarray:
    """About the standard deviation of each column of the design. Where it is not known, that of an indicator."""
    means = np.abs(fitted.means)
    spreads = np.where(means < 1, np.sqrt(means * np.abs(1 - means)), 1.0)
    if baseline := fitted.assessment.get("baseline"):
        columns = Watched(fitted.design, baseline["entries"]).number_columns
        for column, edges in zip(columns, baseline["numbers"]["edges"], strict=True):
            # The first and last deciles of a normal variable are 2.56 deviations apart.
            if column and len(set(edges)) > 4:
                spreads[column] = (edges[-1] - edges[0]) / 2.56
    return spreads
