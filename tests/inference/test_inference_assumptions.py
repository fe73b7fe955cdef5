"""Simulations, hypothesis tests and robust covariances where an assumption fails, or only just holds."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")


def test_coverage_is_low_under_a_wrong_fixed_value():
    table = th.simulate("normal", {"mu": 0, "sigma": 1}, 50, fixed={"mu": 1}, reps=500, seed=1).table()
    assert table.failed[0] == 0
    assert table.coverage[0] < 0.1


def test_moment_estimate_may_lie_on_the_boundary():
    estimates = th.simulate("poisson", {"rate": 0.2}, 3, reps=200, estimators=["mle", "moments"], seed=1).estimates
    assert estimates[3, "moments", "rate"] == approx(estimates[3, "mle", "rate"])
    assert estimates[3, "moments", "rate"].min() == 0


@pytest.mark.parametrize(("smaller", "larger"), [("weibull", "weibull3"), ("normal", "skew_normal")])
def test_interior_null_hypothesis_has_chi_square_pvalue(smaller, larger):
    test = th.lrtest(th.fit(smaller, BEARINGS), th.fit(larger, BEARINGS))
    assert test.pvalue == approx(stats.chi2.sf(test.statistic, 1))


def test_goodness_of_fit_allows_for_rounding_in_another_unit():
    fahrenheit = np.round(np.random.default_rng(0).normal(60, 4, (5, 300)))
    celsius = np.round((fahrenheit - 32) / 1.8, 1)
    assert np.median([th.fit("normal", x).gof(99, 0)["ad"].pvalue for x in celsius]) > 0.1


def test_sandwich_covariance_needs_distinct_rows():
    with pytest.raises(th.DataError, match="too few distinct rows"):
        th.fit("poisson", [3, 3, 3], covariance="sandwich")
    assert th.fit("poisson", [2, 3, 4], covariance="sandwich").se["rate"] == approx(math.sqrt(2) / 3)


def test_goodness_of_fit_of_saturated_model_has_a_note():
    saturated = th.fit("lognormal", th.censored([None, 10, 20], [10, 20, None]), weights=[31, 24, 29])
    assert "tests nothing" in saturated.gof().notes[0]


def test_likelihood_ratio_test_rejects_sandwich_covariance():
    null_fit = th.fit("exponential", BEARINGS)
    with pytest.raises(th.ModelError, match="sandwich"):
        th.lrtest(null_fit, th.fit("weibull", BEARINGS, covariance="sandwich"))
    assert th.lrtest(null_fit, th.fit("weibull", BEARINGS)).df == 1
