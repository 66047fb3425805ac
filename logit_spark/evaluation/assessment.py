"""The last step of a fit: metrics, a baseline for drift, and a look for leaks."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.engine.engines import DriverEngine, Engine
from logit_spark.evaluation.drift import Baseline, Watched
from logit_spark.evaluation.leaks import suspicious_columns
from logit_spark.evaluation.metrics import Measure, scores_of
from logit_spark.evaluation.results import Evaluation, listed
from logit_spark.model.json_values import as_json
from logit_spark.model.result import Finding, FitResult
from logit_spark.scoring.scorer import Scorer

# The baseline and the search for leaks use about this many cells, and a number of rows within these limits.
_CELLS, _LEAST_ROWS, _MOST_ROWS = 400_000, 2_000, 20_000
_LEAST_SAMPLE = 200
"""Training metrics are not computed from a sample smaller than this."""


def assess(
    fitted: FitResult, sample: DriverEngine, is_whole: bool, engine: Engine
) -> tuple[dict[str, Any], list[Finding]]:
    """The JSON for `FitResult.assessment`, and what deserves attention. `sample` holds all or some training rows."""
    margins = Scorer.of(fitted).margins_of
    measure = Measure(fitted.family, margins, len(fitted.estimates), fitted.label.classes_of)
    blocks = sample.training_blocks
    assessment, findings, baseline = {}, [], None

    if is_whole or sum(map(len, blocks)) >= _LEAST_SAMPLE:
        sums = sample.run(measure, "training metrics")
        training = replace(Evaluation.of(fitted, sums, measure.rankings(sums, sample.run)), from_sample=not is_whole)
        rows = _few_rows(fitted, blocks)
        watched = Watched.of(fitted.design, fitted.estimates, rows)
        baseline = Baseline.of(watched, rows, scores_of(fitted.family, margins(rows)), fitted.account.rows_used)
        assessment = {"training": training.to_dict(), "baseline": as_json(baseline.to_dict())}
        findings = _leaks(suspicious_columns(watched, rows, fitted.label.classes_of(rows)))

    if held_out := fitted.account.rows_held_out:
        run = partial(engine.run, held_out=True)
        measure = replace(measure, baseline=baseline)
        sums = run(measure, "evaluating held-out rows", size=measure.size(held_out // engine.partitions))
        drift = baseline.compare(sums.drift, sums.rows, fitted.classes) if baseline and sums.drift else None
        validation = Evaluation.of(fitted, sums, measure.rankings(sums, run), drift)
        assessment["validation"] = validation.to_dict()
        findings += validation.findings
    return assessment, findings


def stored(fitted: FitResult, which: str) -> Evaluation | None:
    """The evaluation of the "training" or the "validation" rows, as the fit left it."""
    return Evaluation.from_dict(fitted, fitted.assessment[which]) if which in fitted.assessment else None


def _few_rows(fitted: FitResult, blocks: list[Rows]) -> Rows:
    """A weighted sample in which a rare class keeps its rows."""
    classes = [fitted.label.classes_of(rows) for rows in blocks]
    counts = np.bincount(np.concatenate(classes))
    columns = sum(100 if each.use == "vector" else 1 for each in fitted.design.inputs)
    wanted = np.clip(_CELLS // max(columns, 1), _LEAST_ROWS, _MOST_ROWS)
    # Every row has the same chance, and half as many rows again are shared equally among the classes.
    chances = np.minimum(wanted / counts.sum() + wanted / len(counts) / np.maximum(counts, 1) / 2, 1)
    random, pieces = np.random.default_rng(0), []
    for rows, its_classes in zip(blocks, classes, strict=True):
        kept = np.flatnonzero(random.random(len(rows)) < chances[its_classes])
        piece = rows[kept]
        pieces.append(replace(piece, weight=piece.weights / chances[its_classes[kept]]))
    return Rows.concatenate(pieces)


def _leaks(aucs: dict[str, float]) -> list[Finding]:
    if not aucs:
        return []
    named = listed([f"{name} (AUC {auc:.3f})" for name, auc in aucs.items()])
    advice = "Exclude any column that is known only after the outcome."
    return [Finding("leak", f"One column alone predicts the label suspiciously well: {named}. {advice}")]
