"""What kind of term each column of the design is, and so its scale, its reference level and its name in options."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from logit_spark.errors import OptionError, suggestion
from logit_spark.features.design import Group
from logit_spark.features.factors import Coded, Factor, Missing, Number, Spline, Vector
from logit_spark.features.label import label_key
from logit_spark.features.levels import composed, level_text
from logit_spark.stats.profile import Profile
from logit_spark.training.preparation import Training

_FEWEST_REFERENCE_ROWS = 5


class Terms:
    def __init__(self, training: Training) -> None:
        self.design, self._training, self._profile = training.design, training, training.profile
        width = self.design.width
        self.exists = np.ones(width, bool)
        """False for the slots that only scoring uses, and for the intercept if there is none."""
        self.exists[0] = training.plan.has_intercept
        self._is_indicator, self._is_number = np.zeros(width, bool), np.zeros(width, bool)
        self._is_sparse = np.zeros(width, bool)
        for group, span in self.design.spans:
            self._describe(group, span)

    def _describe(self, group: Group, span: slice) -> None:
        exists = self.exists[span].reshape(group.shape)
        for axis, factor in enumerate(group.factors):
            if isinstance(factor, Coded):
                np.moveaxis(exists, axis, 0)[-1] = False
        if isinstance(vector := group.only, Vector):
            entries = slice(span.start, span.start + len(vector.means))
            self._is_number[entries], self._is_indicator[entries.stop : span.stop] = True, True
            self._is_sparse[entries] = self._training.support[entries] < self._profile.rows / 2
            exists[-1] = self._profile.means[span.stop - 1] > 0
            if vector.input.open_width:  # An index that a LIBSVM file never uses is no term of it.
                self.exists[entries] = self._training.support[entries] > 0
        else:
            self._is_indicator[span] = all(isinstance(factor, Coded | Missing) for factor in group.factors)
            self._is_number[span] = all(isinstance(factor, Number | Spline) for factor in group.factors)
            self._is_sparse[span] = not self._is_number[span.start]

    @cached_property
    def units(self) -> np.ndarray:
        """A typical change in each term: 1 for an indicator, a usual value of a sparse term, else a deviation."""
        profile = self._profile
        means, variances = profile.means, profile.variances
        is_flag = np.isclose(variances, means * (1 - means), rtol=1e-9, atol=0)
        usual = np.sqrt((variances + means**2) * profile.rows / np.maximum(self._training.support, 1))
        units = np.where(self._is_indicator | is_flag, 1, np.where(self._is_sparse, usual, profile.deviations))
        return np.where(units > 0, units, np.maximum(np.abs(means), 1e-150))

    @cached_property
    def repeats(self) -> np.ndarray:
        """The rows of each (class, level). In a table of counts, which has whole weights, each row is that many."""
        class_weights = self._training.encoder.class_weights
        weighted = self._profile.by_class / (1 if class_weights is None else class_weights[:, None])
        is_whole = np.allclose(weighted[:, 0], weighted[:, 0].round(), rtol=1e-13, atol=1e-6)
        return weighted.round() if is_whole and weighted[:, 0].sum() > self._profile.rows else self._profile.counts

    def scales(self, standardize: bool, profile: Profile) -> np.ndarray:
        """The s of the objective. Scaling by a rare level's own deviation would leave it unpenalised."""
        return np.where(self._is_number, profile.deviations, self.units) if standardize else np.ones(len(self.units))

    def named(self, given: Mapping[Any, Any], option: str, outputs: int) -> Iterator[tuple[Any, np.ndarray, Any]]:
        """The outputs, the columns and the value of each entry of an option. Columns come first, so terms override."""
        by_column: dict[str, list[int]] = {}
        for group, span in self.design.spans:
            # Bounds on a number are not meant for its missing flag.
            if not (option == "bounds" and isinstance(group.only, Missing)):
                for name in {group.name, *([group.only.input.column] if group.only else [])}:
                    by_column.setdefault(name, []).extend(range(span.start, span.stop))
        by_term = {composed(term): [column] for column, term in enumerate(self.design.terms()) if self.exists[column]}
        classes = self._training.encoder.label.classes
        for key, value in sorted(given.items(), key=lambda entry: entry[0] not in by_column):
            output, name = (classes.get(label_key(key[0])), key[1]) if isinstance(key, tuple) else (slice(None), key)
            if output is None or (isinstance(key, tuple) and outputs == 1):
                raise OptionError(f"{option} names {key!r}, but {key[0]!r} is not a class of a multinomial model.")
            if not (columns := by_column.get(name) or by_term.get(composed(str(name)))):
                hint = suggestion(str(name), [*by_column, *list(by_term)[:10_000]])
                raise OptionError(f"{option} names {name!r}, which is not a column or term of the model. {hint}")
            yield output, np.array(columns), value

    def references(self, chosen: Mapping[str, Any], penalized: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        """Which columns are reference levels, and their names. A penalised column has none.

        As in R, a category within a term drops a level if the term without it is in the model too.
        """
        coded = {factor.name for group in self.design.groups for factor in group.factors if isinstance(factor, Coded)}
        for name in chosen.keys() - coded:
            raise OptionError(
                f"reference names {name!r}, which is not a category of the model. {suggestion(name, coded)}"
            )
        present = {frozenset(map(id, group.factors)) for group in self.design.groups}
        has_constant = bool(self.exists[0])
        is_reference, names = np.zeros(self.design.width, bool), {}
        for group, span in self.design.spans:
            for axis, factor in enumerate(group.factors):
                if not isinstance(factor, Coded):
                    continue
                level, rest = self._reference_level(factor, chosen), frozenset(map(id, group.factors)) - {id(factor)}
                if (penalized[:, span] & self.exists[span]).any():
                    continue
                if rest in present if rest else has_constant:
                    np.moveaxis(is_reference[span].reshape(group.shape), axis, 0)[level] = True
                    names[factor.name] = factor.levels[level]
                has_constant = has_constant or not rest
        return is_reference, names

    def _reference_level(self, factor: Coded, chosen: Mapping[str, Any]) -> int:
        if factor.name in chosen:
            level = level_text(chosen[factor.name])
            if level not in factor.levels:
                hint = suggestion(level, factor.levels)
                raise OptionError(f"reference names the level {level!r}, which {factor.name!r} does not have. {hint}")
            return factor.levels.index(level)
        if factor.input in self._training.plan.orders:
            return 0
        span = self._main_effect(factor)
        if span is None or self.repeats[:, span.start].min() >= _FEWEST_REFERENCE_ROWS:
            return 0
        return int(self.repeats[:, span].sum(axis=0).argmax())

    def _main_effect(self, factor: Factor) -> slice | None:
        return next((span for group, span in self.design.spans if group.only is factor), None)
