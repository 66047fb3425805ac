"""What to read, decided from the options and the schema before any row is seen."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from logit_spark.column_type import Path, level_order, type_name
from logit_spark.data.inputs import Input, Use
from logit_spark.data.label import label_key
from logit_spark.data.missing import MissingRule
from logit_spark.data.reader import Reader
from logit_spark.engine.table import Table
from logit_spark.errors import DataError, OptionError
from logit_spark.expressions.functions import undefined
from logit_spark.expressions.tree import Expression
from logit_spark.fitting.features import FeatureChooser
from logit_spark.fitting.identifiers import Suspects, as_category, is_saved_index
from logit_spark.options import LabelOptions, Options
from logit_spark.readers.columns import Columns
from logit_spark.terms import formula as formulas
from logit_spark.terms.calls import Calls
from logit_spark.terms.learning import Product

_ROLE = "it is the "
_MOST_LISTED = 20


@dataclass(frozen=True)
class Plan:
    """The terms that are asked for, and all else that a fit reads."""

    terms: tuple[Product, ...]
    has_intercept: bool
    roles: Reader
    """Everything to read but the terms' inputs."""
    where: Expression | None
    suspects: Suspects
    """Inputs taken by default, which go if they turn out to be identifiers."""
    left_out: dict[str, str]
    """The reason for each column that is not used."""
    orders: dict[str, tuple[str, ...]]
    """The levels of each category, the label too, that has an order of its own."""

    @property
    def reader(self) -> Reader:
        """The reader of the roles and the terms' inputs."""
        inputs = list(dict.fromkeys(spec.input for term in self.terms for spec in term))
        # A number is read as a category too if its distinct values must be counted.
        counted = [replace(each, use="category") for each in inputs if each in self.suspects.inputs]
        conditions = {each.name: undefined(each.expression) for each in inputs}
        checks = tuple(Input(name, "number", condition) for name, condition in conditions.items() if condition)
        return replace(self.roles, inputs=tuple(dict.fromkeys(inputs + counted)), undefined=checks)

    def without(self, reasons: dict[Input, str]) -> "Plan":
        """The plan with no term of these inputs, and no suspects."""
        terms = tuple(term for term in self.terms if not any(spec.input in reasons for spec in term))
        left_out = self.left_out | {each.name: reason for each, reason in reasons.items()}
        if self.terms and not terms:
            _refuse_if_features_went(left_out)
        return replace(self, terms=terms, left_out=left_out, suspects=Suspects((), {}))


def label_reader(columns: Columns, options: LabelOptions) -> Reader:
    """A reader of the label alone."""
    names_both = options.positive and options.negative
    keys = frozenset(map(label_key, options.positive + options.negative)) if names_both else None
    is_of_formula = options.label.startswith("I(") and not columns.find(options.label)
    label = Calls(columns).label(options.label) if is_of_formula else columns.role(options.label, "label", "category")
    return Reader((), label, keys)


def make_plan(table: Table, options: Options) -> Plan:
    """Find every name in the options, and choose the terms."""
    columns = Columns(table)
    where = columns.condition(options.where, "where")
    roles = _with_roles(label_reader(columns, options), columns, options)
    assert roles.label

    excluded = {path for name in options.exclude for path in columns.named(name, "exclude")}
    reasons = _reasons_to_leave_out(columns, roles, excluded, options)
    chooser = FeatureChooser(columns, options, [path for path in columns.fields if path not in reasons], excluded)
    terms, has_intercept = chooser.terms()
    inputs = list(dict.fromkeys(spec.input for term in terms for spec in term))
    _refuse_namesakes(inputs)
    if roles.label.path and roles.label.path in {each.path for each in inputs}:
        raise OptionError(f"The label {roles.label.name!r} cannot also be a feature.")
    if not terms and not chooser.offset and _asks_for_features(options):
        _refuse_if_features_went({".".join(path): reason for path, reason in reasons.items()})
    if not terms and not has_intercept:
        raise OptionError("The model has no terms and no intercept.")

    suspects = Suspects([each for each in inputs if each.path and each.path not in chooser.chosen], columns.fields)
    used = {each.path for each in inputs} | {roles.label.path}
    left_out = {".".join(path): reason for path, reason in reasons.items() if path not in used}
    orders = own_orders(columns, [roles.label, *inputs])
    roles = replace(roles, offset=roles.offset or chooser.offset)
    return Plan(terms, has_intercept, roles, where, suspects, left_out if options.features is None else {}, orders)


def own_orders(columns: Columns, inputs: Iterable[Input]) -> dict[str, tuple[str, ...]]:
    """The order of levels that each of these inputs brings from its source, if it does."""
    stored = (each for each in inputs if each.use == "category" and each.path and not (each.part or each.buckets))
    return {each.name: order for each in stored if (order := level_order(columns.fields[each.path]))}


def _reasons_to_leave_out(columns: Columns, roles: Reader, excluded: set[Path], options: Options) -> dict[Path, str]:
    """The fields that are not features by default, each with the reason."""
    taken = {"label": roles.label, "weight": roles.weight, "offset": roles.offset}
    taken |= {"cluster": roles.cluster, "fold group": roles.group}
    reasons: dict[Path, str] = {}
    for role, source in taken.items():
        if source:
            reasons |= dict.fromkeys(columns.read_by(source), _ROLE + role if source.path else f"the {role} reads it")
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
    """Raise for a model with no terms, unless the table has only a label, weights and the like."""
    lost = [f"\n  {name}: {reason}" for name, reason in left_out.items() if not reason.startswith(_ROLE)]
    if lost:
        more = f"\n  and {len(lost) - _MOST_LISTED:,} more" if len(lost) > _MOST_LISTED else ""
        raise DataError(
            "Every feature is left out. Name the columns to use in features, or ask for an intercept alone with "
            f"formula='1'.{''.join(lost[:_MOST_LISTED])}{more}"
        )


def _with_roles(reader: Reader, columns: Columns, options: Options) -> Reader:
    def role(option: str, use: Use) -> Input | None:
        text = getattr(options, option)
        return columns.role(text, option, use) if isinstance(text, str) else None

    held_out = role("validation", "number")
    if held_out and not held_out.path:
        columns.condition(held_out.name, "validation")
    return replace(
        reader,
        weight=role("weight", "number"),
        offset=role("offset", "number"),
        cluster=role("cluster", "category"),
        group=role("fold_group", "category"),
        held_out=held_out,
        held_out_share=options.validation if isinstance(options.validation, float) else 0.0,
        folds=options.folds if options.cross_validates else 0,
        # missing="error" is checked later, once identifiers have been left out.
        missing=MissingRule("drop" if options.missing == "drop" else "indicator"),
        seed=options.seed,
    )


def _refuse_namesakes(inputs: Iterable[Input]) -> None:
    """Inputs are known by name, so a column called opened.month would be taken for that part of the date opened."""
    sources: dict[str, tuple[str, ...]] = {}
    for each in inputs:
        if each.path and sources.setdefault(each.name, each.path) != each.path:
            raise OptionError(f"Two columns both give a feature named {each.name!r}. Rename or exclude one.")
