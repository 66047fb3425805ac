"""The plots of a model. They are drawn without pyplot, so they need no display and leave no state behind."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator

from logit_spark.errors import OptionError
from logit_spark.evaluation.assessment import stored
from logit_spark.evaluation.results import Evaluation
from logit_spark.model.result import FitResult
from logit_spark.report import sections

_BLUE, _AMBER, _GREY = "#1f5fa8", "#c2620a", "#8a93a0"
_MOST_CLASSES = 10
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # A dollar sign in a term is a dollar sign.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.prop_cycle": cycler(color=[_BLUE, _AMBER, *(list(TABLEAU_COLORS)[2:])]),
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Spares a measurement of all the text.
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "logit_spark",
}


class Plot(Figure):
    """A Matplotlib figure that a notebook shows by itself."""

    def svg(self) -> bytes:
        """The figure as SVG. The same figure always gives the same bytes."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # The text stays text, and the browser finds a font for it.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            file = io.BytesIO()
            self.savefig(file, format="svg", metadata={"Date": None})
        return file.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg().decode()


class Plots:
    """A model's plots. Curves are of `evaluation`, or else of the held-out rows, or else of the training rows."""

    def __init__(self, fitted: FitResult, evaluation: Evaluation | None = None) -> None:
        self._fitted = fitted
        self._evaluation = evaluation or stored(fitted, "validation") or stored(fitted, "training")

    def pictures(self) -> dict[str, bytes]:
        """Every plot that applies to this model, as SVG.

        >>> list(model.plot.pictures())
        ['odds_ratios', 'roc', 'precision_recall', 'calibration', 'lift', 'convergence']
        """
        fitted = self._fitted
        measured = bool(self._evaluation and self._evaluation.auc is not None)
        applies = {
            "odds_ratios": len(sections.strongest(fitted, 1, with_intercept=False)),
            "roc": measured,
            "precision_recall": measured,
            "calibration": measured and fitted.family.has_probability,
            "lift": measured,
            "convergence": True,
            "cv_curve": "cv_curve" in fitted.tables,
        }
        return {name: getattr(self, name)().svg() for name, wanted in applies.items() if wanted}

    def odds_ratios(self, top: int = 25) -> Plot:
        """The strongest odds ratios, with 95% intervals. A hinge model has no odds, and shows its coefficients.

        >>> model.plot.odds_ratios(top=10).savefig("odds.png")
        """
        table = sections.strongest(self._fitted, top, with_intercept=False).sort_values("estimate")
        notes = [f" ({note})" if note not in ("", "penalized") else "" for note in table["note"]]
        names = [sections.shortened(name, 36) for name in sections.texts(table).index]
        is_odds, places = self._fitted.family.has_probability, np.arange(len(table))
        title = "Odds ratios" if is_odds else "Coefficients"
        has_interval = table["ci_low"].notna().to_numpy()
        if has_interval.any():
            title += ", with 95% intervals"
        labels = [name + note for name, note in zip(names, notes, strict=True)]
        margin = 0.3 + 0.075 * max(map(len, labels), default=0)
        with _axes(title, "per unit of the term", size=(9.6, 1.1 + 0.21 * len(table)), left=margin) as axes:
            colours = [_AMBER if note else _BLUE for note in notes]
            axes.axvline(0, color=_GREY, linewidth=0.8)
            axes.hlines(places[has_interval], table["ci_low"][has_interval], table["ci_high"][has_interval], _BLUE)
            axes.scatter(table["estimate"], places, s=18, c=colours, zorder=3)
            axes.set_yticks(places, labels)
            axes.set_ylim(-0.7, len(table) - 0.3)
            axes.grid(axis="y", color="#eef0f3")
            axes.set_axisbelow(True)
            if is_odds:
                _label_as_odds(axes)
        return _plot(axes)

    def roc(self, evaluation: Evaluation | None = None) -> Plot:
        """The ROC curve, or one for each class.

        >>> model.plot.roc(model.evaluate("churn.csv", where="age > 30")).savefig("roc.png")
        """
        with _axes("ROC", "false positive rate", "true positive rate") as axes:
            _diagonal(axes, 1)
            _lines(axes, self._measured(evaluation).roc, "false_positive_rate", "true_positive_rate")
        return _plot(axes)

    def precision_recall(self, evaluation: Evaluation | None = None) -> Plot:
        """Precision against recall.

        >>> model.plot.precision_recall().savefig("precision.png")
        """
        with _axes("Precision and recall", "recall", "precision") as axes:
            _lines(axes, self._measured(evaluation).precision_recall, "recall", "precision")
            axes.set(xlim=(-0.03, 1.03), ylim=(0, 1.03))
        return _plot(axes)

    def calibration(self, evaluation: Evaluation | None = None) -> Plot:
        """The observed rate against the mean probability, by decile.

        >>> model.plot.calibration().savefig("calibration.png")
        """
        if (table := self._measured(evaluation).calibration) is None:
            raise OptionError("A hinge model gives no probabilities, so it has no calibration.")
        with _axes("Calibration by decile", "mean probability", "observed rate") as axes:
            _diagonal(axes, table[["predicted", "observed"]].to_numpy().max())
            _lines(axes, table, "predicted", "observed", marker="o", markersize=3)
        return _plot(axes)

    def lift(self, evaluation: Evaluation | None = None) -> Plot:
        """The lift in each decile of the scores.

        >>> model.plot.lift().savefig("lift.png")
        """
        table = self._measured(evaluation).lift.reset_index("decile")
        with _axes("Lift by decile", "decile, highest scores first", "lift") as axes:
            axes.axhline(1, color=_GREY, linewidth=0.8, linestyle="--")
            _lines(axes, table, "decile", "lift", marker="o", markersize=3)
            axes.set(xticks=range(1, 11), ylim=(0, None))
        return _plot(axes)

    def convergence(self) -> Plot:
        """The objective at each iteration of the fit.

        >>> model.plot.convergence().savefig("convergence.png")
        """
        with _axes("Convergence", "iteration", "objective", left=0.9) as axes:
            axes.plot(self._fitted.convergence.history, marker="o", markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes.yaxis.set_major_formatter("{x:.5g}")
        return _plot(axes)

    def cv_curve(self) -> Plot:
        """The held-out loss against the penalty, for a model that was cross-validated.

        >>> logit_spark.fit("churn.csv", label="churned", reg_param="auto").plot.cv_curve().savefig("cv.png")
        """
        if "cv_curve" not in self._fitted.tables:
            raise OptionError("This model was not cross-validated: give reg_param a list, or auto.")
        table = pd.DataFrame(self._fitted.tables["cv_curve"]).astype(float).sort_values("reg_param")
        # A penalty of zero is drawn a decade below the least of the others.
        least = table["reg_param"][table["reg_param"] > 0].min()
        table["x"] = np.log10(table["reg_param"].clip(lower=least / 10 if least > 0 else 1))
        with _axes("Cross-validation", "log₁₀ reg_param", "held-out loss") as axes:
            for share, part in table.groupby("elastic_net_param"):
                axes.errorbar(part["x"], part["loss"], part["std_error"], elinewidth=0.5, label=f"α = {share:g}")
            for choice, name, style in (("best", "best", "--"), ("one_se", "one standard error", ":")):
                for x in table["x"][table[choice] == 1]:
                    axes.axvline(x, color=_GREY, linestyle=style, linewidth=1, label=name)
            axes.legend(loc="best")
        return _plot(axes)

    def _measured(self, evaluation: Evaluation | None) -> Evaluation:
        if not (chosen := evaluation or self._evaluation):
            raise OptionError("This model holds no metrics: pass the result of model.evaluate(data).")
        return chosen


@contextmanager
def _axes(
    title: str, x: str, y: str = "", size: tuple[float, float] = (3.2, 2.8), left: float = 0.68
) -> Iterator[Axes]:
    """Margins are given in inches, because an automatic layout would draw everything twice."""
    with matplotlib.rc_context(_STYLE):
        width, height = size
        axes = Plot(size).add_axes((left / width, 0.48 / height, 1 - (left + 0.15) / width, 1 - 0.8 / height))
        axes.set(title=title, xlabel=x, ylabel=y)
        axes.locator_params(nbins=5)
        yield axes


def _plot(axes: Axes) -> Plot:
    assert isinstance(axes.figure, Plot)
    return axes.figure


def _diagonal(axes: Axes, end: float) -> None:
    axes.plot([0, end], [0, end], color=_GREY, linewidth=0.8, linestyle="--")


def _lines(axes: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """One line, or one for each of the first classes."""
    if "class" not in table.index.names:
        axes.plot(table[x].to_numpy(), table[y].to_numpy(), **style)
        return
    parts = list(table.groupby(level="class", sort=False))[:_MOST_CLASSES]
    lines = [axes.plot(part[x].to_numpy(), part[y].to_numpy(), linewidth=1, **style)[0] for _, part in parts]
    axes.legend(lines, [f" {sections.shortened(str(value), 16)}" for value, _ in parts], loc="best", handlelength=1)


def _label_as_odds(axes: Axes) -> None:
    """The axis holds log-odds, which cannot overflow. Ticks go to round odds where the range allows."""
    low, high = axes.get_xlim()
    if high - low < 2.5:
        ticks = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(np.exp(low), np.exp(high)))
    else:
        decades = MaxNLocator(8, integer=True).tick_values(low / np.log(10) - 1, high / np.log(10))
        ticks = np.outer(10.0 ** np.clip(decades, -300, 300), [1, 2, 5] if high - low < 8 else [1]).ravel()
    if max(-low, high) < 690:
        axes.set_xticks([tick for tick in np.log(np.unique(ticks[ticks > 0])) if low <= tick <= high])
    odds = FuncFormatter(lambda value, _: f"{np.exp(value):.6g}" if abs(value) < 700 else f"exp({value:g})")
    axes.xaxis.set_major_formatter(odds)
