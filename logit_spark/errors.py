"""Every error meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class LogitSparkError(Exception):
    """A problem the user can mend. The message names the cause and the way out."""


class OptionError(LogitSparkError):
    """An option is misspelt, has a bad value, or clashes with another."""


class DataError(LogitSparkError):
    """The table cannot be read, or holds something that cannot be used."""


class LabelError(DataError):
    """The label's values do not make the classes that the fit needs."""


class OneClassError(LabelError):
    """All the rows used have the label `value`."""

    value: object = None


class LimitError(DataError):
    """The input is past a stated limit."""


class DataChangedError(DataError):
    """Two passes over the table saw different rows."""


class ConvergenceError(LogitSparkError):
    """The fit stopped short of the optimum."""


class OutputError(LogitSparkError):
    """A result cannot be written where it was asked for."""


class ModelFileError(LogitSparkError):
    """A saved model cannot be opened."""


class SetupError(LogitSparkError):
    """Spark, Java or an optional package is missing."""


class NewLevelsWarning(UserWarning):
    """Some `rows` that were scored have a level that training did not see."""

    def __init__(self, rows: int, total: int) -> None:
        super().__init__(rows, total)
        self.rows, self.total = rows, total

    def __str__(self) -> str:
        return (
            f"{self.rows:,} of {self.total:,} rows have a level that training did not see, which gets the mean effect."
        )


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or the first few."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    return f"Choose from {', '.join(map(repr, names[:12]))}{', ...' if len(names) > 12 else '.'}"
