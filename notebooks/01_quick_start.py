# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC From a raw table to a scored one. First install the package on your compute: see `docs/databricks.md`.

# COMMAND ----------

# MAGIC %run ./customers

# COMMAND ----------

# MAGIC %md
# MAGIC One call finds the positive class, encodes the text columns and leaves out the identifier.

# COMMAND ----------

import logit_spark

model = logit_spark.fit(customers, label="churned", validation=0.2)
displayHTML(model._repr_html_())

# COMMAND ----------

display(model.coefficients.reset_index())

# COMMAND ----------

# MAGIC %md
# MAGIC The fifth of the rows that the fit did not see:

# COMMAND ----------

print(model.validation)

# COMMAND ----------

# MAGIC %md
# MAGIC `transform` is lazy, and keeps every row and column.

# COMMAND ----------

display(model.transform(customers).orderBy("probability", ascending=False).limit(20))

# COMMAND ----------

# MAGIC %md
# MAGIC To keep the model, put a folder such as `/Volumes/main/default/models/churn` in the widget.

# COMMAND ----------

dbutils.widgets.text("model_folder", "")
if folder := dbutils.widgets.get("model_folder"):
    model.save(folder, overwrite=True)
    print(logit_spark.load(folder).convergence)
