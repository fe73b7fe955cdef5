"""SciPy distributions as models. A stored fit is restored with the same distribution, or with none."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")
DATA = [0.5, 1.0, 2.0, 4.0]


class Exponential(stats.rv_continuous):
    def _pdf(self, x):
        return np.exp(-x)

    def _cdf(self, x):
        return -np.expm1(-x)


def test_scipy_parameter_names_are_kept_and_threshold_is_fixed_at_zero():
    event = np.arange(23) % 4 > 0
    fit = th.fit(stats.weibull_min, BEARINGS, event=event)
    expected = th.fit("weibull", BEARINGS, event=event)
    assert fit.params == approx({"c": expected.params["shape"], "loc": 0, "scale": expected.params["scale"]})
    assert list(fit.se.values()) == approx(list(expected.se.values()), rel=1e-4)
    assert tuple(fit.quantile(0.1)) == approx(tuple(expected.quantile(0.1)), rel=1e-4)
    assert th.from_json(fit.to_json()).dist.sf(50) == approx(expected.dist.sf(50))


def test_loc_is_free_on_real_line_or_with_starting_value():
    assert th.fit(stats.gumbel_r, BEARINGS).params == approx(th.fit("gumbel", BEARINGS).params)
    assert th.fit(stats.gamma, BEARINGS, start={"loc": 0}).loglik == approx(th.fit("gamma3", BEARINGS).loglik)


def test_discrete_distribution_is_fitted():
    assert th.fit(stats.binom, [1, 2, 5], fixed={"n": 10}).params["p"] == approx(8 / 30)


def test_frozen_distribution_is_rejected():
    with pytest.raises(th.ModelError, match="itself"):
        th.fit(stats.gamma(2), BEARINGS)


@pytest.mark.parametrize(
    "distribution",
    [
        Exponential(a=0, name="halfnorm"),
        Exponential(a=0, name="unknown"),
        type(stats.expon)(a=0, name="halfnorm"),
        type(stats.expon)(a=0, b=1000, name="expon"),
    ],
)
def test_custom_distribution_is_not_restored_by_name(distribution):
    fit = th.fit(distribution, DATA)
    restored = th.from_json(fit.to_json())
    assert (restored.params, restored.se, restored.loglik) == (fit.params, fit.se, fit.loglik)
    with pytest.raises(th.ModelError):
        restored.dist.cdf(3)
    assert pickle.loads(pickle.dumps(fit)).dist.cdf(3) == approx(fit.dist.cdf(3))


def test_builtin_distribution_is_restored_by_name():
    fit = th.fit(stats.expon, DATA)
    assert th.from_json(fit.to_json()).dist.cdf(3) == approx(stats.expon.cdf(3, scale=np.mean(DATA)))
