"""Classroom problems, against their exact answers."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import thetahat as th

WORKED_DIRECTORY = Path(__file__).parents[1] / "data" / "worked"


def load_sample(name):
    return np.loadtxt(WORKED_DIRECTORY / f"{name}.csv", delimiter=",", skiprows=1)


def test_poisson_estimate_likelihood_and_tail_probability():
    fit = th.fit("poisson", [9, 8, 6, 5])
    assert (fit.params["rate"], fit.se["rate"]) == approx((7, 1.32287565553))
    assert fit.likelihood(rate=7) == approx(2.51595186704e-4)
    assert fit.dist.sf(9) == approx(0.169504062761)


def test_poisson_likelihood_at_its_maximum():
    likelihood = th.likelihood("poisson", [4, 11, 13, 6])
    assert likelihood.fit().params["rate"] == approx(8.5)
    assert likelihood(rate=8.5) == approx(1.58946627295e-5)


def test_poisson_with_all_zeros_is_on_the_boundary():
    fit = th.fit("poisson", [0, 0, 0])
    assert (fit.status, fit.params, fit.loglik) == ("boundary", {"rate": 0}, 0)
    assert fit.likelihood(rate=0) == 1


@pytest.mark.parametrize(
    ("x", "trials", "p", "se"),
    [
        ([1, 3, 3, 2], 3, 0.75, 0.125),
        ([5], 100, 0.05, 0.0217944947177),
        ([25, 30], 100, 0.275, 0.0315733273508),
    ],
)
def test_binomial_proportion_and_standard_error(x, trials, p, se):
    fit = th.fit("binomial", x, fixed={"trials": trials})
    assert (fit.params["p"], fit.se["p"]) == approx((p, se))


def test_binomial_likelihood_includes_its_coefficients():
    p = np.linspace(0, 1, 11)
    assert th.likelihood("binomial", [1, 3, 3, 2], fixed={"trials": 3})(p=p) == approx(9 * p**9 * (1 - p) ** 3)


def test_bernoulli_estimate_and_loglik():
    fit = th.fit("bernoulli", load_sample("bernoulli_n100"))
    assert (fit.params["p"], fit.loglik) == approx((0.71, -60.2151682593))


def test_geometric_families_count_trials_or_failures():
    assert th.fit("geometric", [10, 15]).params["p"] == approx(0.08)
    failures = load_sample("geometric_failures_n40")
    assert th.fit("geometric_failures", failures).params["p"] == approx(5 / 19)
    with pytest.raises(th.DataError, match="geometric_failures"):
        th.fit("geometric", failures)


def test_exponential_estimate_quantile_and_loglik():
    fit = th.fit("exponential", load_sample("exponential_n100"))
    assert (fit.params["rate"], fit.loglik) == approx((2.00542968624, -30.4141654852))
    assert fit.dist.ppf(0.95) == approx(1.49381067515)
    rates, _, expected_logliks = load_sample("exponential_loglik_table").T
    assert fit.likelihood.log(rate=rates) == approx(expected_logliks, rel=1e-9)


def test_normal_estimates_loglik_and_bic():
    fit = th.fit("normal", load_sample("normal_opening_n1000"))
    assert (*fit.params.values(), fit.loglik) == approx((2.02419179890, 1.48679850733, -1815.56368870))
    assert fit.bic == approx(2 * math.log(1000) + 2 * 1815.56368870)


@pytest.mark.parametrize(
    ("name", "mean", "hessian"),
    [
        ("normal_known_sd2_n100", 4.89250783502, -25),
        ("normal_small_n20", 5.41781071959, -5),
        ("normal_large_n200", 5.10728496778, -50),
    ],
)
def test_normal_mean_with_known_standard_deviation(name, mean, hessian):
    fit = th.fit("normal", load_sample(name), fixed={"sigma": 2})
    assert (fit.params["mu"], fit.se["mu"]) == approx((mean, (-hessian) ** -0.5))
    assert fit.likelihood.information(mu=mean).item() == approx(-hessian)
