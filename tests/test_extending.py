"""The manual's new term and new loss, each added to a copy of the package as one file and its registration."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
CHECK = """
import duckdb, numpy as np, onnxruntime, pandas as pd, statsmodels.formula.api as smf
from numpy.testing import assert_allclose
import logit_spark

data = pd.read_csv("t.csv")
peer = smf.ols("I(2 * y - 1) ~ x2 + np.maximum(x1 - x1.mean(), 0)", data).fit()
logit_spark.fit(data, formula="y ~ x2 + excess(x1)", loss="least_squares").save("model")
model = logit_spark.load("model")
assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-7)
session = onnxruntime.InferenceSession(model.export("onnx").SerializeToString())
for margins in (
    model.transform(data).margin,
    duckdb.sql(model.export("sql", dialect="duckdb")).df().margin,
    session.run(["margin"], {name: data[name].to_numpy() for name in ("x1", "x2")})[0],
):
    assert_allclose(margins, peer.predict(), atol=1e-7)
assert "Least-squares classifier" in str(model)
assert "excess(x1)" in set(model.explain(data).reason_1)
"""


def test_a_new_term_and_a_new_loss(t, tmp_path):
    package = shutil.copytree(ROOT / "logit_spark", tmp_path / "logit_spark")
    manual = (ROOT / "docs/development.md").read_text()
    for name, code in re.findall(r"(?s)```py\n# (logit_spark/\S+)\n(.*?)```", manual):
        (tmp_path / name).write_text(code)
    registrations = {
        "terms/kinds.py": "from logit_spark.terms.excess import Excess\nKINDS.append(Excess)",
        "families/__init__.py": "LOSSES |= {" + re.search(r'`("least_squares": .*?)`', manual)[1] + "}",
    }
    for name, line in registrations.items():
        (package / name).write_text(f"{(package / name).read_text()}\n{line}\n")
    t.to_csv(tmp_path / "t.csv", index=False)
    subprocess.run([sys.executable, "-c", CHECK], check=True, cwd=tmp_path)
