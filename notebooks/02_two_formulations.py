# Databricks notebook source
# MAGIC %md
# MAGIC # Two formulations, one model
# MAGIC With the margin m = βᵀx + b and σ(m) = 1 / (1 + e^−m):
# MAGIC
# MAGIC | Formulation | Labels | Loss |
# MAGIC |---|---|---|
# MAGIC | `signed` | g is −1 or +1 | log(1 + e^−gm) |
# MAGIC | `binary` | y is 0 or 1 | −y log σ(m) − (1 − y) log(1 − σ(m)) |
# MAGIC
# MAGIC Since σ(−m) = 1 − σ(m), putting y = (g + 1) / 2 makes the two equal in every row.

# COMMAND ----------

# MAGIC %run ./customers

# COMMAND ----------

import matplotlib.pyplot as plt
import numpy as np

import logit_spark
from logit_spark import reference

labelled = logit_spark.labels(customers, "churned", formulation="signed")
labelled = logit_spark.labels(labelled, "churned", formulation="binary")
display(labelled.groupBy("churned", "signed_label", "binary_label").count())

# COMMAND ----------

# MAGIC %md
# MAGIC Each loss is computed from its own formula. The dots lie on the lines.

# COMMAND ----------

m = np.linspace(-5, 5, 41)
figure, axes = plt.subplots()
for g, y in [(1, 1), (-1, 0)]:
    axes.plot(m, reference.signed_loss(g, m)[0], label=f"signed, g = {g:+}")
    axes.plot(m, reference.binary_loss(y, m)[0], ".", label=f"binary, y = {y}")
axes.set(xlabel="margin", ylabel="loss")
axes.legend()
display(figure)

# COMMAND ----------

# MAGIC %md
# MAGIC `sample_rows=0` makes every step a Spark pass, as it would be on a large table.

# COMMAND ----------

options = {"label": "churned", "features": ["age", "support_calls"], "sample_rows": 0, "tol": 1e-14}
models = {name: logit_spark.fit(customers, formulation=name, **options) for name in ("signed", "binary")}

estimates = models["signed"].coefficients[["estimate"]].rename(columns={"estimate": "signed"})
estimates["binary"] = models["binary"].coefficients.estimate
estimates["reference"] = reference.fit(simulated[options["features"]], simulated.churned == "yes")
display(estimates.reset_index())

# COMMAND ----------

figure, axes = plt.subplots()
for (name, model), style in zip(models.items(), ["-", "o"], strict=True):
    axes.plot(model.convergence.history, style, label=name)
axes.set(xlabel="iteration", ylabel="objective")
axes.legend()
display(figure)
