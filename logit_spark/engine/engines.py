"""An engine runs an operation over all of a table's blocks. The one for Spark is in `on_spark`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from logit_spark.data.rows import Rows
from logit_spark.data.sums import Result
from logit_spark.engine.envelope import Operation


class Engine:
    """Holds a table's rows somewhere, and runs passes over them."""

    passes = 0
    """Spark passes over the rows so far."""
    partitions = 1
    mode: Literal["driver", "staged", "streamed"] = "driver"
    """Where the rows are: on the driver, staged on executors, or streamed from the source."""

    def run(self, operation: Operation[Result], name: str, *, size: int = 0, held_out: bool = False) -> Result:
        """Merge the operation's results over all partitions. `size` is about the bytes of one result."""
        raise NotImplementedError


class DriverEngine(Engine):
    """Blocks in the driver's memory, which took some Spark `passes` to get there."""

    def __init__(self, blocks: Sequence[Rows], passes: int = 0) -> None:
        self.blocks, self.passes = blocks, passes

    @property
    def training_blocks(self) -> list[Rows]:
        """The blocks that are not held out."""
        return [rows for rows in self.blocks if not rows.held_out]

    def run(self, operation: Operation[Result], name: str, *, size: int = 0, held_out: bool = False) -> Result:
        return operation(rows for rows in self.blocks if rows.held_out == held_out)


class ThinnedEngine(Engine):
    """One in `step` of another engine's rows, weighted to stand for them all."""

    def __init__(self, engine: Engine, step: int) -> None:
        self._engine, self._step = engine, step

    def run(self, operation: Operation[Result], name: str, *, size: int = 0, held_out: bool = False) -> Result:
        thinned = partial(_on_every, self._step, operation)
        return self._engine.run(thinned, f"{name}, of one row in {self._step}", size=size, held_out=held_out)


def _on_every(step: int, operation: Operation[Result], blocks: Iterator[Rows]) -> Result:
    def thinned(rows: Rows) -> Rows:
        kept = np.arange(0, len(rows), step)
        return replace(rows[kept], weight=rows.weights[kept] * (len(rows) / len(kept)))

    return operation(map(thinned, blocks))
