"""Evaluates a model on a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.label import label_key, resolve_label
from logit_spark.data.rows import Rows
from logit_spark.engine.open_table import Layout, open_table
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError
from logit_spark.evaluation.drift import Baseline
from logit_spark.evaluation.margin_reader import MarginReader, named_classes
from logit_spark.evaluation.metrics import Measure
from logit_spark.evaluation.results import Evaluation
from logit_spark.expressions.tree import Expression, Opaque, columns_in, opaque_in, top_columns
from logit_spark.model.result import FitResult
from logit_spark.options import LabelOptions
from logit_spark.readers.columns import Columns
from logit_spark.readers.sources import Data, read_table
from logit_spark.scoring.native import spark_margin_sql
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import check_columns, check_levels, request_for
from logit_spark.scoring.transform import spark_types
from logit_spark.spark.session import translate_spark_errors

_LEAST_SPARED = 16
"""With fewer columns than this, a second pass for drift costs more than sending them all at once."""


@dataclass(frozen=True)
class _Labels:
    """Where a table's labels are, and how they become classes."""

    input: Input
    classes_of: Callable[[Rows], np.ndarray]
    keys: frozenset[str] | None
    """If given, rows with any other label are left out."""


def evaluate(fitted: FitResult, data: Data, options: LabelOptions) -> Evaluation:
    """Metrics if the table has labels, and drift in any case."""
    if fitted.family.has_margin_per_class and (options.positive or options.negative):
        raise OptionError("A multinomial model has no positive or negative class.")
    table = read_table(data, request_for(fitted, options, fitted.label.input, fitted.weight))
    scorer, columns = Scorer.of(fitted), Columns(table)
    check_columns(table, scorer.inputs)
    check_levels(table, fitted)
    where = columns.condition(options.where, "where")
    weight = fitted.weight if fitted.weight and _has(columns, fitted.weight) else None
    labels = _labels(fitted, columns, options)
    check_columns(table, [each for each in (weight, labels and labels.input) if each and not each.path])
    job = _Job(fitted, table, options, where, labels, weight)
    kept = fitted.assessment.get("baseline")
    baseline = Baseline.from_dict(kept, fitted.design, fitted.account.rows_used) if kept else None

    summed = _summed_in_spark(scorer, table) if labels and _comes_from_spark(table, labels.input, where) else None
    if summed and (quick := job.run(summed, None)).has_labels:
        return replace(quick, _find_drift=lambda: job.run(scorer, baseline, ranks=False).drift)
    return job.run(scorer, baseline)


def _comes_from_spark(table: Table, label: Input, where: Expression | None) -> bool:
    """Whether the rows will travel from the JVM to Python."""
    if table.is_in_spark or opaque_in(label.expression):
        return True
    return where is not None and (bool(opaque_in(where)) or table.local(top_columns([where])) is None)


def _summed_in_spark(scorer: Scorer, table: Table) -> Scorer | None:
    """A scorer with most columns summed in a SQL offset. None unless that keeps enough columns in the JVM."""
    if len(scorer.estimates) > 1 or len(scorer.inputs) < _LEAST_SPARED:
        return None
    with translate_spark_errors():
        split = spark_margin_sql(scorer, spark_types(table, scorer.inputs))
    if split is None:
        return None
    sql, rest = split
    spared = len(scorer.inputs) - len(rest.inputs)
    return replace(rest, offset=Input("margin", "number", Opaque(sql, "number"))) if spared >= _LEAST_SPARED else None


@dataclass(frozen=True)
class _Job:
    fitted: FitResult
    table: Table
    options: LabelOptions
    where: Expression | None
    labels: _Labels | None
    weight: Input | None

    def run(self, scorer: Scorer, baseline: Baseline | None, *, ranks: bool = True) -> Evaluation:
        """Read the table once. Without `baseline` there is no drift, and without `ranks` there are no metrics."""
        fitted, labels, options = self.fitted, self.labels, self.options
        reader = MarginReader(
            scorer.design.inputs,
            label=labels.input if labels else None,
            label_keys=labels.keys if labels else None,
            weight=self.weight,
            offset=scorer.offset,
            missing=scorer.missing,
            family=fitted.family,
            scorer=scorer,
            baseline=baseline,
        )
        # The reader has put the margins in the place of the rows' numbers.
        classes_of = labels.classes_of if labels and ranks else None
        measure = Measure(fitted.family, attrgetter("numbers"), len(fitted.estimates), classes_of)
        with open_table(self.table, reader, measure, Layout(self.where)) as opened:
            found, counts = opened.result, opened.counts
            if labels and found.labels and (options.positive or options.negative):
                # Check the values as a fit does, so that a misspelt one is an error.
                resolve_label(labels.input, "text", found.labels, options.positive, options.negative)
            rankings = measure.rankings(found, opened.engine.run)

        left_out = dict(sorted(counts.left_out.items()))
        if not found.rows:
            # Outcomes that are not known yet leave a label column blank.
            if list(left_out) == ["no label"] and not options.label:
                return replace(self, labels=None).run(scorer, baseline)
            reasons = "".join(f", {rows:,} left out ({why})" for why, rows in left_out.items())
            raise DataError(f"There are no rows to evaluate: {counts.read:,} read{reasons}.")
        drift = baseline.compare(counts.drift, found.rows, fitted.classes) if baseline and counts.drift else None
        return replace(Evaluation.of(fitted, found, rankings, drift), rows_left_out=left_out)


def _labels(fitted: FitResult, columns: Columns, options: LabelOptions) -> _Labels | None:
    known = fitted.label
    source = columns.role(options.label, "label", "category") if options.label else known.input
    if not (options.label or _has(columns, source)):
        if options.positive or options.negative:
            raise OptionError(f"The table does not have the model's label, {source.name!r}: name one with label.")
        return None
    if not (options.positive or options.negative):
        keys = frozenset(known.classes) if known.leaves_out_others else None
        return _Labels(source, replace(known, input=source).classes_of, keys)
    named = {label_key(value): k for k, side in enumerate((options.negative, options.positive)) for value in side}
    keys = frozenset(named) if options.positive and options.negative else None
    return _Labels(source, partial(named_classes, named, 0 if options.positive else 1), keys)


def _has(columns: Columns, wanted: Input) -> bool:
    """Whether the table has all that an input reads."""
    if any(column.path not in columns.fields for column in columns_in(wanted.expression)):
        return False
    try:
        for sql in opaque_in(wanted.expression):
            columns.opaque(sql)
    except DataError as error:
        if "UNRESOLVED_COLUMN" not in str(error):
            raise
        return False
    return True
