"""A count of a fit's passes, for someone who is watching."""

import sys


class Progress:
    """A progress bar. It appears after three seconds on a terminal or in a notebook, and never in a log file."""

    def __init__(self) -> None:
        from tqdm.auto import tqdm  # Executors import this module too, and may not have tqdm.

        self._bar = tqdm(desc="logit_spark", unit=" passes", delay=3, leave=False, disable=not _is_watched())

    def step(self, name: str) -> None:
        """Count one more pass, and show its name."""
        self._bar.set_postfix_str(name, refresh=False)
        self._bar.update()

    def close(self) -> None:
        """Leave the line empty, for whatever is printed next."""
        self._bar.clear()  # A log line draws the bar before its delay is over, and `close` would leave that one.
        self._bar.close()


def _is_watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    is_notebook = hasattr(shell, "kernel")
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
