"""Samples whose likelihood is unbounded, flat or maximal at a data value, beside similar ones that are regular."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")


def test_density_spike_at_one_value_is_not_a_boundary():
    x = [1.74, 6.41, 0.78, 1.77, 0.81, 3.07, 3.22, 0.9]
    ranking = th.compare(x, ["johnson_su", "gamma"])
    assert (list(ranking.fits), ranking.failures) == (["gamma", "johnson_su"], {})
    assert (ranking.fits["johnson_su"].status, ranking.fits["johnson_su"].dist.family) == ("boundary", "normal")


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("cauchy", "do not identify loc and scale"),
        ("lognormal", "grows without limit|do not identify mu and sigma"),
        ("gamma", "grows without limit as shape → ∞"),
        ("weibull", "grows without limit as shape → ∞"),
        ("inverse_gaussian", "grows without limit as shape → ∞"),
    ],
)
def test_degenerate_sample_has_no_maximum_at_any_scale(family, message):
    for first, second in np.random.default_rng(0).lognormal(0, 5, (40, 2)):
        degenerate_sample = [first, second] if family == "cauchy" else [first] * 167
        with pytest.raises(th.NoMaximumError, match=message):
            th.fit(family, degenerate_sample)
        assert th.fit(family, np.linspace(first, second, 5)).status == "ok"


def test_uniform_limit_of_generalized_pareto_is_not_a_maximum():
    x = [0.92, 0.13, 1.03, 1.58, 2.74]
    with pytest.raises(th.NoMaximumError, match="approaches a data value"):
        th.fit("genpareto", x)
    assert th.fit("genpareto", x, fixed={"shape": 0}).params["scale"] == approx(np.mean(x))


@pytest.mark.slow
def test_scipy_family_is_not_fitted_at_a_pole():
    with pytest.raises(th.NoMaximumError, match="grows without limit"):
        th.fit(stats.genpareto, [0.3, 0.5, 0.9, 1, 0.95, 0.7])
    x = stats.beta(0.8, 0.7).rvs(50, random_state=1)
    with pytest.raises(th.NoMaximumError, match="grows without limit"):
        th.fit(stats.beta, x)
    assert th.fit(stats.beta, x, fixed={"scale": 1}).loglik == approx(th.fit("beta", x).loglik)


def test_scipy_threshold_is_estimated_at_the_minimum():
    fit = th.fit(stats.expon, BEARINGS, start={"loc": 0})
    assert fit.params == approx({"loc": BEARINGS.min(), "scale": BEARINGS.mean() - BEARINGS.min()})


def test_scipy_negative_binomial_has_a_continuous_size():
    x = [0, 0, 0, 0, 0, 1, 0, 30, 2, 0, 14, 0, 0, 55]
    assert th.fit(stats.nbinom, x).loglik == approx(th.fit("negative_binomial", x).loglik)


def test_maximum_on_a_plateau_lies_within_it():
    x = np.array([3.1, 4.2, 2.2, 5.9])
    assert 3.1 <= th.maximize(lambda m: -np.abs(x - m), {"m": 0}).params["m"] <= 4.2
