"""Which terms the compiled solver can evaluate, and the derivatives of those that integrate a density."""

import copy
import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, stats

import thetahat as th
from thetahat.data.validation import read_dataset
from thetahat.estimation.problem import Problem
from thetahat.family.catalogue import CATALOGUE
from thetahat.models.family_model import build_family_model

X = np.array([0.7, 1.2, 1.9, 2.4, 3.3, 4.1])


def build_objective(family_name, x, **options):
    return Problem(build_family_model(CATALOGUE[family_name]), read_dataset(x, **options), {}).objective


@pytest.mark.parametrize("row_repeats", [1, 1000], ids=["call table", "several chunks"])
def test_truncated_intervals_match_scipy(row_repeats):
    lower = np.add.outer(X, np.linspace(0, 0.1, row_repeats)).ravel()
    objective = build_objective("weibull", th.censored(lower, lower + 1), truncate=(0.5, 9))
    cdf = stats.weibull_min(1.5, scale=2).cdf
    expected = np.log((cdf(lower + 1) - cdf(lower)) / (cdf(9) - cdf(0.5))).sum()
    assert (objective.get_call_table() is not None) == (row_repeats == 1)
    for instance in (objective, copy.deepcopy(objective)):
        assert instance.compute_values(np.array([[1.5, 2.0]])) == approx([expected], rel=1e-12)


@pytest.mark.parametrize("row_repeats", [1, 1000], ids=["call table", "several chunks"])
def test_value_is_nan_where_truncation_cancels_the_observed_terms(row_repeats):
    x = 1000 + np.add.outer(X, np.linspace(0, 0.1, row_repeats)).ravel()
    objective = build_objective("weibull", x, truncate=(1000, None))
    values = objective.compute_derivatives(np.array([[2.0, 1e-3], [2.0, 10.0]]))[:, 0]
    assert (objective.get_call_table() is not None) == (row_repeats == 1)
    assert math.isnan(values[0])
    assert values[1] == approx((np.log(x / 50) - (x**2 - 1e6) / 100).sum())


def test_binned_density_with_a_moving_jump_reaches_the_maximum():
    """The derivative of an integral across the jump has a term that the integral of the derivative lacks."""
    family = th.Family("(1 + sign(x - m)/2) exp(-(x - m)^2/2)/sqrt(2 pi)", params="m")
    edges = np.array([-4.0, -1, 0, 1, 2, 5])
    counts = np.array([5, 14, 37, 33, 11])

    def compute_loglik(m):
        normal_cdf = stats.norm.cdf(edges - m)
        return counts @ np.log(np.diff(normal_cdf + np.abs(normal_cdf - 0.5) / 2))

    expected = optimize.minimize_scalar(lambda m: -compute_loglik(m), bounds=(0.01, 0.99), options={"xatol": 1e-9})
    fit = th.fit(family, th.censored(edges[:-1], edges[1:]), weights=counts)
    assert fit.params["m"] == approx(expected.x, abs=1e-6)


def test_kink_at_a_fixed_point_allows_formulas_with_censoring():
    """Only a kink that moves with the parameters makes the derivatives of quadrature inexact."""
    family = th.Family("(1 + x/(1 + x^2)) exp(-abs(x)/b)/(2 b)", params="b > 0")
    x, event = [-2.0, -0.4, 0.3, 0.9, 1.5, 2.5], [1, 1, 1, 0, 1, 0]
    regression = th.fit(family, x, event=event, data={"z": np.zeros(6)}, formulas={"b": "1"})

    def compute_loglik(b):
        def compute_density(t):
            return math.exp(-abs(t) / b) / (2 * b) * (1 + t / (1 + t * t))

        return sum(
            math.log(compute_density(t) if is_observed else integrate.quad(compute_density, t, np.inf)[0])
            for t, is_observed in zip(x, event, strict=True)
        )

    expected = optimize.minimize_scalar(lambda b: -compute_loglik(b), bounds=(0.5, 5), options={"xatol": 1e-9})
    assert regression.loglik == approx(-expected.fun, abs=1e-7)
