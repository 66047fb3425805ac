"""The commands. Each checks its options and output, then imports and calls what does the work."""

import json
from dataclasses import asdict
from typing import Any, Literal

import click

import logit_spark
from logit_spark.cli import flags
from logit_spark.errors import LogitSparkError, OptionError
from logit_spark.options import LabelOptions, Options, RowOptions

Data = tuple[str, ...]
Given = dict[str, Any]

_REJECTED = 3
_output_format = click.option(
    "--output-format", type=click.Choice(["parquet", "csv", "json"]), default="parquet", show_default=True
)
# The reference solves one binomial logistic fit, with no penalty or a uniform ridge.
_BEYOND_THE_REFERENCE = (
    *("formulation", "class_weight", "loss", "family", "elastic_net_param", "penalty_factor", "bounds", "firth"),
    *("folds", "fold_group", "select", "validation", "cov_type", "cluster", "warm_start", "checkpoint"),
)


def _show(as_json: bool, text: object, content: object) -> None:
    from logit_spark.model.json_values import as_json as json_values

    click.echo(json.dumps(json_values(content), indent=2) if as_json else str(text))


def _check_output(path: str, kind: Literal["file", "folder"] | None, overwrite: bool, *inputs: object) -> None:
    from logit_spark.storage.writers import check_output

    check_output(path, overwrite=overwrite, inputs=inputs, kind=kind)


def _refuse_within(flag: str, path: str, model_folder: str) -> None:
    """Refuse a path in a model's folder. Another file there would keep the folder from being replaced."""
    from logit_spark.storage.access import for_output

    if f"{for_output(path).path}/".startswith(f"{for_output(model_folder).path}/"):
        raise OptionError(f"{flag} must be outside the model's folder {model_folder}.")


@click.command()
@flags.data
@click.option("--output", required=True, metavar="PATH", help="The folder to write")
@_output_format
@click.option("--output-column", metavar="NAME", help="The new column, instead of signed_label or binary_label")
@flags.overwrite
@flags.as_json
@flags.options_of(LabelOptions)
def labels(
    data: Data,
    output: str,
    output_format: str,
    output_column: str | None,
    overwrite: bool,
    as_json: bool,
    options: Given,
) -> None:
    """Add the label as a −1/+1 or 0/1 column."""
    from logit_spark.fitting.labels import with_label_column
    from logit_spark.storage.conforming import Layout
    from logit_spark.storage.frames import FolderWriter

    checked = LabelOptions.of(**options)
    if not checked.label:
        raise OptionError("Name the label with --label: a column, or a SQL condition.")
    writer = FolderWriter(output, output_format, Layout("overwrite" if overwrite else "new"), [data])
    frame = with_label_column(data, checked, output_column, as_text=output_format == "csv")
    writer.write(writer.prepared(frame))
    column = frame.columns[-1]
    _show(as_json, f"Wrote {output}, with the column {column}.", {"output": output, "column": column})


@click.command()
@flags.data
@click.option("--output", required=True, metavar="DIR", help="The model's folder")
@flags.overwrite
@flags.as_json
@click.option("--warm-start-optional", is_flag=True, help="Start cold if there is no model at --warm-start yet")
@flags.options_of(Options)
def train(data: Data, output: str, overwrite: bool, as_json: bool, warm_start_optional: bool, options: Given) -> None:
    """Fit a model, save it and print its summary."""
    checked = Options.of(**options)

    from logit_spark.report.folder import fit_metrics, model_files
    from logit_spark.storage.writers import is_vacant, write_folder

    _check_output(output, "folder", overwrite, data)
    if checked.checkpoint:
        _refuse_within("--checkpoint", checked.checkpoint, output)
    if warm_start_optional and checked.warm_start and is_vacant(checked.warm_start):
        click.echo(f"There is no model at {checked.warm_start} yet: starting cold.", err=True)
        del options["warm_start"]
    model = logit_spark.fit(data, **options)
    write_folder(output, model_files(model), overwrite=overwrite, inputs=[data])
    click.echo(f"Saved the model in {output}.", err=True)
    if as_json:
        coefficients = model.coefficients.reset_index().to_dict("records")
        _show(as_json, None, {"output": output, **fit_metrics(model), "coefficients": coefficients})
    else:
        click.echo(model)


@click.command()
@flags.data
@flags.model
@click.option("--output", metavar="PATH", help="The folder to write")
@_output_format
@click.option("--output-table", metavar="NAME", help="A catalog table to write, instead of --output")
@click.option("--prefix", default="", metavar="TEXT", help="Put before margin, probability and prediction")
@click.option(
    "--partition-by",
    multiple=True,
    metavar="A,B",
    help="Columns to partition the output by. --overwrite then replaces only the partitions written",
)
@click.option("--append", is_flag=True, help="Add to earlier output")
@flags.overwrite
@flags.as_json
@flags.options_of(RowOptions)
def score(
    data: Data,
    model_path: str,
    output: str | None,
    output_format: str,
    output_table: str | None,
    prefix: str,
    partition_by: tuple[str, ...],
    append: bool,
    overwrite: bool,
    as_json: bool,
    options: Given,
) -> None:
    """Write every row with its margin, probability and prediction."""
    checked = RowOptions.of(**options)
    if bool(output) == bool(output_table):
        raise OptionError("Give one of --output and --output-table.")
    if append and overwrite:
        raise OptionError("Give --append or --overwrite, not both.")

    from logit_spark.scoring.transform import score_counts, transform
    from logit_spark.storage.conforming import Layout, Mode
    from logit_spark.storage.frames import FolderWriter
    from logit_spark.storage.tables import TableWriter

    mode: Mode = "overwrite" if overwrite else "new"
    layout = Layout("append" if append else mode, flags.items(partition_by))
    inputs, place = [data, model_path], str(output or output_table)
    writer = FolderWriter(place, output_format, layout, inputs) if output else TableWriter(place, layout, inputs)
    model = logit_spark.load(model_path)
    as_text = bool(output) and output_format == "csv"
    scored = transform(model, data, checked, prefix, as_text=as_text, wanted=writer.partition_by)
    rows = writer.prepared(scored)
    # Before the write, which changes an input that is a view of the output.
    counts = score_counts(model, scored, checked)
    writer.write(rows)
    text = "{rows_with_missing:,} with missing values, {rows_with_new_levels:,} with new levels.".format(**counts)
    _show(as_json, f"Wrote {counts['rows']:,} rows to {place}: {text}", {"output": place, **counts})


@click.command()
@flags.data
@flags.model
@click.option("--output", metavar="DIR", help="A folder for metrics.json and report.html")
@flags.overwrite
@flags.as_json
@flags.options_of(LabelOptions, without=["formulation"])
def evaluate(data: Data, model_path: str, output: str | None, overwrite: bool, as_json: bool, options: Given) -> None:
    """Measure a model on labelled rows, and drift on any rows."""
    LabelOptions.of(**options)

    from logit_spark.report.folder import evaluation_files
    from logit_spark.storage.writers import write_folder

    if output:
        _check_output(output, "folder", overwrite, data, model_path)
    model = logit_spark.load(model_path)
    evaluation = model.evaluate(data, **options)
    if output:
        write_folder(output, evaluation_files(model, evaluation), overwrite=overwrite, inputs=[data, model_path])
    content = evaluation.to_dict()  # This measures drift, which the text then shows too.
    _show(as_json, evaluation, content)


@click.command()
@flags.data
@click.option(
    "--tolerance", type=click.FloatRange(0), default=1e-6, show_default=True, help="The largest difference that passes"
)
@flags.as_json
@flags.options_of(Options, without=_BEYOND_THE_REFERENCE)
def equivalence(data: Data, tolerance: float, as_json: bool, options: Given) -> None:
    """Fit both formulations, and compare them with each other and with the NumPy reference."""
    if Options.of(**options).cross_validates:
        raise OptionError("equivalence takes one reg_param, not a list or auto.")

    from logit_spark.cli.equivalence import compare

    found = compare(data, options)
    passed = found.largest <= tolerance
    _show(as_json, found, asdict(found) | {"tolerance": tolerance, "passed": passed})
    if not passed:
        raise LogitSparkError(f"The largest difference, {found.largest:.2g}, is beyond the tolerance {tolerance:g}.")


@click.command()
@flags.model
@click.option("--to", required=True, type=click.Choice(["sql", "onnx", "mlflow", "mllib"]))
@click.option("--output", required=True, metavar="PATH", help="The file or folder to write")
@click.option("--dialect", metavar="NAME", help="For sql: spark, postgres, duckdb, bigquery or snowflake")
@click.option("--table", metavar="NAME", help="For sql: the table that the query reads")
@flags.overwrite
@flags.as_json
def export(
    model_path: str,
    to: Literal["sql", "onnx", "mlflow", "mllib"],
    output: str,
    overwrite: bool,
    as_json: bool,
    **settings: str | None,
) -> None:
    """Write a model in a form that scores without this package."""
    given = {name: value for name, value in settings.items() if value is not None}
    _check_output(output, None, overwrite, model_path)  # The format decides between a file and a folder.
    logit_spark.load(model_path).export(to, output, overwrite=overwrite, **given)
    _show(as_json, f"Wrote {output}.", {"output": output, "to": to})


@click.command()
@flags.data
@click.option("--candidate", required=True, metavar="DIR", help="The new model")
@click.option("--serving", required=True, metavar="DIR", help="Where the model in service is, or will be")
@click.option("--output", required=True, metavar="FILE", help="The decision, for promote")
@click.option(
    "--metric",
    type=click.Choice(["log_loss", "brier", "auc", "average_precision", "accuracy"]),
    default="log_loss",
    show_default=True,
)
@click.option("--tolerance", type=click.FloatRange(0), default=0.0, show_default=True, help="How much worse may pass")
@click.option("--fail-if-rejected", is_flag=True, help=f"Exit with {_REJECTED} if the candidate is worse")
@flags.overwrite
@flags.as_json
@flags.options_of(LabelOptions, without=["formulation"])
def gate(
    data: Data,
    candidate: str,
    serving: str,
    output: str,
    metric: str,
    tolerance: float,
    fail_if_rejected: bool,
    overwrite: bool,
    as_json: bool,
    options: Given,
) -> None:
    """Decide whether a candidate is no worse than the model in service, on the same rows."""
    LabelOptions.of(**options)

    from logit_spark.cli.promotion import decide
    from logit_spark.storage.writers import write_file

    inputs = [data, candidate, serving]
    for folder in (candidate, serving):
        _refuse_within("--output", output, folder)
    _check_output(output, "file", overwrite, *inputs)
    decision = decide(data, candidate, serving, metric, tolerance, options)
    write_file(output, json.dumps(asdict(decision), indent=2).encode(), overwrite=overwrite, inputs=inputs)
    _show(as_json, decision, decision)
    if fail_if_rejected and not decision.accepted:
        rejection = click.ClickException(str(decision))
        rejection.exit_code = _REJECTED  # type: ignore[misc]
        raise rejection


@click.command()
@click.option("--decision", "decision_path", required=True, metavar="FILE", help="What gate wrote")
@flags.as_json
def promote(decision_path: str, as_json: bool) -> None:
    """Put a candidate that the gate accepted into service. A rejected one changes nothing."""
    from logit_spark.cli.promotion import carry_out, read_decision

    decision = read_decision(decision_path)
    _show(as_json, carry_out(decision), {"promoted": decision.accepted, "serving": decision.serving})


ALL = [labels, train, score, evaluate, equivalence, export, gate, promote]
