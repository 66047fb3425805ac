"""Seeded random tables with a column of every type, and random formulas over them."""

from decimal import Decimal

import numpy as np
import pandas as pd

NULL_VALUES = {"age": [-999], "x": [-999], "plan": ["unknown"]}

_NUMBERS = ["x", "age", "price", "flag"]
_TERMS = [
    *("{n}", "wait", "plan", "code", "grade", "C(age > 40)", "C(dose)", "C(flag)", "factor(branch)"),
    *("day", "seen.hour", "at.hour", "at.weekday", "seen.month"),
    *("bs(x, 4)", "ns(price, 3)", "bins(price, 3)", "poly(age, 2)", "scale({n})", "hash(plan, 3)"),
    *("log(price)", "np.sqrt(abs({n}))", "I({n} / price)", "I(x^2)", "log(age, 2)", "pmax({n}, 1)"),
    *("I(x > 0 & age < 50)", "ifelse(plan == 'gold', {n}, 0)", "I(code %in% c('01', '007'))"),
    *("sql('least(x, age / 50)')", "sql('coalesce(x, age * 0.1)')", "sql('branch % 2 = 0 or x is null')"),
    """sql("case when x > 0 then 'up' when x < -1 then 'down' end")""",
    """sql("day between '2024-02-01' and '2024-06-30'")""",
    *("plan:{n}", "code:grade", "{n}:price"),
]


def table(seed, rows=400):
    rng = np.random.default_rng(seed)

    def moments(days):
        return pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, days * 86_400, rows), "s")

    frame = pd.DataFrame(
        {
            "row_id": np.arange(rows),
            "x": rng.normal(size=rows).round(3),
            "age": pd.array(rng.integers(18, 80, rows), "Int64"),
            "price": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(50, 900, rows)],
            "flag": pd.array(rng.random(rows) < 0.4, "boolean"),
            "wait": pd.to_timedelta(rng.integers(0, 5000, rows), "ms"),
            "plan": rng.choice(np.array(["basic", "gold", "it's é", "unknown"], object), rows),
            "code": rng.choice(np.array(["01", "007", "12"], object), rows),
            "grade": pd.Categorical(rng.choice([1.0, 2.0, 3.5], rows)),
            "dose": rng.choice([0.5, 1, 1e-7], rows),
            "branch": rng.integers(1, 5, rows),
            "day": moments(300).date,
            "seen": moments(300).floor("D") + pd.to_timedelta(rng.integers(4, 24, rows), "h"),
            "at": moments(300).tz_localize("UTC").tz_convert("America/New_York"),
        }
    )
    frame["y"] = np.where(rng.logistic(size=rows) < frame.x, "yes", "no").astype(object)
    frame["kind"] = rng.integers(0, 3, rows)
    for name in ("x", "age", "price", "flag", "wait", "plan", "code", "dose", "day", "seen", "at"):
        frame.loc[rng.random(rows) < 0.04, name] = None
    for name in ("x", "age"):
        frame.loc[rng.random(rows) < 0.04, name] = -999
    return frame


def new_rows(seed):
    """With new levels, and with values for which some terms are undefined."""
    frame = table(seed + 1000, 60).drop(columns=["y", "kind"])
    frame.loc[0, "plan"], frame.loc[1, "branch"], frame.loc[2, "dose"] = "new", 9, 2.5
    frame.loc[3, "price"], frame.loc[4, "price"], frame.loc[5, "age"] = Decimal("0.00"), Decimal("-1.50"), 0
    frame.loc[6, "x"] = 7.0
    return frame


def options(seed):
    rng = np.random.default_rng(seed)
    terms = [term.format(n=rng.choice(_NUMBERS)) for term in rng.choice(_TERMS, 7, replace=False)]
    chosen = {"label": "y", "reg_param": 0.01, "missing": str(rng.choice(["indicator", "indicator", "drop"]))}
    if rng.random() < 0.25:
        chosen |= {"label": "kind", "family": "multinomial"}
    elif rng.random() < 0.25:
        terms.append("offset(branch / 10)")
    return chosen | {"formula": " + ".join(terms), "null_values": NULL_VALUES}
