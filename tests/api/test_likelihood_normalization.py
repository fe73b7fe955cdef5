"""`likelihood` verifies a typed density's normalising constant at each point, as `fit` does at its estimate."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th
from thetahat.distributions import probabilities

X = np.array([0.3, 1.1, 2.5, 4.0])


@pytest.fixture(scope="module")
def gamma_likelihood():
    return th.likelihood(th.Family("x^(a - 1) exp(-b x)", "x > 0", ["a > 0", "b > 0"], normalize=True), X)


def test_verified_constants_give_the_likelihood_over_a_wide_grid(gamma_likelihood):
    a, b = np.geomspace(0.01, 1e3, 6)[:, None], np.geomspace(1e-4, 1e4, 5)
    expected = stats.gamma.logpdf(X[:, None, None], a, scale=1 / b).sum(axis=0)
    assert gamma_likelihood.log(a=a, b=b) == approx(expected)
    assert gamma_likelihood.log(a=-1, b=1) == -np.inf


@pytest.mark.parametrize("method", ["__call__", "log", "score", "information"])
def test_constant_that_changes_with_the_data_as_breakpoints_is_rejected(gamma_likelihood, monkeypatch, method):
    compute_derivatives = probabilities.compute_interval_derivatives
    monkeypatch.setattr(probabilities, "compute_interval_derivatives", lambda *args: compute_derivatives(*args) + 0.1)
    with pytest.raises(th.ModelError, match="could not be verified at a = 2, b = 1"):
        getattr(gamma_likelihood, method)(a=2, b=1)


def test_constant_that_cannot_be_computed_does_not_give_zero_likelihood():
    family = th.Family("exp(-x^2/2 + 12 exp(k (cos(w x) - 1)))", params=["k > 0", "w > 0"], normalize=True)
    with pytest.raises(th.ModelError, match="could not be computed reliably"):
        th.likelihood(family, X).log(k=1e6, w=40)
