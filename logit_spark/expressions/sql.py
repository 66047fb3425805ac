"""What the compilers to SQL share: the standard's spelling of each operator."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, SupportsFloat

import numpy as np

from logit_spark.expressions.tree import Call, Coefficient, Column, Constant, Expression, Lookup, Opaque

_INFIX = ("+", "-", "*", "/", "=", "<>", "<", "<=", ">", ">=", "and", "or")
_FUNCTIONS = ("power", "ln", "exp", "sqrt", "abs", "round", "least", "greatest", "coalesce")
_TERMS_PER_BRACKET, _MOST_BRACKETS = 10, 50


class SqlCompiler(ABC):
    """Writes an expression as SQL that can stand as an operand. Of a margin, it writes one `output`."""

    templates: ClassVar[dict[str, str]] = {
        **{operator: f"({{0}} {operator.upper()} {{1}})" for operator in _INFIX},
        **{operator: f"{operator.upper()}({{all}})" for operator in _FUNCTIONS},
        "%": "MOD({0}, {1})",
        "fmod": "({0} % {1})",
        "widened": "({0} + CAST(0 AS BIGINT))",
        "in": "({0} IN ({rest}))",
        "not": "(NOT {0})",
        "is_null": "({0} IS NULL)",
        "if_defined": "CASE WHEN {0} THEN {1} END",
    }
    """`all` stands for the list of arguments, and `rest` for those after the first."""

    double_type = "DOUBLE"
    output = 0

    def compile(self, node: Expression) -> str:
        """The SQL of any node."""
        match node:
            case Call():
                return self.call(node)
            case Column():
                return self.column(node)
            case Constant():
                return self.constant(node)
            case Coefficient():
                return self.double(self.of_output(node.values))
            case Lookup():
                return self.lookup(node)
        assert isinstance(node, Opaque), "SQL has no vectors."
        return self.opaque(node)

    def for_each_output(self, node: Expression, outputs: int) -> list[str]:
        """The SQL of each of a model's outputs."""
        compiled = []
        for output in range(outputs):
            self.output = output
            compiled.append(self.compile(node))
        return compiled

    def call(self, node: Call) -> str:
        """The SQL of an operator. A subclass adds its own, and those that need more than a template."""
        arguments = [self.compile(argument) for argument in node.arguments]
        if node.operator == "case":
            branches = map("WHEN {} THEN {}".format, arguments[:-1:2], arguments[1::2])
            return f"CASE {' '.join(branches)} ELSE {arguments[-1]} END"
        if node.operator == "sum":
            return self.sum(arguments)
        template = self.templates[node.operator]
        return template.format(*arguments, all=", ".join(arguments), rest=", ".join(arguments[1:]))

    def constant(self, node: Constant) -> str:
        """The SQL of a constant."""
        if node.value is None or node.kind in ("boolean", "integer"):
            return "NULL" if node.value is None else f"({str(node.value).upper()})"
        if node.kind == "number":
            return self.double(float(node.value))
        text = self.text(str(node.value))
        return text if node.kind == "text" else f"CAST({text} AS {self.type_name(node.kind)})"

    def double(self, value: SupportsFloat) -> str:
        """With an exponent, or engines would take it for a decimal."""
        if not math.isfinite(value):
            return f"CAST('{float(value)}' AS {self.double_type})"
        text = repr(float(value))
        text += "" if "e" in text else "e0"
        return f"({text})" if text.startswith("-") else text

    def of_output(self, values: np.ndarray) -> np.ndarray:
        """This output's share of some coefficients, whose last axis has all outputs or one value for them all."""
        return values[..., min(self.output, values.shape[-1] - 1)]

    def bracket(self, terms: list[str]) -> str:
        """Some terms of a long sum."""
        return "(" + "\n    + ".join(terms) + ")"

    def sum(self, terms: list[str]) -> str:
        """Engines recurse over a sum, so a long one is nested."""
        if len(terms) > _TERMS_PER_BRACKET:
            size = max(_TERMS_PER_BRACKET, len(terms) // _MOST_BRACKETS)
            terms = [self.bracket(terms[start : start + size]) for start in range(0, len(terms), size)]
        return SqlCompiler.bracket(self, terms)

    @abstractmethod
    def column(self, node: Column) -> str:
        """The SQL of a column."""

    @abstractmethod
    def text(self, value: str) -> str:
        """A constant text."""

    @abstractmethod
    def type_name(self, kind: str) -> str:
        """The name of the type of dates or of wall-clock timestamps."""

    @abstractmethod
    def lookup(self, node: Lookup) -> str:
        """The SQL that finds a level's coefficient."""

    @abstractmethod
    def opaque(self, node: Opaque) -> str:
        """The user's own SQL."""
