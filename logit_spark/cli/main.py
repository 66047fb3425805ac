"""The ways into the command line: a shell or spark-submit, and a Databricks wheel task."""

import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from tqdm.contrib.logging import logging_redirect_tqdm

from logit_spark import __version__
from logit_spark.cli import commands
from logit_spark.errors import LogitSparkError
from logit_spark.spark.session import translate_spark_errors

PROGRAM = "logit-spark"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, with its log on standard error and a user's mistake as one line."""
        try:
            with _log_to_stderr(), translate_spark_errors():
                return super().invoke(ctx)
        except LogitSparkError as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from None


@click.group(cls=_Commands, commands=commands.ALL, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name=PROGRAM)
def cli() -> None:
    """Logistic regression for Spark tables. DATA is a file, a folder, a glob or a catalog table."""


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("logit_spark"), logging.StreamHandler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with logging_redirect_tqdm([logger]):  # So that no line lands in the middle of the progress bar.
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def main(*command: str) -> None:
    """Run the process's arguments and exit. The scripts in jobs/ name their command."""
    # Schedulers stop a job with SIGTERM. As an exception, it lets drafts and staged files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Spark 4 logs a stack trace for each mistake in the user's SQL, besides raising it.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    cli.main([*command, *sys.argv[1:]], PROGRAM)


def task(arguments: Sequence[str] | None = None) -> None:
    """The entry point of a Databricks wheel task, which must return None or raise, and never exit."""
    try:
        cli.main(arguments, PROGRAM, standalone_mode=False)
    except click.ClickException as error:
        raise LogitSparkError(error.format_message()) from None
