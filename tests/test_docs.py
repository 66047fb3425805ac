import doctest
import inspect
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

import logit_spark
from logit_spark import keywords
from logit_spark.cli.main import cli
from logit_spark.options import LabelOptions, Options, ReadOptions, RowOptions

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def churn_folder(tmp_path, monkeypatch):
    rng, count = np.random.default_rng(0), 2000
    table = pd.DataFrame(
        {
            "customer_id": np.arange(count),
            "age": rng.integers(18, 80, count),
            "plan": rng.choice(["basic", "silver", "gold"], count),
            "region": rng.choice(["north", "south", "east", "west"], count),
            "monthly_spend": rng.gamma(4, 12, count).round(2),
            "support_calls": rng.poisson(1.5, count),
        }
    )
    margin = -0.03 * table.age + 0.4 * table.support_calls - 0.8 * (table.plan == "gold")
    table["churned"] = np.where(rng.logistic(size=count) < margin, "yes", "no")
    table.to_csv(tmp_path / "churn.csv", index=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spark_in_folder(spark, churn_folder):
    """The JVM does not follow Python's chdir, so its file system is moved too."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    disk = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before = disk.getWorkingDirectory()
    disk.setWorkingDirectory(hadoop.Path(Path.cwd().as_uri()))
    yield spark
    disk.setWorkingDirectory(before)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_python_blocks_run(page, spark_in_folder):
    namespace, text = {"spark": spark_in_folder, "logit_spark": logit_spark}, page.read_text()
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback shows the page's own lines.
        exec(compile(lines_above + block[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("name", ["train", "tuned"])
def test_example_configs_train(name, churn_folder):
    cli.main(["train", "churn.csv", f"--config={ROOT}/conf/{name}.toml", "--output=model"], standalone_mode=False)
    assert logit_spark.load("model").coefficients.estimate["support_calls"] > 0.1


@pytest.mark.parametrize("name", ["api", "evaluation.results", "report.plots", "ml.estimator", "ml.model"])
def test_docstring_examples_run(name, spark_in_folder):
    model = logit_spark.fit("churn.csv", label="churned", features=["age", "plan", "support_calls"])
    given = {"logit_spark": logit_spark, "spark": spark_in_folder, "model": model}
    found = doctest.testmod(import_module(f"logit_spark.{name}"), globs=given)
    assert found.attempted >= (11 if name == "api" else 4)
    assert not found.failed


def test_an_editor_sees_every_option():
    def names(options):
        return {option.name for option in fields(options)}

    assert set(inspect.signature(logit_spark.fit).parameters) - {"data", "misspelt"} == names(Options)
    assert keywords.ReadKeywords.__optional_keys__ == names(ReadOptions)
    assert keywords.RowKeywords.__optional_keys__ == names(RowOptions)
    assert keywords.LabelKeywords.__optional_keys__ == names(LabelOptions) - {"label"}


def test_every_option_is_documented():
    text = (ROOT / "docs/options.md").read_text()
    assert [option.name for option in fields(Options) if f"`{option.name}`" not in text] == []


def test_every_command_and_flag_is_documented():
    text, options = (ROOT / "docs/command-line.md").read_text(), {option.name for option in fields(Options)}
    flags = {
        flag.opts[0]
        for command in cli.commands.values()
        for flag in command.params
        if isinstance(flag, click.Option) and not flag.hidden and flag.name not in options
    }
    assert [name for name in [*cli.commands, *flags] if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
