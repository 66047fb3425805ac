"""What a fit leaves on standard error."""

import io
import sys
from types import SimpleNamespace

import pytest

from logit_spark.cli.main import cli
from logit_spark.engine.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def as_seen(line):
    """A carriage return writes over the start of the line."""
    seen = ""
    for part in line.split("\r"):
        seen = part + seen[len(part) :]
    return seen.rstrip()


@pytest.mark.parametrize("kind", [io.StringIO, Terminal])
def test_only_a_terminal_has_a_bar_and_an_error_starts_its_own_line(spark, t, tmp_path, monkeypatch, kind):
    t.assign(y=1).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(sys, "stderr", stderr := kind())
    with pytest.raises(SystemExit):
        cli.main(["train", f"{tmp_path}/t.parquet", "--label=y", "--sample-rows=0", f"--output={tmp_path}/model"])
    text = stderr.getvalue()
    assert "Pass 1" in text
    assert ("\r" in text, " passes" in text) == (kind is Terminal, kind is Terminal)
    assert as_seen(text.split("\n")[-2]).startswith("Error: ")


def test_a_notebook_has_a_bar(monkeypatch):
    Progress()  # tqdm looks for a notebook when it is imported, and must not find this pretence of one.
    monkeypatch.setattr(sys, "stderr", stderr := io.StringIO())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object())))
    progress = Progress()
    progress._bar.delay = progress._bar.mininterval = 0
    progress.step("sampling")
    assert "1 passes" in stderr.getvalue()
    progress.close()
