import numpy as np
import pytest
from scipy import optimize, special

from logit_spark.optim.curvature import Curvature, QuasiNewton
from logit_spark.optim.minimise import Evaluation, Settings, minimise, run_together
from logit_spark.optim.penalty import Penalty

SIZE = 12


def logistic(seed, head):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((300, SIZE)) + rng.standard_normal((300, 1))
    y = rng.logistic(size=300) < x @ rng.standard_normal(SIZE) / 2

    def evaluate(point, wants_curvature=False):
        p = special.expit(margins := x @ point)
        hessian = x.T * p * (1 - p) @ x / 300
        curvature = Curvature(np.arange(head), hessian[:head, :head], hessian.diagonal()) if wants_curvature else None
        return Evaluation(np.mean(np.logaddexp(0, margins) - y * margins), x.T @ (p - y) / 300, curvature)

    return evaluate, rng


def solve(evaluate, penalty, settings, start=None):
    search = minimise(np.zeros(SIZE) if start is None else start, penalty, None, np.full(SIZE, 1e-14), settings)
    return run_together([search], lambda asked: {0: evaluate(asked[0].point, asked[0].wants_curvature)})[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("head", "cost"), [(SIZE, 0), (SIZE, 1000), (3, 4)], ids=["newton", "l-bfgs", "partial"])
def test_any_lasso_and_bounds_reach_the_optimum_that_scipy_finds(seed, head, cost):
    evaluate, rng = logistic(seed, head)
    l1, l2 = rng.choice([0, 0.03], SIZE) * (seed > 0), rng.choice([0, 0.01], SIZE)
    lower, upper = rng.choice([-np.inf, -0.1, 0], SIZE), rng.choice([np.inf, 0.2], SIZE)
    if seed < 3:
        lower[:], upper[:] = -np.inf, np.inf

    def split(parts):  # x = u − v with u, v ≥ 0 makes the lasso smooth.
        point = parts[:SIZE] - parts[SIZE:]
        there = evaluate(point)
        slope = there.gradient + l2 * point
        return there.value + l2 @ point**2 / 2 + np.tile(l1, 2) @ parts, np.append(slope + l1, l1 - slope)

    limits = [(0, end) for end in np.append(upper, -lower)]
    peer = optimize.minimize(split, np.zeros(2 * SIZE), jac=True, bounds=limits, options={"ftol": 0, "gtol": 1e-12})
    found = solve(evaluate, Penalty(l1, l2, lower, upper), Settings(1e-14, 200, hessian_cost=cost))
    assert found.converged
    assert found.value == pytest.approx(peer.fun, abs=1e-12)
    np.testing.assert_array_equal(found.point == 0, np.abs(peer.x[:SIZE] - peer.x[SIZE:]) < 1e-9)


def free():
    return Penalty(np.zeros(SIZE), np.zeros(SIZE), np.full(SIZE, -np.inf), np.full(SIZE, np.inf))


@pytest.mark.parametrize("cost", [0, 1000])
def test_machine_precision_is_convergence_whatever_tol_asks(cost):
    evaluate, _ = logistic(0, SIZE)
    found = solve(evaluate, free(), Settings(0, 200, hessian_cost=cost))
    assert (found.converged, found.reason) == (True, "it reached machine precision")
    assert np.abs(evaluate(found.point).gradient).max() < 1e-12


def test_a_start_where_the_loss_is_saturated_recovers():
    evaluate, _ = logistic(0, SIZE)
    found = solve(evaluate, free(), Settings(1e-12, 200), np.full(SIZE, -30.0))
    assert found.converged
    assert np.abs(evaluate(found.point).gradient).max() < 1e-8


def test_running_out_of_iterations_is_not_convergence():
    found = solve(logistic(0, SIZE)[0], free(), Settings(1e-12, 1))
    assert (found.converged, len(found.history)) == (False, 2)


def test_the_two_loops_and_the_compact_form_are_the_same_matrix():
    rng = np.random.default_rng(0)
    root = rng.standard_normal((30, SIZE))
    model = QuasiNewton(Curvature(np.arange(4), (root.T @ root)[:4, :4], (root**2).sum(axis=0)))
    for step in rng.standard_normal((13, SIZE)):
        model.learn(step, root.T @ root @ step)
    vector = rng.standard_normal(SIZE)
    np.testing.assert_allclose(model.times(model.solve(vector)), vector, atol=1e-10)
    np.testing.assert_allclose(model.solve(vector, np.ones(SIZE, bool)), model.solve(vector), atol=1e-10)
    np.testing.assert_allclose(model.times(step), root.T @ root @ step, atol=1e-9)


def test_whole_steps_solve_a_quadratic_in_as_few_as_conjugate_gradients_would():
    """That is one for each distinct eigenvalue, here after a step that gives the first pair."""
    bends, target = np.resize([0.3, 0.8, 1.5], SIZE), np.random.default_rng(0).standard_normal(SIZE)
    model, point = QuasiNewton(Curvature(np.arange(SIZE), np.eye(SIZE), np.ones(SIZE))), np.zeros(SIZE)
    for _ in range(4):
        step = -model.solve(bends * (point - target))
        model.learn(step, bends * step)
        point = point + step
    np.testing.assert_allclose(point, target, atol=1e-10)
