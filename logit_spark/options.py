"""Every option, defined once: a keyword of `fit`, a command-line flag and a TOML key."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from logit_spark.errors import OptionError, suggestion
from logit_spark.families import LOSSES, family_named

if TYPE_CHECKING:
    from logit_spark.families.family import Family

Parser = Callable[[Any], Any]


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("it must be text")
    return str(value)


def _as_given(value: Any) -> Any:
    return value


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return str(value).lower() == "true"


def _number(low: float = 0, high: float = math.inf, *, whole: bool = False) -> Parser:
    def parse(value: Any) -> float:
        number = float(value)
        if not (low <= number <= high and math.isfinite(number)) or (whole and number % 1):
            span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise ValueError(f"it must be a {'whole ' if whole else ''}number {span}")
        return int(number) if whole else number

    return parse


def _choice(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"it is not a choice. {suggestion(str(value), choices)}")
        return str(value)

    return parse


def _list(parse: Parser) -> Parser:
    def parse_all(values: Any) -> tuple[Any, ...]:
        if isinstance(values, Mapping):
            raise ValueError("it must be a list, and not a mapping")
        several = isinstance(values, Iterable) and not isinstance(values, str)
        return tuple(map(parse, values if several else [values]))

    return parse_all


def _mapping(parse: Parser = _as_given) -> Parser:
    def parse_all(values: Any) -> dict[Any, Any]:
        if isinstance(values, str):
            # Split at the last "=", because a term such as plan=gold has one of its own.
            values = dict(pair.rpartition("=")[::2] for pair in values.split(","))
        if not isinstance(values, Mapping) or "" in values:
            raise ValueError("it must map names to values, as in name=value,other=value")
        return {name: parse(value) for name, value in values.items()}

    return parse_all


def _or_by_column(parse: Parser) -> Parser:
    """For every column, or a mapping from columns. In a flag, that is column=value for each value."""

    def parse_either(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {str(name): parse(values) for name, values in given.items()}
        values = parse(given)
        pairs = [value.split("=", 1) for value in values if "=" in value[1:]]
        if not pairs:
            return values
        if len(pairs) < len(values):
            raise ValueError("give column=value for each value, or for none")
        return {name: tuple(value for column, value in pairs if column == name) for name, _ in pairs}

    return parse_either


def _word_or(word: str, parse: Parser) -> Parser:
    return lambda value: word if isinstance(value, str | list) and value in (word, [word]) else parse(value)


def _interval(value: Any) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else list(value)
    if len(ends) != 2:
        raise ValueError("a bound is a pair (low, high), or low:high with either end left empty")
    low = -math.inf if ends[0] in (None, "") else float(ends[0])
    high = math.inf if ends[1] in (None, "") else float(ends[1])
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError("a lower bound must not be above its upper bound")
    return low, high


def _fraction_or_condition(value: Any) -> float | str:
    try:
        fraction = float(value)
    except ValueError:
        return _text(value)
    if not 0 < fraction < 1:
        raise ValueError("a fraction must be between 0 and 1")
    return fraction


def _option(default: Any, parse: Parser, help: str, *, is_list: bool = False, by_column: bool = False) -> Any:
    """`parse` takes a Python value or a flag's text; a list's flag is split at commas first."""
    parse = _list(parse) if is_list else parse
    metadata = {"parse": _or_by_column(parse) if by_column else parse, "help": help, "is_list": is_list}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. What is left unset is sniffed."""

    format: str | None = _option(None, _text, "csv, parquet, delta, json, xlsx, libsvm or any Spark format")
    sep: str | None = _option(None, _text, "The separator of a delimited file")
    header: bool | None = _option(None, _flag, "Whether a delimited file names its columns")
    encoding: str | None = _option(None, _text, "The text encoding of a delimited file")
    decimal: str | None = _option(None, _choice(".", ","), "The decimal mark")
    skip_rows: int | None = _option(None, _number(whole=True), "Lines to skip above the table")
    sheet: str | None = _option(None, str, "The sheet of a workbook")
    null_values: tuple[str, ...] | dict[str, tuple[str, ...]] | None = _option(
        None, str, "Spellings of a missing value", is_list=True, by_column=True
    )

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check and convert what the user gave. None leaves an option at its default."""
        parsers = {option.name: option.metadata["parse"] for option in fields(cls)}
        parsed = {}
        for name, value in given.items():
            if name not in parsers:
                raise OptionError(f"There is no option {name!r}. {suggestion(name, parsers)}")
            try:
                if value is not None:
                    parsed[name] = parsers[name](value)
            except (TypeError, ValueError) as error:
                raise OptionError(f"{name} cannot be {value!r}: {error}") from None
        return cls(**parsed)


@dataclass(frozen=True, kw_only=True)
class RowOptions(ReadOptions):
    """Which rows to use."""

    where: str | None = _option(None, _text, "A SQL condition that picks the rows to use")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(RowOptions):
    """How the rows' labels become classes."""

    label: str = _option("", _text, "A column, or a SQL condition such as 'arr_delay > 15'")
    positive: tuple[Any, ...] = _option((), _as_given, "The positive label values", is_list=True)
    negative: tuple[Any, ...] = _option((), _as_given, "The negative label values", is_list=True)
    formulation: str = _option("binary", _choice("binary", "signed"), "binary (0/1) or signed (±1)")


@dataclass(frozen=True, kw_only=True)
class Options(LabelOptions):
    """The options of `fit`."""

    features: tuple[str, ...] | None = _option(None, _text, "The columns to use", is_list=True)
    exclude: tuple[str, ...] = _option((), _text, "Columns to leave out", is_list=True)
    formula: str | None = _option(None, _text, "The terms in Wilkinson notation, instead of features")
    categorical: tuple[str, ...] = _option((), _text, "Columns to treat as categories", is_list=True)
    reference: dict[str, Any] | None = _option(None, _mapping(), "Reference levels, as column=level")
    min_count: int = _option(1, _number(1, whole=True), "Levels with fewer rows are pooled into (other)")
    missing: str = _option("indicator", _choice("indicator", "drop", "error"), "indicator, drop or error")

    weight: str | None = _option(None, _text, "A column of row weights")
    class_weight: str | dict[Any, float] | None = _option(
        None, _word_or("balanced", _mapping(_number())), "balanced, or label value=weight pairs"
    )
    offset: str | None = _option(None, _text, "A column added to the margin")
    loss: str = _option("logistic", _choice(*LOSSES), ", ".join(LOSSES))
    family: str = _option("binomial", _choice("binomial", "multinomial"), "binomial or multinomial")

    reg_param: tuple[Any, ...] | None = _option(
        None, _word_or("auto", _number()), "The penalty λ; a list or auto is cross-validated", is_list=True
    )
    elastic_net_param: tuple[float, ...] = _option(
        (0.0,), _number(0, 1), "The lasso's share α of the penalty; a list is cross-validated", is_list=True
    )
    standardize: bool = _option(True, _flag, "Penalise numeric terms per standard deviation")
    fit_intercept: bool = _option(True, _flag, "Fit an intercept")
    penalty_factor: dict[str, float] | None = _option(
        None, _mapping(_number()), "Multiples of the penalty, as column or term=factor"
    )
    bounds: dict[str, tuple[float, float]] | None = _option(
        None, _mapping(_interval), "Limits on coefficients, as column or term=low:high"
    )
    folds: int = _option(5, _number(2, 100, whole=True), "The number of cross-validation folds")
    fold_group: str | None = _option(None, _text, "A column whose groups stay whole in folds and validation")
    select: str = _option("best", _choice("best", "one_se"), "The cross-validated choice: best or one_se")

    firth: bool = _option(False, _flag, "Apply Firth's correction")
    cov_type: str = _option("classical", _choice("classical", "robust"), "classical or robust errors")
    cluster: str | None = _option(None, _text, "A column to cluster errors on")
    validation: float | str | None = _option(
        None, _fraction_or_condition, "A fraction, or a SQL condition, of rows held out and evaluated"
    )

    tol: float | None = _option(None, _number(), "Stop when the predicted decrease is under tol × objective")
    max_iter: int = _option(200, _number(whole=True), "The most iterations")
    allow_unconverged: bool = _option(False, _flag, "Return a fit that did not converge")
    sample_rows: int | None = _option(
        None, _number(whole=True), "Rows in the driver's pilot; 0 makes every step a distributed pass"
    )
    warm_start: Any = _option(None, _as_given, "A model to start from")
    checkpoint: str | None = _option(None, _text, "A folder to resume from")
    num_partitions: int | None = _option(None, _number(1, whole=True), "Partitions to stage the table in")
    aggregation_depth: int | None = _option(None, _number(1, 10, whole=True), "Levels of the summing tree")
    seed: int = _option(0, _number(0, 2**32, whole=True), "Seeds the folds, validation split and pilot")

    @property
    def model_family(self) -> "Family":
        """What `family`, `loss` and `formulation` ask for together."""
        return family_named(self.family, self.loss, self.formulation)

    @property
    def cross_validates(self) -> bool:
        """Whether there are several penalties to choose among."""
        penalties = self.reg_param or ()
        return "auto" in penalties or len(penalties) * len(self.elastic_net_param) > 1

    @property
    def penalizes(self) -> bool:
        """Whether any penalty is above 0."""
        return any(self.reg_param or ())

    def __post_init__(self) -> None:
        multinomial, hinge = self.model_family.has_margin_per_class, not family_named(loss=self.loss).has_probability
        robust = self.cov_type == "robust" or self.cluster is not None
        splits = self.cross_validates or isinstance(self.validation, float)
        is_auto_among_others = "auto" in (self.reg_param or ()) and self.reg_param != ("auto",)
        suits_firth = not (multinomial or hinge or self.penalizes or self.bounds)
        lacks_errors = hinge or self.penalizes
        selects_in_vain = self.select != "best" and not self.cross_validates
        clashes = {
            "Name the label: a column, or a SQL condition.": not (self.label or "~" in (self.formula or "")),
            "Give features or formula, not both.": self.features is not None and self.formula,
            "reg_param is a number, a list of numbers, or auto alone.": self.reg_param == () or is_auto_among_others,
            "elastic_net_param needs at least one value.": not self.elastic_net_param,
            "elastic_net_param needs reg_param.": self.reg_param is None and any(self.elastic_net_param),
            "penalty_factor needs reg_param.": self.reg_param is None and self.penalty_factor,
            "family=multinomial needs loss=logistic.": multinomial and hinge,
            "family=multinomial has no positive or negative class.": multinomial and (self.positive or self.negative),
            "family=multinomial cannot take an offset.": multinomial and self.offset,
            "family=multinomial has no signed formulation.": multinomial and self.formulation == "signed",
            "firth needs a binomial logistic fit with no reg_param and no bounds.": self.firth and not suits_firth,
            "cov_type and cluster need standard errors, which a penalised or hinge fit does not have.": (
                robust and lacks_errors
            ),
            "fold_group needs cross-validation or a validation fraction.": self.fold_group and not splits,
            "select needs cross-validation: give reg_param a list, or auto.": selects_in_vain,
        }
        for message, clash in clashes.items():
            if clash:
                raise OptionError(message)
