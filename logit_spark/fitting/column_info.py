"""What a fit knows of each column of the design: its scale, whether it is a reference level, and its name."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from logit_spark.data.label import ClassValue, label_key
from logit_spark.data.levels import composed, level_text
from logit_spark.errors import OptionError, suggestion
from logit_spark.fitting.moments import Moments
from logit_spark.terms.term import Factor

if TYPE_CHECKING:
    from logit_spark.fitting.preparation import PreparedData

_FEWEST_REFERENCE_ROWS = 5
_Key = TypeVar("_Key", bound=str | tuple[ClassValue, str])
_Value = TypeVar("_Value")


class ColumnInfo:
    """Facts about the design's columns. Each array has an entry for each column."""

    def __init__(self, data: "PreparedData") -> None:
        self.design, self._data, self._moments = data.design, data, data.moments
        self.exists = np.append(data.plan.has_intercept, data.description.exists[1:])
        """False for the slots that only scoring uses, and for the intercept if there is none."""

    @cached_property
    def units(self) -> np.ndarray:
        """A typical change in each column: 1 for an indicator, a usual value of a sparse one, else a deviation."""
        moments = self._moments
        means, variances = moments.means, moments.variances
        is_flag = np.isclose(variances, means * (1 - means), rtol=1e-9, atol=0)
        usual = np.sqrt((variances + means**2) * moments.rows / np.maximum(self._data.support, 1))
        units = np.where(self._data.description.is_sparse, usual, moments.deviations)
        units[self.design.is_indicator | is_flag] = 1
        return np.where(units > 0, units, np.maximum(np.abs(means), 1e-150))

    @cached_property
    def repeats(self) -> np.ndarray:
        """The rows of each (class, level). In a table of counts, which has whole weights, each row is that many."""
        class_weights = self._data.encoder.class_weights
        weighted = self._moments.by_class / (1 if class_weights is None else class_weights[:, None])
        is_whole = np.allclose(weighted[:, 0], weighted[:, 0].round(), rtol=1e-13, atol=1e-6)
        return weighted.round() if is_whole and weighted[:, 0].sum() > self._moments.rows else self._moments.counts

    def scales(self, standardize: bool, moments: Moments) -> np.ndarray:
        """The scale of each column's penalty. A level gets 1: a rare one's deviation would leave it unpenalised."""
        if not standardize:
            return np.ones(len(self.units))
        return np.where(self.design.is_number, moments.deviations, self.units)

    def named(
        self, given: Mapping[_Key, _Value], option: str, outputs: int
    ) -> Iterator[tuple[int | slice, np.ndarray, _Value]]:
        """The outputs, columns and value of each entry of an option. A coefficient's entry overrides its term's."""
        by_term: dict[str, list[int]] = {}
        for term, span in self.design.spans:
            if option == "bounds" and not all(factor.takes_bounds for factor in term.factors):
                continue
            column = [term.factors[0].input.column] if len(term.factors) == 1 else []
            for name in {term.name, *column}:
                by_term.setdefault(name, []).extend(range(span.start, span.stop))
        by_coefficient = {composed(name): [at] for at, name in enumerate(self.design.names()) if self.exists[at]}
        classes = self._data.encoder.label.classes
        for key, value in sorted(given.items(), key=lambda entry: entry[0] not in by_term):
            output: int | slice = slice(None)
            if isinstance(key, tuple):
                class_value, name = key[0], key[1]
                if outputs == 1 or label_key(class_value) not in classes:
                    raise OptionError(f"{option} names {key!r}, but {key[0]!r} is not a class of a multinomial model.")
                output = classes[label_key(class_value)]
            else:
                name = key
            columns = by_term.get(name) or by_coefficient.get(composed(str(name)))
            if not columns:
                hint = suggestion(str(name), [*by_term, *list(by_coefficient)[:10_000]])
                raise OptionError(f"{option} names {name!r}, which is not a column or term of the model. {hint}")
            yield output, np.array(columns), value

    def references(self, chosen: Mapping[str, object], penalized: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        """Which columns are reference levels, and their names. A penalised column has none.

        As in R, a category within a term drops a level if the term without it is in the model too.
        """
        coded = {factor.name for factor in self.design.factors if factor.level_names}
        for name in chosen.keys() - coded:
            raise OptionError(
                f"reference names {name!r}, which is not a category of the model. {suggestion(name, coded)}"
            )
        present = {frozenset(map(id, term.factors)) for term in self.design.terms}
        has_constant = bool(self.exists[0])
        is_reference, names = np.zeros(self.design.width, bool), {}
        for term, span in self.design.spans:
            for axis, factor in enumerate(term.factors):
                if not factor.level_names:
                    continue
                level = self._reference_level(factor, chosen)
                rest = frozenset(map(id, term.factors)) - {id(factor)}
                if (penalized[:, span] & self.exists[span]).any():
                    continue
                is_spanned = rest in present if rest else has_constant
                if is_spanned:
                    np.moveaxis(is_reference[span].reshape(term.shape), axis, 0)[level] = True
                    names[factor.name] = factor.level_names[level]
                has_constant = has_constant or not rest
        return is_reference, names

    def _reference_level(self, factor: Factor, chosen: Mapping[str, object]) -> int:
        if factor.name in chosen:
            level = level_text(chosen[factor.name])
            if level not in factor.level_names:
                hint = suggestion(level, factor.level_names)
                raise OptionError(f"reference names the level {level!r}, which {factor.name!r} does not have. {hint}")
            return factor.level_names.index(level)
        if factor.input.name in self._data.plan.orders:
            return 0
        span = self._main_effect(factor)
        if span is None or self.repeats[:, span.start].min() >= _FEWEST_REFERENCE_ROWS:
            return 0
        return int(self.repeats[:, span].sum(axis=0).argmax())

    def _main_effect(self, factor: Factor) -> slice | None:
        return next((span for term, span in self.design.spans if term is factor), None)
