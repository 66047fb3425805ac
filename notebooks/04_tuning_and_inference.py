# Databricks notebook source
# MAGIC %md
# MAGIC # Tuning and inference
# MAGIC A penalised model to predict with, and an unpenalised one to draw conclusions from.

# COMMAND ----------

# MAGIC %run ./customers

# COMMAND ----------

# MAGIC %md
# MAGIC ## Tuning
# MAGIC All folds and penalties share their passes.
# MAGIC `one_se` takes the strongest penalty within one standard error of the best.

# COMMAND ----------

import logit_spark

tuned = logit_spark.fit(customers, label="churned", reg_param="auto", elastic_net_param=1, select="one_se")
display(tuned.cv_curve)
display(tuned.coefficients.query("estimate != 0").reset_index())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Inference
# MAGIC A penalty biases estimates, so only an unpenalised fit has standard errors. These are robust ones.

# COMMAND ----------

model = logit_spark.fit(customers, label="churned", formula="age + support_calls + plan + region", cov_type="robust")
display(model.coefficients.reset_index())

# COMMAND ----------

# MAGIC %md
# MAGIC Does a category matter as a whole? And how far does each term move the probability, on average?

# COMMAND ----------

display(model.wald_tests.reset_index())
display(model.marginal_effects.reset_index())

# COMMAND ----------

# MAGIC %md
# MAGIC The columns that contribute most to each row's score:

# COMMAND ----------

display(model.explain(customers).limit(10))
