"""The likelihood of a fit keeps the meaning of its weights."""

import numpy as np
from pytest import approx

import thetahat as th


def test_refit_has_the_sandwich_standard_error():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=200), rng.integers(500, 3000, 200)
    fit = th.fit("normal", x, weights=weights, weight_type="sampling", covariance="sandwich")
    residuals = x - np.average(x, weights=weights)
    assert fit.likelihood.fit().se["mu"] == approx(np.linalg.norm(weights * residuals) / weights.sum(), rel=1e-6)


def test_sample_size_is_not_truncated_by_rounding_error():
    weights = np.full(10, 0.7)
    weights[0] -= 1e-15
    assert th.fit("normal", np.arange(10.0), weights=weights, covariance="sandwich").n == 7
