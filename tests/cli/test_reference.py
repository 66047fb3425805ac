import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from logit_spark import reference


@pytest.fixture(params=["binary", "signed"])
def solve(request, t):
    y = t.y if request.param == "binary" else 2 * t.y - 1
    return lambda X, **options: reference.fit(X, y, formulation=request.param, **options)


def test_weights_and_offset_match_statsmodels(t, solve):
    X, weight, offset = t[["x1", "x2"]], 1 + t.index % 3, np.sin(t.index)
    peer = sm.GLM(t.y, sm.add_constant(X), sm.families.Binomial(), freq_weights=weight, offset=offset).fit(tol=1e-13)
    assert_allclose(solve(X, weight=weight, offset=offset), peer.params, atol=1e-10)


@pytest.mark.parametrize("standardize", [True, False, [True, False]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_matches_scikit_learn(t, solve, standardize, fit_intercept):
    X = t[["x1", "x2"]] * [10, 0.1] + 1
    scales = np.where(standardize, X.std(), 1)
    peer = LogisticRegression(C=1 / (0.1 * len(t)), fit_intercept=fit_intercept, solver="newton-cholesky", tol=1e-13)
    peer.fit(X / scales, t.y)
    found = solve(X, reg_param=0.1, standardize=standardize, fit_intercept=fit_intercept)
    assert_allclose(found, [*peer.intercept_, *peer.coef_[0] / scales], atol=1e-9)


def test_badly_scaled_and_constant_columns(t, solve):
    plain = solve(t[["x1", "x2"]])
    found = solve(np.column_stack([1.7e9 + 60 * t.x1, 1e-9 * t.x2, np.full(len(t), 0.1)]))
    assert_allclose(found[1:], [plain[1] / 60, plain[2] * 1e9, 0], rtol=1e-8)


def test_wrong_coding_is_refused(t):
    with pytest.raises(ValueError, match="-1 and 1"):
        reference.fit(t[["x1"]], t.y, formulation="signed")


def test_separated_classes_have_no_optimum(t):
    with pytest.raises(ArithmeticError):
        reference.fit(t[["x1"]], np.sign(t.x1), formulation="signed")
