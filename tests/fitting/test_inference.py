import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from logit_spark import LogitSparkError, fit

FEATURES, FORMULA = ["plan", "a", "b", "c"], "y ~ plan + a + b + c"


@pytest.fixture(params=["driver", pytest.param("distributed", marks=pytest.mark.core)])
def fit_on(request):
    def fit_table(table, **options):
        if request.param == "driver":
            return fit(table, **options)
        frame = request.getfixturevalue("spark").createDataFrame(table)
        model = fit(frame, sample_rows=500, tol=1e-14, **options)
        assert model.convergence.mode == "staged"
        return model

    return fit_table


def logit(table, **keywords):
    return smf.logit(FORMULA, table).fit(disp=0, tol=1e-13, **keywords)


def test_classical_statistics_match_statsmodels(mixed, fit_on):
    peer, model = logit(mixed), fit_on(mixed, label="y", features=FEATURES)
    expected = np.column_stack(
        [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(), np.exp(peer.params)]
    )
    assert_allclose(model.coefficients.drop(columns="note"), expected, rtol=1e-6, atol=1e-30)
    figures = [model.statistics[name] for name in ("log_likelihood", "null_deviance", "aic", "bic", "pseudo_r2")]
    assert_allclose(figures, [peer.llf, -2 * peer.llnull, peer.aic, peer.bic, peer.prsquared], rtol=1e-6)

    effects = peer.get_margeff()
    assert_allclose(model.marginal_effects.estimate, effects.margeff, rtol=1e-6)
    assert_allclose(model.marginal_effects.std_error, effects.margeff_se, rtol=1e-6)
    joint = peer.wald_test_terms(scalar=True).table.loc["plan"]
    assert_allclose(model.wald_tests.loc["plan"], [joint.statistic, 2, joint.pvalue], rtol=1e-6)
    # As R's car::vif defines it: from the correlations of the slopes' estimates.
    covariance = peer.cov_params().to_numpy()[1:, 1:]
    assert_allclose(
        model.variance_inflation.vif, covariance.diagonal() * np.linalg.inv(covariance).diagonal(), rtol=1e-6
    )


def test_robust_errors_match_statsmodels(mixed):
    found = fit(mixed, label="y", features=FEATURES, cov_type="robust").coefficients
    assert_allclose(found.std_error, logit(mixed, cov_type="HC0").bse, rtol=1e-6)


def test_clustered_errors_match_statsmodels(mixed, fit_on):
    mixed["store"] = mixed.index % 70
    model = fit_on(mixed, label="y", features=FEATURES, cluster="store")
    assert_allclose(
        model.coefficients.std_error, logit(mixed, cov_type="cluster", cov_kwds={"groups": mixed.store}).bse, rtol=1e-6
    )
    assert model.statistics["clusters"] == 70


def test_a_cluster_may_span_many_blocks(mixed, monkeypatch):
    monkeypatch.setattr("logit_spark.passes.encoder._MOST_CELLS", 60)
    mixed["store"] = (mixed.index % 97) ** 2 // 300
    found = fit(mixed, label="y", features=FEATURES, cluster="store").coefficients
    assert_allclose(found.std_error, logit(mixed, cov_type="cluster", cov_kwds={"groups": mixed.store}).bse, rtol=1e-6)


@pytest.mark.parametrize(("cov_type", "peer_type"), [("classical", "nonrobust"), ("robust", "HC0")])
def test_weights_and_an_offset_match_statsmodels(mixed, cov_type, peer_type):
    peer = smf.glm(FORMULA, mixed, family=sm.families.Binomial(), var_weights=mixed.w, offset=mixed.o)
    peer = peer.fit(tol=1e-13, cov_type=peer_type)
    model = fit(mixed, label="y", features=FEATURES, weight="w", offset="o", cov_type=cov_type)
    assert_allclose(model.coefficients[["estimate", "std_error"]].T, [peer.params, peer.bse], rtol=1e-6)
    assert_allclose(
        [model.statistics["deviance"], model.statistics["null_deviance"]],
        [peer.deviance, peer.null_deviance],
        rtol=1e-6,
    )


@pytest.mark.parametrize("errors", [{}, {"cov_type": "robust"}, {"cluster": "store"}], ids=str)
def test_multinomial_errors_match_statsmodels(mixed, errors):
    mixed["store"] = mixed.index % 70
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": mixed.store}} if "cluster" in errors else {}
    peer = smf.mnlogit("k ~ plan + a + d", mixed).fit(
        disp=0, tol=1e-13, **(keywords or {"cov_type": "HC0" if errors else "nonrobust"})
    )
    model = fit(mixed, label="k", family="multinomial", features=["plan", "a", "d"], **errors)
    assert_allclose(model.coefficients.estimate, peer.params.T.to_numpy().ravel(), rtol=1e-6)
    assert_allclose(model.coefficients.std_error, peer.bse.T.to_numpy().ravel(), rtol=1e-6)
    assert_allclose(model.marginal_effects.estimate, peer.get_margeff().margeff.T.ravel(), rtol=1e-6)


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    table = pd.DataFrame({"x": [0] * 10 + [1] * 6, "y": [0] * 7 + [1] * 9})
    found = fit(table, label="y", firth=True).coefficients
    assert_allclose(found.estimate, [np.log(3.5 / 7.5), np.log(6.5 / 0.5) - np.log(3.5 / 7.5)], rtol=1e-7)
    assert (found.note == "").all()


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng, truth, covered = np.random.default_rng(0), np.array([-1, 1, -0.5, 0]), []
    for _ in range(250):
        x = rng.standard_normal((500, 3)) + 1
        table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=rng.logistic(size=500) < truth[0] + x @ truth[1:])
        found = fit(table, label="y").coefficients
        covered.append((found.ci_low < truth) & (truth < found.ci_high))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_an_offset_with_no_intercept_is_its_own_null_model(mixed):
    peer = sm.GLM(mixed.y, mixed[["a"]], sm.families.Binomial(), offset=mixed.o).fit(tol=1e-13)
    model = fit(mixed, label="y", features=["a"], offset="o", fit_intercept=False)
    assert_allclose(model.coefficients.estimate, peer.params, rtol=1e-8)
    assert model.statistics["null_deviance"] == pytest.approx(2 * np.sum(np.logaddexp(0, mixed.o) - mixed.y * mixed.o))


@pytest.mark.parametrize("most_rows", [6, 2000])
def test_a_table_of_counts_gives_the_model_of_its_rows(most_rows):
    counts = pd.DataFrame({"level": np.repeat([f"l{n:02}" for n in range(30)], 2), "y": [0, 1] * 30})
    counts["n"] = np.random.default_rng(0).integers(1, most_rows, 60)
    rows = counts.loc[counts.index.repeat(counts.n), ["level", "y"]]
    short, long = fit(counts, label="y", weight="n").coefficients, fit(rows, label="y").coefficients
    pd.testing.assert_frame_equal(short, long, rtol=1e-6)
    assert (short.note == "penalized").any() == (most_rows == 6)


def test_too_few_clusters_give_no_false_certainty(mixed):
    model = fit(mixed, label="y", features=["plan"], cluster="plan")
    assert model.coefficients.p_value.isna().all()
    halves = fit(mixed.assign(half=mixed.index % 2), label="y", features=FEATURES, cluster="half")
    assert halves.wald_tests.p_value.isna().all()
    assert "only 2 clusters" in str(halves)


def test_firth_with_an_offset_and_no_intercept():
    # One proportion: Firth adds a half to each class.
    table = pd.DataFrame({"one": 1.0, "shift": 0.5, "y": [1] * 7 + [0] * 2})
    model = fit(table, label="y", offset="shift", fit_intercept=False, firth=True)
    assert_allclose(model.coefficients.estimate, [np.log(7.5 / 2.5) - 0.5], rtol=1e-6)


def test_firth_refuses_weights_that_it_would_swamp(mixed):
    with pytest.raises(LogitSparkError, match="Rescale"):
        fit(mixed.assign(share=1 / len(mixed)), label="y", features=FEATURES, weight="share", firth=True)


@pytest.mark.parametrize("shift", [-300, -50, 50])
def test_a_far_offset_moves_only_the_intercept(mixed, shift):
    model = fit(mixed.assign(far=float(shift)), label="y", features=["a"], offset="far")
    peer = smf.logit("y ~ a", mixed).fit(disp=0)
    assert_allclose(model.coefficients.estimate, peer.params - [shift, 0], rtol=1e-6)
