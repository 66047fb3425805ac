"""Finding the text columns of a table with types that really hold numbers or dates, at little cost to the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logit_spark.column_type import ColumnType, Path
from logit_spark.data.inputs import Input
from logit_spark.data.reader import batch_names
from logit_spark.engine.table import Batches, Feed
from logit_spark.engine.transfer import select_inputs
from logit_spark.expressions.to_arrow import column_at
from logit_spark.expressions.tree import Column
from logit_spark.readers.evidence import Evidence, examine, looks_typed
from logit_spark.readers.request import Request
from logit_spark.readers.survey import Examiner, on_executors, summed
from logit_spark.readers.tables import Source

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SAMPLE_ROWS = 1000
_WHOLE_TALLY = 100_000
"""A fit that counts fewer levels than this has seen them all."""


def suspects(source: Source, texts: Sequence[Path], request: Request) -> list[Path]:
    """The fields to examine at once. For the others, the first pass of a fit is a free sample."""
    kinds = {path: request.known.get(".".join(path), "other") for path in texts}
    expected = [path for path, kind in kinds.items() if kind not in ("text", "other")]
    unknown = [path for path, kind in kinds.items() if kind == "other"]
    if request.is_fit and not source.is_text_file:
        unknown = [path for path in unknown if path[-1].casefold() in request.needed_early]
    if not unknown or source.is_streaming:
        return expected
    local = source.local(_columns(unknown))
    samples = _spark_sample(source, unknown) if local is None else [_spread(column_at(local, p)) for p in unknown]
    sampled = zip(unknown, samples, strict=True)
    return expected + [path for path, cells in sampled if may_be_typed(source, path, cells, None, request)]


def may_be_typed(source: Source, path: Path, cells: pa.Array, counts: pa.Array | None, request: Request) -> bool:
    """Whether a field is worth examining, by a sample of its cells, or by its distinct values and their counts."""
    name = ".".join(path)
    missing = request.missing(name)
    if name in source.declared_text or not looks_typed(cells, counts, missing):
        return False
    if counts is None or len(cells) >= _WHOLE_TALLY:
        return True
    # These are all its values, so they can show that it holds codes, and spare the table a pass.
    evidence = examine(cells, missing)
    if name in request.categorical:
        return evidence.filled < evidence.cells
    return source.is_all_text or name in source.mixed or not evidence.is_only_digits


def evidence_of(source: Source, paths: Sequence[Path], request: Request) -> dict[str, Evidence]:
    """What all the cells of some fields say. A stream's cannot be seen beforehand, so it must be as in training."""
    names = [".".join(path) for path in paths]
    if not paths or source.is_streaming:
        return {name: Evidence() for name in names}
    examiner = Examiner.of(names, request)
    if (local := source.local(_columns(paths))) is not None:
        found = _examined(examiner, paths, iter, iter(local.to_batches()))
    else:
        feed, sent = source.feed(_columns(paths)), paths
        if feed is None:
            feed, sent = Feed(_selected(source, paths)), [(name,) for name in batch_names(len(paths))]
        task = partial(_examined, examiner, sent, feed.decode)
        found = summed(on_executors(feed.frame, task, "find the columns' types"))
    return {name: found[name] for name in names}


def _examined(
    examiner: Examiner, paths: Sequence[Path], decode: Callable[[Batches], Batches], batches: Batches
) -> dict[str, Evidence]:
    names = list(examiner.missing)
    flat = (pa.record_batch([column_at(batch, path) for path in paths], names=names) for batch in decode(batches))
    return summed(map(examiner, flat))


def _columns(paths: Sequence[Path]) -> list[str]:
    return list(dict.fromkeys(path[0] for path in paths))


def _selected(source: Source, paths: Sequence[Path]) -> DataFrame:
    return select_inputs(
        source, [Input(".".join(path), "category", Column(path, ColumnType("text"))) for path in paths]
    )


def _spread(column: pa.ChunkedArray) -> pa.Array:
    cells = column.drop_null()
    return cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_ROWS + 1)).combine_chunks()


def _spark_sample(source: Source, paths: Sequence[Path]) -> list[pa.Array]:
    starts = [f"left({name}, 100)" for name in batch_names(len(paths))]
    rows = _selected(source, paths).selectExpr(*starts).take(_SAMPLE_ROWS)
    return [pa.array([row[position] for row in rows], pa.string()) for position in range(len(paths))]
