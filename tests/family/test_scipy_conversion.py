"""`to_scipy()` returns an equivalent distribution."""

import math

import numpy as np
import pytest
from problems import draw_problem
from pytest import approx
from scipy import integrate, stats

import thetahat as th
from thetahat.family.catalogue import CATALOGUE

PROBABILITIES = np.array([0.001, 0.1301, 0.5001, 0.8701, 0.999])


@pytest.mark.parametrize("family", CATALOGUE)
def test_density_cdf_and_quantiles_agree(family):
    for seed in range(3):
        dist = th.distribution(family, **draw_problem(seed, family, "complete", 5, wild=False).truth)
        frozen = dist.to_scipy()
        x = dist.ppf(PROBABILITIES)
        density = "pmf" if CATALOGUE[family].support.is_discrete else "pdf"
        for method in (density, f"log{density}", "cdf", "sf"):
            assert getattr(frozen, method)(x) == approx(getattr(dist, method)(x), rel=1e-6), method
        assert frozen.ppf(PROBABILITIES) == approx(x, rel=1e-6)
        assert frozen.isf(1 - PROBABILITIES) == approx(x, rel=1e-6)


@pytest.mark.parametrize("mu", [-3, 0, 2.5])
def test_von_mises_cdf_starts_at_minus_pi(mu):
    frozen = th.distribution("von_mises", mu=mu, kappa=2).to_scipy()
    density = stats.vonmises(2, mu).pdf
    assert frozen.support() == approx((-math.pi, math.pi))
    assert frozen.cdf(1) == approx(integrate.quad(density, -math.pi, 1)[0])
    assert frozen.pdf([1, 5]) == approx(density([1, 5]))
    assert np.mean(frozen.rvs(4000, random_state=1) <= 1) == approx(frozen.cdf(1), abs=0.03)
