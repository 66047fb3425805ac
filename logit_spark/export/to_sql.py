"""A model as one SELECT."""

from os import PathLike

import sqlglot
from sqlglot import exp

from logit_spark.column_type import ColumnType
from logit_spark.errors import LimitError, OptionError, suggestion
from logit_spark.expressions.exporting import refuse
from logit_spark.expressions.to_dialect import DIALECTS, DialectCompiler
from logit_spark.expressions.tree import Column, constant
from logit_spark.model.result import FitResult
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import cleaned_columns, refuse_clash
from logit_spark.storage.writers import write_file

_LONGEST = {"bigquery": 1_024_000}
"""The most characters that a dialect takes in a query."""

# A value that several columns share must not become a column itself. Some dialects can drop it, and the others join it.
_WITHOUT = {"duckdb": "EXCLUDE", "snowflake": "EXCLUDE", "bigquery": "EXCEPT"}
_JOINED = {
    "spark": "LATERAL VIEW explode(array({sql})) {name}_row AS {name}",
    "postgres": "CROSS JOIN LATERAL (SELECT {sql} AS {name} OFFSET 0) AS {name}_row",
}


def export(
    fitted: FitResult,
    path: str | PathLike | None,
    *,
    dialect: str = "spark",
    table: str = "data",
    prefix: str = "",
    overwrite: bool = False,
) -> str:
    """The query gives every column of `table`, and the scores."""
    if dialect not in DIALECTS:
        raise OptionError(f"There is no dialect {dialect!r}. {suggestion(dialect, DIALECTS)}")
    for vector, _ in fitted.design.vectors:
        refuse("SQL", f"the vector column {vector.input.column!r}")
    query = _query(fitted, DialectCompiler(dialect, cleaned_columns(fitted)), _table(table, dialect), prefix)
    if len(query) > _LONGEST.get(dialect, len(query)):
        raise LimitError(
            f"The query has {len(query):,} characters, and {dialect} takes {_LONGEST[dialect]:,}. "
            "Pool rare levels with min_count, or choose another format."
        )
    if path is not None:
        write_file(path, query.encode(), overwrite=overwrite, is_export=True)
    return query


def _query(fitted: FitResult, compiler: DialectCompiler, table: str, prefix: str) -> str:
    """An inner SELECT adds the margins, and an outer one what follows from them."""
    family, outputs = fitted.family, len(fitted.estimates)
    suffixes = [f"_{output}" for output in range(outputs)] if family.has_margin_per_class else [""]
    sums = compiler.for_each_output(Scorer.of(fitted).expression(fitted.design.terms), outputs)
    inner = {f"{prefix}margin{suffix}": sql for suffix, sql in zip(suffixes, sums, strict=True)}

    margin = Column((f"{prefix}margin",), ColumnType("number"))
    compiler.margins[margin] = list(map(compiler.name, inner))
    outer = {}
    if family.has_probability:
        probabilities = compiler.for_each_output(family.probability_expression(margin), outputs)
        outer = {f"{prefix}probability{suffix}": sql for suffix, sql in zip(suffixes, probabilities, strict=True)}
    values = (f"WHEN {number} THEN {compiler.compile(constant(value))}" for number, value in enumerate(fitted.classes))
    position = compiler.compile(family.prediction_expression(margin))
    outer[f"{prefix}prediction"] = f"CASE {position} {' '.join(values)} END"
    refuse_clash(fitted.schema.names, [*inner, *outer])

    margins = [f"CAST({sql} AS {compiler.double_type}) AS {compiler.name(name)}" for name, sql in inner.items()]
    # PostgreSQL would otherwise compute the margin afresh wherever it is named.
    fence = "\n  OFFSET 0" if compiler.dialect == "postgres" else ""
    select_list = ",\n    ".join(["*", *margins])
    kept, source = _with_shared(f"(\n  SELECT {select_list}\n  FROM {table}{fence}\n) AS with_margin", compiler)
    select_list = ",\n  ".join([kept, *(f"{sql} AS {compiler.name(name)}" for name, sql in outer.items())])
    return f"SELECT {select_list}\nFROM {source}\n"


def _with_shared(source: str, compiler: DialectCompiler) -> tuple[str, str]:
    """What selects the columns of `source`, and a source that also has the compiler's shared values."""
    dialect, shared = compiler.dialect, compiler.shared
    if not shared:
        return "*", source
    if dialect in _JOINED:
        joins = [_JOINED[dialect].format(name=name, sql=sql) for name, sql in shared.items()]
        return "with_margin.*", "\n".join([source, *joins])
    for name, sql in shared.items():
        source = f"(SELECT *, {sql} AS {name} FROM {source}) AS {name}_row"
    return f"* {_WITHOUT[dialect]} ({', '.join(shared)})", source


def _table(table: str, dialect: str) -> str:
    try:
        return sqlglot.parse_one(table, read=dialect, into=exp.Table).sql(dialect, comments=False)
    except sqlglot.errors.SqlglotError:
        raise OptionError(f"{table!r} is not a table's name in {dialect} SQL. Quote it.") from None
