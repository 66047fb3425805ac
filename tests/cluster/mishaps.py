"""What the tests of faults share: a table, the right answer for it, and a way to act in mid-fit."""

import logging
from contextlib import contextmanager

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import logit_spark
from logit_spark import reference

DISTRIBUTED = {"label": "y", "sample_rows": 0, "tol": 1e-16}
RESTAGING = "Some staged rows were lost; staging the table again."


def customers(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.standard_normal(2000), "plan": rng.choice(["basic", "gold"], 2000)})
    return table.assign(y=(rng.logistic(size=2000) < table.x - 1 + (table.plan == "gold")).astype(int))


def assert_right(model, table=None):
    table = customers() if table is None else table
    expected = reference.fit(np.column_stack([table.x, table.plan == "gold"]), table.y)
    assert_allclose(model.coefficients.estimate[["(Intercept)", "x", "plan=gold"]], expected, rtol=0, atol=1e-8)


@contextmanager
def watching(actions=None):
    """Gives the package's log messages, and runs `actions[n]` just before pass n."""
    messages, pending = [], dict(actions or {})

    class Watcher(logging.Handler):
        def emit(self, record):
            messages.append(record.getMessage())
            if record.msg.startswith("Pass ") and record.args[0] in pending:
                pending.pop(record.args[0])()

    logger, watcher = logging.getLogger("logit_spark"), Watcher()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(watcher)
    try:
        yield messages
    finally:
        logger.removeHandler(watcher)
        logger.setLevel(level)
    assert not pending, f"The fit ended before these passes: {list(pending)}"


def fit_despite(actions, data, **options):
    """Fit the customers, check the coefficients, and give the final mode and the log."""
    with watching(actions) as messages:
        model = logit_spark.fit(data, **DISTRIBUTED, **options)
    assert_right(model)
    return model.convergence.mode, messages


def session_state(spark):
    """Its settings, this thread's job description, and what is cached."""
    context = spark.sparkContext
    return (
        dict(spark.sql("set").collect()),
        context.getLocalProperty("spark.job.description"),
        set(context._jsc.getPersistentRDDs()),
        spark._jsparkSession.sharedState().cacheManager().isEmpty(),
    )
