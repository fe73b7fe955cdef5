"""The parametric bootstrap: its replicates, confidence intervals and bias correction."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th
from thetahat.inference.resampling.bootstrap import Bootstrap

BEARINGS = th.datasets.load("bearings")


def test_bootstrap_interval_approximates_exact_interval():
    estimate = th.fit("exponential", BEARINGS).estimate("rate", method="bootstrap", reps=19_999, seed=0)
    assert (estimate.lower, estimate.upper) == approx(stats.gamma.ppf([0.025, 0.975], 23) / BEARINGS.sum(), rel=0.06)


def test_bias_correction_approximates_unbiased_estimators():
    assert th.fit("exponential", BEARINGS).bias_corrected(seed=0)["rate"] == approx(22 / BEARINGS.sum(), rel=0.005)
    corrected_upper = th.fit("uniform", BEARINGS, fixed={"lower": 0}).bias_corrected(seed=0)["upper"]
    assert corrected_upper == approx(BEARINGS.max() * 24 / 23, rel=0.003)


def test_bias_correction_unwraps_angles():
    fit = th.fit("von_mises", [3.0, 3.1, -3.1, 2.9, -3.0, 3.12])
    assert fit.bias_corrected(999, seed=1)["mu"] == pytest.approx(fit.params["mu"], abs=0.01)


def draw_replicate_bounds(fit, count=200):
    bootstrap = Bootstrap(fit._state.solution, fit._state.dataset, {})
    replicates = bootstrap.design.draw_replicates(bootstrap.distribution, count, np.random.default_rng(0))
    return replicates.response.lower.reshape(count, -1), replicates.response.upper.reshape(count, -1)


def test_replicates_reproduce_type_one_censoring():
    lower, upper = draw_replicate_bounds(th.fit("weibull", np.minimum(BEARINGS, 80), event=BEARINGS < 80))
    assert set(lower[np.isinf(upper)]) == {80}


def test_replicates_reproduce_type_two_censoring():
    lower, upper = draw_replicate_bounds(th.fit("weibull", np.minimum(BEARINGS, BEARINGS[9]), event=np.arange(23) < 10))
    assert set((lower == upper).sum(axis=1)) == {10}


def test_replicates_lie_within_truncation_bounds():
    lower, upper = draw_replicate_bounds(th.fit("weibull", BEARINGS, truncate=(BEARINGS / 2, 200)))
    assert ((lower >= BEARINGS / 2) & (upper <= 200)).all()


def test_overlapping_intervals_cannot_be_resampled():
    with pytest.raises(th.DataError, match="cannot be reproduced"):
        th.fit("weibull", th.censored(BEARINGS, 1.5 * BEARINGS)).gof()
