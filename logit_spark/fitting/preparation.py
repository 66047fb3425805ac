"""Reads a table for a fit: its columns' statistics, the label, the design, the pilot's sample and the moments."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from logit_spark.column_type import Schema
from logit_spark.data.column_stats import ColumnStats, ColumnSums
from logit_spark.data.inputs import Input
from logit_spark.data.label import Label, describe_counts, label_key, resolve_label
from logit_spark.data.reader import Reader, RowCounts
from logit_spark.data.rows import MISSING_HASH, Rows
from logit_spark.data.sums import LevelCounts
from logit_spark.engine.engines import DriverEngine, Engine
from logit_spark.engine.open_table import Layout, Opened, open_table
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, LabelError, LimitError, OptionError
from logit_spark.fitting.checkpoint import Checkpoint
from logit_spark.fitting.column_info import ColumnInfo
from logit_spark.fitting.conventions import OURS, Conventions
from logit_spark.fitting.moments import Moments
from logit_spark.fitting.plan import Plan, make_plan
from logit_spark.fitting.sampling import as_blocks, make_sampler, sample_size
from logit_spark.fitting.threads import one_blas_thread
from logit_spark.model.result import DataSummary
from logit_spark.options import Options
from logit_spark.passes.column_stats import ColumnStatsPass
from logit_spark.passes.encoder import Encoder
from logit_spark.passes.sample_and_moments import SampleAndMomentsPass
from logit_spark.spark.limits import require_room_in_plan
from logit_spark.terms.category import MOST_LEVELS
from logit_spark.terms.design import INTERCEPT, Design
from logit_spark.terms.learning import learn_design
from logit_spark.terms.term import Description, TrainingRows

log = logging.getLogger("logit_spark")

_SUSPECT_LEVELS = 1 << 17
"""A possible identifier's levels are counted this far at first, so that a billion of them cost little."""


@dataclass(frozen=True)
class PreparedData:
    """A table that is ready for any number of fits."""

    options: Options
    conventions: Conventions
    plan: Plan
    design: Design
    encoder: Encoder
    moments: Moments
    description: Description
    summary: DataSummary
    schema: Schema
    checkpoint: Checkpoint | None
    table: Engine
    """All the rows, the held-out ones too. It counts the Spark passes."""
    sample: DriverEngine
    """Some of the training rows, weighted to stand for them all; or all of a small table."""
    is_on_driver: bool
    """Whether the sample is the whole table, and the iterations run on it."""

    @property
    def engine(self) -> Engine:
        """Where the iterations run."""
        return self.sample if self.is_on_driver else self.table

    @property
    def has_pilot(self) -> bool:
        """Whether a fit of the sample starts the fit of the table."""
        return not self.is_on_driver and self.options.sample_rows != 0 and bool(self.sample.blocks)

    @property
    def sample_rows(self) -> int:
        """How many training rows the sample has."""
        return sum(map(len, self.sample.training_blocks))

    @cached_property
    def support(self) -> np.ndarray:
        """About how many rows each column is not zero in."""
        return self.description.share * self.summary.rows_used

    @cached_property
    def info(self) -> ColumnInfo:
        """What each column of the design is like."""
        return ColumnInfo(self)


@contextmanager
def prepare(table: Table, options: Options, conventions: Conventions = OURS) -> Iterator[PreparedData]:
    """Stage the table, and read it again for as long as a pass changes what is to be read."""
    plan = make_plan(table, options)
    earlier_passes = 0
    while True:
        reader = plan.reader
        suspects = {each.name for each in plan.suspects.inputs}
        categories = [each.name for each in reader.inputs if each.use == "category"]
        first = ColumnStatsPass({name: _SUSPECT_LEVELS if name in suspects else MOST_LEVELS + 1 for name in categories})
        layout = Layout(plan.where, options.sample_rows, options.num_partitions, options.aggregation_depth)
        with one_blas_thread(), open_table(table, reader, first, layout) as opened:
            opened.engine.passes += earlier_passes
            earlier_passes = opened.engine.passes
            if (retyped := table.retyped(_levels_seen(reader, opened.result))) is not table:
                log.info("%s", retyped.note)
                table, plan = retyped, make_plan(retyped, options)
                continue
            _refuse_unusable_rows(opened, reader)
            stats = ColumnStats(opened.result, reader.inputs)
            plan, must_reread = _settle_columns(plan, stats, opened.counts, options)
            if not must_reread:
                yield _prepared(table, plan, stats, opened, options, conventions)
                return


def _levels_seen(reader: Reader, sums: ColumnSums) -> dict[str, tuple[pa.Array, pa.Array]]:
    """The distinct values of the label and of each category, with their rows."""
    found = {}
    for name, levels in sums.levels.items():
        is_value = levels.hashes != MISSING_HASH
        found[name] = levels.names.filter(pa.array(is_value)), pa.array(levels.rows[is_value])
    if reader.label and sums.label_rows:
        found[reader.label.name] = pa.array(sums.label_rows.keys()), pa.array(sums.label_rows.values())
    return found


def _refuse_unusable_rows(opened: Opened[ColumnSums], reader: Reader) -> None:
    if not opened.result.label_rows:
        why = _why_rows_went(opened.counts, reader)
        detail = f" (of {why})" if why else ": the table is empty"
        raise DataError(f"There are no rows to fit{detail}.")
    for name, rows in (+opened.counts.undefined).items():
        raise DataError(
            f"The term {name} is undefined in {rows:,} row{'s' * (rows != 1)}, as the logarithm of 0 or a division by "
            "0 is. Change the term, as in log1p(x) or a / nullif(b, 0), or leave those rows out with where."
        )


def _settle_columns(plan: Plan, stats: ColumnStats, counts: RowCounts, options: Options) -> tuple[Plan, bool]:
    """The plan without its identifiers, and whether the table must be read again under it."""
    identifiers = plan.suspects.identifiers(stats, counts)
    plan = plan.without(identifiers)
    inputs = plan.reader.inputs
    missing = {each.name: counts.missing[each.name] for each in inputs if counts.missing[each.name]}
    if missing and options.missing == "error":
        raise DataError(
            f"Values are missing in {describe_counts(missing)}. Use missing=indicator or missing=drop, or exclude them."
        )
    categories = [each for each in inputs if each.use == "category"]
    for source in categories:
        _refuse_too_many_levels(source, stats.levels[source.name])
    if counts.uncomposed and not plan.roles.composes_clusters:  # One cluster's rows may be in two partitions.
        return replace(plan, roles=replace(plan.roles, composes_clusters=True)), True
    dropped_rows_for_nothing = options.missing == "drop" and any(counts.missing[each.name] for each in identifiers)
    lacks_levels = not all(stats.levels[each.name].is_whole for each in categories)
    return plan, dropped_rows_for_nothing or lacks_levels


def _refuse_too_many_levels(source: Input, levels: LevelCounts) -> None:
    if levels.levels > 1.05 * MOST_LEVELS or (not levels.is_whole and levels.capacity > MOST_LEVELS):
        raise LimitError(
            f"Column {source.column!r} has about {levels.levels:,} levels; the limit is {MOST_LEVELS:,}, and 128 MB of "
            f"their text. Exclude it, or hash it with a formula: hash({source.column}, 65536)."
        )


def _why_rows_went(counts: RowCounts, reader: Reader) -> str:
    reasons = [f"{rows:,} had {why}" for why, rows in sorted(counts.left_out.items())]
    if reader.missing.drops and counts.missing:
        reasons.append(f"most of those in {counts.missing.most_common(1)[0][0]!r}")
    if counts.held_out:
        reasons.append(f"{counts.held_out:,} were held out")
    return f"{counts.read:,} rows, {', '.join(reasons)}" if reasons else ""


def _prepared(
    table: Table, plan: Plan, stats: ColumnStats, opened: Opened[ColumnSums], options: Options, conventions: Conventions
) -> PreparedData:
    """Draw the sample, settle the design, and take the moments of its columns."""
    engine, reader = opened.engine, plan.reader
    label = _label(plan, opened, options, conventions)
    class_rows = _by_class(label, opened.result.label_rows)
    if options.validation is not None and not opened.counts.held_out:
        raise DataError(f"validation={options.validation!r} holds out no rows.")

    # With no pilot there is still a sample, for knots, bin edges and the baseline of drift.
    categories = {each.name for each in reader.inputs if each.use == "category"}
    size = sample_size(stats, categories, opened.bytes / opened.fingerprint.rows, options.sample_rows)
    sample_bytes = int(opened.bytes * min(size / stats.rows, 1) / engine.partitions)
    sample = engine if isinstance(engine, DriverEngine) else None
    is_on_driver = sample is not None or (size >= stats.rows and options.sample_rows != 0)
    sampler = None if sample else make_sampler(label, class_rows, stats, categories, size, options.seed)

    def sample_for_terms() -> list[Rows]:
        """The sample is drawn with the moments, unless a term needs it before them."""
        nonlocal sample
        if sampler and not sample:
            sample = DriverEngine(as_blocks(engine.run(sampler, "sampling", size=sample_bytes)))
        assert sample
        return sample.training_blocks

    design = learn_design(plan.terms, TrainingRows(stats, sample_for_terms, engine.run, options.min_count, plan.orders))
    description = design.describe(stats)
    center = description.center
    if not is_on_driver:
        outputs = len(label.values) if len(label.values) > 2 else 1
        require_room_in_plan(8 * outputs * int(np.count_nonzero(description.share)))
    class_weights = _class_weights(label, _by_class(label, opened.result.label_weights), options)
    encoder = Encoder(design.for_training(), label, center if center.any() else None, class_weights)
    second_pass = SampleAndMomentsPass(None if sample else sampler, encoder, reader.folds)
    found = engine.run(second_pass, "sampling and moments", size=sample_bytes + second_pass.result_bytes)
    moments = Moments.of(found.moments, center)
    _refuse_overflow(design, moments)

    bounded = [key[1] if isinstance(key, tuple) else key for key in options.bounds or ()]
    if not plan.has_intercept or INTERCEPT in bounded:
        encoder = replace(encoder, center=None)  # Centring moves the intercept, so it must be free to move.
    return PreparedData(
        options=options,
        conventions=conventions,
        plan=plan,
        design=design,
        encoder=encoder,
        moments=moments,
        description=description,
        summary=_summary(table, plan, opened.counts, class_rows),
        schema=table.saved_schema,
        checkpoint=Checkpoint(options, opened.fingerprint) if options.checkpoint else None,
        table=engine,
        sample=sample or DriverEngine(as_blocks(found.sample)),
        is_on_driver=is_on_driver,
    )


def _refuse_overflow(design: Design, moments: Moments) -> None:
    overflowed = np.flatnonzero(~np.isfinite(moments.second).all(axis=0))
    if len(overflowed):
        raise DataError(f"The values of {design.names_at(overflowed[:1])[0]!r} are too large to square. Rescale them.")


def _summary(table: Table, plan: Plan, counts: RowCounts, class_rows: np.ndarray) -> DataSummary:
    used = {each.name for each in plan.reader.inputs}
    return DataSummary(
        note=table.note,
        rows_read=counts.read,
        rows_used=int(class_rows.sum()),
        rows_held_out=counts.held_out,
        rows_left_out=dict(sorted(counts.left_out.items())),
        class_rows=tuple(map(int, class_rows)),
        columns_left_out=plan.left_out,
        missing={name: rows for name, rows in sorted(counts.missing.items()) if name in used},
        references={},
    )


def _label(plan: Plan, opened: Opened[ColumnSums], options: Options, conventions: Conventions) -> Label:
    source, rows = plan.roles.label, opened.result.label_rows
    assert source
    keeps_all = conventions.every_label_is_a_class or options.model_family.has_margin_per_class
    kind, order = source.expression.kind, plan.orders.get(source.name, ())
    try:
        label = resolve_label(source, kind, rows, options.positive, options.negative, keeps_all, order)
    except LabelError as error:
        if why := _why_rows_went(opened.counts, plan.roles):
            error.args = (f"{error} (Of {why})",)
        raise
    if not keeps_all:
        log.info("The positive class of %s is %r.", label.input.name, label.values[1])
    return label


def _by_class(label: Label, by_spelling: dict[str, int] | dict[str, float]) -> np.ndarray:
    classes = [label.classes[label_key(text)] for text in by_spelling]
    return np.bincount(classes, list(by_spelling.values()), len(label.values))


def _class_weights(label: Label, totals: np.ndarray, options: Options) -> np.ndarray | None:
    if not isinstance(options.class_weight, dict):
        return totals.mean() / totals if options.class_weight else None
    weights = np.ones(len(totals))
    for value, weight in options.class_weight.items():
        if label_key(value) not in label.classes or not weight:
            classes = ", ".join(map(repr, label.values))
            raise OptionError(
                f"class_weight cannot give {value!r} weight {weight}: it takes weights above 0 for {classes}."
            )
        weights[label.classes[label_key(value)]] = weight
    return weights
