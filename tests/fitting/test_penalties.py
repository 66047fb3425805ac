import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from logit_spark import LogitSparkError, fit, reference

NUMBERS = ["a", "b", "c", "d"]


@pytest.mark.parametrize("formulation", ["binary", "signed"])
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("bounded", [False, True])
def test_offset_factors_and_bounds_match_glum(mixed, formulation, alpha, bounded):
    glum = pytest.importorskip("glum")
    x = np.column_stack([mixed[NUMBERS], pd.get_dummies(mixed.plan)]).astype(float)
    factors, lower, upper = np.array([1, 0, 2, 3, 1, 0.5, 1]), np.full(7, -np.inf), np.full(7, np.inf)
    if bounded:
        lower[0], upper[0], lower[1] = 0, 0.5, -0.001
    peer = glum.GeneralizedLinearRegressor(
        family="binomial", alpha=0.01, l1_ratio=alpha, P1=factors, P2=factors, gradient_tol=1e-11, max_iter=1000,
        **({"lower_bounds": lower, "upper_bounds": upper} if bounded else {}),
    ).fit(x, mixed.y, sample_weight=mixed.w, offset=mixed.o)  # fmt: skip
    model = fit(
        mixed, label="y", features=[*NUMBERS, "plan"], weight="w", offset="o", formulation=formulation,
        reg_param=0.01, elastic_net_param=alpha, standardize=False,
        penalty_factor={"b": 0, "c": 2, "d": 3, "plan=gold": 0.5},
        bounds={"a": (0, 0.5), "b": (-0.001, None)} if bounded else None,
    )  # fmt: skip

    def objective(intercept, slopes):
        margins = intercept + x @ slopes + mixed.o
        loss = np.average(np.logaddexp(0, margins) - mixed.y * margins, weights=mixed.w)
        return loss + 0.01 * factors @ (alpha * np.abs(slopes) + (1 - alpha) * slopes**2 / 2)

    intercept, *slopes = model.coefficients.estimate
    assert objective(intercept, np.array(slopes)) == pytest.approx(objective(peer.intercept_, peer.coef_), abs=1e-8)
    assert model.convergence.objective == pytest.approx(objective(intercept, np.array(slopes)), abs=1e-12)
    assert [slope == 0 for slope in slopes] == list(peer.coef_ == 0)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_standardised_ridge_scales_numbers_and_not_indicators(mixed, fit_intercept):
    x = np.column_stack([mixed[NUMBERS], pd.get_dummies(mixed.plan)]).astype(float)
    options = {"reg_param": 0.05, "fit_intercept": fit_intercept}
    expected = reference.fit(x, mixed.y, weight=mixed.w, standardize=np.arange(7) < 4, **options)
    found = fit(mixed, label="y", features=[*NUMBERS, "plan"], weight="w", **options).coefficients
    assert_allclose(found.estimate, expected[-len(found) :], rtol=1e-8)
    assert found.std_error.isna().all()


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 4}])
def test_class_weights_match_scikit_learn(mixed, class_weight):
    peer = LogisticRegression(C=1e12, class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    peer.fit(mixed[["a", "d"]], mixed.y)
    model = fit(mixed, label="y", features=["a", "d"], class_weight=class_weight)
    assert_allclose(model.coefficients.estimate, [*peer.intercept_, *peer.coef_[0]], rtol=1e-7)
    assert model.statistics["cov_type"] == "robust"


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("rows", "columns", "reg_param"), [(2000, 10, 1e-3), (60, 40, 0.1), (300, 20, 1e-4)])
def test_the_hinge_objective_matches_liblinear(loss, rows, columns, reg_param):
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, columns))
    g = np.sign(x[:, :3].sum(axis=1) + rng.logistic(size=rows) / 2)
    peer = LinearSVC(
        loss=loss, C=1 / (reg_param * rows), fit_intercept=False, dual=loss == "hinge", tol=1e-7, max_iter=10**6
    )
    peer.fit(x, g)
    table = pd.DataFrame({"x": list(x), "g": g})
    model = fit(table, label="g", loss=loss, reg_param=reg_param, standardize=False, fit_intercept=False)

    def objective(slopes):
        return np.mean(np.maximum(0, 1 - g * (x @ slopes)) ** (1 + (loss != "hinge"))) + reg_param * slopes @ slopes / 2

    found = objective(model.coefficients.estimate.to_numpy())
    assert found == pytest.approx(objective(peer.coef_[0]), rel=1e-4)
    assert model.convergence.objective == pytest.approx(found, rel=1e-9)
    assert "probability" not in model.transform(table)


def test_a_multinomial_ridge_matches_scikit_learn(mixed):
    peer = LogisticRegression(C=1 / (0.02 * len(mixed)), solver="newton-cg", tol=1e-12).fit(mixed[["a", "d"]], mixed.k)
    model = fit(mixed, label="k", family="multinomial", features=["a", "d"], reg_param=0.02, standardize=False)
    expected = np.column_stack([peer.intercept_, peer.coef_]).ravel()
    assert_allclose(model.coefficients.estimate, expected, atol=1e-7)


@pytest.mark.parametrize("alpha", [0, 0.7])
def test_a_wide_fit_meets_the_conditions_for_an_optimum(alpha):
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.zipf(1.2, (3, 20_000)), 3000)
    table = pd.DataFrame({f"c{number}": column for number, column in enumerate(codes)})
    table["y"] = rng.logistic(size=20_000) < rng.standard_normal(3001)[codes].sum(axis=0) / 2
    model = fit(table, label="y", categorical=["c0", "c1", "c2"], reg_param=2e-5, elastic_net_param=alpha, tol=1e-14)
    x = sparse.hstack([sparse.csr_matrix(pd.get_dummies(table[name])) for name in ("c0", "c1", "c2")]).astype(float)
    intercept, slopes = model.coefficients.estimate.iloc[0], model.coefficients.estimate.to_numpy()[1:]
    gradient = x.T @ (special.expit(intercept + x @ slopes) - table.y) / 20_000 + 2e-5 * (1 - alpha) * slopes
    assert len(slopes) > 2000
    assert_allclose(gradient[slopes != 0], -2e-5 * alpha * np.sign(slopes[slopes != 0]), atol=1e-8)
    assert (np.abs(gradient[slopes == 0]) <= 2e-5 * alpha + 1e-8).all()


def test_a_coefficient_at_its_bound_has_no_standard_error(mixed):
    found = fit(mixed, label="y", features=["a", "b"], bounds={"b": (0, None)}).coefficients
    assert (found.estimate["b"], found.note["b"]) == (0, "bounded")
    assert_allclose(found.std_error[:2], fit(mixed, label="y", features=["a"]).coefficients.std_error, rtol=1e-7)


def test_a_warm_start_is_matched_by_name_and_saves_iterations(mixed, tmp_path):
    fit(mixed[:1500], label="y", features=["plan", "b", "a"]).save(tmp_path / "yesterday")
    today = {"label": "y", "features": ["a", "b", "d", "plan"]}
    cold, warm = fit(mixed, **today), fit(mixed, **today, warm_start=tmp_path / "yesterday")
    pd.testing.assert_frame_equal(warm.coefficients, cold.coefficients, rtol=1e-7)
    assert warm.convergence.history[0] < cold.convergence.objective + 0.005
    assert warm.convergence.iterations < cold.convergence.iterations


def test_a_bound_on_a_reference_is_refused(mixed):
    with pytest.raises(LogitSparkError, match="reference level or class"):
        fit(mixed, label="y", features=["plan"], bounds={f"plan={mixed.plan.min()}": (1, 2)})
    with pytest.raises(LogitSparkError, match="reference level or class"):
        fit(mixed, label="y", features=["a"], family="multinomial", bounds={(0, "a"): (1, 2)})


def test_a_constant_term_keeps_to_its_bounds(mixed):
    free = fit(mixed, label="y", features=["a"]).coefficients.estimate
    held = fit(mixed.assign(k=3.0), label="y", features=["a", "k"], bounds={"k": (1, 2)}).coefficients.estimate
    assert_allclose(held, [free.iloc[0] - 3, free.iloc[1], 1], rtol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_a_lasso_hinge_matches_its_linear_programme(seed):
    random, rows, strength = np.random.default_rng(seed), 200, 1e-3
    x = random.normal(size=(rows, 2))
    signs = np.sign(x[:, 0] + random.logistic(size=rows))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": signs})
    model = fit(table, label="y", loss="hinge", reg_param=strength, elastic_net_param=1, standardize=False, max_iter=40)
    signed = signs[:, None] * np.c_[x, np.ones(rows)]
    costs = [strength, strength, 0] * 2 + [1 / rows] * rows
    peer = linprog(costs, -np.c_[signed, -signed, np.eye(rows)], -np.ones(rows))
    assert_allclose(model.convergence.objective, peer.fun, rtol=1e-4)
