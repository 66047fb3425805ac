import json
import shlex
from types import SimpleNamespace

import pytest

from logit_spark.cli.main import cli


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, t):
    """Run a command line in this process, in a folder that holds t.csv, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    t.to_csv("t.csv", index=False)

    def run_command(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            cli.main(shlex.split(line), "logit-spark")
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        result = json.loads(out) if "--json" in line and out else None
        return SimpleNamespace(out=out, err=err, json=result, cause=err.rstrip().rpartition("\n")[2])

    return run_command
