"""The kinds of model. A family owns its targets, loss, link, null fit, outputs and metrics.

Families are listed by name and imported on demand, so that the command line's help needs no NumPy.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logit_spark.families.family import Family

LOSSES = {
    "logistic": "logit_spark.families.logistic:BinaryLogistic",
    "hinge": "logit_spark.families.hinge:Hinge",
    "squared_hinge": "logit_spark.families.hinge:SquaredHinge",
}
"""The families of two classes, by the value of the option `loss`. Saved models hold those values."""


def family_named(family: str = "binomial", loss: str = "logistic", formulation: str = "binary") -> "Family":
    """The family that these three options ask for."""
    if family == "multinomial":
        return resolve_name("logit_spark.families.multinomial:Multinomial")()
    if (loss, formulation) == ("logistic", "signed"):
        return resolve_name("logit_spark.families.logistic:SignedLogistic")()
    return resolve_name(LOSSES[loss])()
