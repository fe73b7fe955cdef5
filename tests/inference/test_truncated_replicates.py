"""Replicates of a truncated regression follow each row's truncated distribution."""

import numpy as np
from scipy import stats

import thetahat as th
from thetahat.inference.resampling.bootstrap import Bootstrap


def test_replicates_of_truncated_regression_have_uniform_probabilities():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 150)
    y = rng.normal(x)
    x, y = x[y > 1], y[y > 1]
    fit = th.fit("normal", y, data={"x": x}, formulas={"mu": "x"}, truncate=(1, None))
    bootstrap = Bootstrap(fit._state.solution, fit._state.dataset, {})
    draws = bootstrap.design.draw_replicates(bootstrap.distribution, 50, rng).response.lower.reshape(50, -1)
    reference = stats.norm(fit.predict().mu, fit.params["sigma"])
    assert stats.kstest((reference.sf(draws) / reference.sf(1)).ravel(), "uniform").pvalue > 0.01
