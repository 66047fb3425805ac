# Databricks notebook source
# MAGIC %md
# MAGIC # Moving from MLlib
# MAGIC Change one import and keep your pipeline, or drop the pipeline. This notebook runs MLlib too, so it needs
# MAGIC compute on which `pyspark.ml` works.

# COMMAND ----------

# MAGIC %run ./customers

# COMMAND ----------

from pyspark.ml import Pipeline, classification
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler

import logit_spark
from logit_spark.ml import LogisticRegression

stages = [
    StringIndexer(inputCols=["plan", "churned"], outputCols=["plan_index", "label"], stringOrderType="alphabetAsc"),
    OneHotEncoder(inputCol="plan_index", outputCol="plan_vector"),
    VectorAssembler(inputCols=["age", "support_calls", "plan_vector"], outputCol="features"),
]

# COMMAND ----------

# MAGIC %md
# MAGIC The drop-in has MLlib's parameters, conventions and output columns.

# COMMAND ----------

theirs = Pipeline(stages=[*stages, classification.LogisticRegression(regParam=0.01, tol=1e-10)]).fit(customers)
ours = Pipeline(stages=[*stages, LogisticRegression(regParam=0.01, tol=1e-10)]).fit(customers)

print("MLlib      ", theirs.stages[-1].coefficients)
print("logit_spark", ours.stages[-1].coefficients)
display(ours.transform(customers).select("churned", "probability", "prediction").limit(10))

# COMMAND ----------

# MAGIC %md
# MAGIC `fit` needs no stages, and gives named terms with standard errors.

# COMMAND ----------

model = logit_spark.fit(customers, label="churned", features=["age", "support_calls", "plan"])
display(model.coefficients.reset_index())
