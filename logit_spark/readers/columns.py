"""Finds what an option names: a column, a field of a struct, or a SQL expression."""

import re
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from logit_spark.engine.session import plain_errors
from logit_spark.engine.sql import bracketed
from logit_spark.engine.table import Table, arrow_field
from logit_spark.errors import DataError, OptionError, suggestion
from logit_spark.features.columns import Input, Kind, fields_by_path, inputs_of, is_number, is_text, type_name

Path = tuple[str, ...]

_LOOKS_LIKE_SQL = re.compile(r"[<>=(*/+]|\b(is|in|not|like|rlike|between|and|or|case)\b", re.IGNORECASE)


class Columns:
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
        if paths := self.find(name):
            return paths
        raise OptionError(f"{option} names {name!r}, which is not a column. {suggestion(name, self._by_name)}")

    def inputs(self, path: Path, as_category: bool = False) -> list[Input]:
        inputs = inputs_of(path, self.fields[path])
        if as_category and inputs:
            if inputs[0].kind == "vector":
                raise OptionError(f"{inputs[0].name!r} is a vector, and cannot be a category.")
            return [Input(".".join(path), "category", path)]
        return inputs

    def expression(self, sql: str, name: str) -> list[Input]:
        return [replace(each, path=(), sql=sql) for each in inputs_of((name,), self.check(sql))]

    def role(self, text: str, option: str, kind: Kind) -> tuple[Input, pa.DataType]:
        """The label, weight or the like: one column of single values, or SQL that gives one."""
        if self.find(text) or not _LOOKS_LIKE_SQL.search(text):
            paths = self.named(text, option)
            source, field = Input(".".join(paths[0]), kind, paths[0]), self.fields[paths[0]]
            if len(paths) > 1:
                raise OptionError(f"{option} names the struct {text!r}. Name one of its fields.")
        else:
            source, field = Input(text, kind, sql=text), self.check(text)
        is_single = is_number(field.type) or is_text(field.type) or pa.types.is_temporal(field.type)
        if not is_single and type_name(field) != "null":
            raise OptionError(f"{option} cannot be {text!r}, which holds {type_name(field)}.")
        return source, field.type

    def read_by(self, source: Input) -> list[Path]:
        """The fields that an input reads."""
        return self._named_in(source.sql) if source.sql else [source.path]

    def check(self, sql: str) -> pa.Field:
        """What some SQL gives. A column with a broken cell is refused here, or Spark might make the cell null."""
        with plain_errors():
            field = arrow_field(self._table.frame.selectExpr(f"{bracketed(sql)} as value").schema[0])
        self._table.require(list({path[0] for path in self._named_in(sql)}))
        return field

    def check_condition(self, sql: str, option: str) -> None:
        if not pa.types.is_boolean(self.check(sql).type):
            raise OptionError(f"{option} must be a SQL condition, true or false for each row; {sql!r} is not.")

    def _named_in(self, sql: str) -> list[Path]:
        from sqlglot import tokenize
        from sqlglot.tokens import TokenType

        tokens, paths, parents = tokenize(sql, read="spark"), [], ""
        for token, following in zip(tokens, [*(each.token_type for each in tokens[1:]), None], strict=True):
            if following == TokenType.DOT:
                parents += f"{token.text}."
            elif token.token_type != TokenType.DOT:
                is_call = following == TokenType.L_PAREN and token.token_type != TokenType.IDENTIFIER
                if not is_call and token.token_type not in (TokenType.STRING, TokenType.NUMBER):
                    paths += self.find(parents + token.text) or self.find(token.text)
                parents = ""
        return paths
