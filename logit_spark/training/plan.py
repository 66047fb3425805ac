"""What to read, decided from the options and the schema before any row is seen."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import pyarrow as pa

from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError
from logit_spark.features.columns import Input, is_number, level_order, type_name
from logit_spark.features.label import label_key
from logit_spark.features.reader import Reader
from logit_spark.options import LabelOptions, Options
from logit_spark.readers.columns import Columns, Path
from logit_spark.training import formula as formulas
from logit_spark.training.formula import Wanted
from logit_spark.training.identifiers import Suspects, as_category, is_saved_index

Term = tuple[Wanted, ...]

_ROLE = "it is the "
_MOST_LISTED = 20


@dataclass(frozen=True)
class Plan:
    terms: tuple[Term, ...]
    has_intercept: bool
    roles: Reader
    """Everything to read but the terms' inputs."""
    label_type: str
    suspects: Suspects
    """Inputs taken by default, which go if they turn out to be identifiers."""
    left_out: dict[str, str]
    orders: dict[Input, tuple[str, ...]]
    """The levels of each category, the label too, that has an order of its own."""

    @property
    def reader(self) -> Reader:
        inputs = [wanted.input for term in self.terms for wanted in term]
        # A number is read as a category too if its distinct values must be counted.
        counted = [replace(each, kind="category") for each in inputs if each in self.suspects.inputs]
        return replace(self.roles, inputs=tuple(dict.fromkeys(inputs + counted)))

    def without(self, reasons: dict[Input, str]) -> "Plan":
        terms = tuple(term for term in self.terms if not any(wanted.input in reasons for wanted in term))
        left_out = self.left_out | {each.name: reason for each, reason in reasons.items()}
        if self.terms and not terms:
            _refuse_if_features_went(left_out)
        return replace(self, terms=terms, left_out=left_out, suspects=Suspects((), {}))


def plan_label(columns: Columns, options: LabelOptions) -> tuple[Reader, str]:
    """A reader of the label alone, and the type of its values."""
    if options.where:
        columns.check_condition(options.where, "where")
    label, arrow_type = columns.role(options.label, "label", "category")
    both = options.positive and options.negative
    keys = frozenset(map(label_key, options.positive + options.negative)) if both else None
    tests = {"boolean": pa.types.is_boolean, "integer": pa.types.is_integer, "number": is_number}
    return Reader((), label, keys), next((name for name, test in tests.items() if test(arrow_type)), "text")


def make_plan(table: Table, options: Options) -> Plan:
    columns = Columns(table)
    roles, label_type = plan_label(columns, options)
    roles = _with_roles(roles, columns, options)

    excluded = {path for name in options.exclude for path in columns.named(name, "exclude")}
    reasons = _reasons_to_leave_out(columns, roles, excluded, options)
    chooser = _Chooser(columns, options, [path for path in columns.fields if path not in reasons], excluded)
    terms, has_intercept = chooser.terms()
    inputs = {wanted.input for term in terms for wanted in term}
    _refuse_namesakes(inputs)
    assert roles.label
    if roles.label.path and roles.label.path in {each.path for each in inputs}:
        raise OptionError(f"The label {roles.label.name!r} cannot also be a feature.")
    if not terms and _asks_for_features(options):
        _refuse_if_features_went({".".join(path): reason for path, reason in reasons.items()})
    if not terms and not has_intercept:
        raise OptionError("The model has no terms and no intercept.")

    defaults = [each for each in inputs if each.path and each.path not in chooser.chosen]
    suspects = Suspects(defaults, columns.fields)
    used = {each.path for each in inputs} | {roles.label.path}
    left_out = {".".join(path): reason for path, reason in reasons.items() if path not in used}
    orders = own_orders(columns, [roles.label, *inputs])
    return Plan(terms, has_intercept, roles, label_type, suspects, left_out if options.features is None else {}, orders)


def own_orders(columns: Columns, inputs: Iterable[Input]) -> dict[Input, tuple[str, ...]]:
    """The order of levels that each of these inputs brings from its source, if it does."""
    stored = (each for each in inputs if each.kind == "category" and each.path and not (each.part or each.buckets))
    return {each: order for each in stored if (order := level_order(columns.fields[each.path]))}


def _reasons_to_leave_out(columns: Columns, roles: Reader, excluded: set[Path], options: Options) -> dict[Path, str]:
    """Why each field that is no default feature is not."""
    taken = {"label": roles.label, "weight": roles.weight, "offset": roles.offset}
    taken |= {"cluster": roles.cluster, "fold group": roles.group}
    reasons: dict[Path, str] = {}
    for role, source in taken.items():
        if source:
            reasons |= dict.fromkeys(columns.read_by(source), f"the {role} reads it" if source.sql else _ROLE + role)
    reasons |= dict.fromkeys(excluded, "excluded")
    categorical = {path for name in options.categorical for path in columns.find(name)}
    for path, field in columns.fields.items():
        if not columns.inputs(path):
            kind = type_name(field)
            reasons.setdefault(path, "it has no values" if kind == "null" else f"its type, {kind}, cannot be a feature")
        elif is_saved_index(field) and path not in categorical:
            reasons.setdefault(path, f"it is a saved index. {as_category(field.name)}")
    return reasons


def _asks_for_features(options: Options) -> bool:
    if options.formula:
        return bool(formulas.parse(options.formula, ["any column"]).terms)
    return options.features != ()


def _refuse_if_features_went(left_out: dict[str, str]) -> None:
    """For a model with no terms. A table of only a label, weights and the like had no features to lose."""
    lost = [f"\n  {name}: {reason}" for name, reason in left_out.items() if not reason.startswith(_ROLE)]
    if lost:
        more = f"\n  and {len(lost) - _MOST_LISTED:,} more" if len(lost) > _MOST_LISTED else ""
        raise DataError(
            "Every feature is left out. Name the columns to use in features, or ask for an intercept alone with "
            f"formula='1'.{''.join(lost[:_MOST_LISTED])}{more}"
        )


def _with_roles(reader: Reader, columns: Columns, options: Options) -> Reader:
    def role(option: str, kind: str) -> Input | None:
        text = getattr(options, option)
        return columns.role(text, option, kind)[0] if isinstance(text, str) else None  # type: ignore[arg-type]

    held_out = role("validation", "number")
    if held_out and held_out.sql:
        columns.check_condition(held_out.sql, "validation")
    return replace(
        reader,
        weight=role("weight", "number"),
        offset=role("offset", "number"),
        cluster=role("cluster", "category"),
        group=role("fold_group", "category"),
        held_out=held_out,
        held_out_share=options.validation if isinstance(options.validation, float) else 0.0,
        folds=options.folds if options.cross_validates else 0,
        missing="drop" if options.missing == "drop" else "indicator",  # An error waits until identifiers are known.
        seed=options.seed,
    )


def _refuse_namesakes(inputs: set[Input]) -> None:
    """Inputs are known by name, so a column called opened.month would be taken for that part of the date opened."""
    sources: dict[str, tuple[str, ...]] = {}
    for each in inputs:
        if each.path and sources.setdefault(each.name, each.path) != each.path:
            raise OptionError(f"Two columns both give a feature named {each.name!r}. Rename or exclude one.")


class _Chooser:
    """The terms that `features`, `formula` or the defaults ask for."""

    def __init__(self, columns: Columns, options: Options, defaults: list[Path], excluded: set[Path]) -> None:
        self._columns, self._options, self._defaults, self._excluded = columns, options, defaults, excluded
        self._categorical = {path for name in options.categorical for path in columns.named(name, "categorical")}
        self.chosen = set(self._categorical)
        """The columns that the user named, and so wants whatever they hold."""

    def terms(self) -> tuple[tuple[Term, ...], bool]:
        options = self._options
        if options.formula:
            return self._from_formula(options.formula)
        if options.features is None:
            wanted = [each for path in self._defaults for each in self._of_path(path)]
        else:
            self.chosen |= {path for name in options.features for path in self._columns.find(name)}
            wanted = [each for name in options.features for each in self._of_name(name, "features")]
        return tuple((each,) for each in dict.fromkeys(wanted)), options.fit_intercept

    def _from_formula(self, text: str) -> tuple[tuple[Term, ...], bool]:
        for name in formulas.names_in(text):  # A misspelt name after a minus would otherwise remove nothing.
            if not self._columns.find(name):
                self._of_name(name, "formula")
        formula = formulas.parse(text, [".".join(path) for path in self._defaults])
        spelt_out = {name for term in formulas.parse(text, []).terms for name, _ in term}
        self.chosen |= {path for name in spelt_out for path in self._columns.find(name)}
        calls, terms = formulas.Calls(self._columns), list[Term]()
        for term in formula.terms:
            choices = [self._of_name(name, "formula") if is_name else calls.wanted(name) for name, is_name in term]
            self.chosen |= {
                each.input.path
                for (_, is_name), some in zip(term, choices, strict=True)
                for each in some
                if not is_name
            }
            terms += product(*choices)
        for each in terms:
            if len(each) > 1 and any(wanted.input.kind == "vector" for wanted in each):
                raise OptionError(f"A vector cannot be part of an interaction: {':'.join(w.name for w in each)}.")
        return tuple(dict.fromkeys(terms)), formula.has_intercept and self._options.fit_intercept

    def _of_name(self, name: str, option: str) -> list[Wanted]:
        column, _, part = name.rpartition(".")
        if not self._columns.find(name):  # One part of a date, such as opened.month.
            parts = [each for path in self._columns.find(column) for each in self._of_path(path)]
            if parts := [each for each in parts if each.input.part == part]:
                return parts
        paths = self._columns.named(name, option)
        if not any(map(self._columns.inputs, paths)) and (kind := type_name(self._columns.fields[paths[0]])) != "null":
            raise OptionError(f"{option} names {name!r}, whose type, {kind}, cannot be a feature.")
        return [each for path in paths if path not in self._excluded for each in self._of_path(path)]

    def _of_path(self, path: Path) -> list[Wanted]:
        return [Wanted(each, each.name) for each in self._columns.inputs(path, path in self._categorical)]
