"""Likelihood-ratio tests: their null distributions, and the checks of nesting."""

import math

import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")


def test_equality_of_proportions_matches_g_test():
    def compute_loglik(first, second):
        return stats.binom.logpmf([25, 30], 100, [first, second])

    pooled = th.maximize(lambda p: compute_loglik(p, p), {"p": 0.5}, "0 < p < 1")
    separate = th.maximize(compute_loglik, {"first": 0.5, "second": 0.5}, ["0 < first < 1", "0 < second < 1"])
    expected = stats.chi2_contingency([[25, 75], [30, 70]], correction=False, lambda_="log-likelihood")
    assert tuple(th.lrtest(pooled, separate))[:3] == approx((expected.statistic, 1, expected.pvalue))


@pytest.mark.parametrize(
    ("smaller", "larger", "chi_square_weight"),
    [
        ("exponential", "weibull", 1),
        ("gumbel", "gev", 1),
        ("normal", "student_t", 0.5),
        ("weibull", "burr", 0.5),
    ],
)
def test_pvalue_of_nested_families_is_halved_on_boundary(smaller, larger, chi_square_weight):
    null, alternative = th.fit(smaller, BEARINGS), th.fit(larger, BEARINGS)
    test = th.lrtest(null, alternative)
    assert (test.df, test.pvalue) == (
        1,
        approx(chi_square_weight * stats.chi2.sf(2 * (alternative.loglik - null.loglik), 1)),
    )


def test_uniform_endpoint_has_exact_pvalue():
    null = th.fit("uniform", BEARINGS, fixed={"lower": 0, "upper": 190})
    alternative = th.fit("uniform", BEARINGS, fixed={"lower": 0})
    assert th.lrtest(null, alternative).pvalue == approx((BEARINGS.max() / 190) ** 23)


def test_different_data_and_non_nested_models_are_rejected():
    weibull = th.fit("weibull", BEARINGS)
    with pytest.raises(th.DataError, match="different data"):
        th.lrtest(th.fit("exponential", BEARINGS + 1), weibull)
    with pytest.raises(th.DataError, match="different data"):
        th.lrtest(th.fit("exponential", BEARINGS, event=BEARINGS < 100), weibull)
    with pytest.raises(th.ModelError, match="smaller model comes first"):
        th.lrtest(weibull, th.fit("exponential", BEARINGS))
    with pytest.raises(th.ModelError, match="not a special case"):
        th.lrtest(th.fit("rayleigh", BEARINGS), th.fit("gamma", BEARINGS))


def test_row_comparison_includes_trials():
    null = th.fit("binomial", [1, 2], weights=[3, 1], fixed={"trials": [3, 5], "p": 0.5})
    alternative = th.fit("binomial", [1, 1, 1, 2], fixed={"trials": [3, 3, 3, 5]})
    assert th.lrtest(null, alternative).statistic == approx(2 * (5 * math.log(5 / 7) + 9 * math.log(9 / 7)))
    with pytest.raises(th.DataError, match="different data"):
        th.lrtest(th.fit("binomial", [1, 1, 1, 2], fixed={"trials": [5, 3, 3, 3], "p": 0.5}), alternative)
