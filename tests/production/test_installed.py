"""The package as a user gets it: installed outside the checkout, and run as a process."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logit_spark
from logit_spark import reference
from logit_spark.cli.main import task

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYSPARK", "SPARK"))}

pytestmark = pytest.mark.slow


def run(*command, check=True):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600, check=False)
    assert not (check and done.returncode), done.stderr
    return done


def install(requirement):
    """A new environment with nothing but this requirement."""
    uv = Path(sysconfig.get_path("scripts")) / "uv"
    run(uv, "venv", "--allow-existing", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", "--constraint", ROOT / "requirements.lock", requirement)
    return "env/bin/logit-spark"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, t):
    monkeypatch.chdir(tmp_path)
    t.to_csv("t.csv", index=False)


def check_trains_and_scores(program, t):
    run(program, "train", "t.csv", "--label=y", "--output=distributed", "--sample-rows=0", "--tol=1e-14")
    run(program, "score", "t.csv", "--model=distributed", "--output=scores")
    intercept, *slopes = reference.fit(t[["x1", "x2"]], t.y)
    scores = pd.read_parquet("scores")
    assert len(scores) == len(t)
    assert_allclose(scores.margin, intercept + scores[["x1", "x2"]] @ slopes, atol=1e-6)


def test_a_wheel_without_spark_and_then_with_it(t):
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    (wheel,) = Path("dist").resolve().glob("*.whl")
    program = install(wheel)

    assert "(Intercept)" in run(program, "train", "t.csv", "--label=y", "--output=model").stdout
    refused = run(program, "score", "t.csv", "--model=model", "--output=scores", check=False)
    assert refused.returncode == 1
    assert "Traceback" not in refused.stderr
    assert '".[spark]"' in refused.stderr.splitlines()[-1]

    check_trains_and_scores(install(f"{wheel}[spark]"), t)


def test_a_git_url(t):
    program = install(f"logit-spark[spark] @ git+{ROOT.as_uri()}")
    check_trains_and_scores(program, t)

    refused = run(program, "train", "t.csv", "--label=atan(x9) > 0", "--output=model", check=False)
    assert "stacktrace" not in refused.stderr
    assert "Traceback" not in refused.stderr
    assert "`x9` cannot be resolved" in refused.stderr.splitlines()[-1]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


# Waits once the draft has its first file, so that the signal always comes in mid-write.
PAUSING = """
import sys, time
sys.path.insert(0, {root!r})
from logit_spark.cli.main import main
from logit_spark.storage.disk import DiskStore

def write_and_wait(*arguments, write=DiskStore.write):
    write(*arguments)
    open("paused", "w").close()
    time.sleep(600)

DiskStore.write = write_and_wait
main()
"""


@pytest.mark.parametrize(
    ("command", "stop"), [("train", signal.SIGKILL), ("train", signal.SIGTERM), ("score", signal.SIGKILL)]
)
def test_a_killed_command_leaves_the_earlier_output_whole(command, stop, t, spark):
    logit_spark.fit(t[:200], "y").save("model")
    source = {"train": "--label=y", "score": "--model=model"}[command]
    t[:100].to_csv("earlier.csv", index=False)
    task([command, "earlier.csv", source, "--output=out"])
    earlier = contents("out")

    arguments = [command, "t.csv", source, "--output=out", "--overwrite"]
    script = PAUSING.format(root=str(ROOT))
    with subprocess.Popen([sys.executable, "-c", script, *arguments], env=ENVIRONMENT) as process:
        while not Path("paused").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(stop)

    assert contents("out") == earlier
    if stop == signal.SIGTERM:
        assert list(Path().glob(".out*")) == []
    task(arguments)
    assert contents("out") != earlier
