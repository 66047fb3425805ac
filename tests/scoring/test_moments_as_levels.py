import numpy as np
import pandas as pd
import pytest

import logit_spark

DAYS, TIMES = ["2024-01-30", "2024-01-31"], ["2024-01-30 09:00:00", "2024-01-31 10:30:00"]


def fitted(t, values, formula="y ~ C(at)"):
    table = t.assign(at=pd.Series(list(values) * (len(t) // 2)))
    return logit_spark.fit(table, formula=formula), table


@pytest.mark.parametrize("formula", ["y ~ C(at)", "y ~ hash(at, 64)"])
@pytest.mark.parametrize("method", ["transform", "explain", "evaluate"])
def test_timestamps_are_refused_where_training_had_text(t, method, formula):
    model, table = fitted(t, TIMES, formula)
    with pytest.raises(logit_spark.LogitSparkError, match=r"'at' has the type timestamp.*Convert it to text"):
        getattr(model, method)(table.assign(at=pd.to_datetime(table["at"])))


def test_spark_columns_that_cannot_match_are_refused(spark, t):
    for trained, given in [(TIMES, "timestamp"), (["1/30/24", "1/31/24"], "date")]:
        with pytest.raises(logit_spark.LogitSparkError, match="none of its values would match"):
            fitted(t, trained)[0].transform(spark.sql(f"select cast('{TIMES[0]}' as {given}) `at`"))


def test_text_in_spark_is_read_as_the_timestamps_of_training(spark, t):
    model, table = fitted(t, pd.to_datetime(TIMES))
    scored = model.transform(spark.sql(f"select '{TIMES[0]}' `at`")).first()
    assert scored.probability == pytest.approx(table.y[::2].mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (DAYS, pd.to_datetime(DAYS).date),
        (pd.to_datetime(DAYS).date, DAYS),
        (pd.to_datetime(DAYS).date, pd.to_datetime(DAYS)),
        (pd.to_datetime(TIMES), TIMES),
        (pd.to_datetime(TIMES), pd.to_datetime(TIMES)),
    ],
)
def test_types_that_can_match_give_each_level_its_own_rate(t, trained, given):
    model, table = fitted(t, trained)
    scored = model.transform(pd.DataFrame({"at": given}))
    np.testing.assert_allclose(scored.probability, table.groupby("at").y.mean(), atol=1e-6)
