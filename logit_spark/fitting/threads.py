"""Keeps the driver's BLAS to one thread during a fit.

NumPy and SciPy each bring a pool of threads that spin between calls. They take the cores from Spark's tasks and from
each other: on a busy machine a fit took ten times as long.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limits = Lock(), ExitStack()
_fits = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of fits that run at once the first sets it and the last lifts it."""
    global _fits
    with _lock:
        if not _fits:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            if not _fits:
                _limits.close()
