"""What comes back from a pass: the operation's result, inside the engine's own signals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic

from logit_spark.data.reader import RowCounts
from logit_spark.data.rows import Rows
from logit_spark.data.sums import Result, Summable
from logit_spark.errors import LogitSparkError

Operation = Callable[[Iterator[Rows]], Result]
"""A picklable function of one partition's blocks. Its results are merged over all partitions."""


@dataclass(frozen=True)
class Fingerprint:
    """Tells whether two passes saw the same rows, in any order."""

    rows: int = 0
    hash: int = 0

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, (self.hash + other.hash) % 2**64)


@dataclass
class Envelope(Summable, Generic[Result]):
    """One task's reply, or the sum of several."""

    result: Result | None = None
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    errors: list[LogitSparkError] = field(default_factory=list)
    """The user's mistakes. Raised in a task, they would make Spark retry it and log stack traces."""
    away: list[int] = field(default_factory=list)
    """The partitions whose task ran on another executor than the one that has their staged file."""
    is_lost: bool = False
    """Whether a staged file is gone."""

    # Only the first pass fills these in.
    counts: RowCounts = field(default_factory=RowCounts)
    bytes: int = 0
    """The size of all the blocks."""
    blocks: list[Rows] = field(default_factory=list)
    """The blocks of those partitions that were small enough to send along."""

    def raise_errors(self) -> None:
        """Raise the first error that a task met."""
        if self.errors:
            raise self.errors[0]

    def result_of(self, operation: Operation[Result]) -> Result:
        """The result. A table with no partitions runs no task, and gets the operation's result for no rows."""
        return operation(iter(())) if self.result is None else self.result
