"""What a caller wants of a table, besides where it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from logit_spark.column_type import TEMPORAL, Path, Schema
from logit_spark.options import Options, ReadOptions
from logit_spark.readers.cells import MISSING
from logit_spark.readers.sql_names import names_in, used_as_text

_AS_TEXT_CAN_BE = {"duration": "number", "vector": "other", "null": "other"}
_AS_CATEGORY = re.compile(r"\b(?:C|factor|hash)\(\s*(?:`([^`]+)`|([\w.]+))")
_DATE_PART = re.compile(r"(\w+)\.(?:weekday|month|hour)\b")
_SQL_CALL = re.compile(r"""\bsql\(\s*(['"])(.*?)\1\s*\)""")


@dataclass(frozen=True)
class Request:
    """The user's options and, for a table that a model is applied to, what the model expects."""

    options: ReadOptions = field(default_factory=ReadOptions)
    like: Schema = field(default_factory=Schema)
    """That of the table that the model was trained on."""
    kinds: Mapping[Path, str] | None = None
    """The fields that the model reads, and the kind to read each as. None if any column may be used."""
    sql: tuple[str, ...] = ()
    """The model's opaque SQL."""
    computed_with: frozenset[str] = frozenset()
    """In lower case, the columns in its other expressions."""
    levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column and trimmed text, the model's levels that are padded or spelt like a missing value."""
    wanted: tuple[str, ...] = ()
    """Further columns that the caller needs, which the name of a folder may have to supply."""
    others: Literal["ignored", "exact", "text"] = "ignored"
    """Whether the rows go back to the user, and the columns outside `kinds` then in their exact types or as text."""

    def _texts(self, *names: str) -> list[str]:
        """What some options say. A command does not have them all."""
        values = (getattr(self.options, name, None) for name in names)
        texts = (text for value in values for text in (value if isinstance(value, tuple | dict) else [value]))
        return [text for text in texts if text and isinstance(text, str)]

    @property
    def is_fit(self) -> bool:
        """Whether a fit will read the table, and count its levels on the way."""
        return isinstance(self.options, Options) and self.kinds is None

    @property
    def label(self) -> str:
        """The label column or condition, if there is one."""
        return next(iter(self._texts("label")), self.like.label or "")

    @cached_property
    def categorical(self) -> set[str]:
        """The columns that are used as levels. A stray word among their numbers makes them text, and is no error."""
        in_formula = (
            quoted or plain for text in self._texts("formula") for quoted, plain in _AS_CATEGORY.findall(text)
        )
        return {self.label, *self._texts("categorical", "reference", "cluster", "fold_group"), *in_formula}

    def _expressions(self, *roles: str) -> list[str]:
        """The SQL of these options where they are more than a column's name, of the formula, and of the model."""
        conditions = [text for text in self._texts(*roles) if not re.fullmatch(r"[\w.]+", text)]
        in_formula = [sql for formula in self._texts("formula") for _, sql in _SQL_CALL.findall(formula)]
        return [*conditions, *in_formula, *self.sql]

    @cached_property
    def in_expressions(self) -> set[str]:
        """In lower case, the columns that SQL, or a function in the formula, may compute with."""
        calls = [text for formula in self._texts("formula") for text in re.findall(r"\w\((.*)\)", formula)]
        return (
            names_in([*self._expressions("label", "where", "validation", "weight", "offset"), *calls])
            | self.computed_with
        )

    @cached_property
    def as_text(self) -> set[str]:
        """In lower case, the columns that any SQL but `where` treats as text."""
        expressions = self._expressions("label", "validation", "weight", "offset", "cluster", "fold_group")
        return {name for sql in expressions for name in used_as_text(sql)}

    @cached_property
    def needed_early(self) -> set[str]:
        """In lower case, the columns whose types must be known before the first pass."""
        roles = self._texts("weight", "offset", "where", "validation")
        dates = [name for text in self._texts("features", "formula") for name in _DATE_PART.findall(text)]
        return self.in_expressions | {name.casefold() for name in (*roles, *dates)}

    def names(self, column: str) -> bool:
        """Whether the model or an option asks for a column by name."""
        options = self._texts("label", "features", "exclude", "categorical", "cluster", "fold_group", "formula")
        named = self.needed_early | names_in(options) | {path[0].casefold() for path in self.kinds or ()}
        named |= {name.casefold() for name in self.wanted}
        return column in options or column.casefold() in named

    @cached_property
    def known(self) -> dict[str, str]:
        """The kind that text is to be read as in each column, or field such as a.b, that training saw."""
        kinds = {path: each.kind for path, each in self.like.types.items()} | dict(self.kinds or {})
        return {".".join(path): _AS_TEXT_CAN_BE.get(kind, kind) for path, kind in kinds.items()}

    def wall_clocks(self) -> set[str]:
        """The columns that held wall-clock times or dates in training. An offset in their cells is ignored."""
        return {".".join(path) for path, each in self.like.types.items() if each.kind in TEMPORAL and not each.zone}

    def tidies(self, column: str) -> bool:
        """Whether a column is trimmed and has the usual missing values, because the model's table was a text file."""
        # An untidy level came from the name of a folder, and is to be matched as it is.
        return self.like.is_text_file and self.known.get(column) == "text" and column not in self.levels

    def given_missing(self, column: str) -> tuple[str, ...] | None:
        """The user's spellings for one column, else the model's, if there are any."""
        for given in (self.options.null_values, self.like.null_values):
            if isinstance(given, dict):
                given = next((texts for name, texts in given.items() if name.casefold() == column.casefold()), None)
            if given is not None:
                return tuple(given)
        return None

    def missing(self, column: str) -> tuple[str, ...]:
        """The spellings that hold in a column of cells: the user's, or else the usual ones."""
        given = self.given_missing(column)
        return MISSING if given is None else given
