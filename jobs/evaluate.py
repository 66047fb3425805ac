"""`logit-spark evaluate` for spark-submit. It takes the same arguments."""

from logit_spark.cli.main import main

if __name__ == "__main__":
    main("evaluate")
