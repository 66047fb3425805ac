import numpy as np
import pandas as pd
import pytest

import logit_spark

AWKWARD = ["<script>alert(1)</script>", "=1+1", "${x}", "$a^{$", "it's \\", "@cmd", "日本語", "two\nlines"]


def table(count=1200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.normal(40, 10, count), "plan": rng.choice(["basic", "gold", "silver"], count)})
    margin = (rows.age - 45) / 10 - (rows.plan == "gold")
    return rows.assign(churned=np.where(rng.logistic(size=count) < margin, "yes", "no"))


@pytest.fixture(scope="session")
def churn():
    return table()


@pytest.fixture(scope="session")
def clean_model(churn):
    return logit_spark.fit(churn, "churned", validation=0.25)


@pytest.fixture(scope="session")
def separated_model(churn):
    rows = churn.assign(months=churn.age * 12, refund=(churn.churned == "yes") + np.sin(churn.index) / 1.8)
    rows.loc[rows.index[rows.churned == "yes"][:6], "plan"] = "trial"
    return logit_spark.fit(rows, "churned")


@pytest.fixture(scope="session")
def wide_model():
    rows = table(15_000)
    return logit_spark.fit(rows.assign(shop=[f"s{n % 5000}" for n in rows.index]), "churned", reg_param=1e-3)


@pytest.fixture(scope="session")
def awkward_model(churn):
    rng = np.random.default_rng(1)
    rows = churn.assign(**{name: rng.normal(size=len(churn)) for name in AWKWARD}, plan=rng.choice(AWKWARD, len(churn)))
    return logit_spark.fit(rows.rename(columns={"churned": "<b>gone"}), "<b>gone")
