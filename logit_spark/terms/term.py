"""What every term can do. A new kind extends `NumericTerm` or `CodedTerm`, and is listed in `kinds`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logit_spark.data.column_stats import ColumnStats
from logit_spark.data.inputs import Input, Use
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.expressions.tree import Coefficient, Expression, call
from logit_spark.linalg.builder import BlockBuilder
from logit_spark.linalg.parts import OneHot

Json = dict[str, Any]


@dataclass(frozen=True)
class TermSpec:
    """A term that is asked for, before anything is learnt from the rows."""

    kind: type["Factor"]
    input: Input
    name: str
    settings: tuple = ()
    """Whatever else the kind's `learn` needs."""


@dataclass(frozen=True)
class TrainingRows:
    """What a term can learn from."""

    stats: ColumnStats
    sample: Callable[[], list[Rows]]
    """Some weighted rows that stand for all. On a large table, the first call costs a pass."""
    run: Callable[[Callable, str], Any]
    """Runs a named pass of the term's own over all the rows."""
    min_count: int = 1
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The levels of each input that has an order of its own."""


class Description(NamedTuple):
    """What a fit must know of some columns of the design matrix. Each array has an entry for each column."""

    exists: np.ndarray
    """False for a slot that only scoring uses."""
    share: np.ndarray
    """About the share of rows in which it is not zero."""
    center: np.ndarray
    """What to subtract from it, so that the arithmetic keeps its digits."""
    is_sparse: np.ndarray
    """Whether its usual value says more about its scale than its deviation does."""


class Term(ABC):
    """A column or a formula's term, with what it learnt in training. It gives `size` columns of the design matrix."""

    name: str
    is_in_spark_sql: ClassVar[bool] = False
    """Whether Spark computes its `expression` more quickly than Python would `encode` it."""
    has_joint_test: ClassVar[bool] = True

    @property
    @abstractmethod
    def factors(self) -> tuple["Factor", ...]:
        """What it is the product of. Its coefficients form an array with an axis for each."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many columns it gives."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each factor."""
        return tuple(factor.size for factor in self.factors)

    @property
    def is_indicator(self) -> np.ndarray | bool:
        """Whether its columns, or each of them, hold only 0 and 1."""
        return False

    @property
    def is_number(self) -> np.ndarray | bool:
        """Whether its columns, or each of them, are standardised by their deviation."""
        return False

    @abstractmethod
    def names(self) -> list[str]:
        """The name of each column's coefficient."""

    def names_at(self, columns: list[int]) -> list[str]:
        """The names of a few columns."""
        return list(map(self.names().__getitem__, columns))

    @abstractmethod
    def encode(self, rows: Rows, span: slice, block: BlockBuilder) -> None:
        """Add its columns to a block of the design matrix, at `span`."""

    @abstractmethod
    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        """Its share of the margin, for Spark and the exports. `coefficients` are shaped (size, outputs)."""

    @abstractmethod
    def describe(self, stats: ColumnStats) -> Description:
        """What its columns are like in the training rows."""

    def with_unseen(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Coefficients, shaped (outputs, size), with the mean effect for whatever training did not see."""
        return coefficients

    def for_training(self) -> Self:
        """Without what only other rows need, since every pass sends it to the executors."""
        return self


@dataclass(frozen=True, eq=False)
class Factor(Term):
    """A term of one input. A subclass is a kind of term."""

    input: Input
    name: str

    kind: ClassVar[str]
    """Its name in a model file."""
    words: ClassVar[dict[str, Callable[..., TermSpec]]] = {}
    """The functions that ask for it in a formula. Each takes an `Input`, then the user's other arguments."""
    use: ClassVar[Use] = "number"
    """How those functions' first argument is read."""
    fills_missing: ClassVar[bool] = False
    """Whether a missing number takes the mean, and so needs a flag beside it."""
    takes_bounds: ClassVar[bool] = True
    """Whether `bounds` that name its column are meant for it."""

    @property
    def factors(self) -> tuple["Factor", ...]:
        return (self,)

    @property
    def level_names(self) -> tuple[str, ...]:
        """Of a factor with levels, one of which may be the reference."""
        return ()

    @classmethod
    @abstractmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        """The term that a spec asks for."""

    @abstractmethod
    def to_json(self) -> Json:
        """What it learnt, for the model file. A change to this needs a new format version."""

    @classmethod
    def from_json(cls, source: Input, name: str, content: Json) -> Self:
        """The inverse of `to_json`. This one serves if its keys are the constructor's."""
        learnt = {key: tuple(value) if isinstance(value, list) else value for key, value in content.items()}
        return cls(source, name, **learnt)


class NumericTerm(Factor):
    """A term whose columns are functions of one number."""

    @abstractmethod
    def values(self, rows: Rows) -> np.ndarray:
        """Shaped (size, rows)."""

    @abstractmethod
    def basis(self, missing: MissingRule) -> list[Expression]:
        """The same, as an expression for each column."""

    @property
    def is_number(self) -> bool:
        return True

    def names(self) -> list[str]:
        return [f"{self.name}[{number + 1}]" for number in range(self.size)]

    def encode(self, rows: Rows, span: slice, block: BlockBuilder) -> None:
        block.add_dense(self.values(rows), np.arange(span.start, span.stop))

    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        products = zip(self.basis(missing), coefficients, strict=True)
        return call("sum", *(call("*", value, Coefficient(each)) for value, each in products))

    def describe(self, stats: ColumnStats) -> Description:
        ones = np.ones(self.size, bool)
        return Description(exists=ones, share=np.ones(self.size), center=np.zeros(self.size), is_sparse=~ones)


@dataclass(frozen=True, eq=False)
class CodedTerm(Factor):
    """A term with a column for each level, and a last one for any level that training did not see."""

    levels: tuple[str, ...]
    shares: tuple[float, ...]
    """Each level's share of the training weight."""

    @abstractmethod
    def codes(self, rows: Rows) -> np.ndarray:
        """Each row's column."""

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    @property
    def level_names(self) -> tuple[str, ...]:
        return self.levels

    @property
    def is_indicator(self) -> bool:
        return True

    def names(self) -> list[str]:
        return [f"{self.name}={level}" for level in (*self.levels, "(unseen)")]

    def encode(self, rows: Rows, span: slice, block: BlockBuilder) -> None:
        block.add(OneHot(self.codes(rows), self.size, span))

    def describe(self, stats: ColumnStats) -> Description:
        exists = np.arange(self.size) < len(self.levels)
        return Description(exists, np.append(self.shares, 0), np.zeros(self.size), np.ones(self.size, bool))

    def with_unseen(self, coefficients: np.ndarray, means: np.ndarray) -> np.ndarray:
        # A fold may lack some levels that the table has.
        return np.where(means == 0, (coefficients @ means)[:, None], coefficients)


def require(condition: bool) -> None:
    """For the arguments of a formula's word. The formula turns this into an error that shows the word's usage."""
    if not condition:
        raise ValueError
