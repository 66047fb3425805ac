"""Finds what an option names: a column, a field of a struct, or an expression."""

import re
from functools import cached_property

import pyarrow as pa

from logit_spark.column_type import OPEN_WIDTH, UNSUPPORTED, ColumnType, Path, fields_by_path, type_name
from logit_spark.data.inputs import Input, Use, inputs_of
from logit_spark.engine.table import Table, arrow_field
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.expressions.functions import NeedsSpark
from logit_spark.expressions.to_spark import bracketed
from logit_spark.expressions.tree import Column, Expression, Opaque, columns_in, opaque_in
from logit_spark.spark.session import active_session, translate_spark_errors

_LOOKS_LIKE_SQL = re.compile(r"[-<>=(*/+%]|\b(is|in|not|like|rlike|between|and|or|case)\b", re.IGNORECASE)


class Columns:
    """The fields of a table, by the names that users call them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.fields: dict[Path, pa.Field] = fields_by_path(table.schema)
        names = table.schema.names
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise DataError(f"The table has two columns named {repeated!r}. Rename or drop one.")

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """The fields at or under each name. A column called a.b comes before the field b of a struct a."""
        prefixes: dict[Path, list[Path]] = {}
        for path in self.fields:
            for depth in range(1, len(path) + 1):
                prefixes.setdefault(path[:depth], []).append(path)
        return {".".join(prefix): prefixes[prefix] for prefix in sorted(prefixes, key=len, reverse=True)}

    def find(self, name: str) -> list[Path]:
        """As in Spark, case counts only where it must."""
        if name in self._by_name:
            return self._by_name[name]
        alike = [known for known in self._by_name if known.casefold() == name.strip("`").casefold()]
        return self._by_name[alike[0]] if len(alike) == 1 else []

    def named(self, name: str, option: str) -> list[Path]:
        """What `find` finds, or an error for an option that names no column."""
        if paths := self.find(name):
            return paths
        raise OptionError(f"{option} names {name!r}, which is not a column. {suggestion(name, self._by_name)}")

    def inputs(self, path: Path, as_category: bool = False) -> list[Input]:
        """The inputs that a field gives: none if it cannot be a feature."""
        field, name = self.fields[path], ".".join(path)
        column = Column(path, ColumnType.of(field))
        inputs = inputs_of(name, column, open_width=OPEN_WIDTH in (field.metadata or {}))
        if as_category and column.kind == "vector":
            raise OptionError(f"{name!r} is a vector, and cannot be a category.")
        return [Input(name, "category", column)] if as_category and inputs else inputs

    def column(self, path: Path) -> Column:
        """A field for an expression to read. One with a broken cell is refused, or the cell might become null."""
        self._table.require(path[:1])
        return Column(path, ColumnType.of(self.fields[path]))

    def expression(self, sql: str) -> Expression:
        """Some Spark SQL: as a tree if it can be one, and else for Spark alone."""
        from logit_spark.expressions.parse import parse

        try:
            return parse(sql, self._column_in_sql)
        except NeedsSpark:
            return self.opaque(sql)

    def opaque(self, sql: str) -> Opaque:
        """Some SQL that only Spark runs, with the type that Spark gives it."""
        self.require_readable(sql)
        with translate_spark_errors():
            field = self._table.frame.selectExpr(f"{bracketed(sql)} as value").schema[0]
        return Opaque(sql, ColumnType.of(arrow_field(field)).kind)

    def require_readable(self, sql: str) -> None:
        """Refuse the columns in some SQL that Spark would be given as nulls."""
        paths = self._named_in(sql)
        self._table.require(list({path[0] for path in paths}))
        for path in () if self._table.is_in_spark else paths:
            field = self.fields[path]
            if UNSUPPORTED in (field.metadata or {}) and self._table.local(path[:1]) is not None:
                raise DataError(f"Column {'.'.join(path)!r} holds {type_name(field)}, which Spark cannot be given.")

    def condition(self, sql: str | None, option: str) -> Expression | None:
        """An option that picks rows, if it is given."""
        expression = self.expression(sql) if sql else None
        if expression and expression.kind != "boolean":
            raise OptionError(f"{option} must be a SQL condition, true or false for each row; {sql!r} is not.")
        return expression

    def role(self, text: str, option: str, use: Use) -> Input:
        """The label, weight or the like: one column of single values, or SQL that gives one."""
        if self.find(text) or not _LOOKS_LIKE_SQL.search(text):
            path, *others = self.named(text, option)
            if others:
                raise OptionError(f"{option} names the struct {text!r}. Name one of its fields.")
            source = Input(".".join(path), use, Column(path, ColumnType.of(self.fields[path])))
        else:
            source = Input(text, use, self.expression(text))
        if source.expression.kind in ("vector", "other"):
            held = type_name(self.fields[source.path]) if source.path else "more than single values"
            raise OptionError(f"{option} cannot be {text!r}, which holds {held}.")
        return source

    def read_by(self, source: Input) -> list[Path]:
        """The fields that an input reads."""
        in_sql = [path for sql in opaque_in(source.expression) for path in self._named_in(sql)]
        return [column.path for column in columns_in(source.expression)] + in_sql

    def _column_in_sql(self, parts: Path) -> Column:
        name = ".".join(parts)
        paths = self.find(name)
        if len(paths) == 1 and len(paths[0]) == len(parts):
            return self.column(paths[0])
        # Spark may know it as a struct, a key of a map, or a variable of the user's session.
        if paths or len(parts) > 1 or active_session():
            raise NeedsSpark
        raise DataError(f"The table has no column {name!r}. {suggestion(name, self._by_name)}")

    def _named_in(self, sql: str) -> list[Path]:
        from sqlglot import tokenize
        from sqlglot.errors import TokenError
        from sqlglot.tokens import TokenType

        try:
            tokens = tokenize(sql, read="spark")
        except TokenError:  # Spark will say what is wrong with it.
            return []
        paths, parents = [], ""
        for token, following in zip(tokens, [*(each.token_type for each in tokens[1:]), None], strict=True):
            if following == TokenType.DOT:
                parents += f"{token.text}."
            elif token.token_type != TokenType.DOT:
                is_call = following == TokenType.L_PAREN and token.token_type != TokenType.IDENTIFIER
                if not is_call and token.token_type not in (TokenType.STRING, TokenType.NUMBER):
                    paths += self.find(parents + token.text) or self.find(token.text)
                parents = ""
        return paths
