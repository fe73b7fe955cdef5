"""Estimates and standard errors by the method of moments."""

import math

import numpy as np
import pytest
from problems import draw_problem, reference
from pytest import approx

import thetahat as th
from thetahat.family.catalogue import CATALOGUE

BEARINGS = th.datasets.load("bearings")


def test_gamma_estimates_match_closed_form():
    fit = th.moments("gamma", BEARINGS)
    shape = BEARINGS.mean() ** 2 / BEARINGS.var()
    assert fit.params == approx({"shape": shape, "rate": BEARINGS.mean() / BEARINGS.var()})
    assert fit.se["shape"] == approx(math.sqrt(2 * shape * (shape + 1) / 23), rel=1e-5)
    assert fit.dist.var() == approx(BEARINGS.var())


def test_typed_family_and_fixed_mean_match_closed_forms():
    power = th.Family("theta x^(theta - 1)", "0 < x < 1", "theta > 0")
    x = np.array([0.5, 0.7, 0.9])
    assert th.moments(power, x).params["theta"] == approx(0.7 / 0.3)
    assert th.moments("normal", x, fixed={"mu": 0}).params["sigma"] == approx(np.sqrt(np.mean(x**2)))


@pytest.mark.parametrize("family", [name for name in CATALOGUE if name not in ("cauchy", "von_mises")])
def test_fitted_moments_equal_sample_moments(family):
    problem = draw_problem(7, family, "complete", 3000, wild=False)
    light_tailed_params = {
        "student_t": {"df": 12},
        "zipf": {"exponent": 5},
        "lomax": {"shape": 8},
        "burr": {"c": 4, "k": 3},
    }
    x = reference(family, problem.truth | light_tailed_params.get(family, {})).rvs(
        size=3000, random_state=np.random.default_rng(0)
    )
    fit = th.moments(family, x, fixed=problem.fixed)
    assert fit.dist.mean() == approx(x.mean(), abs=1e-5 * x.std())
    assert len(fit.se) == 1 or fit.dist.var() == approx(x.var(), rel=1e-5)


def test_missing_moments_unsolvable_equations_and_censoring_are_rejected():
    with pytest.raises(th.ModelError, match="lacks the moments"):
        th.moments("cauchy", BEARINGS)
    with pytest.raises(th.DataError, match="mean and variance"):
        th.moments("negative_binomial", [3, 4, 4, 5])
    with pytest.raises(th.DataError, match="complete"):
        th.moments("gamma", th.censored(BEARINGS, BEARINGS + 1))
