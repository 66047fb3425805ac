"""Timing, and the record of a run."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import tables

_LONG_SECONDS = 100
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Timed:
    seconds: float
    runs: int
    result: Any


@dataclass
class Bench:
    spark: Any
    folder: Path
    scale: float
    repeats: int
    platform: str
    is_warming_up: bool = False

    def table(self, name: str) -> Path:
        return tables.parquet(name, self.folder, self.scale)

    def frame(self, path: Path) -> Any:
        return self.spark.read.parquet(str(path))

    def time(self, work: Callable[[], Any]) -> Timed:
        """The median of a few runs. Work that takes minutes is run once: its noise is small beside the ratios."""
        times = []
        while len(times) < self.repeats and not (times and times[0] > _LONG_SECONDS):
            started = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - started)
        return Timed(statistics.median(times), len(times), result)

    def compare(self, work: str, peer: str, target: float, ours: Timed, theirs: Timed, objectives=None) -> None:
        """`objectives` are ours and theirs. A run counts only if ours is no worse."""
        convergence = getattr(getattr(ours.result, "model", None), "convergence", None)
        self.note(
            work=work,
            peer=peer,
            target=target,
            ours=round(ours.seconds, 3),
            theirs=round(theirs.seconds, 3),
            ratio=round(theirs.seconds / ours.seconds, 2),
            runs=[ours.runs, theirs.runs],
            passes=convergence and convergence.passes,
            excess=objectives and objectives[0] - objectives[1],
            counts=not objectives or objectives[0] <= objectives[1] + _ROUNDING,
        )

    def note(self, **figures: Any) -> None:
        if not self.is_warming_up:
            line = json.dumps({"platform": self.platform, "scale": self.scale, **figures})
            print(line, file=sys.stderr, flush=True)
            with open(self.folder / "results.jsonl", "a") as results:
                print(line, file=results)
