"""A table with every kind of column and awkward names, models of it, and rows that training did not see."""

from functools import cache

import numpy as np
import pandas as pd

import logit_spark

ODD = "a.b `c` \"d\" 'e' ${x}"
LEVELS = ["it's", "back\\slash", "<script>", "${spark.app.name}", "=1+1", 'say "é"', "", "007", "line\nbreak"]

OPTIONS = {
    "plain": {"exclude": ["kind", "exposure"], "categorical": ["size", "dose"], "min_count": 4, "reg_param": 0.01},
    "formula": {
        "formula": "bs(x, df=5) + bins(`unit price`, 4) + x:plan + plan:C(size) + bs(x, df=3):`unit price`:flag",
        "offset": "exposure",
        "reg_param": 0.01,
    },
    "drop": {"formula": "bs(x) + `unit price` + plan + C(size)", "missing": "drop", "reg_param": 0.01},
    "multinomial": {
        "label": "kind",
        "family": "multinomial",
        "formula": "`unit price` + plan + C(dose)",
        "missing": "drop",
        "reg_param": 0.01,
    },
    "hinge": {"features": ["x", "plan"], "loss": "squared_hinge", "reg_param": 0.01},
    "expression": {"formula": "I(x^2) + I(x > 0) + plan", "reg_param": 0.01},
    "hashed": {"formula": "x + hash(plan, 5) + hash(size, 3)", "reg_param": 0.01},
}
WITHOUT_SPARK = ["plain", "formula", "drop", "multinomial", "hinge"]


def table(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "row_id": np.arange(rows),
            "x": rng.normal(size=rows),
            "unit price": rng.gamma(2, 10, rows),
            ODD: rng.choice(np.array(["p", "q"], object), rows),
            "plan": rng.choice(np.array(LEVELS, object), rows),
            "size": pd.array(rng.integers(1, 4, rows), "Int64"),
            "dose": rng.choice([0.5, 1, 1e-7], rows),
            "flag": pd.array(rng.random(rows) < 0.5, "boolean"),
            "seen": pd.to_datetime(rng.integers(-(10**8), 18 * 10**8, rows), unit="s", utc=True),
            "exposure": rng.normal(size=rows) / 4,
        }
    )
    frame["y"] = np.where(rng.random(rows) < 1 / (1 + np.exp(-frame.x)), "yes", "no").astype(object)
    frame["kind"] = rng.integers(5, 8, rows)
    for name in ("x", "unit price", "plan", "size", "flag", "seen"):
        frame.loc[rng.random(rows) < 0.06, name] = None
    frame.loc[:1, "plan"] = "rare"
    return frame


@cache
def model(name):
    return logit_spark.fit(table(0, 500), **{"label": "y"} | OPTIONS[name])


def new_rows():
    """With nulls, new levels and numbers beyond the splines' knots."""
    frame = table(1, 120).drop(columns=["y", "kind"])
    frame.loc[2:4, "plan"], frame.loc[5, "size"], frame.loc[6, "dose"] = ["new", "(missing)", "8"], 9, 2.5
    frame.loc[7, "dose"], frame.loc[8, ODD], frame.loc[9:10, "x"] = np.nan, None, [-9.0, 9.0]
    return frame


def matrix(column):
    """A column of numbers, or of arrays and nulls, as doubles."""
    width = max((len(cell) for cell in column if np.ndim(cell)), default=0)
    return np.array(
        [cell if np.ndim(cell) else np.full(width or (), np.nan if pd.isna(cell) else cell) for cell in column], float
    )


def assert_same_scores(actual, expected, tolerance=1e-9):
    assert ("probability" in actual) == ("probability" in expected)
    for name in {"margin", "probability"} & set(expected):
        np.testing.assert_allclose(matrix(actual[name]), matrix(expected[name]), rtol=0, atol=tolerance)
    got, wanted = ([None if pd.isna(cell) else cell for cell in each["prediction"]] for each in (actual, expected))
    assert got == wanted


def collected(frame):
    """The rows of a Spark DataFrame, in the order of row_id."""
    return pd.DataFrame(frame.collect(), columns=frame.columns).sort_values("row_id", ignore_index=True)
