"""A user's subclass of a SciPy distribution need not broadcast over its shape parameters."""

import math

import numpy as np
import pytest
from scipy import stats

import thetahat as th


def test_scipy_subclass_is_evaluated_at_one_parameter_vector_per_call():
    class ScalarShapeGamma(stats.rv_continuous):
        def _pdf(self, x, k):
            return x ** (k - 1) * np.exp(-x) / math.gamma(np.ravel(k)[0])

    x = np.random.default_rng(0).gamma(3, 2, 200)
    fit = th.fit(ScalarShapeGamma(a=0, name="scalar_shape_gamma"), x)
    assert fit.se["k"] == pytest.approx(th.fit("gamma", x).se["shape"], rel=1e-3)
