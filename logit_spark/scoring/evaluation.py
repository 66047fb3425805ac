"""Evaluates a model on a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from logit_spark.engine.opening import Layout, open_table
from logit_spark.engine.session import plain_errors
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError
from logit_spark.features.columns import Input
from logit_spark.features.label import label_key, resolve_label
from logit_spark.features.reader import tallied
from logit_spark.features.rows import Rows
from logit_spark.model.record import Record
from logit_spark.options import LabelOptions
from logit_spark.readers.columns import Columns
from logit_spark.readers.sources import read_table
from logit_spark.scoring.measuring import MarginReader, named_classes
from logit_spark.scoring.native import spark_margin_sql
from logit_spark.scoring.results import Evaluation
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import refuse_unmatchable_levels, request_for, source_types
from logit_spark.scoring.transform import spark_types
from logit_spark.stats.drift import Baseline
from logit_spark.stats.metrics import Measure

_LEAST_SPARED = 16
"""With fewer columns than this, a second pass for drift costs more than sending them all at once."""


@dataclass(frozen=True)
class _Labels:
    """Where a table's labels are, and how they become classes."""

    input: Input
    classes_of: Callable[[Rows], np.ndarray]
    keys: frozenset[str] | None
    """If given, rows with any other label are left out."""


def evaluate(record: Record, data: Any, options: LabelOptions) -> Evaluation:
    """Metrics if the table has labels, and drift in any case."""
    if record.is_multinomial and (options.positive or options.negative):
        raise OptionError("A multinomial model has no positive or negative class.")
    table = read_table(data, request_for(record, options, record.label.input, record.weight))
    scorer, columns = Scorer.of(record), Columns(table)
    source_types(table, scorer.inputs)  # Refuses a lacking or unusable column.
    refuse_unmatchable_levels(record, table)
    if options.where:
        columns.check_condition(options.where, "where")
    weight = record.weight if record.weight and _has(columns, record.weight) else None
    job = _Job(record, table, options, _labels(record, columns, options), weight)
    kept = record.assessment.get("baseline")
    baseline = Baseline.from_dict(kept, record.design, record.account.rows_used) if kept else None

    comes_from_spark = table.is_in_spark or options.where or (job.labels and job.labels.input.sql)
    summed = _summed_in_spark(scorer, table) if job.labels and comes_from_spark else None
    if summed and (quick := job.run(summed, None)).has_labels:
        return replace(quick, _find_drift=lambda: job.run(scorer, baseline, ranks=False).drift)
    return job.run(scorer, baseline)


def _summed_in_spark(scorer: Scorer, table: Table) -> Scorer | None:
    """The same margins with most columns folded into a SQL offset, if that spares enough of them the way to Python."""
    if len(scorer.estimates) > 1 or len(scorer.inputs) < _LEAST_SPARED:
        return None
    with plain_errors():
        split = spark_margin_sql(scorer, spark_types(table, scorer.inputs))
    if split is None:
        return None
    sql, rest = split
    spared = len(scorer.inputs) - len(rest.inputs)
    return replace(rest, offset=Input("margin", "number", sql=sql)) if spared >= _LEAST_SPARED else None


@dataclass(frozen=True)
class _Job:
    record: Record
    table: Table
    options: LabelOptions
    labels: _Labels | None
    weight: Input | None

    def run(self, scorer: Scorer, baseline: Baseline | None, *, ranks: bool = True) -> Evaluation:
        """Read the table once. Without `baseline` there is no drift, and without `ranks` there are no metrics."""
        record, labels, options = self.record, self.labels, self.options
        reader = MarginReader(
            scorer.design.inputs,
            label=labels.input if labels else None,
            label_keys=labels.keys if labels else None,
            weight=self.weight,
            offset=scorer.offset,
            missing=scorer.missing,
            scorer=scorer,
            baseline=baseline,
        )
        # The reader has put the margins in the place of the rows' numbers.
        measure = Measure(attrgetter("numbers"), len(record.estimates), labels.classes_of if labels and ranks else None)
        with open_table(self.table, reader, measure, Layout(where=options.where)) as opened:
            sums, account = opened.sums, opened.sums["account"]
            if labels and "labels" in sums and (options.positive or options.negative):
                # The rules of a fit, so that a misspelt value cannot pass for a class.
                resolve_label(labels.input, "text", sums["labels"], options.positive, options.negative)
            rankings = measure.rankings(sums, (opened.whole or opened.engine).run)

        left_out = tallied(account, "left out")
        if not sums.get("rows"):
            # Outcomes that are not known yet leave a label column blank.
            if list(left_out) == ["no label"] and not options.label:
                return replace(self, labels=None).run(scorer, baseline)
            reasons = "".join(f", {rows:,} left out ({why})" for why, rows in left_out.items())
            raise DataError(f"There are no rows to evaluate: {account['read']:,} read{reasons}.")
        tables = {"drift": baseline.compare(account["drift"], sums["rows"], record.classes)} if baseline else {}
        return Evaluation.of(record, sums, rankings, rows_left_out=left_out, _tables=tables)


def _labels(record: Record, columns: Columns, options: LabelOptions) -> _Labels | None:
    known = record.label
    source = columns.role(options.label, "label", "category")[0] if options.label else known.input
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
    if wanted.sql is None:
        return wanted.path in columns.fields
    try:
        columns.check(wanted.sql)
    except DataError as error:
        if "UNRESOLVED_COLUMN" not in str(error):
            raise
        return False
    return True
