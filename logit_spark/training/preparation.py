"""Reads a table for a fit: the census, the label, the design, the pilot's sample and the terms' moments."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logit_spark.engine.engines import DriverEngine, Engine
from logit_spark.engine.limits import require_room_in_plan
from logit_spark.engine.opening import Layout, Opened, open_table
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, LabelError, OptionError
from logit_spark.features.design import INTERCEPT, Design
from logit_spark.features.label import Label, describe_counts, label_key, resolve_label
from logit_spark.features.reader import UNCOMPOSED, Reader, tallied
from logit_spark.features.rows import MISSING_HASH
from logit_spark.kernels.sums import Sums
from logit_spark.model.record import Account
from logit_spark.options import Options
from logit_spark.passes.cases import Encoder
from logit_spark.passes.census import Census
from logit_spark.passes.survey import Moments, Survey
from logit_spark.stats.profile import Profile
from logit_spark.training import encoding
from logit_spark.training.encoding import Counts
from logit_spark.training.formula import MOST_LEVELS
from logit_spark.training.plan import Plan, make_plan
from logit_spark.training.sampling import as_blocks, make_sampler, sample_size
from logit_spark.training.threads import one_blas_thread

log = logging.getLogger("logit_spark")

_SUSPECT_LEVELS = 1 << 17
"""A possible identifier is tallied this far at first, so that a billion of them cost little."""


@dataclass(frozen=True)
class Training:
    """A table, ready to be fitted."""

    plan: Plan
    design: Design
    encoder: Encoder
    profile: Profile
    support: np.ndarray
    """About how many rows each column is not zero in."""
    account: Account
    reading: dict
    """The table's own."""
    fingerprint: Sums
    source: Engine
    """The engine that read the table, and counts the passes."""
    engine: Engine
    """The engine to iterate on: the driver's, if the table fits there."""
    held_out: Engine
    """An engine that has the held-out rows."""
    sample: DriverEngine
    """Some of the rows, weighted to stand for them all; or all of a small table."""
    has_pilot: bool

    @property
    def is_on_driver(self) -> bool:
        return self.engine is self.sample

    @property
    def sample_rows(self) -> int:
        return sum(len(rows) for rows in self.sample.blocks if not rows.held_out)


@contextmanager
def prepared(table: Table, options: Options, *, plain: bool = False) -> Iterator[Training]:
    """`plain` prepares for MLlib's conventions, in which every label value is a class."""
    plan = make_plan(table, options)
    layout = Layout(options.where, options.sample_rows, options.num_partitions, options.aggregation_depth)
    earlier_passes = 0
    while True:
        reader = plan.reader
        short = {each.name for each in plan.suspects.inputs}
        categories = [each for each in reader.inputs if each.kind == "category"]
        census = Census({each.name: _SUSPECT_LEVELS if each.name in short else MOST_LEVELS + 1 for each in categories})
        with one_blas_thread(), open_table(table, reader, census, layout) as opened:
            opened.engine.passes += earlier_passes
            earlier_passes = opened.engine.passes
            if (retyped := table.retyped(_levels_seen(reader, opened.sums))) is not table:
                log.info("%s", retyped.note)
                table, plan = retyped, make_plan(retyped, options)
                continue
            plan, must_reread = _settle_columns(plan, reader, opened.sums, options)
            if not must_reread:
                yield _survey(table, plan, Counts(opened.sums, reader.inputs), opened, options, plain)
                return


def _levels_seen(reader: Reader, sums: Sums) -> dict[str, tuple[pa.Array, pa.Array]]:
    """The distinct values of the label and of each category, with their rows."""
    found = {}
    for name, tally in sums.get("levels", {}).items():
        is_value = tally.hashes != MISSING_HASH
        found[name] = tally.names.filter(pa.array(is_value)), pa.array(tally.rows[is_value])
    if reader.label and (counts := sums.get("label rows")):
        found[reader.label.name] = pa.array(counts.keys()), pa.array(counts.values())
    return found


def _settle_columns(plan: Plan, reader: Reader, sums: Sums, options: Options) -> tuple[Plan, bool]:
    """The plan without its identifiers, and whether the table must be read again under it."""
    missing = tallied(sums["account"], "missing")
    if "label rows" not in sums:
        why = _why_rows_went(sums, reader)
        raise DataError(
            f"There are no rows to fit (of {why})." if why else "There are no rows to fit: the table is empty."
        )
    counts = Counts(sums, reader.inputs)
    identifiers = encoding.identifiers(plan, counts)
    plan = plan.without(identifiers)
    gaps = {each.name: missing[each.name] for each in plan.reader.inputs if each.name in missing}
    if gaps and options.missing == "error":
        raise DataError(
            f"Values are missing in {describe_counts(gaps)}. Use missing=indicator or missing=drop, or exclude them."
        )
    categories = [each for each in plan.reader.inputs if each.kind == "category"]
    for source in categories:
        encoding.refuse_too_many_levels(source, counts.levels[source.name])
    if sums["account"][UNCOMPOSED] and not reader.composes_clusters:  # Spark may have parted one cluster's rows.
        return replace(plan, roles=replace(plan.roles, composes_clusters=True)), True
    dropped_rows_for_nothing = options.missing == "drop" and any(each.name in missing for each in identifiers)
    return plan, dropped_rows_for_nothing or not all(counts.levels[each.name].is_whole for each in categories)


def _why_rows_went(sums: Sums, reader: Reader) -> str:
    reasons = [f"{rows:,} had {why}" for why, rows in tallied(sums["account"], "left out").items()]
    if reader.missing == "drop" and (missing := tallied(sums["account"], "missing")):
        reasons.append(f"most of those in {max(missing, key=missing.__getitem__)!r}")
    if held_out := sums["account"]["held out"]:
        reasons.append(f"{held_out:,} were held out")
    return f"{sums['account']['read']:,} rows, {', '.join(reasons)}" if reasons else ""


def _survey(table: Table, plan: Plan, counts: Counts, opened: Opened, options: Options, plain: bool) -> Training:
    """Draw the sample, settle the design, and take the moments of its terms."""
    sums, reader = opened.sums, plan.reader
    label = _label(plan, sums, options, plain)
    class_rows = _by_class(label, sums["label rows"])
    if options.validation is not None and not sums["account"]["held out"]:
        raise DataError(f"validation={options.validation!r} holds out no rows.")

    # With no pilot there is still a sample, for knots, bin edges and the baseline of drift.
    categories = {each.name for each in reader.inputs if each.kind == "category"}
    size = sample_size(counts, categories, sums["bytes"] / sums["seen"]["rows"], options.sample_rows)
    sampler = None if opened.whole else make_sampler(label, class_rows, counts, categories, size, options.seed)
    engine, sample = opened.whole or opened.engine, opened.whole
    sample_bytes = int(sums["bytes"] * min(size / counts.rows, 1) / engine.partitions)
    if sampler and encoding.needs_quantiles(plan):
        drawn = engine.run(Survey(sampler, None), "sampling", size=sample_bytes)
        sampler, sample = None, DriverEngine(as_blocks(drawn["sample"]))

    training_rows = [rows for rows in sample.blocks if not rows.held_out] if sample else []
    design = encoding.build_design(plan, counts, options.min_count, training_rows)
    center, support = encoding.center_and_support(design, counts)
    fits_on_driver = size >= counts.rows and options.sample_rows != 0
    if not (opened.whole or fits_on_driver):
        outputs = len(label.values) if len(label.values) > 2 else 1
        require_room_in_plan(8 * outputs * int(np.count_nonzero(support)))
    class_weights = _class_weights(label, _by_class(label, sums["label weights"]), options)
    encoder = Encoder(design.for_training_rows(), label, center if center.any() else None, class_weights)
    moments = Moments(encoder, reader.folds)
    surveyed = engine.run(Survey(sampler, moments), "sampling and moments", size=sample_bytes + moments.result_bytes)
    sample = sample or DriverEngine(as_blocks(surveyed["sample"]))
    profile = Profile.of(surveyed, center)
    _refuse_overflow(design, profile)

    if fits_on_driver:
        engine = sample
    bounded = [key[1] if isinstance(key, tuple) else key for key in options.bounds or ()]
    if not plan.has_intercept or INTERCEPT in bounded:
        encoder = replace(encoder, center=None)  # Centring moves the intercept, so it must be free to move.
    return Training(
        plan=plan,
        design=design,
        encoder=encoder,
        profile=profile,
        support=support,
        account=_account(table, plan, sums["account"], class_rows),
        reading=table.reading,
        fingerprint=sums["seen"],
        source=opened.engine,
        engine=engine,
        held_out=opened.whole or opened.engine,
        sample=sample,
        has_pilot=engine is not sample and options.sample_rows != 0 and bool(sample.blocks),
    )


def _refuse_overflow(design: Design, profile: Profile) -> None:
    if len(overflowed := np.flatnonzero(~np.isfinite(profile.second).all(axis=0))):
        raise DataError(f"The values of {design.terms_at(overflowed[:1])[0]!r} are too large to square. Rescale them.")


def _account(table: Table, plan: Plan, counted: Counter, class_rows: np.ndarray) -> Account:
    used = {each.name for each in plan.reader.inputs}
    return Account(
        note=table.note,
        rows_read=counted["read"],
        rows_used=int(class_rows.sum()),
        rows_held_out=counted["held out"],
        rows_left_out=tallied(counted, "left out"),
        class_rows=tuple(map(int, class_rows)),
        columns_left_out=plan.left_out,
        missing={name: rows for name, rows in tallied(counted, "missing").items() if name in used},
        references={},
    )


def _label(plan: Plan, sums: Sums, options: Options, plain: bool) -> Label:
    assert plan.roles.label
    multinomial = plain or options.family == "multinomial"
    order = () if plain else plan.orders.get(plan.roles.label, ())
    try:
        label = resolve_label(
            plan.roles.label,
            plan.label_type,
            sums["label rows"],
            options.positive,
            options.negative,
            multinomial,
            order,
        )
    except LabelError as error:
        if why := _why_rows_went(sums, plan.roles):
            error.args = (f"{error} (Of {why})",)
        raise
    if not multinomial:
        log.info("The positive class of %s is %r.", label.input.name, label.values[1])
    return label


def _by_class(label: Label, by_spelling: dict[str, float]) -> np.ndarray:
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
