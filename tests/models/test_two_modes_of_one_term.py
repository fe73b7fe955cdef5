"""A typed density with one term and two modes."""

import pytest
from pytest import approx

import thetahat as th


@pytest.mark.parametrize("a", [10, 40])
def test_moments_of_a_double_well_density(a):
    """x² is about normal with mean a² and variance 1/2, and the Jacobian shifts its mean by -1/(4a²)."""
    distribution = th.distribution(th.Family("exp(-(x^2 - a^2)^2)", params=["a>0"], normalize=True), a=a)
    assert distribution.mean() == approx(0, abs=1e-8)
    assert distribution.var() == approx(a**2 - 1 / (4 * a**2), abs=1e-5)
