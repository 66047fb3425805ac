"""Which terms a fit asks for."""

from itertools import product

from logit_spark.column_type import Path, type_name
from logit_spark.data.inputs import Input
from logit_spark.errors import OptionError
from logit_spark.options import Options
from logit_spark.readers.columns import Columns
from logit_spark.terms import formula as formulas
from logit_spark.terms.calls import Calls
from logit_spark.terms.kinds import default_spec
from logit_spark.terms.learning import Product
from logit_spark.terms.term import TermSpec


class FeatureChooser:
    """The terms that `features`, `formula` or the defaults ask for."""

    def __init__(self, columns: Columns, options: Options, defaults: list[Path], excluded: set[Path]) -> None:
        self._columns, self._options, self._defaults, self._excluded = columns, options, defaults, excluded
        self._categorical = {path for name in options.categorical for path in columns.named(name, "categorical")}
        self.chosen = set(self._categorical)
        """The columns that the user named, and so wants whatever they hold."""
        self.offset: Input | None = None
        """The offset that the formula names, if any."""
        self._calls = Calls(columns)

    def terms(self) -> tuple[tuple[Product, ...], bool]:
        """The terms, and whether there is an intercept."""
        options = self._options
        if options.formula:
            return self._from_formula(options.formula)
        if options.features is None:
            specs = [each for path in self._defaults for each in self._of_path(path)]
        else:
            self.chosen |= {path for name in options.features for path in self._columns.find(name)}
            specs = [each for name in options.features for each in self._of_name(name, "features")]
        return tuple((each,) for each in dict.fromkeys(specs)), options.fit_intercept

    def _from_formula(self, text: str) -> tuple[tuple[Product, ...], bool]:
        for name in formulas.names_in(text):  # A misspelt name after a minus would otherwise remove nothing.
            if not self._columns.find(name):
                self._of_name(name, "formula")
        formula = formulas.parse(text, [".".join(path) for path in self._defaults])
        spelt_out = {name for term in formulas.parse(text, []).terms for name, _ in term}
        self.chosen |= {path for name in spelt_out for path in self._columns.find(name)}
        terms: list[Product] = []
        for tokens in formula.terms:
            is_lone_call = len(tokens) == 1 and not tokens[0].is_name
            if is_lone_call and (offset := self._calls.offset(tokens[0].text)):
                self._set_offset(offset)
            else:
                terms += product(*map(self._of_token, tokens))
        for term in terms:
            if len(term) > 1 and any(spec.input.use == "vector" for spec in term):
                raise OptionError(f"A vector cannot be part of an interaction: {':'.join(spec.name for spec in term)}.")
        return tuple(dict.fromkeys(terms)), formula.has_intercept and self._options.fit_intercept

    def _of_token(self, token: formulas.Token) -> list[TermSpec]:
        if token.is_name:
            return self._of_name(token.text, "formula")
        specs = self._calls.specs(token.text)
        self.chosen |= {spec.input.path for spec in specs}
        return specs

    def _set_offset(self, offset: Input) -> None:
        if self.offset or self._options.offset:
            raise OptionError("A model has one offset. Add them up, as in offset(a + b).")
        if self._options.model_family.has_margin_per_class:
            raise OptionError("family=multinomial cannot take an offset.")
        self.offset = offset

    def _of_name(self, name: str, option: str) -> list[TermSpec]:
        column, _, part = name.rpartition(".")
        if not self._columns.find(name):  # One part of a date, such as opened.month.
            parts = [each for path in self._columns.find(column) for each in self._of_path(path)]
            if parts := [each for each in parts if each.input.part == part]:
                return parts
        paths = self._columns.named(name, option)
        if not any(map(self._columns.inputs, paths)):
            kind = type_name(self._columns.fields[paths[0]])
            if kind != "null":
                raise OptionError(f"{option} names {name!r}, whose type, {kind}, cannot be a feature.")
        return [each for path in paths if path not in self._excluded for each in self._of_path(path)]

    def _of_path(self, path: Path) -> list[TermSpec]:
        return [default_spec(each) for each in self._columns.inputs(path, path in self._categorical)]
