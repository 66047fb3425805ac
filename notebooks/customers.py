# Databricks notebook source
# MAGIC %md
# MAGIC The other notebooks run this one for `customers`, a simulated table. Its true log-odds of churning are
# MAGIC −0.5 − 0.03 · age + 0.4 · support_calls − 0.8 · [plan is gold]; region and spend have no effect.

# COMMAND ----------

import numpy as np
import pandas as pd

rng, count = np.random.default_rng(0), 20_000
simulated = pd.DataFrame(
    {
        "customer_id": np.arange(count),
        "age": rng.integers(18, 80, count),
        "plan": rng.choice(["basic", "silver", "gold"], count),
        "region": rng.choice(["north", "south", "east", "west"], count),
        "monthly_spend": rng.gamma(4, 12, count).round(2),
        "support_calls": rng.poisson(1.5, count),
    }
)
log_odds = simulated.eval("-0.5 - 0.03 * age + 0.4 * support_calls") - 0.8 * (simulated.plan == "gold")
simulated["churned"] = np.where(rng.logistic(size=count) < log_odds, "yes", "no")
customers = spark.createDataFrame(simulated)
