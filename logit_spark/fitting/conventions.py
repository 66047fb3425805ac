"""Where MLlib and this package read the same options differently."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """The rules on which they differ. The defaults are ours."""

    every_label_is_a_class: bool = False
    """If not, a binomial fit sorts the label's values into a positive and a negative class."""
    zeroes_every_constant: bool = False
    """If not, a constant column stands in for an absent intercept, and one that may not be 0 is held at its bound."""
    centres_classes: bool = False
    """If not, an unpenalised multinomial model is relative to its first class."""


OURS = Conventions()
MLLIB = Conventions(every_label_is_a_class=True, zeroes_every_constant=True, centres_classes=True)
