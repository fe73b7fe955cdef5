"""The likelihood of an observed sample as a SymPy expression."""

import numpy as np
import pytest

import thetahat as th


def test_expression_keeps_fractional_weights():
    fit = th.fit("exponential", [1, 2, 4], weights=[0.5, 1.5, 2.7], covariance="sandwich")
    (rate,) = fit.likelihood.expression.free_symbols
    assert float(fit.likelihood.expression.subs(rate, 0.3)) == pytest.approx(0.3**4.7 * np.exp(-0.3 * 14.3))
