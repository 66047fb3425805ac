"""The gate that a new model must pass, and its promotion. Either may be repeated safely."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from logit_spark.api import Model, load
from logit_spark.errors import DataError, OptionError, OutputError
from logit_spark.evaluation.results import Evaluation
from logit_spark.model.file import dumps
from logit_spark.readers.sources import Data
from logit_spark.storage.access import in_full
from logit_spark.storage.writers import check_output, is_vacant, read_file

_LOWER_IS_BETTER = ("log_loss", "brier")


@dataclass(frozen=True)
class Decision:
    """The gate's verdict. It holds only for the two models with these fingerprints."""

    accepted: bool
    metric: str
    tolerance: float
    rows: int
    candidate: str
    candidate_value: float
    candidate_fingerprint: str
    serving: str
    serving_value: float | None
    serving_fingerprint: str | None

    def __str__(self) -> str:
        rival = f"there is no model in service at {self.serving}"
        if self.serving_value is not None:
            rival = f"the model in service has {self.serving_value:.6g}"
        verdict = "Accepted" if self.accepted else "Rejected"
        return (
            f"{verdict}: on {self.rows:,} rows the candidate has {self.metric} {self.candidate_value:.6g}, and {rival}."
        )


def decide(
    data: Data, candidate: str, serving: str, metric: str, tolerance: float, options: dict[str, Any]
) -> Decision:
    """Evaluate both models on the same rows, and accept the candidate unless it is worse by over `tolerance`."""
    new, old = load(candidate), _in_service(serving)
    evaluation = new.evaluate(data, **options)
    new_value = _figure(evaluation, metric)
    old_value, accepted = None, True
    if old:
        _require_same_task(new, old)
        baseline = old.evaluate(data, **options)
        # Models that drop rows for different columns may drop different rows, even if equally many.
        may_differ = "missing values" in evaluation.rows_left_out and new.design.inputs != old.design.inputs
        if may_differ or baseline.rows != evaluation.rows:
            raise DataError(
                f"The candidate ({evaluation.rows:,} rows) and the model in service ({baseline.rows:,}) drop different "
                "rows, so they cannot be compared. Pick rows that both can score with --where."
            )
        old_value = _figure(baseline, metric)
        accepted = (new_value - old_value if metric in _LOWER_IS_BETTER else old_value - new_value) <= tolerance
    return Decision(
        accepted=accepted,
        metric=metric,
        tolerance=tolerance,
        rows=evaluation.rows,
        candidate=in_full(candidate),
        candidate_value=new_value,
        candidate_fingerprint=_fingerprint(new),
        serving=in_full(serving),
        serving_value=old_value,
        serving_fingerprint=_fingerprint(old) if old else None,
    )


def read_decision(path: str) -> Decision:
    """The decision that the gate command wrote."""
    try:
        return Decision(**json.loads(read_file(path)))
    except (OSError, ValueError, TypeError):
        raise OptionError(f"There is no decision at {path}. Run logit-spark gate with that --output.") from None


def carry_out(decision: Decision) -> str:
    """Promote the candidate if it was accepted, and say what was done."""
    if not decision.accepted:
        return f"The gate rejected {decision.candidate}, so {decision.serving} is unchanged."
    old = _in_service(decision.serving)
    in_service = _fingerprint(old) if old else None
    if in_service == decision.candidate_fingerprint:
        return f"{decision.candidate} is already in service at {decision.serving}."
    if in_service != decision.serving_fingerprint:
        raise OutputError(f"The model in service at {decision.serving} has changed since the gate. Run the gate again.")
    new = load(decision.candidate)
    if _fingerprint(new) != decision.candidate_fingerprint:
        raise OutputError(f"The candidate {decision.candidate} has changed since the gate. Run the gate again.")
    new.save(decision.serving, overwrite=True)
    return f"Promoted {decision.candidate} to {decision.serving}."


def _in_service(path: str) -> Model | None:
    # This also undoes or finishes a promotion that was killed.
    check_output(path, overwrite=True)
    return None if is_vacant(path) else load(path)


def _require_same_task(new: Model, old: Model) -> None:
    tasks = [
        {"label": each.label.input.name, "classes": each.label.classes, "weight": each.weight and each.weight.column}
        for each in (new, old)
    ]
    for name in tasks[0]:
        if tasks[0][name] != tasks[1][name]:
            raise DataError(
                f"The candidate has the {name} {tasks[0][name]!r} and the model in service {tasks[1][name]!r}, so they "
                "cannot be compared. Give the new kind of model its own --serving folder."
            )


def _figure(evaluation: Evaluation, metric: str) -> float:
    if metric not in evaluation.metrics:
        raise DataError(f"These rows give no {metric} for this model. Use labelled rows, or another --metric.")
    return evaluation.metrics[metric]


def _fingerprint(model: Model) -> str:
    return hashlib.sha256(dumps(model)).hexdigest()
