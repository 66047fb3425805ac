import mpmath
import numpy as np
import pytest

from logit_spark.families import LOSSES, family_named
from logit_spark.families.hinge import Hinge
from logit_spark.families.logistic import BinaryLogistic, SignedLogistic
from logit_spark.families.multinomial import Multinomial

MARGINS = [-1000, -700, -40, -3, -1e-9, 0, 1e-9, 0.5, 40, 700, 1000]


@pytest.mark.parametrize("loss", [BinaryLogistic(), SignedLogistic()], ids=["binary", "signed"])
@pytest.mark.parametrize("y", [0, 1])
def test_logistic_losses_match_high_precision_arithmetic(loss, y):
    margins, targets = np.array([MARGINS], float), loss.targets(np.full(len(MARGINS), y))
    values, slopes = loss.value_and_gradient(margins, targets)
    with mpmath.workdps(600):
        p = [1 / (1 + mpmath.exp(-mpmath.mpf(m))) for m in MARGINS]
        exact = [[-mpmath.log(q if y else 1 - q), q - y, q * (1 - q)] for q in p]
    found = np.array([values, slopes[0], loss.hessian(margins, targets)[0, 0]]).T
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-13, atol=0)


@pytest.mark.parametrize(
    "loss", [*(family_named(loss=name).smoothed(0.3) for name in LOSSES), SignedLogistic(), Multinomial()]
)
@pytest.mark.parametrize("seed", range(3))
def test_derivatives_match_finite_differences(loss, seed):
    rng = np.random.default_rng(seed)
    outputs = 4 if isinstance(loss, Multinomial) else 1
    margins, targets = 3 * rng.standard_normal((outputs, 50)), loss.targets(rng.integers(0, max(outputs, 2), 50))
    _, slopes = loss.value_and_gradient(margins, targets)
    for output, nudge in enumerate(1e-6 * np.eye(outputs)[:, :, None]):
        (up, up_slopes), (down, down_slopes) = (loss.value_and_gradient(margins + s * nudge, targets) for s in (1, -1))
        np.testing.assert_allclose((up - down) / 2e-6, slopes[output], atol=1e-7)
        np.testing.assert_allclose((up_slopes - down_slopes) / 2e-6, loss.hessian(margins, targets)[output], atol=1e-7)


def test_the_hinge_is_the_soft_margin_loss():
    values, _ = Hinge().value_and_gradient(np.array([[-2, 0.25, 3, 0.25]]), np.array([1, 1, 1, -1]))
    assert values.tolist() == [3, 0.75, 0, 1.25]


def test_extreme_margins_give_finite_probabilities():
    assert BinaryLogistic().probabilities(np.array([[-1000.0, 0, 1000]])).tolist() == [[0, 0.5, 1]]
    assert Multinomial().probabilities(np.array([[1000.0], [0], [-1000]])).ravel().tolist() == [1, 0, 0]
