import numpy as np
import pandas as pd
import pytest

from logit_spark import LogitSparkError, fit


def estimates(table, **options):
    return fit(table, label="y", **options).coefficients.estimate


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
def test_yes_is_positive_however_frequent_and_swapping_negates(t, share):
    is_yes = (t.x1 + 2 * t.y + np.sin(np.arange(400)) * 3).rank(pct=True) > 1 - share
    model = fit(t.assign(y=np.where(is_yes, "yes", "no")), label="y")
    assert model.positive_label == "yes"
    assert model.coefficients.estimate["x1"] > 0
    pd.testing.assert_series_equal(estimates(t.assign(y=np.where(is_yes, "no", "yes"))), -model.coefficients.estimate)


@pytest.mark.parametrize(
    "pair",
    [
        (1, 2),
        (-1, 1),
        ("-1.0", "1.0"),
        (-1.0, 1.0),
        ("9", "10"),
        (False, True),
        ("NO", " Yes "),
        ("f", "T"),
        ("no churn", "churn"),
        ("not_spam", "spam"),
    ],
)
def test_known_pairs_give_the_model_of_zeros_and_ones(t, pair):
    model = fit(t.assign(y=[pair[y] for y in t.y]), label="y")
    pd.testing.assert_series_equal(model.coefficients.estimate, estimates(t))
    assert model.positive_label == (pair[1].strip() if isinstance(pair[1], str) else pair[1])


def test_spellings_of_one_value_are_one_class(t):
    spelt = [[["no", "No", " NO"], ["yes", "YES ", "Yes"]][y][row % 3] for row, y in enumerate(t.y)]
    pd.testing.assert_series_equal(estimates(t.assign(y=spelt)), estimates(t))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([-1, 0, 1, 1], r"1 \(200 rows\), -1 \(100 rows\), 0 \(100 rows\): more than two"),
        (["yes", "no"] * 199 + ["yes", "maybe"], r"'maybe' \(1 row\)"),
        (["fraud", "legit"], r"'fraud' \(200 rows\), 'legit' \(200 rows\).*--positive"),
        ([1], "only one class"),
        ([None], "no rows to fit.*400 had no label"),
    ],
)
def test_unclear_labels_are_refused_with_values_and_counts(t, values, message):
    with pytest.raises(LogitSparkError, match=message):
        fit(t.assign(y=values * (400 // len(values))), label="y")


def test_a_class_lost_to_weights_or_dropped_rows_is_explained(t):
    with pytest.raises(LogitSparkError, match=r"only one class.*zero weight"):
        fit(t.assign(w=t.y), label="y", weight="w")
    with pytest.raises(LogitSparkError, match=r"only one class.*missing values.*'x1'"):
        fit(t.assign(x1=t.x1.where(t.y == 0)), label="y", missing="drop")


def test_no_rows(t):
    with pytest.raises(LogitSparkError, match="the table is empty"):
        fit(t[:0], label="y")


def test_a_continuous_label_is_refused():
    table = pd.DataFrame({"x": np.arange(5000.0), "y": np.arange(5000) / 7})
    with pytest.raises(LogitSparkError, match="more than 1,000 values"):
        fit(table, label="y")


def test_rows_in_neither_class_or_with_no_label_are_left_out_and_counted(t):
    status = np.where(t.y == 1, np.where(t.x2 > 0, "default", "late"), "paid").astype(object)
    status[:10], status[10:15], status[15] = "current", None, " "
    model = fit(t.assign(y=status), label="y", positive=["default", "late"], negative="paid")
    assert model.account.rows_left_out == {"label in neither class": 10, "no label": 6}
    assert model.classes == ("paid", "default")
    pd.testing.assert_series_equal(model.coefficients.estimate, estimates(t[16:]))


def test_a_misspelt_positive_value_is_refused(t):
    with pytest.raises(LogitSparkError, match="no row has the positive value 'fruad'"):
        fit(t.assign(y=np.where(t.y, "fraud", "legit")), label="y", positive="fruad")
