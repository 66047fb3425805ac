"""Polynomials of a number, as R's `poly` and `scale` make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from logit_spark.data.inputs import Input
from logit_spark.data.missing import MissingRule
from logit_spark.data.rows import Rows
from logit_spark.errors import DataError
from logit_spark.expressions.tree import Expression, call, constant
from logit_spark.terms.term import Json, NumericTerm, TermSpec, TrainingRows, require


def _poly(number: Input, degree: int = 1, raw: bool = False) -> TermSpec:
    """a degree up to 10"""
    require(1 <= degree <= 10)
    return TermSpec(Polynomial, number, f"poly({number.name})", ("raw" if raw else "poly", int(degree)))


def _rescaled(word: str, number: Input) -> TermSpec:
    return TermSpec(Polynomial, number, f"{word}({number.name})", (word, 1))


@dataclass(frozen=True, eq=False)
class Polynomial(NumericTerm):
    """Each column is a polynomial of (x − shift) / scale."""

    mean: float
    shift: float
    scale: float
    powers: tuple[Sequence[float], ...]
    """Each column's coefficients, from the constant up."""

    kind = "polynomial"
    words: ClassVar = {"poly": _poly} | {word: partial(_rescaled, word) for word in ("scale", "standardize", "center")}
    fills_missing = True
    is_in_spark_sql = True

    @classmethod
    def learn(cls, spec: TermSpec, training: TrainingRows) -> Self:
        (word, degree), mean = spec.settings, float(training.stats.number(spec.input).mean)
        shift, scale, powers = 0.0 if word == "raw" else mean, 1.0, np.eye(degree + 1)
        if word not in ("raw", "center"):
            sums = training.run(partial(_power_sums, spec.input.name, mean, 2 * degree), f"the moments of {spec.name}")
            # R's scale corrects the deviation for bias, and patsy's standardize does not.
            count = sums[0] - 1 if word == "scale" and sums[0] > 1 else sums[0]
            scale = float(np.sqrt(sums[2] / count)) if sums[2] else 1.0
        if word == "poly":
            powers = _orthonormal(sums / scale ** np.arange(len(sums)), spec.name)
        return cls(spec.input, spec.name, mean, shift, scale, tuple(powers[1:].tolist()))

    @property
    def size(self) -> int:
        return len(self.powers)

    def names(self) -> list[str]:
        return super().names() if self.size > 1 else [self.name]

    def values(self, rows: Rows) -> np.ndarray:
        x = (rows.filled(self.input.name, self.mean) - self.shift) / self.scale
        return np.polynomial.polynomial.polyval(x, np.array(self.powers).T)

    def basis(self, missing: MissingRule) -> list[Expression]:
        x = call("/", call("-", missing.number(self.input, self.mean), self.shift), self.scale)
        return [polynomial(x, coefficients) for coefficients in self.powers]

    def to_json(self) -> Json:
        return {"mean": self.mean, "shift": self.shift, "scale": self.scale, "powers": self.powers}


def polynomial(x: Expression, coefficients: Sequence[float] | np.ndarray) -> Expression:
    """By Horner's rule, with the coefficients from the constant up."""
    first, rest = constant(float(coefficients[0])), coefficients[1:]
    return call("+", first, call("*", x, polynomial(x, rest))) if any(rest) else first


def _power_sums(name: str, mean: float, highest: int, blocks: Iterator[Rows]) -> np.ndarray:
    """Σ w (x − mean)^k over the known values, for k from 0 to `highest`."""
    sums = np.zeros(highest + 1)
    for rows in blocks:
        x = rows.number(name)
        is_known = ~np.isnan(x)
        sums += rows.weights[is_known] @ np.vander(x[is_known] - mean, highest + 1, increasing=True)
    return sums


def _orthonormal(sums: np.ndarray, name: str) -> np.ndarray:
    """The polynomials that are orthonormal over the rows: the inverse Cholesky factor of the powers' products."""
    degrees = np.arange(len(sums) // 2 + 1)
    products = sums[degrees[:, None] + degrees]
    try:
        factor = np.linalg.cholesky(products)
        if (factor.diagonal() ** 2 > 1e-10 * products.diagonal()).all():
            return np.tril(np.linalg.inv(factor))
    except np.linalg.LinAlgError:
        pass
    raise DataError(f"{name} has too high a degree for the column's distinct values. Lower it, or use bs.")
