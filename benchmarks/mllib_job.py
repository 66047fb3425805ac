"""What a user of MLlib would hand to spark-submit: mllib_job.py PARQUET OUTPUT."""

import sys

from peers import mllib
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import SparkSession

table = SparkSession.builder.getOrCreate().read.parquet(sys.argv[1])
mllib(table, LogisticRegression()).model.write().overwrite().save(sys.argv[2])
