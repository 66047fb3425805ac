"""Tables that others computed, matched to one unit of the last digit printed."""

import json
from decimal import Decimal

import pytest

import logit_spark

NAMES = ["heart disease, seven", "heart disease, four", "admissions", "titanic", "german credit", "endometrial"]


def printed(text, slack=0.0):
    return pytest.approx(float(text), abs=10.0 ** Decimal(str(text)).as_tuple().exponent + slack * abs(float(text)))


def check(datasets, name, **extra):
    table = next(each for each in json.loads((datasets / "published.json").read_text()) if name in each["name"])
    model = logit_spark.fit(datasets / table["file"], **table["options"], **extra)
    for term, estimate in table["estimate"].items():
        assert model.coefficients.estimate[term] == printed(estimate)
        # R stops early, so its errors are of a slightly different point.
        assert model.coefficients.std_error[term] == printed(table["std_error"][term], 1e-4)
    for figure in {"deviance", "null_deviance", "aic", "log_likelihood"} & set(table):
        assert model.statistics[figure] == printed(table[figure])
    assert model.account.rows_used == table.get("n", model.account.rows_read)
    return model


@pytest.mark.parametrize("name", NAMES)
def test_on_the_driver(datasets, name):
    assert check(datasets, name).convergence.mode == "driver"


@pytest.mark.parametrize("name", NAMES)
def test_distributed(spark, datasets, name):
    assert check(datasets, name, sample_rows=0).convergence.mode == "staged"


def test_the_multinomial_estimates_of_stata_for_anes96():
    from statsmodels.datasets import anes96
    from statsmodels.discrete.tests.results.results_discrete import Anes

    data, stata = anes96.load_pandas(), Anes.mnlogit_basezero
    table = data.exog.assign(party=data.endog.astype(int))
    found = logit_spark.fit(table, label="party", family="multinomial")
    terms = [*data.exog.columns, "(Intercept)"]
    assert found.coefficients.estimate.unstack("class").loc[terms].to_numpy() == pytest.approx(stata.params, abs=1e-6)
    assert found.coefficients.std_error.unstack("class").loc[terms].to_numpy() == pytest.approx(stata.bse, abs=1e-6)
    assert found.statistics["log_likelihood"] == pytest.approx(stata.llf, abs=1e-6)
    assert found.statistics["aic"] == pytest.approx(stata.aic, abs=1e-5)
