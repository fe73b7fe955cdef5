"""Goodness-of-fit statistics and their bootstrap p-values."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")
HORSE_KICKS = th.datasets.load("horse_kicks")


def test_edf_statistics_match_scipy():
    x = np.random.default_rng(0).normal(size=50)
    fit = th.fit("normal", x)
    tests = fit.gof(seed=0)
    u = np.sort(fit.dist.cdf(x))
    assert tests["ks"].statistic == approx(stats.kstest(u, "uniform").statistic)
    assert tests["cvm"].statistic == approx(stats.cramervonmises(u, "uniform").statistic)
    assert tests["ad"].statistic == approx(-50 - np.arange(1, 100, 2) @ np.log(u * (1 - u[::-1])) / 50)
    # The p-value must account for estimated parameters, as Lilliefors' does.
    expected = stats.goodness_of_fit(stats.norm, x, statistic="ks", n_mc_samples=4999).pvalue
    assert tests["ks"].pvalue == approx(expected, abs=0.07)


def test_chi_square_statistic_matches_pearson():
    observed = [109, 65, 26]
    probabilities = stats.poisson.pmf([0, 1], 0.61)
    expected = 200 * np.append(probabilities, 1 - probabilities.sum())
    test = th.fit("poisson", HORSE_KICKS).gof(seed=0)["chi2"]
    assert test.statistic == approx(stats.chisquare(observed, expected).statistic)
    assert test.pvalue == approx(stats.chi2.sf(test.statistic, 1), abs=0.1)


def test_frequency_weights_equal_repeated_rows():
    weights = np.arange(23) % 3
    weighted = th.fit("gamma", BEARINGS, weights=weights).gof(9, 0)
    repeated = th.fit("gamma", np.repeat(BEARINGS, weights)).gof(9, 0)
    assert np.array(list(weighted.values())) == approx(np.array(list(repeated.values())))


def test_misspecified_family_is_rejected_under_censoring():
    x, limits = np.random.default_rng(0).lognormal(0, 1, (2, 500))
    assert th.fit("weibull", np.minimum(x, 3 * limits), event=x <= 3 * limits).gof(199, 0)["ad"].pvalue < 0.02


@pytest.mark.slow
def test_ties_from_rounding_do_not_cause_rejection():
    tests = th.fit("normal", np.round(np.random.default_rng(0).normal(20, 3, 2000))).gof(199, 0)
    assert min(test.pvalue for test in tests.values()) > 0.05
    assert "rounded" in tests.notes[0]


def test_anderson_darling_is_omitted_for_uniform():
    assert list(th.fit("uniform", BEARINGS).gof(99, 0)) == ["ks", "cvm"]


def test_frequency_table_of_a_billion_counts_can_be_tested():
    weights = np.random.default_rng(0).multinomial(10**9, stats.poisson.pmf(np.arange(40), 4))
    assert th.fit("poisson", np.arange(40), weights=weights).gof(99, 0)["chi2"].pvalue > 0.01
