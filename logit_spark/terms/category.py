"""A column for each level of a category, or for each bucket of its hashes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from logit_spark.data.hashing import text_hashes
from logit_spark.data.inputs import Input
from logit_spark.data.levels import composed, composed_texts, in_order
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.data.spellings import other_spellings, retyped_spellings
from logit_spark.expressions.tree import MISSING, Coefficient, Expression, Lookup, call
from logit_spark.terms.term import CodedTerm, Json, TermSpec, TrainingRows, require

OTHER = "(other)"
MOST_LEVELS = 1 << 20
_MOST_IN_SPARK_SQL = 20_000
"""Past this many levels, Spark takes longer to plan the SQL than Python takes to score a large table."""


def _category(column: Input) -> TermSpec:
    return TermSpec(Category, column, column.name)


def _hashed(column: Input, buckets: int = 65536) -> TermSpec:
    """2 to 1,048,576 buckets"""
    require(2 <= buckets <= MOST_LEVELS)
    name = f"hash({column.name})"
    return TermSpec(
        Category, replace(column, name=name, buckets=int(buckets), trims=column.expression.kind == "text"), name
    )


@dataclass(frozen=True, eq=False)
class Category(CodedTerm):
    """Levels are matched by their text."""

    pooled: tuple[str, ...] = ()
    """The rare values that make up the level `(other)`."""
    spellings: dict[str, str] = field(default_factory=dict)
    """Other texts that can only mean one of the values: its Unicode forms, and what a reader may retype it as."""
    alike_as_numbers: tuple[str, ...] = ()
    """Two levels that a column of numbers could not tell apart, such as 01 and 1, if there are any."""

    kind = "category"
    use = "category"
    words: ClassVar = {"C": _category, "factor": _category, "hash": _hashed}

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        source, counts = spec.input, training.stats.levels[spec.input.name]
        # The Unicode forms of one level are counted together.
        merged = composed_texts(counts.names).dictionary_encode()
        codes, names = np.asarray(merged.indices), np.asarray(merged.dictionary)
        weights = np.bincount(codes, counts.weights)
        shares = dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
        is_rare = np.bincount(codes, counts.rows) < training.min_count
        rare = sorted(name for name in names[is_rare] if name not in (MISSING, OTHER))
        if rare:
            shares[OTHER] = shares.get(OTHER, 0) + sum(shares.pop(name) for name in rare)
        last = [name for name in (OTHER, MISSING) if name in shares]
        own_order = list(map(composed, training.orders.get(source.name, ())))
        levels = (*in_order([name for name in shares if name not in last], own_order), *last)

        spellings, alike = other_spellings(counts.names.to_pylist()), tuple[str, ...]()
        if not (source.part or source.buckets):
            retyped = retyped_spellings(merged.dictionary, source.expression.kind)
            spellings, alike = retyped.spellings | spellings, retyped.alike_as_numbers
            source = replace(source, trims=retyped.can_trim)
        return cls(source, spec.name, levels, tuple(shares[level] for level in levels), tuple(rare), spellings, alike)

    @property
    def is_in_spark_sql(self) -> bool:  # type: ignore[override]
        return len(self.levels) + len(self.pooled) < _MOST_IN_SPARK_SQL

    def positions(self) -> dict[str, int]:
        """The column of every text that the model knows."""
        positions = {level: position for position, level in enumerate(self.levels)}
        positions |= dict.fromkeys(self.pooled, positions.get(OTHER, 0))
        return positions | {text: positions[meant] for text, meant in self.spellings.items()}

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        """The known texts' hashes in rising order, and their columns followed by that of a new level."""
        positions = self.positions()
        hashes = text_hashes(np.array(list(positions), object))
        codes = np.fromiter(positions.values(), np.intp)
        order = np.argsort(hashes)
        return hashes[order], np.append(codes[order], len(self.levels))

    def codes(self, rows: Rows) -> np.ndarray:
        levels, (hashes, codes) = rows.categories[self.input.name], self._lookup
        return codes[levels.positions(hashes)].take(levels.codes)

    def is_new(self, rows: Rows) -> np.ndarray:
        """Which rows have a level that training did not see. A missing value is none."""
        return (self.codes(rows) == len(self.levels)) & ~rows.categories[self.input.name].is_missing()

    def expression(self, coefficients: np.ndarray, missing: MissingRule) -> Expression:
        source, positions = self.input, self.positions()
        key = call(source.part, source.expression) if source.part else source.expression
        if source.trims:
            key = call("rtrim", call("to_text", key))
        if source.buckets:
            key = call("bucket", call("to_text", key), source.buckets)
        stand_in = Coefficient(coefficients[positions.pop(MISSING, -1)])
        return Lookup(key, positions, coefficients, missing.instead(source, stand_in))

    def for_training(self) -> Self:
        seen = {text: meant for text, meant in self.spellings.items() if not text.isascii()}
        return replace(self, spellings=seen)

    def to_json(self) -> Json:
        return {
            "levels": self.levels,
            "shares": self.shares,
            "pooled": self.pooled,
            "spellings": self.spellings,
            "alike_as_numbers": self.alike_as_numbers,
        }
