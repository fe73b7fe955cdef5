"""Confidence intervals, covariances and tests for regressions."""

import numpy as np
import pytest
from regression_helpers import ROW_COUNT, ROWS, X, compute_lifetime_loglik, fit_lifetimes, solve_least_squares
from scipy import optimize, stats

import thetahat as th


def test_profile_interval_endpoints_have_critical_loglik_drop():
    fit = fit_lifetimes()
    expected_loglik = fit.loglik - stats.chi2.ppf(0.95, 1) / 2
    assert fit_lifetimes(fixed={"scale.x": fit.estimate("scale.x").upper}).loglik == pytest.approx(
        expected_loglik, abs=1e-3
    )
    assert fit.estimate("exp(2*scale.x)").upper == pytest.approx(np.exp(2 * fit.estimate("scale.x").upper), rel=1e-4)
    endpoint = fit.quantile(0.1, at={"x": [0, 2]}).lower[1]

    def compute_negative_loglik(theta):
        shape, slope = theta
        return -compute_lifetime_loglik(shape, np.log(endpoint) - np.log(-np.log(0.9)) / shape - 2 * slope, slope)

    profile = optimize.minimize(compute_negative_loglik, [1.7, 0.5], bounds=[(1, 3), (0, 1)])
    assert -profile.fun == pytest.approx(expected_loglik, abs=1e-3)


@pytest.mark.slow
def test_covariances_bootstrap_and_goodness_of_fit_agree_with_theory():
    options = {"data": ROWS, "formulas": {"mu": "x + site"}}
    fit = th.fit("normal", "y", **options)
    design = np.column_stack([np.ones(ROW_COUNT), X, ROWS.site == "b", ROWS.site == "c"])
    influence = np.linalg.pinv(design) * (ROWS.y - fit.predict().mu).to_numpy()
    assert th.fit("normal", "y", **options, covariance="sandwich").se["mu.x"] == pytest.approx(
        np.hypot.reduce(influence[1])
    )
    assert th.fit("normal", "y", **options, covariance="expected").se == pytest.approx(fit.se, rel=0.01)
    assert tuple(fit.estimate("mu.x", method="bootstrap", reps=299, seed=1)) == pytest.approx(
        tuple(fit.estimate("mu.x")), rel=0.03
    )
    assert fit.gof(reps=99, seed=1)["ad"].pvalue > 0.05
    assert th.fit("normal", "life", **options).gof(reps=99, seed=1)["ad"].pvalue == 0.01
    assert fit.likelihood.log(**fit.params) == pytest.approx(fit.loglik)
    assert np.linalg.inv(fit.likelihood.information(**fit.params)) == pytest.approx(fit.cov, abs=1e-9)


def test_lrtest_requires_nested_formulas():
    def fit_mean(formula):
        return th.fit("normal", "y", data=ROWS, formulas={"mu": formula})

    test = th.lrtest(fit_mean("x"), fit_mean("poly(x, 2) + site"))
    smaller = solve_least_squares([X])
    larger = solve_least_squares([X, X**2, ROWS.site == "b", ROWS.site == "c"])
    ratio = smaller.residual_sum_of_squares / larger.residual_sum_of_squares
    assert (test.statistic, test.df) == pytest.approx((ROW_COUNT * np.log(ratio), 3))
    with pytest.raises(th.ModelError, match="no special case"):
        th.lrtest(fit_mean("year"), fit_mean("x + site"))
