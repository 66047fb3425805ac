"""Evaluates a model on a table."""

from logit_spark.scoring.assessment import assess, stored
from logit_spark.scoring.results import Evaluation

__all__ = ["Evaluation", "assess", "stored"]
